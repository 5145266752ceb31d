//! Finds what a quota counts. A kind gets its index by namespace only once some quota asks for it.

use std::{collections::BTreeMap, sync::Arc};

use trimtab_api::{Key, Kind, Meta, Str};
use trimtab_runtime::{
    cache::{Cache, Informer},
    internal::InformerExt,
    view::{Ref, Typed},
};

use super::{
    devices::{self, ExtendedResources},
    full_counts::{Count, FullCounts},
    interests::Interests,
    pod_sums::PodSums,
    pods,
    rules::Rules,
    unconfirmed::Unconfirmed,
    usage,
};
use crate::{
    every_kind::EveryKind,
    setup::Setup,
    views::{
        device_class::DeviceClass, pod::Pod, resource_claim::ResourceClaim, resource_quota::Quota,
        service::Service, volume_claim::VolumeClaim,
    },
};

#[derive(Clone)]
pub struct QuotaCaches {
    pub quotas: Informer<Quota>,
    pub interests: Interests,
    pub unconfirmed: Unconfirmed,
    pub full_counts: FullCounts,
    pub pods: Informer<Pod>,
    pub services: Informer<Service>,
    pub volume_claims: Informer<VolumeClaim>,
    /// `None` unless claims are charged to extended resources.
    pub device_classes: Option<Informer<DeviceClass>>,
    pub every_kind: EveryKind,
    pub rules: Rules,
    cache: Cache,
}

pub struct Snapshot {
    pub quota: Ref<Quota>,
    pub count: Count,
    pub pods: Pods,
    pub services: NamespaceObjects<Service>,
    pub volume_claims: NamespaceObjects<VolumeClaim>,
    pub device_claims: NamespaceObjects<ResourceClaim>,
    /// `None` unless claims are charged to extended resources, and the quota limits one.
    pub extended_resources: Option<ExtendedResources>,
    pub rules: Rules,
    /// For each limit on the mere number of objects: their kind, and their number if a cache can be
    /// trusted with it.
    pub counts: BTreeMap<Str, (Kind, Option<usize>)>,
}

/// A namespace's pods.
pub enum Pods {
    Each(NamespaceObjects<Pod>),
    Summed(Arc<PodSums>),
}

/// A namespace's objects of one kind.
#[derive(Default)]
pub enum NamespaceObjects<V> {
    /// The quota has no limit on them.
    #[default]
    NotCounted,
    Cached(Vec<Ref<V>>),
    /// No cache can be trusted with them, so they have to be listed as this kind.
    NotCached(Kind),
}

fn namespace_of(meta: &Meta) -> Option<Str> {
    Some(meta.namespace().clone())
}

fn extended_resources(classes: &Informer<DeviceClass>) -> ExtendedResources {
    let classes = classes.all();
    let named = classes.iter().filter(|it| !it.extended_resource.is_empty());
    named
        .map(|class| (class.meta.name().clone(), class.extended_resource.clone()))
        .collect()
}

/// Whether a cache can be trusted with the objects of a quota's namespace.
fn is_reliable<V: Typed>(informer: &Informer<V>, quota: &Key) -> bool {
    informer.is_current()
        && informer.served_kind().is_some()
        && informer
            .set_aside()
            .iter()
            .all(|(meta, _)| *meta.namespace() != quota.namespace)
}

impl QuotaCaches {
    pub fn new(setup: &mut Setup<'_>) -> Self {
        let quotas = setup.informer();
        let rules = Rules::new(setup.features);
        Self {
            device_classes: rules
                .devices_are_extended_resources
                .then(|| setup.informer()),
            rules,
            interests: Interests::new(&quotas, rules.pods),
            unconfirmed: Unconfirmed::default(),
            full_counts: FullCounts::default(),
            quotas,
            pods: setup.informer(),
            services: setup.informer(),
            volume_claims: setup.informer(),
            every_kind: setup.every_kind(),
            cache: setup.manager.cluster().cache().clone(),
        }
    }

    /// `running_sums` is asked for those of the namespace's pods, if they would do.
    pub fn observe(
        &self,
        key: &Key,
        count: Count,
        running_sums: impl FnOnce() -> Option<Arc<PodSums>>,
    ) -> Option<Snapshot> {
        let quota = self.quotas.get(key)?;
        let kinds = self.every_kind.latest();
        let asks_for = |covers: fn(&str) -> bool| quota.spec.hard.keys().any(|name| covers(name));
        let number_of = |name: &Str| {
            let (plural, group) = usage::counted_resource(name)?;
            let informer = kinds
                .find(group, plural)
                .filter(|informer| informer.kind().is_namespaced())?;
            let reliable = informer.is_current() && informer.set_aside().is_empty();
            let number =
                reliable.then(|| informer.index_metadata(namespace_of).count(&key.namespace));
            Some((name.clone(), (informer.kind().clone(), number)))
        };
        let limits_extended = asks_for(devices::is_of_extended_resource);
        let classes = self.device_classes.as_ref().filter(|_| limits_extended);
        let extended_resources = classes.map(extended_resources);
        let counts_claims = self.rules.counts_devices
            && devices::are_counted(&quota.spec.hard, extended_resources.as_ref());
        let claim_kind = kinds
            .get(&ResourceClaim::KIND)
            .map(|informer| informer.kind().clone())
            .filter(|kind| counts_claims && ResourceClaim::KINDS.contains(kind));
        let counts_pods = asks_for(pods::is_of_pods) || limits_extended;
        let counts_services = asks_for(usage::is_of_services);
        let counts_volumes = asks_for(usage::is_of_volume_claims);
        // Only the pods themselves tell which device claims they pay for.
        let needs_each_pod = claim_kind.is_some() && extended_resources.is_some();
        let sums_suffice = counts_pods && !needs_each_pod && is_reliable(&self.pods, key);
        let pods = match sums_suffice.then(running_sums).flatten() {
            Some(sums) => Pods::Summed(sums),
            None => Pods::Each(self.objects(key, counts_pods.then_some(Pod::KIND))),
        };
        Some(Snapshot {
            pods,
            services: self.objects(key, counts_services.then_some(Service::KIND)),
            volume_claims: self.objects(key, counts_volumes.then_some(VolumeClaim::KIND)),
            device_claims: self.objects(key, claim_kind),
            extended_resources,
            rules: self.rules,
            counts: quota.spec.hard.keys().filter_map(number_of).collect(),
            count,
            quota,
        })
    }

    /// `counted` is their kind as it is served, if the quota counts them.
    fn objects<V: Typed>(&self, quota: &Key, counted: Option<Kind>) -> NamespaceObjects<V> {
        let Some(kind) = counted else {
            return NamespaceObjects::NotCounted;
        };
        let cached = self
            .cache
            .peek::<V>()
            .filter(|informer| is_reliable(informer, quota))
            .map(|informer| informer.by_namespace().get(&quota.namespace));
        cached.map_or(NamespaceObjects::NotCached(kind), NamespaceObjects::Cached)
    }
}
