//! Which mutating admission a new pod passes.
//!
//! The executor chooses a pod's name itself, so that a retried create cannot make a second pod. But
//! a webhook or policy may change `generateName`. Where there is one, the executor first has to ask
//! the server in a dry run.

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

/// No controller waits for these caches. Until they have synced, admission is assumed to exist.
pub struct MutatingAdmission {
    configurations: Informer<MutatingWebhooks>,
    namespaces: Informer<Namespace>,
    cache: Cache,
}

impl MutatingAdmission {
    pub fn new(setup: &Setup<'_>) -> Self {
        let cache = setup.manager.cluster().cache().clone();
        Self {
            configurations: setup.informer(),
            namespaces: setup.informer(),
            cache,
        }
    }

    /// A number that changes with the admission that `pod` passes, or `None` if it passes none. For
    /// [`Planner::mutators`](trimtab_runtime::plan::Planner::mutators).
    pub fn fingerprint(&self, pod: &NewMeta) -> Option<u64> {
        let mut versions = Vec::new();
        for configuration in self.configurations.all() {
            if configuration
                .for_pods
                .iter()
                .any(|webhook| self.selects(webhook, pod))
            {
                versions.push(version(&configuration.meta));
            }
        }
        // Few servers have policies, so they get no watch of ours. Where there are some, the
        // garbage collector has one.
        for informer in self.cache.informers() {
            if informer.kind().same_resource(&POLICIES) {
                versions.extend(informer.metas().iter().map(version));
            }
        }
        if versions.is_empty() && self.configurations.has_synced() {
            return None;
        }
        Some(versions.into_iter().fold(0, u64::wrapping_add))
    }

    fn selects(&self, webhook: &Webhook, pod: &NewMeta) -> bool {
        let namespace = self.namespaces.meta(&Key::cluster(&pod.namespace));
        webhook.object_selector.matches(&pod.labels)
            && namespace.is_none_or(|known| webhook.namespace_selector.matches(known.labels()))
    }
}

fn version(meta: &Meta) -> u64 {
    let mut hasher = DefaultHasher::new();
    (meta.uid(), meta.generation()).hash(&mut hasher);
    hasher.finish()
}
