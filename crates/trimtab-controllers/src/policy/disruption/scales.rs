//! How many pods the controllers of a budget's pods ask for.

use std::collections::{BTreeMap, HashMap};

use trimtab_api::{Key, Meta, Owner, Uid};
use trimtab_runtime::{
    cache::{AnyInformer, Informer},
    discovery::Catalog,
    plan::{Plan, Scale, ScaleError},
    view::{Ref, Typed},
};

use crate::{
    registry::Setup,
    views::{
        deployment::Deployment,
        pod::Pod,
        replicaset::{ReplicaSet, ReplicationController},
        statefulset::StatefulSet,
    },
};

pub struct Workloads {
    deployments: Informer<Deployment>,
    replica_sets: Informer<ReplicaSet>,
    stateful_sets: Informer<StatefulSet>,
    controllers: Informer<ReplicationController>,
}

pub struct Workload {
    owner: Owner,
    /// The first of its pods by name.
    pod: Key,
    /// Whose scale counts for it, and that scale, if the caches have it.
    cached: Option<(Uid, i32)>,
}

fn find<V: Typed>(informer: &Informer<V>, dependent: &Meta) -> Option<Ref<V>> {
    let owner = dependent.controller()?;
    informer.get(&owner.key(&V::kind(), dependent)?).filter(|found| *found.meta.uid() == owner.uid)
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

    pub fn informers(&self) -> [&AnyInformer; 4] {
        [&self.deployments, &self.replica_sets, &self.stateful_sets, &self.controllers]
    }

    pub fn of(&self, pods: &[Ref<Pod>]) -> Vec<Workload> {
        let mut found = BTreeMap::new();
        for (pod, owner) in pods.iter().filter_map(|pod| Some((&pod.meta, pod.meta.controller()?))) {
            let workload = || Workload { owner: owner.clone(), pod: pod.key(), cached: self.cached(pod) };
            let workload = found.entry(&owner.uid).or_insert_with(workload);
            workload.pod = pod.key().min(workload.pod.clone());
        }
        found.into_values().collect()
    }

    /// The ReplicaSets of a Deployment count as that, and so count once in a rollout.
    fn cached(&self, pod: &Meta) -> Option<(Uid, i32)> {
        let of_set = |set: Ref<ReplicaSet>| match set.meta.controller().is_some_and(|it| it.is(&Deployment::KIND)) {
            true => find(&self.deployments, &set.meta).map(|it| (it.meta.uid().clone(), it.replicas())),
            false => Some((set.meta.uid().clone(), set.replicas())),
        };
        (find(&self.replica_sets, pod).and_then(of_set))
            .or_else(|| find(&self.stateful_sets, pod).map(|it| (it.meta.uid().clone(), it.replicas())))
            .or_else(|| find(&self.controllers, pod).map(|it| (it.meta.uid().clone(), it.replicas())))
    }
}

/// The sum of the scales, or why there is none. It is `None` until the live reads are answered.
pub fn total(workloads: &[Workload], catalog: Option<&Catalog>, plan: &mut Plan) -> Option<Result<i32, String>> {
    let scale = |Workload { owner, pod, cached }: &Workload| {
        if let Some(cached) = cached {
            return Some(Ok(cached.clone()));
        }
        let key = Key::new(&pod.namespace, &owner.name);
        Some(match Scale::read(plan, catalog, &owner.api_version, &owner.kind, &key)? {
            Ok(scale) if *scale.meta.uid() == owner.uid => Ok((owner.uid.clone(), scale.desired)),
            Ok(_) | Err(ScaleError::Absent(..)) => Err(format!("found no controllers for pod {:?}", pod.name)),
            Err(ScaleError::UnknownKind { kind, .. }) => {
                Err(format!("no matches for kind {kind:?} in version {:?}", owner.api_version))
            }
            Err(error) => Err(error.to_string()),
        })
    };
    let scales: Vec<_> = workloads.iter().map(scale).collect();
    let scales: Result<HashMap<_, _>, _> = scales.into_iter().collect::<Option<Vec<_>>>()?.into_iter().collect();
    Some(scales.map(|scales| scales.into_values().fold(0, i32::saturating_add)))
}
