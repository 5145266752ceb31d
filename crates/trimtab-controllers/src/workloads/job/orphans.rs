//! Takes the tracking finalizer off pods that no Job will ever count, which could otherwise never
//! be deleted.

use trimtab_api::Key;
use trimtab_runtime::{
    cache::{Index, Informer},
    controller::Builder,
    handler,
    plan::{Plan, Planner, Read, Step},
    predicate,
    view::{Format, Object, Ref},
};

use super::{
    BURST, Gates,
    pod_state::{is_tracked, untrack},
};
use crate::views::{job::Job, pod::Pod};

pub(super) fn start(
    controller: Builder<'_>,
    jobs: &Informer<Job>,
    pods: &Informer<Pod>,
    gates: Gates,
) {
    let known = jobs.clone();
    let orphans = handler::map(move |pod: &Object<Pod>| {
        tracking_job(pod).filter(|key| !will_count(known.get(key).as_ref(), pod, gates))
    });
    let ended =
        predicate::on_update(|old: &Object<Job>, new| old.end().is_some() != new.end().is_some());
    controller
        .watches(pods, orphans)
        .watches(jobs.when(ended), handler::object())
        .plan(Orphans {
            jobs: jobs.clone(),
            tracked: pods.index(tracking_job),
            gates,
        });
}

/// The Job that a tracked pod names; the name is empty for a pod without a controller.
fn tracking_job(pod: &Object<Pod>) -> Option<Key> {
    if !is_tracked(pod) {
        return None;
    }
    match pod.meta.controller() {
        Some(owner) => owner.key(&Job::KIND, &pod.meta),
        None => Some(Key::new(pod.meta.namespace(), "")),
    }
}

/// Whether the Job, or the controller that manages it, will still count the pod.
fn will_count(job: Option<&Ref<Job>>, pod: &Object<Pod>, gates: Gates) -> bool {
    job.is_some_and(|job| {
        pod.meta.is_controlled_by(&job.meta)
            && (gates.is_managed_elsewhere(job) || job.end().is_none())
    })
}

struct Orphans {
    jobs: Informer<Job>,
    tracked: Index<Pod, Key>,
    gates: Gates,
}

impl Planner for Orphans {
    type Key = Key;
    /// The Job's key, and the tracked pods that name it in vain.
    type Snapshot = (Key, Vec<Ref<Pod>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let job = self.jobs.try_get(key).ok()?;
        let mut pods = self.tracked.get(key);
        pods.retain(|pod| !will_count(job.as_ref(), pod, self.gates));
        (!pods.is_empty()).then(|| (key.clone(), pods))
    }

    fn plan(&self, (key, pods): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let Some(job) = read_live(plan, key) else {
            return;
        };
        let orphans = pods
            .iter()
            .filter(|pod| !will_count(job.as_ref(), pod, self.gates))
            .take(BURST);
        // The patch is conditional, since the pod may be adopted meanwhile.
        plan.write(Step::all(orphans.map(|pod| {
            untrack(pod).if_unchanged().because("no Job tracks it")
        })));
    }
}

/// The Job as the server has it, if it exists. The outer `None` means that this is not known yet.
///
/// The cache of Jobs may be behind that of pods, and a pod that is untracked too early is never
/// counted.
fn read_live(plan: &mut Plan, key: &Key) -> Option<Option<Ref<Job>>> {
    if key.name.is_empty() {
        return Some(None);
    }
    let answer = plan.read(Read::get(Job::KIND, key.clone()).format(Format::Protobuf))?;
    let live = answer.object().ok()?;
    live.map(|live| live.view()).transpose().ok()
}
