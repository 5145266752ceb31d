//! Finds what a quota counts. A kind gets its index by namespace only once some quota asks for it.

use std::collections::BTreeMap;

use trimtab_api::{Key, Kind, Meta, Str};
use trimtab_runtime::{
    cache::{Cache, Index, Informer},
    view::{Ref, Typed},
};

use super::{pods, usage};
use crate::{
    every_kind::EveryKind,
    setup::Setup,
    views::{
        pod::Pod, resource_claim::ResourceClaim, resource_quota::Quota, service::Service,
        volume_claim::VolumeClaim,
    },
};

#[derive(Clone)]
pub struct QuotaCaches {
    pub quotas: Informer<Quota>,
    pub by_namespace: Index<Quota, Str>,
    pub pods: Informer<Pod>,
    pub services: Informer<Service>,
    pub volume_claims: Informer<VolumeClaim>,
    pub every_kind: EveryKind,
    cache: Cache,
}

pub struct Snapshot {
    pub quota: Ref<Quota>,
    pub pods: NamespaceObjects<Pod>,
    pub services: NamespaceObjects<Service>,
    pub volume_claims: NamespaceObjects<VolumeClaim>,
    pub device_claims: NamespaceObjects<ResourceClaim>,
    /// For each limit on the mere number of objects: their kind, and their number if a cache can be
    /// trusted with it.
    pub counts: BTreeMap<Str, (Kind, Option<usize>)>,
}

/// A namespace's objects of one kind.
#[derive(Default)]
pub enum NamespaceObjects<V> {
    /// The quota has no limit on them.
    #[default]
    NotCounted,
    Cached(Vec<Ref<V>>),
    /// No cache can be trusted with them, so they have to be listed.
    NotCached,
}

fn namespace_of(meta: &Meta) -> Option<Str> {
    Some(meta.namespace().clone())
}

impl QuotaCaches {
    pub fn new(setup: &mut Setup<'_>) -> Self {
        let quotas = setup.informer();
        Self {
            by_namespace: quotas.by_namespace(),
            quotas,
            pods: setup.informer(),
            services: setup.informer(),
            volume_claims: setup.informer(),
            every_kind: setup.every_kind(),
            cache: setup.manager.cluster().cache().clone(),
        }
    }

    pub fn observe(&self, key: &Key) -> Option<Snapshot> {
        let quota = self.quotas.get(key)?;
        let kinds = self.every_kind.latest();
        let asks_for = |covers: fn(&str) -> bool| quota.spec.hard.keys().any(|name| covers(name));
        let count = |name: &Str| {
            let (plural, group) = usage::counted_resource(name)?;
            let informer = kinds
                .find(group, plural)
                .filter(|informer| informer.kind().is_namespaced())?;
            let reliable = informer.is_current() && informer.set_aside().is_empty();
            let number =
                reliable.then(|| informer.index_metadata(namespace_of).count(&key.namespace));
            Some((name.clone(), (informer.kind().clone(), number)))
        };
        let has_devices = kinds
            .get(&ResourceClaim::KIND)
            .is_some_and(|informer| *informer.kind() == ResourceClaim::KIND);
        Some(Snapshot {
            pods: self.objects(key, asks_for(pods::is_of_pods)),
            services: self.objects(key, asks_for(usage::is_of_services)),
            volume_claims: self.objects(key, asks_for(usage::is_of_volume_claims)),
            device_claims: self.objects(key, has_devices && asks_for(usage::is_of_device_claims)),
            counts: quota.spec.hard.keys().filter_map(count).collect(),
            quota,
        })
    }

    fn objects<V: Typed>(&self, quota: &Key, counted: bool) -> NamespaceObjects<V> {
        if !counted {
            return NamespaceObjects::NotCounted;
        }
        let reliable = |informer: &Informer<V>| {
            informer.is_current()
                && informer
                    .set_aside()
                    .iter()
                    .all(|(meta, _)| *meta.namespace() != quota.namespace)
        };
        let cached = self
            .cache
            .peek()
            .filter(reliable)
            .map(|informer| informer.by_namespace().get(&quota.namespace));
        cached.map_or(NamespaceObjects::NotCached, NamespaceObjects::Cached)
    }
}
