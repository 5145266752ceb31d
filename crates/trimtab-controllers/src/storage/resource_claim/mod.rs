//! ResourceClaims: made from templates for pods and PodGroups, reserved for pods that skip the
//! scheduler, and freed after use.

mod caches;
mod claimant;
mod generate;
mod group;
mod pod;
mod release;
mod rules;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

use trimtab_runtime::{
    Client, Result, cache::Informer, controller::Builder, handler, metrics::Gauges, predicate,
    view::Object,
};

use self::{caches::ClaimCaches, claimant::users_of};
use super::{gauges, keys};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::Pod,
        pod_group::PodGroup,
        resource_claim::{ResourceClaim, asks_for_admin_access},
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
    let caches = ClaimCaches::new(setup);
    let pods = setup.informer::<Pod>();
    let groups = caches
        .rules
        .has_groups
        .then(|| setup.informer::<PodGroup>());
    let groups_with_claims = groups.clone().filter(|_| caches.rules.groups_have_claims);
    let client = setup.client(NAMES)?;

    let for_pods = controller(setup, "resource_claim_pods", &client);
    serve_pods(for_pods, &caches, pods.clone(), groups);
    if let Some(groups) = groups_with_claims.clone() {
        let for_groups = controller(setup, "resource_claim_pod_groups", &client).for_(&groups);
        caches
            .watch(for_groups, &groups)
            .plan(group::GroupClaimPlanner {
                groups,
                caches: caches.clone(),
            });
    }
    let for_claims = controller(setup, NAMES.queue, &client);
    release_claims(for_claims, caches.claims, pods, groups_with_claims);
    Ok(())
}

fn controller<'a>(setup: &'a mut Setup<'_>, queue: &'static str, client: &Client) -> Builder<'a> {
    let workers = setup.options.resource_claim.workers;
    let controller = setup.manager.controller(queue);
    controller.client(client.clone()).workers(workers)
}

fn serve_pods(
    controller: Builder<'_>,
    caches: &ClaimCaches,
    pods: Informer<Pod>,
    groups: Option<Informer<PodGroup>>,
) {
    let has_claims = predicate::on_object(|pod: &Object<Pod>| !pod.resource_claims().is_empty());
    let mut controller = caches.watch(controller.for_(pods.when(has_claims)), &pods);
    if let Some(groups) = &groups {
        let by_group = pods.index(pod::group_of);
        let members = move |group: &Object<PodGroup>| keys(by_group.get(&group.meta.key()));
        controller = controller.watches(groups, handler::map(members));
        // The group's status may name a claim before the cache has that.
        let by_group = pods.index(pod::group_of);
        let sharers = move |claim: &Object<ResourceClaim>| {
            let group = claimant::owner_of::<PodGroup>(claim);
            group.map_or_else(Vec::new, |group| keys(by_group.get(&group)))
        };
        controller = controller.watches(&caches.claims, handler::map(sharers));
    }
    controller.plan(pod::PodClaimPlanner {
        pods,
        groups,
        caches: caches.clone(),
    });
}

fn release_claims(
    controller: Builder<'_>,
    claims: Informer<ResourceClaim>,
    pods: Informer<Pod>,
    groups: Option<Informer<PodGroup>>,
) {
    let labels = |claim: &Object<ResourceClaim>| {
        let flags = [claim.allocated, asks_for_admin_access(&claim.requests)];
        Some(flags.map(|flag| flag.to_string().into()))
    };
    let ending = predicate::on_update(|old: &Object<Pod>, new| {
        release::is_done(old) != release::is_done(new)
    });
    let by_pod = claims.index(users_of::<Pod>);
    let of_pod = move |pod: &Object<Pod>| keys(by_pod.get(&pod.meta.key()));
    let mut controller = controller
        .for_(&claims)
        .watches(pods.when(ending), handler::map(of_pod))
        .feeds(gauges::count(&claims, &CLAIMS, labels));
    if let Some(groups) = &groups {
        let by_group = claims.index(users_of::<PodGroup>);
        let of_group = move |group: &Object<PodGroup>| keys(by_group.get(&group.meta.key()));
        controller = controller.watches(groups, handler::map(of_group));
    }
    controller.plan(release::ClaimReleaser {
        claims,
        pods,
        groups,
    });
}
