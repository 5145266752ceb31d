//! Each planner, with its snapshot taken from the simulated cache.

use std::any::Any;

use jiff::tz::TimeZone;
use trimtab_api::{Meta, Uid, collections::HashMap};
use trimtab_runtime::{
    plan::Plan,
    view::{Object, Ref, Typed},
};

use super::{
    World,
    store::{Id, Item},
};
use crate::{
    views::{
        cronjob::CronJob,
        job::Job,
        pod::{Phase, Pod, Truth},
        statefulset::StatefulSet,
    },
    workloads::{cronjob, daemonset, deployment, job, replicaset, statefulset},
};

pub const PLANNED: [&str; 6] = [
    "deployments",
    "replicasets",
    "statefulsets",
    "daemonsets",
    "jobs",
    "cronjobs",
];

/// A way to break planners on purpose, to see that the simulation notices.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Flaw {
    /// They take every pod for available.
    TrustsUnreadyPods,
    /// They overlook pods that have yet to start.
    OverlooksPendingPods,
    /// A Job overlooks the failures that it has counted.
    ForgetsFailures,
    /// A CronJob forgets its last run once the Job is gone.
    ForgetsLastSchedule,
}

impl World {
    fn children<V: Typed>(&self, owner: &Meta) -> Vec<Ref<V>> {
        let mut all = self.manager.cache.objects.views::<V>();
        all.retain(|child| child.meta.is_controlled_by(owner));
        all
    }

    fn pods_of(&self, owner: &Meta) -> Vec<Ref<Pod>> {
        let pods = self
            .manager
            .cache
            .objects
            .pods()
            .filter(|pod| pod.meta.is_controlled_by(owner));
        let seen = pods.filter_map(|pod| match self.flaw {
            Some(Flaw::TrustsUnreadyPods) => {
                let ready = Truth::True;
                let phase = Phase::Running;
                let own = Pod {
                    ready,
                    phase,
                    ready_changed: Some(Default::default()),
                    ..Pod::clone(&pod)
                };
                Some(if pod.has_ended() {
                    pod
                } else {
                    Object::new(pod.meta.clone(), own)
                })
            }
            Some(Flaw::OverlooksPendingPods) => pod.ready_changed.is_some().then_some(pod),
            _ => Some(pod),
        });
        seen.collect()
    }

    fn unsettled(&self, owner: &Uid) -> usize {
        self.manager
            .doubts
            .iter()
            .filter(|doubt| doubt.owner == *owner && doubt.id.0 != "controllerrevisions")
            .count()
    }

    pub(super) fn decide(
        &self,
        id: &Id,
        item: &Item,
        memory: &mut Option<Box<dyn Any>>,
        plan: &mut Plan,
    ) {
        fn kept<M: Default + 'static>(memory: &mut Option<Box<dyn Any>>) -> &mut M {
            memory
                .get_or_insert_with(|| Box::<M>::default())
                .downcast_mut()
                .expect("a key has one planner")
        }
        let Item { draft, meta, .. } = item;
        let pods = self.pods_of(meta);
        let unsettled = self.unsettled(meta.uid());
        match id.0.as_str() {
            "deployments" => {
                let sets = self.children(meta);
                let of = |set: &Meta| {
                    (
                        set.uid().clone(),
                        (self.unsettled(set.uid()), self.pods_of(set)),
                    )
                };
                let pods = sets.iter().map(|set: &Ref<_>| of(&set.meta)).collect();
                deployment::decide(
                    &deployment::Snapshot {
                        deployment: draft.view(),
                        sets,
                        pods,
                        may_have_more: unsettled > 0,
                    },
                    kept(memory),
                    plan,
                );
            }
            "replicasets" => {
                let snapshot = replicaset::Snapshot::<false> {
                    set: draft.view(),
                    pods,
                    related: Vec::new(),
                };
                replicaset::decide(&snapshot, kept(memory), plan);
            }
            "statefulsets" => {
                let set = draft.view::<StatefulSet>();
                let is_vacant = |at: &i32| {
                    pods.iter()
                        .all(|pod| *pod.meta.name() != *format!("{}-{at}", meta.name()))
                };
                let vacancies = set
                    .ordinals()
                    .filter(is_vacant)
                    .map(|ordinal| (ordinal, false))
                    .collect();
                let revisions = self.children(meta);
                let claims = HashMap::default();
                let snapshot = statefulset::Snapshot {
                    set,
                    pods,
                    revisions,
                    vacancies,
                    claims,
                    replace_abandoned: false,
                };
                statefulset::decide(&snapshot, kept(memory), plan);
            }
            "daemonsets" => {
                let site = |node: String| {
                    let pods = pods
                        .iter()
                        .filter(|pod| pod.node == *node)
                        .cloned()
                        .collect();
                    daemonset::Site {
                        node: node.into(),
                        fit: daemonset::Fit::Run,
                        pods,
                        weight: 1,
                    }
                };
                let sites = (0..self.workload.replicas)
                    .map(|node| site(format!("node-{node}")))
                    .collect();
                let revisions = self.children(meta);
                let orphans = Vec::new();
                let snapshot = daemonset::Snapshot {
                    set: draft.view(),
                    sites,
                    orphans,
                    revisions,
                    unsettled,
                };
                daemonset::decide(&snapshot, kept(memory), plan);
            }
            "jobs" => {
                let mut job = draft.view::<Job>();
                if self.flaw == Some(Flaw::ForgetsFailures) {
                    let mut own = Job::clone(&job);
                    own.status.failed = 0;
                    job = Object::new(meta.clone(), own);
                }
                if job.end().is_none() {
                    job::decide(
                        &job::Snapshot {
                            job,
                            pods,
                            may_have_more: unsettled > 0,
                        },
                        kept(memory),
                        plan,
                    );
                }
            }
            _ => {
                let mut cron_job = draft.view::<CronJob>();
                let jobs = self.children(meta);
                if self.flaw == Some(Flaw::ForgetsLastSchedule) && jobs.is_empty() {
                    let mut own = CronJob::clone(&cron_job);
                    own.status.last_schedule = None;
                    cron_job = Object::new(meta.clone(), own);
                    *memory = None;
                }
                cronjob::decide(
                    &cronjob::Snapshot {
                        cron_job,
                        jobs,
                        local: TimeZone::UTC,
                        may_have_more: unsettled > 0,
                    },
                    kept(memory),
                    plan,
                );
            }
        }
    }
}
