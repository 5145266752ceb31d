//! What must hold, judged on the server's objects.

use trimtab_api::{
    Str, Uid,
    collections::{HashMap, HashSet},
    wire::Path,
};
use trimtab_runtime::view::{Object, Ref};

use super::{
    Verdict, World,
    store::{Id, id},
    workload::{NAME, Shape, Workload},
};
use crate::views::{
    cronjob::Concurrency,
    job::{COMPLETE, Job},
    pod::{Phase, Pod, is_active},
    replicaset::ReplicaSet,
    statefulset::Management,
};

/// A manager may rightly act on any spec since the workload was last settled, and cannot know at once of a pod's
/// mishap. So the bounds widen with each such change, and close again when it settles.
#[derive(Default)]
pub struct Invariants {
    ceiling: i32,
    floor: i32,
    rolling: bool,
    /// The owner and the last phase of every pod that there has been.
    pods: HashMap<Uid, (Uid, Phase)>,
    runs: HashSet<Str>,
    /// The server's version at the last look.
    version: usize,
}

impl Invariants {
    pub fn allow_for_edit(&mut self, before: &Workload, after: &Workload) {
        self.ceiling = self.ceiling.max(after.replicas + after.surge);
        if before.replicas != after.replicas {
            // Scaling is no step of a rollout. A Deployment spreads it over its ReplicaSets, ready or not.
            self.floor = 0;
        } else if after.shape == Shape::StatefulSet(Management::Parallel) && self.rolling {
            // An update that overtakes another does not wait for a lower ordinal that the other took down.
            self.floor -= 1;
        }
        self.rolling = true;
    }

    pub fn allow_for_mishap(&mut self) {
        self.floor -= 1;
    }
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(otherwise()) }
}

fn owner(pod: &Object<Pod>) -> Uid {
    pod.meta
        .controller()
        .map(|owner| owner.uid.clone())
        .unwrap_or_default()
}

impl World {
    fn count(&self, test: impl Fn(&Ref<Pod>) -> bool) -> i32 {
        self.server.pods().map(|pod| i32::from(test(&pod))).sum()
    }

    fn is_available(&self, pod: &Object<Pod>) -> bool {
        is_active(pod)
            && pod
                .available_from(self.workload.min_ready_seconds)
                .is_some_and(|from| from <= self.now)
    }

    /// After a create.
    pub(super) fn judge_create(&mut self, made: &Id) -> Verdict {
        if made.0 == "jobs" {
            let running = self
                .server
                .views::<Job>()
                .iter()
                .filter(|job| job.end().is_none())
                .count();
            require(self.invariants.runs.insert(made.1.clone()), || {
                format!("{} is started twice", made.1)
            })?;
            let alone = self.workload.shape != Shape::CronJob(Concurrency::Allow);
            return require(!alone || running == 1, || {
                format!("{running} Jobs run at once")
            });
        }
        let Some(pod) = self
            .server
            .pods()
            .find(|pod| id(&Pod::KIND, pod.meta.name()) == *made)
        else {
            return Ok(());
        };
        let (active, most) = match self.workload.shape {
            Shape::CronJob(_) => (
                self.count(|it| is_active(it) && owner(it) == owner(&pod)),
                1,
            ),
            _ => (
                self.count(|it| is_active(it)),
                self.invariants.ceiling.max(self.workload.replicas),
            ),
        };
        require(active <= most, || {
            format!("{active} pods, above the ceiling of {most}")
        })?;
        let mixes = self.workload.shape == Shape::Recreate
            && self.count(|it| !it.has_ended() && owner(it) != owner(&pod)) > 0;
        require(!mixes, || "Recreate runs pods of two templates".into())?;
        let ordinal = made
            .1
            .strip_prefix("web-")
            .and_then(|it| it.parse::<i32>().ok().filter(|at| at.to_string() == it));
        let is_misnamed = matches!(self.workload.shape, Shape::StatefulSet(_))
            && ordinal.is_none_or(|at| at >= most);
        require(!is_misnamed, || {
            format!("{} is not the one name of a wanted ordinal", made.1)
        })
    }

    /// Before a delete.
    pub(super) fn judge_delete(&self, doomed: &Id) -> Verdict {
        let lost =
            self.count(|pod| id(&Pod::KIND, pod.meta.name()) == *doomed && self.is_available(pod));
        let left = self.count(|pod| self.is_available(pod)) - lost;
        let floor = self.invariants.floor;
        require(lost == 0 || left >= floor, || {
            format!("{left} available pods, below the floor of {floor}")
        })
    }

    /// After every step.
    pub(super) fn look(&mut self) -> Verdict {
        let is_idle = self.manager.reconciles.is_empty() && self.manager.doubts.is_empty();
        if self.workload.keeps_pods()
            && is_idle
            && self.manager.cache.is_current(&self.server)
            && self.is_settled()
        {
            let Workload {
                replicas,
                surge,
                unavailable,
                ..
            } = &self.workload;
            let bounds = &mut self.invariants;
            bounds.ceiling = replicas + surge;
            bounds.floor = (replicas - unavailable).max(0);
            bounds.rolling = false;
        }
        if std::mem::replace(&mut self.invariants.version, self.server.version())
            == self.server.version()
        {
            return Ok(());
        }
        self.invariants.pods.extend(
            self.server
                .pods()
                .map(|pod| (pod.meta.uid().clone(), (owner(&pod), pod.phase))),
        );
        self.server
            .views::<Job>()
            .iter()
            .try_for_each(|job| self.judge_counts(job))
    }

    fn judge_counts(&self, job: &Object<Job>) -> Verdict {
        let phases = || {
            self.invariants
                .pods
                .values()
                .filter(|(owner, _)| owner == job.meta.uid())
                .map(|(_, it)| *it)
        };
        let succeeded: i32 = phases()
            .map(|phase| i32::from(phase == Phase::Succeeded))
            .sum();
        let real = (succeeded, phases().count() as i32 - succeeded);
        let counted = (job.status.succeeded, job.status.failed);
        let holds = if job.end().is_some() {
            counted == real
        } else {
            counted.0 <= real.0 && counted.1 <= real.1
        };
        require(holds, || {
            format!("the Job counts {counted:?} successes and failures, but has had {real:?}")
        })
    }

    pub(super) fn is_settled(&self) -> bool {
        let Workload {
            shape,
            replicas,
            image,
            ..
        } = self.workload;
        if !self.workload.keeps_pods() {
            return self
                .server
                .views::<Job>()
                .iter()
                .all(|job| job.end().is_some_and(|end| end.kind == COMPLETE));
        }
        let is_current = |name: &str| {
            let pod = self
                .server
                .get(&id(&Pod::KIND, name))
                .expect("the pod exists");
            Path::<Str>::new("", &[2, 2, 2])
                .get(&pod.draft.0)
                .is_ok_and(|own| own == image)
        };
        let workload = self
            .server
            .get(&id(&self.workload.kind(), NAME))
            .expect("the workload exists");
        let observed: &[u32] = match shape {
            Shape::DaemonSet => &[3, 5],
            Shape::ReplicaSet => &[3, 3],
            _ => &[3, 1],
        };
        let is_surplus =
            |pod: &Ref<Pod>| (0..replicas).all(|at| *pod.meta.name() != *format!("{NAME}-{at}"));
        self.count(|pod| !pod.has_ended()) == replicas
            && (!matches!(shape, Shape::StatefulSet(_)) || self.count(is_surplus) == 0)
            && self.count(|pod| self.is_available(pod) && is_current(pod.meta.name())) == replicas
            && Path::<i64>::new("", observed).get(&workload.draft.0)
                == Ok(workload.meta.generation())
            && (matches!(shape, Shape::DaemonSet | Shape::StatefulSet(_))
                || self
                    .server
                    .views::<ReplicaSet>()
                    .iter()
                    .map(|set| set.replicas())
                    .sum::<i32>()
                    == replicas)
    }
}
