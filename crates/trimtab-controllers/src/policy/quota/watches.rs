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

use super::{caches::QuotaCaches, devices, interests::limits, pods, usage};
use crate::{
    every_kind::MetaChange,
    views::{
        device_class::DeviceClass, pod::Pod, resource_quota::Quota, service::Service,
        volume_claim::VolumeClaim,
    },
};

pub fn watch<'a>(controller: Builder<'a>, caches: &QuotaCaches) -> Builder<'a> {
    let respecified = predicate::on_update(|old: &Object<Quota>, new| {
        old.spec != new.spec || new.status.hard != new.spec.hard
    });
    let for_others = caches.clone();
    let kinds = caches.every_kind.clone();
    let rules = caches.rules;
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
        .watches(&caches.quotas, written_usage(caches))
        .watches(&caches.pods, pod_events(caches))
        .watches(
            &caches.services,
            updates(caches, |old: &Object<Service>, new: &Object<Service>| {
                usage::of_service(old) != usage::of_service(new)
            }),
        )
        .watches(&caches.volume_claims, updates(caches, claim_changed))
        .waits_for(move || kinds.clone().ready())
        .feeds(move |queue| other_objects(&for_others, queue))
}

/// Notes the quotas whose usage somebody has written, as admission does.
fn written_usage(caches: &QuotaCaches) -> impl Handler<Quota> + use<> {
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<Quota>, _: &Queue<Key>| match event {
        Event::Update { old, new } if old.status.used != new.status.used => {
            note_unconfirmed(&caches, new);
        }
        Event::Delete(last) => caches.unconfirmed.remove(&last.meta.key()),
        _ => {}
    })
}

pub fn note_unconfirmed(caches: &QuotaCaches, quota: &Object<Quota>) {
    if limits(quota, &Pod::KIND) {
        caches.unconfirmed.insert(quota.meta.key());
    }
}

fn pod_events(caches: &QuotaCaches) -> impl Handler<Pod> + use<> {
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<Pod>, queue: &Queue<Key>| {
        let pod = event.object();
        if caches.interests.count(pod.meta.namespace(), &Pod::KIND) == 0 {
            return;
        }
        let wake = |pod: &Object<Pod>| {
            for quota in to_count(&caches, pod) {
                count_in_full(&caches, quota, queue);
            }
        };
        match event {
            // The last count may have given away what admission had charged for this pod.
            Event::Create(_) => {
                for quota in caches.interests.in_pod(pod) {
                    caches.unconfirmed.insert(quota.meta.key());
                }
            }
            Event::Update { old, new } => {
                if pods::usage_differs(old, new, caches.rules.pods) {
                    wake(old);
                    wake(new);
                }
                // A pod that outstays its deletion stops counting at a time that no event marks.
                if let Some(end) = pods::counts_until(new) {
                    for quota in to_count(&caches, new) {
                        caches.full_counts.request_at(&quota, end);
                        queue.add_after(quota, end.since(Time::now()));
                    }
                }
            }
            Event::Delete(_) => wake(pod),
            _ => {}
        }
    })
}

/// The quotas that are counted when a pod gives something back.
fn to_count(caches: &QuotaCaches, pod: &Object<Pod>) -> Vec<Key> {
    let mut quotas = caches.unconfirmed.in_namespace(pod.meta.namespace());
    let concerned = caches.interests.in_pod(pod);
    quotas.extend(concerned.iter().map(|quota| quota.meta.key()));
    quotas
}

/// A class that gains or loses an extended resource changes what its claims are charged to.
fn renamed_resources(caches: &QuotaCaches) -> impl Handler<DeviceClass> + use<> {
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<DeviceClass>, queue| {
        let before = event.old().map_or("", |old| old.extended_resource.as_str());
        if event.object().extended_resource.as_str() == before {
            return;
        }
        for quota in caches.quotas.all() {
            let mut limits = quota.spec.hard.keys();
            if limits.any(|name| devices::is_of_extended_resource(name)) {
                count_in_full(&caches, quota.meta.key(), queue);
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
        if caches.interests.count(namespace, &V::kind()) > 0
            && event.old().is_some_and(|old| matters(old, new))
        {
            wake(&caches, &V::kind(), namespace, queue);
        }
    })
}

/// Hears of each object but a pod that comes or goes, and of each kind that does.
fn other_objects(caches: &QuotaCaches, queue: Queue<Key>) -> impl Future<Output = ()> + use<> {
    let known = caches.clone();
    let for_kinds = caches.clone();
    let all = queue.clone();
    let changed = move |change: MetaChange<'_>| match (change.old, change.new) {
        _ if change.kind.same_resource(&Pod::KIND) => {}
        (Some(last), None) => wake(&known, change.kind, last.namespace(), &queue),
        // The last count may have given away what admission had charged for this object.
        (None, Some(first)) => {
            for quota in known.interests.in_kind(first.namespace(), change.kind) {
                note_unconfirmed(&known, &quota);
            }
        }
        _ => {}
    };
    let kind_added_or_removed = move |kind: &Kind| {
        let quotas = for_kinds.quotas.all();
        for quota in quotas.iter().filter(|quota| limits(quota, kind)) {
            count_in_full(&for_kinds, quota.meta.key(), &all);
        }
    };
    caches.every_kind.subscribe(changed, kind_added_or_removed)
}

fn wake(caches: &QuotaCaches, kind: &Kind, namespace: &Str, queue: &Queue<Key>) {
    for quota in caches.interests.in_kind(namespace, kind) {
        count_in_full(caches, quota.meta.key(), queue);
    }
}

fn count_in_full(caches: &QuotaCaches, quota: Key, queue: &Queue<Key>) {
    caches.full_counts.request(&quota);
    queue.add(quota);
}
