//! A Deployment's ReplicaSets, each with what its pods really are.

use std::{cmp::Ordering, ops::Deref, time::Duration};

use trimtab_api::{Key, Kind, Map, meta::ANNOTATIONS};
use trimtab_runtime::{
    plan::{Plan, Update, Write},
    record::Notice,
    view::Ref,
};

use super::{
    Memory, Snapshot,
    annotations::MAX_REPLICAS,
    matching::{self, NewSet},
};
use crate::{
    views::{
        deployment::Deployment,
        pod::{Pod, is_active},
        replicaset::{DESIRED_REPLICAS, REPLICAS, ReplicaSet},
    },
    workloads::pods,
};

/// A ReplicaSet with its pods counted from the pod cache. Its own status may lag.
pub(super) struct Set<'a> {
    object: Ref<ReplicaSet>,
    pub pods: &'a [Ref<Pod>],
    /// Pod creates that are under way or of unknown outcome.
    pub pending_creates: i32,
    pub active: i32,
    pub ready: i32,
    pub available: i32,
}

impl Deref for Set<'_> {
    type Target = Ref<ReplicaSet>;

    fn deref(&self) -> &Ref<ReplicaSet> {
        &self.object
    }
}

pub(super) fn oldest_first(a: &Ref<ReplicaSet>, b: &Ref<ReplicaSet>) -> Ordering {
    (a.meta.created(), a.meta.name()).cmp(&(b.meta.created(), b.meta.name()))
}

impl<'a> Set<'a> {
    fn new(plan: &mut Plan, snapshot: &'a Snapshot, object: Ref<ReplicaSet>) -> Self {
        let known = snapshot.pods.get(object.meta.uid());
        let pods = known.map_or(&[][..], |known| &known.existing);
        let pending_creates = known.map_or(0, |known| known.pending_creates);
        if pending_creates > 0 {
            // A create that fails brings no event.
            plan.wake_in(Duration::from_secs(1));
        }
        let min_ready = object.spec.min_ready_seconds;
        Self {
            object,
            pods,
            pending_creates: pending_creates.try_into().unwrap_or(i32::MAX),
            active: pods::count(pods, is_active),
            ready: pods::count(pods, |pod| is_active(pod) && pod.is_ready()),
            available: pods::count(pods, |pod| {
                is_active(pod) && pods::is_available(plan, pod, min_ready)
            }),
        }
    }

    /// The most pods that it has or will have without a further write of ours.
    pub fn footprint(&self) -> i64 {
        self.replicas()
            .max(self.active.saturating_add(self.pending_creates))
            .into()
    }

    /// The available pods that are sure to remain at this size. Unready pods go first, and then any
    /// ready one.
    pub fn available_at(&self, replicas: i32) -> i32 {
        (self.available - (self.ready - replicas).max(0)).max(0)
    }

    /// The size down to which it can shrink without losing an available pod.
    pub fn smallest_harmless_size(&self) -> i32 {
        if self.available_at(self.replicas()) == 0 {
            0
        } else {
            self.ready
        }
    }

    /// Whether its status shows its pods as they are.
    pub fn has_reported(&self) -> bool {
        let status = &self.status;
        status.replicas == self.active
            && status.ready_replicas == self.ready
            && status.available_replicas == self.available
    }

    pub fn annotation<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.meta.annotations().get(key)?.parse().ok()
    }

    pub fn reference(&self) -> (Kind, Key) {
        (ReplicaSet::KIND, self.meta.key())
    }

    /// An update that need not be planned again if only the ReplicaSet's status changed meanwhile.
    /// No resize depends on that status.
    pub fn update(&self) -> Update {
        Update::of(&self.object).rebase_if::<ReplicaSet>(|old, new| {
            old.meta.generation() == new.meta.generation()
                && old.meta.annotations() == new.meta.annotations()
                && old.meta.owners() == new.meta.owners()
        })
    }
}

/// A Deployment with its ReplicaSets sorted into the new one and the old ones.
pub(super) struct Rollout<'a> {
    pub deployment: &'a Ref<Deployment>,
    /// The one with the Deployment's template.
    pub new: Option<Set<'a>>,
    /// Oldest first.
    pub old: Vec<Set<'a>>,
    /// The room that is kept for ReplicaSets which may yet appear. Even if it leaves none, the new
    /// ReplicaSet can be created empty, which shows whether an earlier create of that name went
    /// through.
    pub reserved: i64,
    /// Whether the status is to count the terminating pods.
    pub counts_terminating: bool,
}

impl<'a> Rollout<'a> {
    /// `None` while it is not known which ReplicaSet is the new one.
    pub fn new(
        plan: &mut Plan,
        snapshot: &'a Snapshot,
        mut owned: Vec<Ref<ReplicaSet>>,
        memory: &mut Memory,
    ) -> Option<Self> {
        let deployment = &snapshot.deployment;
        owned.sort_by(oldest_first);
        let position = match matching::find_new(plan, deployment, &owned, &mut memory.comparisons) {
            NewSet::At(position) => Some(position),
            NewSet::Missing => None,
            NewSet::Undecided => return None,
        };
        let mut old: Vec<_> = owned
            .into_iter()
            .map(|set| Set::new(plan, snapshot, set))
            .collect();
        let new = position.map(|position| old.remove(position));
        if snapshot.has_pending_create {
            let reason = "the outcome of a ReplicaSet's create, which may bring pods of its own";
            plan.wait(reason, []);
            plan.wake_in(Duration::from_secs(1));
        }
        Some(Self {
            deployment,
            new,
            old,
            reserved: memory.pending.reserved(snapshot),
            counts_terminating: snapshot.counts_terminating,
        })
    }

    pub fn all(&self) -> impl Iterator<Item = &Set<'a>> + Clone {
        self.old.iter().chain(&self.new)
    }

    pub fn total(&self, count: impl Fn(&Set<'a>) -> i32) -> i64 {
        self.all().map(|set| i64::from(count(set))).sum()
    }

    /// How large `set`, or a ReplicaSet yet to be made, may grow within `maxSurge`.
    pub fn room_for(&self, set: Option<&Set<'_>>) -> i32 {
        let is_other = |other: &&Set<'_>| set.is_none_or(|set| set.meta.uid() != other.meta.uid());
        let others: i64 = self.all().filter(is_other).map(Set::footprint).sum();
        let room = i64::from(self.deployment.max_pods()) - self.reserved - others;
        let present_size = set.map_or(0, |set| set.replicas());
        i32::try_from(room).unwrap_or(0).max(present_size)
    }

    /// `annotations` with the Deployment's size on record, by which a later change of it is
    /// noticed.
    pub fn with_size(&self, annotations: &Map) -> Map {
        let desired = self.deployment.replicas();
        let most = self.deployment.max_pods();
        annotations
            .with(DESIRED_REPLICAS, desired.to_string())
            .with(MAX_REPLICAS, most.to_string())
    }

    pub fn scaled_event(&self, name: &str, from: i32, to: i32) -> Notice {
        let direction = if to > from { "up" } else { "down" };
        Notice::normal(
            self.deployment,
            "ScalingReplicaSet",
            format!("Scaled {direction} replica set {name} from {from} to {to}"),
        )
    }

    pub fn resize(&self, set: &Set<'_>, to: i32, reason: impl Into<String>) -> Write {
        self.resize_with(set, to, self.with_size(set.meta.annotations()), reason)
    }

    pub fn resize_with(
        &self,
        set: &Set<'_>,
        to: i32,
        annotations: Map,
        reason: impl Into<String>,
    ) -> Write {
        let write = set
            .update()
            .set(REPLICAS, Some(to))
            .set(ANNOTATIONS, annotations)
            .because(reason);
        let write = write.destructive_if(to < set.replicas());
        if to == set.replicas() {
            write
        } else {
            write.on_success(self.scaled_event(set.meta.name(), set.replicas(), to))
        }
    }
}
