//! Gives a pod its claims: has them made from templates, records their names, and reserves them.
//!
//! An entry that the pod's PodGroup has too is the group's. One claim then serves all its pods, and
//! is reserved for the group.

use trimtab_api::Key;
use trimtab_runtime::{
    cache::Informer,
    plan::{Plan, Planner, Update},
    view::{Object, Ref},
};

use super::{
    caches::ClaimCaches,
    generate::{Lookup, Needs},
};
use crate::views::{
    pod::{Pod, is_active},
    pod_claims::Resource,
    pod_group::PodGroup,
    resource_claim::{Consumer, RESERVED_FOR, ResourceClaim},
};

/// The most consumers that the server lets a claim have.
const MAX_CONSUMERS: usize = 256;

pub struct PodClaimPlanner {
    pub pods: Informer<Pod>,
    /// `None` if pods have no groups.
    pub groups: Option<Informer<PodGroup>>,
    pub caches: ClaimCaches,
}

pub struct Snapshot {
    pub needs: Needs<Pod>,
    pub group: Option<Ref<PodGroup>>,
}

/// The PodGroup of a pod that has claims.
pub fn group_of(pod: &Object<Pod>) -> Option<Key> {
    let name = &pod.shared_spec.scheduling_group.name;
    let is_member = !name.is_empty() && !pod.resource_claims().is_empty();
    is_member.then(|| Key::new(pod.meta.namespace(), name))
}

impl Planner for PodClaimPlanner {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let pod = self.pods.get(key).filter(|pod| is_active(pod))?;
        let group = group_of(&pod).and_then(|key| self.groups.as_ref()?.get(&key));
        let group_meta = group.as_ref().map(|group| &group.meta);
        let needs = self.caches.needs_of(pod, group_meta)?;
        Some(Snapshot { needs, group })
    }

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        decide(snapshot, plan);
    }
}

pub fn decide(Snapshot { needs, group }: &Snapshot, plan: &mut Plan) {
    let pod = &needs.owner;
    // Only the group can tell which entries are its own.
    if let (Some(key), None) = (group_of(pod), group) {
        let reason = if needs.rules.has_groups {
            format!("its PodGroup {} to be created", key.name)
        } else {
            "the feature gate GenericWorkload, since it belongs to a PodGroup".into()
        };
        plan.wait(reason, [(PodGroup::KIND, key)]);
        return;
    }
    let mut made = Vec::new();
    let mut usable = Vec::new();
    for entry in pod.resource_claims() {
        let sharing = group
            .as_ref()
            .filter(|group| group.resource_claims.contains(entry));
        if sharing.is_some() && !needs.rules.groups_have_claims {
            refuse_shared(needs, entry, plan);
            continue;
        }
        match (needs.look_up(entry, sharing.map(|it| &it.meta)), sharing) {
            (Lookup::Found(claim), Some(group)) => {
                usable.push((claim, Consumer::new(group.kind, &group.meta)));
            }
            (Lookup::Found(claim), None) => {
                usable.push((claim, Consumer::new(&Pod::KIND, &pod.meta)));
            }
            (Lookup::Unrecorded(claim), _) => made.push((entry, claim)),
            (Lookup::NotNeeded, _) => {}
            (Lookup::Missing, Some(group)) => plan.wait(
                format!("its PodGroup to get the claim {}", entry.name),
                [(group.kind.clone(), group.meta.key())],
            ),
            (Lookup::Missing, None) => needs.provide(entry, plan),
        }
    }
    needs.record(&made, plan);
    // The scheduler reserves claims as it binds a pod, but a pod can be made with its node set.
    if pod.node.is_empty() {
        return;
    }
    usable.sort_by_key(|(claim, _)| claim.meta.name());
    usable.dedup_by_key(|(claim, _)| claim.meta.name().clone());
    let holding_group = group.as_ref().filter(|_| needs.rules.groups_have_claims);
    let covers_pod = |consumer: &Consumer| {
        consumer.uid == *pod.meta.uid()
            || holding_group.is_some_and(|group| consumer.uid == *group.meta.uid())
    };
    for (claim, consumer) in usable {
        if !claim.reserved_for.iter().any(covers_pod) {
            reserve(pod, claim, consumer, plan);
        }
    }
}

/// A claim for the pod alone would give it other devices than the rest of its group.
fn refuse_shared(needs: &Needs<Pod>, entry: &Resource, plan: &mut Plan) {
    let is_missing = matches!(needs.look_up(entry, None), Lookup::Missing);
    if is_missing && !entry.template.is_empty() {
        let cause = format!(
            "claim {} is a PodGroup claim but the DRAWorkloadResourceClaims feature is disabled",
            entry.name
        );
        plan.notice(needs.failure(entry, &cause));
        plan.wait(format!("a feature gate: {cause}"), []);
    }
}

fn reserve(pod: &Ref<Pod>, claim: &Ref<ResourceClaim>, consumer: Consumer, plan: &mut Plan) {
    let name = claim.meta.name();
    let on = [(claim.kind.clone(), claim.meta.key())];
    if !claim.allocated {
        plan.wait(format!("the ResourceClaim {name} to be allocated"), on);
    } else if claim.meta.is_deleting() || claim.reserved_for.len() >= MAX_CONSUMERS {
        let reason = format!("the ResourceClaim {name} to take another consumer");
        plan.wait(reason, on);
    } else {
        let mut consumers = claim.reserved_for.clone();
        consumers.push(consumer);
        let update = Update::of(claim)
            .subresource("status")
            .set(RESERVED_FOR, consumers);
        plan.write(update.because(format!("{} is on a node and uses it", pod.meta.name())));
    }
}
