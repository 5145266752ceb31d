//! Which changes can give usage back.

use trimtab_api::{Key, Kind, Str, Time};
use trimtab_runtime::{
    controller::Builder,
    handler::{self, Handler},
    predicate,
    queue::Queue,
    source::Event,
    view::Object,
};

use super::{
    caches::QuotaCaches,
    devices,
    interests::limits,
    pods::{self, UsageChange},
    usage,
};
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
    let for_terms = caches.clone();
    // A standby hears of no change, so what it knew as a leader is out of date.
    let begin_term = move || {
        for_terms.full_counts.clear();
        for_terms.unconfirmed.clear();
        for_terms.every_kind.clone().ready()
    };
    let controller = match &caches.device_classes {
        Some(classes) => controller.watches(classes, renamed_resources(caches)),
        None => controller,
    };
    controller
        .for_(caches.quotas.when(respecified))
        .watches(&caches.quotas, written_usage(caches))
        .watches(&caches.pods, pod_events(caches))
        .watches(&caches.services, service_updates(caches))
        .watches(&caches.volume_claims, claim_updates(caches))
        .waits_for(begin_term)
        .feeds(move |queue| other_objects(&for_others, queue))
}

/// Notes the quotas whose usage somebody has written, as admission does.
fn written_usage(caches: &QuotaCaches) -> impl Handler<Quota> + use<> {
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<Quota>, _: &Queue<Key>| match event {
        Event::Update { old, new } if old.status.used != new.status.used => {
            note_unconfirmed(&caches, new);
            let has_risen = usage::has_fallen(&new.status.used, &old.status.used);
            if has_risen {
                caches.full_counts.note_charge(&new.meta.key(), Time::now());
            }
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
        match event {
            // The last count may have given away what admission had charged for this pod.
            Event::Create(_) => {
                for quota in caches.interests.in_pod(pod) {
                    caches.unconfirmed.insert(quota.meta.key());
                }
            }
            Event::Update { old, new } => pod_updated(&caches, old, new, queue),
            Event::Delete(_) => pod_gave_back(&caches, pod, queue),
            _ => {}
        }
    })
}

fn pod_updated(caches: &QuotaCaches, old: &Object<Pod>, new: &Object<Pod>, queue: &Queue<Key>) {
    match pods::usage_change(old, new, caches.rules.pods) {
        UsageChange::None => {}
        UsageChange::Rises => {
            for quota in caches.interests.in_pod(new) {
                queue.add(quota.meta.key());
            }
        }
        UsageChange::MayFall => {
            pod_gave_back(caches, old, queue);
            pod_gave_back(caches, new, queue);
        }
    }
    // Upstream counts when a container starts, which corrects the charge for a failed create.
    if old.resource_state.granted != new.resource_state.granted {
        for quota in caches.unconfirmed.in_namespace(new.meta.namespace()) {
            count_when_quiet(caches, quota, queue);
        }
    }
    // A pod that outstays its deletion stops counting at a time that no event marks.
    let end = pods::counts_until(new).filter(|end| Some(*end) != pods::counts_until(old));
    if let Some(end) = end.filter(|_| !new.has_ended()) {
        for quota in caches.interests.in_pod(new) {
            let quota = quota.meta.key();
            caches.full_counts.request_at(&quota, end);
            queue.add_after(quota, end.since(Time::now()));
        }
    }
}

fn pod_gave_back(caches: &QuotaCaches, pod: &Object<Pod>, queue: &Queue<Key>) {
    for quota in to_count(caches, pod) {
        count_in_full(caches, quota, queue);
    }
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

fn service_updates(caches: &QuotaCaches) -> impl Handler<Service> + use<> {
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<Service>, queue| {
        let Event::Update { old, new } = event else {
            return;
        };
        let namespace = new.meta.namespace();
        if caches.interests.count(namespace, &Service::KIND) == 0 {
            return;
        }
        let (before, after) = (usage::of_service(old), usage::of_service(new));
        // Upstream counts at such a change of type, which corrects the charge for a failed create.
        let has_other_type = old.spec.kind != new.spec.kind && before != after;
        if usage::has_fallen(&before, &after) || has_other_type {
            wake(&caches, &Service::KIND, namespace, queue);
        }
    })
}

fn claim_updates(caches: &QuotaCaches) -> impl Handler<VolumeClaim> + use<> {
    let caches = caches.clone();
    handler::from_fn(move |event: &Event<VolumeClaim>, queue| {
        let Event::Update { old, new } = event else {
            return;
        };
        let namespace = new.meta.namespace();
        if caches.interests.count(namespace, &VolumeClaim::KIND) == 0 {
            return;
        }
        let used = |claim| usage::of_volume_claim(claim, caches.rules);
        let usage_differs =
            used(old) != used(new) || old.attributes_classes().ne(new.attributes_classes());
        for quota in caches.interests.in_kind(namespace, &VolumeClaim::KIND) {
            if usage_differs {
                count_in_full(&caches, quota.meta.key(), queue);
            } else {
                // Upstream counts at any update, which corrects the charge for a failed create.
                count_when_quiet(&caches, quota.meta.key(), queue);
            }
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

fn count_when_quiet(caches: &QuotaCaches, quota: Key, queue: &Queue<Key>) {
    caches.full_counts.request_when_quiet(&quota, Time::now());
    queue.add(quota);
}
