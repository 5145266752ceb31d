//! How many pods the controllers of a budget's pods ask for.

use std::collections::BTreeMap;

use trimtab_api::{Key, Meta, Owner, Uid, collections::HashMap};
use trimtab_runtime::{
    cache::Informer,
    discovery::Catalog,
    plan::{Plan, Scale, ScaleError},
    view::{Object, Ref, Typed},
};

use crate::{
    policy::group_of,
    setup::Setup,
    views::{
        deployment::Deployment,
        pod::{Pod, is_active},
        replicaset::{ReplicaSet, ReplicationController},
        statefulset::StatefulSet,
    },
};

pub struct Workloads {
    pub deployments: Informer<Deployment>,
    pub replica_sets: Informer<ReplicaSet>,
    pub stateful_sets: Informer<StatefulSet>,
    pub controllers: Informer<ReplicationController>,
}

/// The controller of some of a budget's pods.
pub struct PodController {
    pub owner: Owner,
    /// The first of its pods by name.
    pub pod: Key,
    /// Whether any of its pods has neither ended nor begun to be deleted.
    pub is_active: bool,
    /// Whose scale counts for it, and that scale, if the caches have it.
    pub cached: Option<(Uid, i32)>,
}

/// The controller of `dependent`, if it is of this informer's kind.
fn find<V: Typed>(informer: &Informer<V>, dependent: &Meta) -> Option<Ref<V>> {
    let owner = dependent.controller()?;
    informer
        .get(&owner.key(&V::kind(), dependent)?)
        .filter(|found| *found.meta.uid() == owner.uid)
}

impl Workloads {
    pub fn new(setup: &Setup<'_>) -> Self {
        Self {
            deployments: setup.informer(),
            replica_sets: setup.informer(),
            stateful_sets: setup.informer(),
            controllers: setup.informer(),
        }
    }

    pub fn of(&self, pods: &[Ref<Pod>]) -> Vec<PodController> {
        let mut found = BTreeMap::new();
        for pod in pods {
            let Some(owner) = pod.meta.controller() else {
                continue;
            };
            let workload = found.entry(&owner.uid).or_insert_with(|| PodController {
                owner: owner.clone(),
                pod: pod.meta.key(),
                is_active: false,
                cached: self.cached(&pod.meta),
            });
            workload.pod = pod.meta.key().min(workload.pod.clone());
            workload.is_active |= is_active(pod);
        }
        found.into_values().collect()
    }

    /// A Deployment's ReplicaSets count as that Deployment, and so count once during a rollout.
    fn cached(&self, pod: &Meta) -> Option<(Uid, i32)> {
        if let Some(set) = find(&self.replica_sets, pod) {
            let owner = set.meta.controller();
            if !owner.is_some_and(|it| it.is(&Deployment::KIND)) {
                return Some((set.meta.uid().clone(), set.replicas()));
            }
            let deployment = find(&self.deployments, &set.meta)?;
            return Some((deployment.meta.uid().clone(), deployment.replicas()));
        }
        if let Some(set) = find(&self.stateful_sets, pod) {
            return Some((set.meta.uid().clone(), set.replicas()));
        }
        let controller = find(&self.controllers, pod)?;
        Some((controller.meta.uid().clone(), controller.replicas()))
    }
}

/// By the uid of a pod's controller: whose scale counts for the pod, and that scale.
pub struct Scales(HashMap<Uid, (Uid, i32)>);

impl Scales {
    /// Those that the caches have.
    pub fn cached(workloads: &[PodController]) -> Self {
        Self(
            workloads
                .iter()
                .filter_map(|it| Some((it.owner.uid.clone(), it.cached.clone()?)))
                .collect(),
        )
    }

    /// All of them, or why one is unknown. It is `None` until the live reads are answered.
    pub fn read(
        workloads: &[PodController],
        catalog: Option<&Catalog>,
        plan: &mut Plan,
    ) -> Option<Result<Self, String>> {
        let mut scales = Self::cached(workloads);
        let uncached = workloads
            .iter()
            .filter(|workload| workload.cached.is_none());
        // Every scale is asked for before any is waited for, so that they are read in parallel.
        let read: Vec<_> = uncached
            .map(|it| Some((&it.owner.uid, read_scale(it, catalog, plan)?)))
            .collect();
        for (uid, scale) in read.into_iter().collect::<Option<Vec<_>>>()? {
            match scale {
                Ok(Some(scale)) => {
                    scales.0.insert(uid.clone(), (uid.clone(), scale));
                }
                Ok(None) => {}
                Err(cause) => return Some(Err(cause)),
            }
        }
        Some(Ok(scales))
    }

    pub fn total(&self) -> i32 {
        let distinct: HashMap<_, _> = self.0.values().map(|(uid, scale)| (uid, *scale)).collect();
        distinct.into_values().fold(0, i32::saturating_add)
    }

    /// The pods that pass `test`, up to the scale of each workload. Those beyond it, such as a
    /// rollout's surge, are about to be deleted without the budget being asked. A StatefulSet's are
    /// not: an unready pod may hold up its scale-down for good.
    pub fn count(&self, pods: &[Ref<Pod>], test: impl Fn(&Object<Pod>) -> bool) -> i32 {
        let mut room = HashMap::default();
        let mut count = 0;
        for pod in pods.iter().filter(|pod| test(pod)) {
            let owner = pod
                .meta
                .controller()
                .filter(|owner| !owner.is(&StatefulSet::KIND));
            if let Some((uid, scale)) = owner.and_then(|owner| self.0.get(&owner.uid)) {
                let room = room.entry(uid).or_insert(*scale);
                if *room <= 0 {
                    continue;
                }
                *room -= 1;
            }
            count += 1;
        }
        count
    }
}

/// A controller that is gone or has no scale is passed over if all its pods have ended or are
/// leaving, like those of a finished Job. One that has a scale counts even then, since it will
/// replace them.
fn read_scale(
    workload: &PodController,
    catalog: Option<&Catalog>,
    plan: &mut Plan,
) -> Option<Result<Option<i32>, String>> {
    let PodController {
        owner,
        pod,
        is_active,
        ..
    } = workload;
    let key = Key::new(&pod.namespace, &owner.name);
    let scale = Scale::read(plan, catalog, &owner.api_version, &owner.kind, &key)?;
    let group_is_down = catalog.is_some_and(|it| it.has_failed(group_of(&owner.api_version)));
    Some(match scale {
        Ok(scale) if *scale.meta.uid() == owner.uid => Ok(Some(scale.desired)),
        Err(error @ ScaleError::Failed(_)) => Err(error.to_string()),
        _ if !is_active && !group_is_down => Ok(None),
        Ok(_) | Err(ScaleError::Absent(..)) => {
            Err(format!("found no controllers for pod {:?}", pod.name))
        }
        Err(ScaleError::UnknownKind { kind, .. }) => Err(format!(
            "no matches for kind {kind:?} in version {:?}",
            owner.api_version
        )),
        Err(error) => Err(error.to_string()),
    })
}
