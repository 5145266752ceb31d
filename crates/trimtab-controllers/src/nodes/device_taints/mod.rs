//! Deletes each pod that uses a device with a NoExecute taint that its claim does not tolerate, or
//! no longer does. The taint is in the device's ResourceSlice, or comes from a DeviceTaintRule.
//!
//! [`caches`] finds the taints, [`eviction`] acts on pods, and [`rule_status`] reports on rules.

mod caches;
mod eviction;
mod rule_status;
mod tally;
#[cfg(test)]
mod tests;
mod threat;

use std::time::Duration;

use trimtab_api::Key;
use trimtab_runtime::{
    Client, Result,
    cache::AnyInformer,
    controller::Builder,
    handler::{self, Handler},
    internal::BuilderExt,
    predicate::{self, Predicate},
    source::Event,
    view::{Object, Ref},
};

use self::{caches::DeviceCaches, eviction::Evictor, rule_status::RuleReporter, tally::Tally};
use crate::{
    setup::{Names, Setup},
    views::{
        devices::{DeviceTaintRule, ResourceSlice},
        pod::{Pod, is_active},
        resource_claim::ResourceClaim,
    },
};

const ACCOUNT: &str = "device-taint-eviction-controller";
const NAMES: Names = Names {
    queue: ACCOUNT,
    account: ACCOUNT,
    component: ACCOUNT,
};
/// How far a rule's status may trail its pods. Working it out reads every claim.
const STATUS_DELAY: Duration = Duration::from_secs(10);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let client = setup.client(NAMES)?;
    let caches = DeviceCaches::new(setup);
    let tally = Tally::default();

    let it = caches.clone();
    let of_claim = move |claim: &Object<ResourceClaim>| keys(it.users_of(claim));
    let it = caches.clone();
    let of_slice = move |slice: &Object<ResourceSlice>| keys(it.pods_affected_by(slice));
    let workers = setup.options.device_taint_eviction.workers;
    let mut evictor = builder(setup, NAMES.queue, &client, &caches)
        .workers(workers)
        .for_(caches.pods.when(changes_its_devices()))
        .watches(&caches.claims, handler::map(of_claim))
        .watches(&caches.slices, handler::map(of_slice));
    if let Some(rules) = caches.rules() {
        let it = caches.clone();
        let of_rule = move |rule: &Object<DeviceTaintRule>| keys(it.pods_selected_by(rule));
        evictor = evictor.watches(rules.when(spec_changed()), handler::map(of_rule));
    }
    evictor.plan(Evictor {
        caches: caches.clone(),
        tally: tally.clone(),
    });

    if let Some(rules) = caches.rules() {
        let it = caches.clone();
        let of_claim = move |claim: &Object<ResourceClaim>| it.rules_over(claim);
        let it = caches.clone();
        let of_pod = move |pod: &Object<Pod>| it.rules_over_pod(pod);
        let counts = tally.clone();
        let of_rule = handler::from_fn(move |event: &Event<DeviceTaintRule>, queue| {
            let key = event.object().meta.key();
            if matches!(event, Event::Delete(_)) {
                counts.forget(&key);
            }
            queue.add(key);
        });
        let reporter = RuleReporter {
            caches: caches.clone(),
            tally,
            discovery: client.discovery().clone(),
            writes_status: setup.features.device_rules_stand_alone,
        };
        // Not `for_`, which would list it as waiting where only the API of rules is off.
        builder(setup, "device-taint-rules", &client, &caches)
            .watches(rules.when(spec_changed()), of_rule)
            .watches(&caches.claims, later(of_claim))
            .watches(caches.pods.when(changes_its_devices()), later(of_pod))
            .plan(reporter);
    }
    Ok(())
}

fn builder<'a>(
    setup: &'a mut Setup<'_>,
    name: &str,
    client: &Client,
    caches: &DeviceCaches,
) -> Builder<'a> {
    let needed: [&AnyInformer; 2] = [&caches.claims, &caches.slices];
    let builder = setup.manager.controller(name).client(client.clone());
    needed.into_iter().fold(builder, BuilderExt::needs)
}

fn keys<V>(objects: Vec<Ref<V>>) -> Vec<Key> {
    objects.iter().map(|object| object.meta.key()).collect()
}

/// Enqueues an object's rules after a delay, in which other changes can join in.
fn later<V>(
    rules: impl Fn(&Object<V>) -> Vec<Ref<DeviceTaintRule>> + Send + Sync + 'static,
) -> impl Handler<V> {
    handler::from_fn(move |event: &Event<V>, queue| {
        for rule in event.versions().flat_map(|object| rules(object)) {
            queue.add_after(rule.meta.key(), STATUS_DELAY);
        }
    })
}

fn changes_its_devices() -> Predicate<Pod> {
    let has_claims = predicate::on_object(|pod: &Object<Pod>| !caches::claim_names(pod).is_empty());
    has_claims.and(predicate::on_update(|old: &Object<Pod>, new| {
        old.node != new.node || old.claims != new.claims || is_active(old) != is_active(new)
    }))
}

fn spec_changed() -> Predicate<DeviceTaintRule> {
    predicate::on_update(|old: &Object<DeviceTaintRule>, new| {
        old.selector != new.selector || old.taint != new.taint
    })
}
