//! ResourceClaims: made from templates for pods, reserved for pods that skip the scheduler, and
//! freed after use.

mod pod;
mod release;

use std::sync::LazyLock;

use trimtab_api::{Key, Str};
use trimtab_runtime::{Result, handler, metrics::Gauges, predicate, view::Object};

use super::{gauges, keys};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::Pod,
        pod_claims::Resource,
        resource_claim::{ResourceClaim, ResourceClaimTemplate, asks_for_admin_access},
    },
};

const NAMES: Names = Names {
    queue: "resource_claim",
    account: "resource-claim-controller",
    component: "resource_claim",
};

static CLAIMS: LazyLock<Gauges<2>> = LazyLock::new(|| {
    Gauges::new(
        "resourceclaim_controller_resource_claims",
        "ResourceClaims",
        ["allocated", "admin_access"],
    )
});

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let pods = setup.informer::<Pod>();
    let claims = setup.informer::<ResourceClaim>();
    let templates = setup.informer::<ResourceClaimTemplate>();
    let client = setup.client(NAMES)?;
    let with_claims = || {
        pods.when(predicate::on_object(|pod: &Object<Pod>| {
            !pod.resource_claims().is_empty()
        }))
    };
    let by_claim = pods.index(claims_of);
    let by_template = pods.index(templates_of);
    let by_pod = claims.index(pods_of);

    let its_pods = move |claim: &Object<ResourceClaim>| {
        keys(by_claim.get(&claim.meta.key()))
            .into_iter()
            .chain(owner(claim))
    };
    let its_users =
        move |template: &Object<ResourceClaimTemplate>| keys(by_template.get(&template.meta.key()));
    setup
        .manager
        .controller("resource_claim_pods")
        .client(client.clone())
        .workers(setup.options.resource_claim.workers)
        .for_(with_claims())
        .watches(&claims, handler::map(its_pods))
        .watches(&templates, handler::map(its_users))
        .plan(pod::PodClaimPlanner {
            pods: pods.clone(),
            claims: claims.clone(),
            owned: claims.by_controller(),
            templates,
        });

    let labels = |claim: &Object<ResourceClaim>| {
        Some(
            [claim.allocated, asks_for_admin_access(&claim.requests)]
                .map(|flag| flag.to_string().into()),
        )
    };
    let ending = predicate::on_update(|old: &Object<Pod>, new| is_done(old) != is_done(new));
    setup
        .manager
        .controller(NAMES.queue)
        .client(client)
        .workers(setup.options.resource_claim.workers)
        .for_(&claims)
        .watches(
            pods.when(ending),
            handler::map(move |pod: &Object<Pod>| keys(by_pod.get(&pod.meta.key()))),
        )
        .feeds(gauges::count(&claims, &CLAIMS, labels))
        .plan(release::ClaimReleaser { claims, pods });
    Ok(())
}

/// Whether the pod will not run, or not any more.
fn is_done(pod: &Object<Pod>) -> bool {
    pod.has_ended() || (pod.meta.is_deleting() && pod.node.is_empty())
}

/// The claim that an entry stands for: `None` until one is generated, and empty if none is needed.
fn claim_name<'a>(pod: &'a Object<Pod>, resource: &'a Resource) -> Option<&'a Str> {
    if resource.template.is_empty() {
        return Some(&resource.claim);
    }
    let generated = &pod.claims.as_ref()?.generated;
    generated
        .iter()
        .find(|entry| entry.name == resource.name)
        .map(|entry| &entry.claim)
}

fn in_namespace_of<'a>(pod: &Object<Pod>, names: impl Iterator<Item = &'a Str>) -> Vec<Key> {
    names
        .filter(|name| !name.is_empty())
        .map(|name| Key::new(pod.meta.namespace(), name))
        .collect()
}

fn claims_of(pod: &Object<Pod>) -> Vec<Key> {
    in_namespace_of(
        pod,
        pod.resource_claims()
            .iter()
            .filter_map(|resource| claim_name(pod, resource)),
    )
}

fn templates_of(pod: &Object<Pod>) -> Vec<Key> {
    in_namespace_of(
        pod,
        pod.resource_claims()
            .iter()
            .map(|resource| &resource.template),
    )
}

fn owner(claim: &Object<ResourceClaim>) -> Option<Key> {
    claim.meta.controller()?.key(&Pod::KIND, &claim.meta)
}

/// The pods that the claim is reserved for or was made for.
fn pods_of(claim: &Object<ResourceClaim>) -> Vec<Key> {
    let users = claim.reserved_for.iter().filter(|user| user.is_pod());
    users
        .map(|user| Key::new(claim.meta.namespace(), &user.name))
        .chain(owner(claim))
        .collect()
}
