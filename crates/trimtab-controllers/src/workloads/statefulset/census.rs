//! A set's pods and claims, with the counts and the ordinals that a decision asks for. So no
//! decision has to walk the pods that need nothing.
//!
//! A census does not depend on the time, on `replicas`, on the partition or on the template. It
//! outlasts scaling and updates.

use std::{
    collections::{BTreeMap, BTreeSet},
    iter::successors,
    ops::{Bound, Range},
};

use trimtab_api::{Str, Time, collections::HashMap};
use trimtab_runtime::{
    cache::Change,
    view::{Object, Ref},
};

use super::names::{self, revision_of};
use crate::views::{
    pod::{Phase, Pod},
    statefulset::StatefulSet,
    volume_claim::VolumeClaim,
};

/// A pod with its ordinal.
pub(super) type Replica<'a> = (i32, &'a Ref<Pod>);

/// Whether the pod of an ordinal, or one of its claims, has to be mended.
pub(super) type NeedsRepair = fn(&Object<StatefulSet>, &Census, i32, &Object<Pod>) -> bool;

#[derive(Debug, Clone)]
pub struct Census {
    /// The version of the set that it was begun for.
    set: Ref<StatefulSet>,
    /// By ordinal: the pods that the set controls and that belong to it.
    pods: BTreeMap<i32, Ref<Pod>>,
    /// By name: the pods that it controls and has to release.
    strays: BTreeMap<Str, Ref<Pod>>,
    /// By name.
    claims: HashMap<Str, Ref<VolumeClaim>>,
    tally: Tally,
    needs_repair: NeedsRepair,
}

/// What the pods add up to. The sets hold ordinals.
#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Tally {
    /// How many are running and ready.
    pub ready: usize,
    /// How many of those are available, or will be by time alone.
    pub maturing_or_available: usize,
    /// When each of those became or becomes available. It is empty without `minReadySeconds`.
    available_from: BTreeSet<(Time, i32)>,
    /// Those that time alone will not make healthy.
    pub unhealthy: BTreeSet<i32>,
    pub ended: BTreeSet<i32>,
    /// Those for which [`NeedsRepair`] holds.
    pub in_disrepair: BTreeSet<i32>,
    /// Those whose next ordinal has no pod.
    before_gap: BTreeSet<i32>,
    /// By name: the revisions that have a pod.
    pub revisions: BTreeMap<Str, RevisionTally>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct RevisionTally {
    pub ordinals: BTreeSet<i32>,
    pub ready: usize,
    pub not_deleting: usize,
}

#[cfg(test)]
thread_local! {
    /// How often a pod was counted or handed out.
    pub(super) static LOOKS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

fn note_look() {
    #[cfg(test)]
    LOOKS.set(LOOKS.get() + 1);
}

/// Keeping it up to date.
impl Census {
    pub(super) fn new(set: &Ref<StatefulSet>, needs_repair: NeedsRepair) -> Self {
        Self {
            set: set.clone(),
            pods: BTreeMap::new(),
            strays: BTreeMap::new(),
            claims: HashMap::default(),
            tally: Tally::default(),
            needs_repair,
        }
    }

    /// Whether this version of the set would count its pods in the same way.
    pub(super) fn holds_for(&self, set: &Object<StatefulSet>) -> bool {
        let old = &self.set.spec;
        self.set.meta.uid() == set.meta.uid()
            && old.selector == set.spec.selector
            && old.claim_templates == set.spec.claim_templates
            && old.retention == set.spec.retention
            && old.min_ready_seconds == set.spec.min_ready_seconds
    }

    /// Takes in a pod that the set controls, of a name that the census does not have.
    pub(super) fn add_pod(&mut self, pod: Ref<Pod>) {
        if pod.meta.namespace() != self.set.meta.namespace() {
            return;
        }
        let Some(ordinal) = names::ordinal_of_member(&self.set, &pod.meta) else {
            self.strays.insert(pod.meta.name().clone(), pod);
            return;
        };
        self.tally.count(&self.set, ordinal, &pod, true);
        self.pods.insert(ordinal, pod);
        self.review_gaps(ordinal);
        self.review_repair(ordinal);
    }

    fn remove_pod(&mut self, pod: &Object<Pod>) {
        if pod.meta.namespace() != self.set.meta.namespace() {
            return;
        }
        self.strays.remove(pod.meta.name());
        if let Some(ordinal) = names::ordinal(&self.set, pod.meta.name())
            && let Some(counted) = self.pods.remove(&ordinal)
        {
            self.tally.count(&self.set, ordinal, &counted, false);
            self.review_gaps(ordinal);
            self.review_repair(ordinal);
        }
    }

    pub(super) fn change_pod(&mut self, change: Change<Pod>) {
        if let Some(old) = &change.old {
            self.remove_pod(old);
        }
        if let Some(new) = change.new {
            self.add_pod(new);
        }
    }

    /// Takes in a claim of the set's namespace, or a new version of one.
    pub(super) fn add_claim(&mut self, claim: Ref<VolumeClaim>) {
        if let Some(ordinal) = names::ordinal_of_claim(&self.set, &claim.meta) {
            self.claims.insert(claim.meta.name().clone(), claim);
            self.review_repair(ordinal);
        }
    }

    pub(super) fn change_claim(&mut self, change: Change<VolumeClaim>) {
        if let Some(new) = change.new {
            self.add_claim(new);
        } else if let Some(old) = change.old
            && let Some(ordinal) = names::ordinal_of_claim(&self.set, &old.meta)
        {
            self.claims.remove(old.meta.name());
            self.review_repair(ordinal);
        }
    }

    fn review_gaps(&mut self, changed: i32) {
        let has_pod = |ordinal: i32| self.pods.contains_key(&ordinal);
        for ordinal in [changed - 1, changed] {
            let is_before_gap = has_pod(ordinal) && !ordinal.checked_add(1).is_some_and(has_pod);
            mark(&mut self.tally.before_gap, ordinal, is_before_gap);
        }
    }

    fn review_repair(&mut self, ordinal: i32) {
        let needs_repair = self
            .pod(ordinal)
            .is_some_and(|pod| (self.needs_repair)(&self.set, self, ordinal, pod));
        mark(&mut self.tally.in_disrepair, ordinal, needs_repair);
    }
}

/// Reading it.
impl Census {
    pub(super) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(super) fn pod_count(&self) -> usize {
        self.pods.len()
    }

    pub(super) fn pod(&self, ordinal: i32) -> Option<&Ref<Pod>> {
        note_look();
        self.pods.get(&ordinal)
    }

    /// The pods that some ordinals have.
    pub(super) fn pods_at(
        &self,
        ordinals: impl DoubleEndedIterator<Item = i32>,
    ) -> impl DoubleEndedIterator<Item = Replica<'_>> {
        ordinals.filter_map(|ordinal| Some((ordinal, self.pod(ordinal)?)))
    }

    /// The pods below and above a range, lowest first.
    pub(super) fn outside(
        &self,
        range: Range<i32>,
    ) -> impl DoubleEndedIterator<Item = Replica<'_>> {
        let below = self.pods.range(..range.start);
        let above = self.pods.range(range.end.max(range.start)..);
        below.chain(above).map(|(ordinal, pod)| {
            note_look();
            (*ordinal, pod)
        })
    }

    /// The ordinals of a range that have no pod, lowest first.
    pub(super) fn vacancies(&self, range: Range<i32>) -> impl Iterator<Item = i32> {
        let first_from = move |ordinal: i32| {
            if self.pod(ordinal).is_none() {
                return Some(ordinal);
            }
            let last_filled = self.tally.before_gap.range(ordinal..).next()?;
            last_filled.checked_add(1)
        };
        let next = move |vacant: &i32| first_from(vacant.checked_add(1)?);
        successors(first_from(range.start), next).take_while(move |ordinal| *ordinal < range.end)
    }

    pub(super) fn strays(&self) -> impl Iterator<Item = &Ref<Pod>> {
        self.strays.values()
    }

    pub(super) fn claim(&self, name: &Str) -> Option<&Ref<VolumeClaim>> {
        self.claims.get(name)
    }
}

impl Tally {
    /// The ordinals of the pods that have yet to be ready for `minReadySeconds`, each after the
    /// time at which it will have been. The earliest comes first.
    pub fn maturing(&self, now: Time) -> impl Iterator<Item = &(Time, i32)> {
        let later = (Bound::Excluded((now, i32::MAX)), Bound::Unbounded);
        self.available_from.range(later)
    }

    /// Counts a pod that has come, or takes out one that is no longer `present`.
    fn count(&mut self, set: &StatefulSet, ordinal: i32, pod: &Object<Pod>, present: bool) {
        note_look();
        let step = |count: &mut usize, applies: bool| {
            if present {
                *count += usize::from(applies);
            } else {
                *count -= usize::from(applies);
            }
        };
        let is_deleting = pod.meta.is_deleting();
        let is_ready = pod.phase == Phase::Running && pod.is_ready();
        let min_ready_seconds = set.spec.min_ready_seconds;
        let available_from = pod.available_from(min_ready_seconds).filter(|_| is_ready);
        step(&mut self.ready, is_ready);
        step(&mut self.maturing_or_available, available_from.is_some());
        if let Some(time) = available_from.filter(|_| min_ready_seconds != 0) {
            mark(&mut self.available_from, (time, ordinal), present);
        }
        let is_unhealthy = is_deleting || available_from.is_none();
        mark(&mut self.unhealthy, ordinal, present && is_unhealthy);
        mark(&mut self.ended, ordinal, present && pod.has_ended());

        let name = revision_of(pod);
        if !self.revisions.contains_key(name) {
            self.revisions.insert(name.into(), RevisionTally::default());
        }
        if let Some(revision) = self.revisions.get_mut(name) {
            step(&mut revision.ready, pod.is_ready());
            step(&mut revision.not_deleting, !is_deleting);
            mark(&mut revision.ordinals, ordinal, present);
            if revision.ordinals.is_empty() {
                self.revisions.remove(name);
            }
        }
    }

    /// How many pods of a revision are not being deleted.
    pub fn not_deleting(&self, revision: &Str) -> usize {
        self.revisions.get(revision).map_or(0, |it| it.not_deleting)
    }
}

fn mark<T: Ord>(set: &mut BTreeSet<T>, item: T, is_member: bool) {
    if is_member {
        set.insert(item);
    } else {
        set.remove(&item);
    }
}
