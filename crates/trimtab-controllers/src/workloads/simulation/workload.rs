//! The one workload of a run, as its user writes it.

use fastrand::Rng;
use trimtab_api::{Blob, Kind, wire::Message};

use super::store::Store;
use crate::{
    testing::{Draft, labels, template},
    views::{
        cronjob::{self, Concurrency, CronJob},
        daemonset::{self, DaemonSet},
        deployment::{self, Deployment, StrategyKind},
        job::{self, Job, Mode, Replacement},
        replicaset::{self, ReplicaSet},
        statefulset::{self, Management, StatefulSet, UpdateKind},
    },
};

pub const NAME: &str = "web";
pub const COMPLETIONS: i32 = 12;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shape {
    Rolling,
    Recreate,
    ReplicaSet,
    StatefulSet(Management),
    DaemonSet,
    Job(Mode, Replacement),
    CronJob(Concurrency),
}

#[derive(Debug, Clone)]
pub struct Workload {
    pub shape: Shape,
    /// For a DaemonSet the number of nodes, and for a Job its parallelism.
    pub replicas: i32,
    pub image: &'static str,
    pub surge: i32,
    pub unavailable: i32,
    pub min_ready_seconds: i32,
    pub suspended: bool,
}

impl Workload {
    /// Consecutive seeds take the shapes in turn.
    pub fn random(seed: u64, rng: &mut Rng) -> Self {
        let replacement = if rng.bool() {
            Replacement::Failed
        } else {
            Replacement::TerminatingOrFailed
        };
        let shape = match seed % 12 {
            0..3 => Shape::Rolling,
            3 => Shape::Recreate,
            4 => Shape::ReplicaSet,
            5 => Shape::StatefulSet(Management::OrderedReady),
            6 => Shape::StatefulSet(Management::Parallel),
            7 | 8 => Shape::DaemonSet,
            9 => Shape::Job(Mode::NonIndexed, replacement),
            10 => Shape::Job(Mode::Indexed, replacement),
            _ => Shape::CronJob(
                [
                    Concurrency::Allow,
                    Concurrency::Forbid,
                    Concurrency::Replace,
                ][rng.usize(..3)],
            ),
        };
        let (surge, unavailable) = match shape {
            Shape::Rolling => [(1, 0), (0, 1), (2, 1), (1, 2)][rng.usize(..4)],
            Shape::DaemonSet => [(1, 0), (0, 1), (2, 0), (0, 2)][rng.usize(..4)],
            Shape::StatefulSet(_) => (0, 1),
            Shape::Recreate => (0, i32::MAX),
            _ => (0, 0),
        };
        let replicas = rng.i32(2..6);
        let min_ready_seconds = rng.i32(0..2) * 5;
        Self {
            shape,
            replicas,
            image: "a",
            surge,
            unavailable,
            min_ready_seconds,
            suspended: false,
        }
    }

    pub fn kind(&self) -> Kind {
        match self.shape {
            Shape::Rolling | Shape::Recreate => Deployment::KIND,
            Shape::ReplicaSet => ReplicaSet::KIND,
            Shape::StatefulSet(_) => StatefulSet::KIND,
            Shape::DaemonSet => DaemonSet::KIND,
            Shape::Job(..) => Job::KIND,
            Shape::CronJob(_) => CronJob::KIND,
        }
    }

    pub fn keeps_pods(&self) -> bool {
        !matches!(self.shape, Shape::Job(..) | Shape::CronJob(_))
    }

    /// There are few images, so that many a rollout is a rollback.
    pub fn edit(&mut self, rng: &mut Rng) {
        match self.shape {
            Shape::CronJob(_) => self.suspended = rng.u32(..4) == 0,
            // A Job does not count the pods that it stops for a lower parallelism.
            Shape::Job(..) => self.replicas += 1,
            shape
                if shape == Shape::ReplicaSet || shape != Shape::DaemonSet && rng.u32(..4) == 0 =>
            {
                self.replicas = rng.i32(0..7);
            }
            _ => self.image = ["a", "b", "c", "d"][rng.usize(..4)],
        }
    }

    pub fn first(&self) -> Draft {
        self.with_spec(Draft::new(NAME))
    }

    pub fn apply(&self, server: &mut Store) {
        server.change(&self.kind(), NAME, |draft| self.with_spec(draft));
    }

    fn with_spec(&self, draft: Draft) -> Draft {
        let Self {
            min_ready_seconds, ..
        } = *self;
        let replicas = Some(self.replicas);
        let selector = labels().into();
        let template = template(self.image);
        let max_surge = self.surge.into();
        let max_unavailable = self.unavailable.into();
        match self.shape {
            Shape::Rolling | Shape::Recreate => {
                let rolling_update = deployment::RollingUpdate {
                    max_surge,
                    max_unavailable,
                };
                let strategy = match self.shape {
                    Shape::Rolling => deployment::Strategy {
                        kind: StrategyKind::RollingUpdate,
                        rolling_update,
                    },
                    _ => deployment::Strategy {
                        kind: StrategyKind::Recreate,
                        ..Default::default()
                    },
                };
                let spec = deployment::Spec {
                    replicas,
                    selector,
                    template,
                    strategy,
                    ..Default::default()
                };
                let revision_history_limit = Some(1);
                let progress_deadline_seconds = Some(600);
                let spec = deployment::Spec {
                    min_ready_seconds,
                    revision_history_limit,
                    progress_deadline_seconds,
                    ..spec
                };
                draft.with(deployment::SPEC, spec)
            }
            Shape::ReplicaSet => draft.with(
                replicaset::SPEC,
                replicaset::Spec {
                    replicas,
                    selector,
                    template,
                    min_ready_seconds,
                },
            ),
            Shape::StatefulSet(management) => {
                let strategy = statefulset::Strategy {
                    kind: UpdateKind::RollingUpdate,
                    rolling: Some(Default::default()),
                };
                let spec = statefulset::Spec {
                    replicas,
                    selector,
                    template,
                    strategy,
                    ..Default::default()
                };
                draft.with(
                    statefulset::SPEC,
                    statefulset::Spec {
                        management,
                        min_ready_seconds,
                        history_limit: Some(1),
                        ..spec
                    },
                )
            }
            Shape::DaemonSet => {
                let rolling = daemonset::Rolling {
                    max_surge,
                    max_unavailable,
                };
                let strategy = daemonset::Strategy {
                    kind: UpdateKind::RollingUpdate,
                    rolling,
                };
                let history_limit = Some(1);
                draft.with(
                    daemonset::SPEC,
                    daemonset::Spec {
                        selector,
                        template,
                        strategy,
                        min_ready_seconds,
                        history_limit,
                    },
                )
            }
            Shape::Job(mode, replacement) => draft.with(
                job::SPEC,
                job::Spec {
                    mode,
                    replacement,
                    ..self.job(COMPLETIONS)
                },
            ),
            Shape::CronJob(concurrency) => {
                let template = cronjob::JobTemplate {
                    spec: Blob::new(&self.job(1).encode()),
                    ..Default::default()
                };
                let spec = cronjob::Spec {
                    schedule: "* * * * *".into(),
                    template,
                    concurrency,
                    ..Default::default()
                };
                // With no history, no taken name stands in the way of a second run.
                draft.with(
                    cronjob::SPEC,
                    cronjob::Spec {
                        suspend: self.suspended,
                        successes_kept: Some(0),
                        ..spec
                    },
                )
            }
        }
    }

    fn job(&self, completions: i32) -> job::Spec {
        job::Spec {
            parallelism: Some(self.replicas),
            completions: Some(completions),
            backoff_limit: Some(1000),
            selector: labels().into(),
            template: template(self.image),
            ..Default::default()
        }
    }
}
