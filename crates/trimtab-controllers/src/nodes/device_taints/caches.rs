//! The way from a pod to the taints of its devices, and back.

use trimtab_api::{Key, Kind, Str, collections::HashSet};
use trimtab_runtime::{
    cache::{Index, Informer},
    view::{Object, Ref, View},
};

use super::threat::{self, Threat};
use crate::{
    setup::Setup,
    views::{
        devices::{AllocatedDevice, DeviceTaintRule, ResourceSlice, allocated_devices},
        node::{NO_EXECUTE, Taint},
        pod::{Pod, is_active},
        pod_group::PodGroup,
        resource_claim::{Consumer, ResourceClaim},
    },
};

/// A driver, and the name of one of its pools.
type PoolId = (Str, Str);

#[derive(Clone)]
pub(super) struct DeviceCaches {
    pub pods: Informer<Pod>,
    pub claims: Informer<ResourceClaim>,
    pub slices: Informer<ResourceSlice>,
    rules: Option<Rules>,
    pods_by_claim: Index<Pod, Key>,
    claims_by_pool: Index<ResourceClaim, PoolId>,
    slices_by_pool: Index<ResourceSlice, PoolId>,
    tainted_slices: Index<ResourceSlice, PoolId>,
    /// Whether a claim may be reserved for a whole PodGroup.
    groups_have_claims: bool,
    /// Whether a rule reaches a device that no slice lists.
    rules_stand_alone: bool,
}

#[derive(Clone)]
struct Rules {
    all: Informer<DeviceTaintRule>,
    /// By the pool that they name, if any.
    by_pool: Index<DeviceTaintRule, Option<Str>>,
}

/// The claims that a pod uses, each with whether it was generated for the pod or its group.
pub(super) fn claim_names(pod: &Pod) -> Vec<(&Str, bool)> {
    let Some(claims) = &pod.claims else {
        return Vec::new();
    };
    let named = claims.resources.iter().map(|it| (&it.claim, false));
    let generated = claims.generated.iter().map(|it| (&it.claim, true));
    let all = named.chain(generated).chain([(&claims.extended, true)]);
    all.filter(|(name, _)| !name.is_empty()).collect()
}

fn claim_keys(pod: &Object<Pod>) -> Vec<Key> {
    let names = claim_names(pod).into_iter();
    let key = |(name, _)| Key::new(pod.meta.namespace(), name);
    names.map(key).collect()
}

fn pool_of_slice(slice: &ResourceSlice) -> PoolId {
    (slice.driver.clone(), slice.pool.name.clone())
}

fn pool_of_device(device: &AllocatedDevice) -> PoolId {
    (device.driver.clone(), device.pool.clone())
}

fn pools_of_claim(claim: &Object<ResourceClaim>) -> Vec<PoolId> {
    let mut pools = Vec::from_iter(allocated_devices(claim).iter().map(pool_of_device));
    pools.sort();
    pools.dedup();
    pools
}

/// What the cache shows of an object that is set aside may be outdated, and must evict nobody.
fn is_readable<V: View>(informer: &Informer<V>, object: &Object<V>) -> bool {
    informer.try_get(&object.meta.key()).is_ok()
}

fn distinct<V>(mut objects: Vec<Ref<V>>) -> Vec<Ref<V>> {
    objects.sort_by_cached_key(|object| object.meta.key());
    objects.dedup_by_key(|object| object.meta.key());
    objects
}

impl DeviceCaches {
    pub fn new(setup: &Setup<'_>) -> Self {
        let pods = setup.informer::<Pod>();
        let claims = setup.informer::<ResourceClaim>();
        let slices = setup.informer::<ResourceSlice>();
        let features = setup.features;
        // At first, rules came with the gate of taints.
        let has_rules = features.device_taint_rules || !features.device_rules_stand_alone;
        let rules = has_rules.then(|| {
            let all = setup.informer::<DeviceTaintRule>();
            let by_pool = all.index(|rule| rule.selector.as_ref().map(|it| it.pool.clone()));
            Rules { all, by_pool }
        });
        Self {
            pods_by_claim: pods.index(claim_keys),
            claims_by_pool: claims.index(pools_of_claim),
            slices_by_pool: slices.index(|slice| Some(pool_of_slice(slice))),
            tainted_slices: slices.index(|slice| slice.has_taints().then(|| pool_of_slice(slice))),
            groups_have_claims: features.workload_resource_claims,
            rules_stand_alone: features.device_rules_stand_alone,
            pods,
            claims,
            slices,
            rules,
        }
    }

    pub fn rules(&self) -> Option<&Informer<DeviceTaintRule>> {
        self.rules.as_ref().map(|rules| &rules.all)
    }

    /// The NoExecute taints of the pod's devices that are not tolerated for ever.
    pub fn threats_to(&self, pod: &Object<Pod>) -> Vec<Threat> {
        let mut threats = Vec::new();
        for claim in self.claims_named_by(pod) {
            if !self.holds(pod, &claim) || !is_readable(&self.claims, &claim) {
                continue;
            }
            for device in allocated_devices(&claim) {
                for (taint, source) in self.taints_of(&device) {
                    let due = threat::due(&device, &taint).filter(|_| taint.effect == NO_EXECUTE);
                    threats.extend(due.map(|due| Threat {
                        due,
                        taint: taint.key,
                        device: device.name.clone(),
                        source,
                        claim: (self.claims.kind().clone(), claim.meta.key()),
                    }));
                }
            }
        }
        threats
    }

    /// Each with the slice or the rule that has it.
    fn taints_of(&self, device: &AllocatedDevice) -> Vec<(Taint, (Kind, Key))> {
        let mut taints = Vec::new();
        let mut is_published = false;
        for slice in self.current_slices(&pool_of_device(device)) {
            let Some(published) = slice.devices.iter().find(|it| it.name == device.name) else {
                continue;
            };
            is_published = true;
            let source = (slice.kind.clone(), slice.meta.key());
            let own = published.taints.iter();
            taints.extend(own.map(|taint| (taint.clone(), source.clone())));
        }
        if is_published || self.rules_stand_alone {
            for rule in self.rules_selecting(device) {
                taints.push((rule.taint.clone(), (rule.kind.clone(), rule.meta.key())));
            }
        }
        taints
    }

    fn current_slices(&self, pool: &PoolId) -> Vec<Ref<ResourceSlice>> {
        let mut slices = self.slices_by_pool.get(pool);
        let newest = slices.iter().map(|slice| slice.pool.generation).max();
        slices.retain(|it| Some(it.pool.generation) == newest && is_readable(&self.slices, it));
        slices
    }

    fn rules_selecting(&self, device: &AllocatedDevice) -> Vec<Ref<DeviceTaintRule>> {
        let Some(Rules { all, by_pool }) = &self.rules else {
            return Vec::new();
        };
        let mut rules = by_pool.get(&None);
        rules.extend(by_pool.get(&Some(device.pool.clone())));
        rules.retain(|rule| device.is_selected_by(rule) && is_readable(all, rule));
        rules
    }

    fn claims_named_by(&self, pod: &Object<Pod>) -> Vec<Ref<ResourceClaim>> {
        let keys = claim_keys(pod);
        keys.iter().filter_map(|key| self.claims.get(key)).collect()
    }

    /// Whether the pod may be running on the claim's devices. A claim of the right name may yet be
    /// that of an earlier pod.
    fn holds(&self, pod: &Object<Pod>, claim: &Object<ResourceClaim>) -> bool {
        let group =
            Some(&pod.shared_spec.scheduling_group.name).filter(|_| self.groups_have_claims);
        let is_its_group = |it: &Consumer| {
            it.api_group == PodGroup::KIND.group()
                && it.resource == PodGroup::KIND.plural()
                && Some(&it.name) == group
        };
        let is_it = |it: &Consumer| it.uid == *pod.meta.uid() || is_its_group(it);
        let is_owned = claim.meta.controller().is_some_and(|owner| {
            owner.uid == *pod.meta.uid()
                || (owner.kind == PodGroup::KIND.name() && Some(&owner.name) == group)
        });
        let is_shared = claim_names(pod).contains(&(claim.meta.name(), false));
        let is_placed = is_active(pod) && !pod.node.is_empty();
        is_placed && (is_shared || is_owned) && claim.reserved_for.iter().any(is_it)
    }

    /// The pods that name the claim, whether or not they hold it.
    pub fn users_of(&self, claim: &Object<ResourceClaim>) -> Vec<Ref<Pod>> {
        self.pods_by_claim.get(&claim.meta.key())
    }

    /// Even a slice without taints may supersede one that has some, or bring a device under a rule.
    pub fn pods_affected_by(&self, slice: &ResourceSlice) -> Vec<Ref<Pod>> {
        let pool = pool_of_slice(slice);
        let rules_depend_on_it =
            !self.rules_stand_alone && self.rules().is_some_and(|rules| !rules.is_empty());
        if !slice.has_taints() && self.tainted_slices.count(&pool) == 0 && !rules_depend_on_it {
            return Vec::new();
        }
        let claims = self.claims_by_pool.get(&pool);
        claims.iter().flat_map(|it| self.users_of(it)).collect()
    }

    /// Each allocated device that the rule selects, with its claim. This reads every claim.
    pub fn allocations_selected_by(
        &self,
        rule: &DeviceTaintRule,
    ) -> Vec<(Ref<ResourceClaim>, AllocatedDevice)> {
        let mut selected = Vec::new();
        for claim in self.claims.all() {
            let devices = allocated_devices(&claim).into_iter();
            let devices = devices.filter(|device| device.is_selected_by(rule));
            selected.extend(devices.map(|device| (claim.clone(), device)));
        }
        selected
    }

    pub fn pods_selected_by(&self, rule: &DeviceTaintRule) -> Vec<Ref<Pod>> {
        let allocations = self.allocations_selected_by(rule);
        let users = allocations.iter().flat_map(|(it, _)| self.users_of(it));
        users.collect()
    }

    /// The pods that the rule evicts sooner or later, or would if its effect were NoExecute.
    pub fn pods_threatened_by(&self, rule: &DeviceTaintRule) -> Vec<Ref<Pod>> {
        let taint = Taint {
            effect: NO_EXECUTE.into(),
            ..rule.taint.clone()
        };
        let mut pods = Vec::new();
        for (claim, device) in self.allocations_selected_by(rule) {
            if threat::due(&device, &taint).is_some() {
                let users = self.users_of(&claim).into_iter();
                pods.extend(users.filter(|pod| self.holds(pod, &claim)));
            }
        }
        distinct(pods)
    }

    /// How many of the devices in slices the rule selects. This reads every slice.
    pub fn published_devices_selected_by(&self, rule: &DeviceTaintRule) -> usize {
        let pools: HashSet<_> = self
            .slices
            .all()
            .iter()
            .map(|it| pool_of_slice(it))
            .collect();
        let slices = pools.iter().flat_map(|pool| self.current_slices(pool));
        let count = |slice: Ref<ResourceSlice>| {
            let devices = slice.devices.iter();
            let selected =
                devices.filter(|it| rule.selects(&slice.driver, &slice.pool.name, &it.name));
            selected.count()
        };
        slices.map(count).sum()
    }

    pub fn rules_over(&self, claim: &ResourceClaim) -> Vec<Ref<DeviceTaintRule>> {
        let devices = allocated_devices(claim);
        distinct(
            devices
                .iter()
                .flat_map(|it| self.rules_selecting(it))
                .collect(),
        )
    }

    pub fn rules_over_pod(&self, pod: &Object<Pod>) -> Vec<Ref<DeviceTaintRule>> {
        let claims = self.claims_named_by(pod);
        claims.iter().flat_map(|it| self.rules_over(it)).collect()
    }
}
