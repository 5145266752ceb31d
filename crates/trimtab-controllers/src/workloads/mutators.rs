//! Which mutating admission a new pod passes, and so whether its `generateName` may be changed.

use std::hash::{DefaultHasher, Hash, Hasher};

use trimtab_api::{Key, Kind, Meta, NewMeta};
use trimtab_runtime::cache::{Cache, Informer};

use crate::{
    setup::Setup,
    views::{
        mutating_webhooks::{MutatingWebhooks, Webhook},
        namespace::Namespace,
    },
};

const POLICIES: Kind = Kind::cluster(
    "admissionregistration.k8s.io/v1beta1",
    "MutatingAdmissionPolicy",
    "mutatingadmissionpolicies",
);

/// No controller waits for these caches: while one cannot tell, admission is taken to be there.
pub struct Mutators {
    configurations: Informer<MutatingWebhooks>,
    namespaces: Informer<Namespace>,
    cache: Cache,
}

impl Mutators {
    pub fn new(setup: &Setup<'_>) -> Self {
        let cache = setup.manager.cluster().cache().clone();
        Self {
            configurations: setup.informer(),
            namespaces: setup.informer(),
            cache,
        }
    }

    /// For [`Planner::mutators`](trimtab_runtime::plan::Planner::mutators).
    pub fn fingerprint(&self, pod: &NewMeta) -> Option<u64> {
        let is_shown_the_pod = |webhook: &Webhook| {
            let namespace = self.namespaces.meta(&Key::cluster(&pod.namespace));
            webhook.object_selector.matches(&pod.labels)
                && namespace
                    .is_none_or(|namespace| webhook.namespace_selector.matches(namespace.labels()))
        };
        let configurations = self.configurations.all();
        let concerned = configurations
            .iter()
            .filter(|it| it.for_pods.iter().any(is_shown_the_pod));
        // Few servers have policies, so they get no watch of ours. Where there are some, the garbage collector has one.
        let watched = self
            .cache
            .informers()
            .into_iter()
            .filter(|informer| informer.kind().same_resource(&POLICIES));
        let policies: Vec<Meta> = watched.flat_map(|informer| informer.metas()).collect();
        let versions = concerned.map(|it| &it.meta).chain(&policies).map(version);
        versions
            .reduce(u64::wrapping_add)
            .or((!self.configurations.has_synced()).then_some(0))
    }
}

fn version(meta: &Meta) -> u64 {
    let mut hasher = DefaultHasher::new();
    (meta.uid(), meta.generation()).hash(&mut hasher);
    hasher.finish()
}
