//! What the decisions know of a set at the time of one plan.

use std::{
    collections::BTreeSet,
    ops::{Range, RangeBounds},
};

use trimtab_api::Str;
use trimtab_runtime::{
    history::Summary,
    plan::{self, Plan},
    view::{Object, Ref},
};

use super::{
    Memory, Snapshot,
    census::{Census, Replica},
    history, names,
    union::Union,
};
use crate::{
    views::{pod::Pod, statefulset::StatefulSet},
    workloads::revisions::LatestRevision,
};

/// A set whose pods and revisions are claimed, and whose two revisions are known.
pub(super) struct State<'a> {
    pub snapshot: &'a Snapshot,
    pub set: &'a Ref<StatefulSet>,
    pub census: &'a Census,
    /// The ordinals of the pods that have yet to be ready for `minReadySeconds`.
    pub maturing: BTreeSet<i32>,
    pub revisions: Vec<Ref<Summary>>,
    /// The revision that the set had before the update began.
    pub current: Str,
    /// The revision of its template.
    pub update: LatestRevision,
    /// Whether the revisions of the outdated pods can be read.
    pub may_roll: bool,
}

impl<'a> State<'a> {
    /// `None` if the plan first has to adopt or release something, or to record the template.
    pub fn new(plan: &mut Plan, snapshot: &'a Snapshot, memory: &mut Memory) -> Option<Self> {
        let set = &snapshot.set;
        let census = &*snapshot.census;
        let pods = plan::claim(plan, set, &disputed_pods(snapshot), |pod| {
            names::ordinal_of_member(set, &pod.meta).is_some()
        });
        let revisions = plan::claim(plan, set, &snapshot.revisions, |revision| {
            set.spec.selector.matches(revision.meta.labels())
        });
        if !pods.settled || !revisions.settled {
            plan.wait("pods or revisions to be adopted or released", []);
            return None;
        }
        let revisions = revisions.owned;
        let update = history::update_revision(plan, set, &revisions, &mut memory.latest)?;
        let outgoing = history::being_replaced(set, &update, census, &revisions);
        let may_roll = memory.readable.check_all(plan, set, &outgoing);
        let current = history::current_revision(set, &update, &revisions);
        let mut maturing = BTreeSet::new();
        for (available_from, ordinal) in census.tally().maturing(plan.now()) {
            plan.wake_at(*available_from);
            maturing.insert(*ordinal);
        }
        Some(Self {
            snapshot,
            set,
            census,
            maturing,
            revisions,
            current,
            update,
            may_roll,
        })
    }

    /// The pods whose ordinal is no longer wanted, lowest first.
    pub fn surplus(&self) -> impl DoubleEndedIterator<Item = Replica<'_>> {
        self.census.outside(self.set.ordinals())
    }

    /// The wanted ordinals from the partition on.
    pub fn reached(&self) -> Range<i32> {
        self.set.first_updated()..self.set.ordinals().end
    }

    pub fn uses_revision(&self, name: &Str) -> bool {
        *name == self.current
            || *name == self.update.name
            || self.census.tally().revisions.contains_key(name)
    }

    pub fn is_outdated(&self, pod: &Object<Pod>) -> bool {
        self.update.name != names::revision_of(pod)
    }

    /// The outdated pods of a range, lowest first.
    pub fn outdated(
        &self,
        range: impl RangeBounds<i32>,
    ) -> impl DoubleEndedIterator<Item = Replica<'_>> {
        let revisions = self.census.tally().revisions.iter();
        let old = revisions.filter(|(name, _)| **name != self.update.name);
        let ordinals = old.map(|(_, revision)| &revision.ordinals);
        self.census.pods_at(Union::new(ordinals, range))
    }

    /// Whether the pod of this ordinal is running and available, and not being deleted.
    pub fn is_healthy(&self, ordinal: i32) -> bool {
        !self.census.tally().unhealthy.contains(&ordinal) && !self.maturing.contains(&ordinal)
    }

    /// The pods of a range that are not [healthy](Self::is_healthy), lowest first.
    pub fn unhealthy(
        &self,
        range: impl RangeBounds<i32>,
    ) -> impl DoubleEndedIterator<Item = Replica<'_>> {
        let ordinals = [&self.census.tally().unhealthy, &self.maturing];
        self.census.pods_at(Union::new(ordinals, range))
    }
}

/// The pods that may have to be adopted or released.
fn disputed_pods(snapshot: &Snapshot) -> Vec<Ref<Pod>> {
    let census = &snapshot.census;
    // An orphan may have been adopted since it was looked up. The newer version then decides.
    let namesakes = snapshot.orphans.iter().filter_map(|orphan| {
        let ordinal = names::ordinal(&snapshot.set, orphan.meta.name())?;
        census.pod(ordinal)
    });
    let orphans = snapshot.orphans.iter();
    let pods = orphans.chain(namesakes).chain(census.strays());
    pods.cloned().collect()
}
