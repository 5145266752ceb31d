//! Which changes can give usage back.

use trimtab_api::{Key, Kind, Str, Time};
use trimtab_runtime::{
    controller::Builder,
    handler::{self, Handler},
    predicate,
    queue::Queue,
    source::Event,
    view::{Object, Typed},
};

use super::{caches::QuotaCaches, devices, pods, usage};
use crate::{
    every_kind::MetaChange,
    views::{
        device_class::DeviceClass, pod::Pod, resource_claim::ResourceClaim, resource_quota::Quota,
        service::Service, volume_claim::VolumeClaim,
    },
};

pub fn watch<'a>(controller: Builder<'a>, caches: &QuotaCaches) -> Builder<'a> {
    let respecified = predicate::on_update(|old: &Object<Quota>, new| {
        old.spec != new.spec || new.status.hard != new.spec.hard
    });
    let for_deletions = caches.clone();
    let for_pods = caches.clone();
    let kinds = caches.every_kind.clone();
    // A pod that outstays its deletion stops counting at a time that no event marks.
    let outstaying = handler::from_fn(move |event: &Event<Pod>, queue| {
        let pod = event.object();
        if event.old().is_some()
            && let Some(end) = pods::counts_until(pod)
        {
            for quota in for_pods.by_namespace.get(pod.meta.namespace()) {
                queue.add_after(quota.meta.key(), end.since(Time::now()));
            }
        }
    });
    let rules = caches.rules;
    let pod_changed =
        move |old: &Object<Pod>, new: &Object<Pod>| pods::usage_differs(old, new, rules.pods);
    let claim_changed = move |old: &Object<VolumeClaim>, new: &Object<VolumeClaim>| {
        usage::of_volume_claim(old, rules) != usage::of_volume_claim(new, rules)
            || old.attributes_classes().ne(new.attributes_classes())
    };
    let controller = match &caches.device_classes {
        Some(classes) => controller.watches(classes, renamed_resources(caches)),
        None => controller,
    };
    controller
        .for_(caches.quotas.when(respecified))
        .watches(&caches.pods, updates(caches, pod_changed))
        .watches(&caches.pods, outstaying)
        .watches(
            &caches.services,
            updates(caches, |old: &Object<Service>, new: &Object<Service>| {
                usage::of_service(old) != usage::of_service(new)
            }),
        )
        .watches(&caches.volume_claims, updates(caches, claim_changed))
        .waits_for(move || kinds.clone().ready())
        .feeds(move |queue| deletions(&for_deletions, queue))
}

/// A class that gains or loses an extended resource changes what its claims are charged to.
fn renamed_resources(caches: &QuotaCaches) -> impl Handler<DeviceClass> + use<> {
    let quotas = caches.quotas.clone();
    handler::from_fn(move |event: &Event<DeviceClass>, queue| {
        let before = event.old().map_or("", |old| old.extended_resource.as_str());
        if event.object().extended_resource.as_str() == before {
            return;
        }
        for quota in quotas.all() {
            let mut limits = quota.spec.hard.keys();
            if limits.any(|name| devices::is_of_extended_resource(name)) {
                queue.add(quota.meta.key());
            }
        }
    })
}

fn updates<V: Typed, F>(caches: &QuotaCaches, matters: F) -> impl Handler<V> + use<V, F>
where
    F: Fn(&Object<V>, &Object<V>) -> bool + Send + Sync + 'static,
{
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<V>, queue| {
        let new = event.object();
        let namespace = event.object().meta.namespace();
        if caches.by_namespace.count(namespace) > 0
            && event.old().is_some_and(|old| matters(old, new))
        {
            wake(&caches, &V::kind(), namespace, queue);
        }
    })
}

/// Hears of each deletion, and of each kind that comes or goes.
fn deletions(caches: &QuotaCaches, queue: Queue<Key>) -> impl Future<Output = ()> + use<> {
    let known = caches.clone();
    let quotas = caches.quotas.clone();
    let all = queue.clone();
    let deleted = move |change: MetaChange<'_>| {
        if let (Some(last), None) = (change.old, change.new) {
            wake(&known, change.kind, last.namespace(), &queue);
        }
    };
    let kind_added_or_removed = move |kind: &Kind| {
        for quota in quotas.all().iter().filter(|quota| limits(quota, kind)) {
            all.add(quota.meta.key());
        }
    };
    caches.every_kind.subscribe(deleted, kind_added_or_removed)
}

fn wake(caches: &QuotaCaches, kind: &Kind, namespace: &Str, queue: &Queue<Key>) {
    let quotas = caches.by_namespace.get(namespace);
    for quota in quotas.iter().filter(|quota| limits(quota, kind)) {
        queue.add(quota.meta.key());
    }
}

/// Whether the quota has a limit on objects of this kind.
fn limits(quota: &Quota, kind: &Kind) -> bool {
    quota.spec.hard.keys().any(|name| {
        let is_extended = devices::is_of_extended_resource(name);
        let is_of_devices = is_extended || devices::is_of_device_claims(name);
        (kind.same_resource(&Pod::KIND) && (is_extended || pods::is_of_pods(name)))
            || (kind.same_resource(&Service::KIND) && usage::is_of_services(name))
            || (kind.same_resource(&VolumeClaim::KIND) && usage::is_of_volume_claims(name))
            || (kind.same_resource(&ResourceClaim::KIND) && is_of_devices)
            || usage::counted_resource(name) == Some((kind.plural(), kind.group()))
    })
}
