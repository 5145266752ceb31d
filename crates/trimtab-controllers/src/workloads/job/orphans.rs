//! Takes the tracking finalizer off pods that no Job will ever count, which could otherwise never be deleted.

use trimtab_api::Key;
use trimtab_runtime::{
    cache::{Index, Informer},
    controller::Builder,
    handler,
    plan::{Plan, Planner, Read, Step},
    predicate,
    view::{Format, Object, Ref},
};

use super::{BURST, is_tracked, untrack};
use crate::views::{job::Job, pod::Pod};

pub(super) fn start(controller: Builder<'_>, jobs: &Informer<Job>, pods: &Informer<Pod>) {
    let known = jobs.clone();
    let strays = handler::map(move |pod: &Object<Pod>| {
        tracker(pod).filter(|key| !answers_for(known.get(key).as_ref(), pod))
    });
    let ended =
        predicate::on_update(|old: &Object<Job>, new| old.end().is_some() != new.end().is_some());
    controller
        .watches(pods, strays)
        .watches(jobs.when(ended), handler::object())
        .plan(Orphans {
            jobs: jobs.clone(),
            tracked: pods.index(tracker),
        });
}

/// The Job that a tracked pod names; the name is empty for a pod without a controller.
fn tracker(pod: &Object<Pod>) -> Option<Key> {
    match pod.meta.controller() {
        _ if !is_tracked(pod) => None,
        Some(owner) => owner.key(&Job::KIND, &pod.meta),
        None => Some(Key::new(pod.meta.namespace(), "")),
    }
}

fn answers_for(job: Option<&Ref<Job>>, pod: &Object<Pod>) -> bool {
    job.is_some_and(|job| {
        pod.meta.is_controlled_by(&job.meta) && (job.is_managed_elsewhere() || job.end().is_none())
    })
}

struct Orphans {
    jobs: Informer<Job>,
    tracked: Index<Pod, Key>,
}

impl Planner for Orphans {
    type Key = Key;
    type Snapshot = (Key, Vec<Ref<Pod>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let job = self.jobs.try_get(key).ok()?;
        let mut pods = self.tracked.get(key);
        pods.retain(|pod| !answers_for(job.as_ref(), pod));
        (!pods.is_empty()).then(|| (key.clone(), pods))
    }

    fn plan(&self, (key, pods): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let mut job = None;
        // The cache of Jobs may be behind that of pods, and a count that is lost stays lost.
        if !key.name.is_empty() {
            let Some(answer) =
                plan.read(Read::get(Job::KIND, key.clone()).format(Format::Protobuf))
            else {
                return;
            };
            let Ok(Ok(live)) = answer
                .object()
                .map(|live| live.map(|live| live.view()).transpose())
            else {
                return;
            };
            job = live;
        }
        let strays = pods
            .iter()
            .filter(|pod| !answers_for(job.as_ref(), pod))
            .take(BURST);
        // It may be adopted meanwhile.
        plan.write(Step::all(strays.map(|pod| {
            untrack(pod).if_unchanged().because("no Job tracks it")
        })));
    }
}
