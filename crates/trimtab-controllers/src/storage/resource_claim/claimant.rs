//! Pods and PodGroups ask for claims in the same way.

use trimtab_api::{Key, Kind, Str};
use trimtab_runtime::view::{Object, Typed};

use crate::views::{
    pod::Pod,
    pod_claims::{Generated, Resource},
    pod_group::PodGroup,
    resource_claim::ResourceClaim,
};

pub trait Claimant: Typed {
    /// Its kind, in the version that it came in.
    fn served_kind(&self) -> Kind;

    /// `spec.resourceClaims`.
    fn entries(&self) -> &[Resource];

    /// `status.resourceClaimStatuses`.
    fn generated(&self) -> &[Generated];

    /// The claim that an entry stands for: `None` until one is generated, and empty if none is
    /// needed.
    fn claim_name<'a>(&'a self, entry: &'a Resource) -> Option<&'a Str> {
        if entry.template.is_empty() {
            return Some(&entry.claim);
        }
        let generated = self.generated().iter().find(|it| it.name == entry.name)?;
        Some(&generated.claim)
    }
}

impl Claimant for Pod {
    fn served_kind(&self) -> Kind {
        Self::KIND
    }

    fn entries(&self) -> &[Resource] {
        self.resource_claims()
    }

    fn generated(&self) -> &[Generated] {
        self.claims.as_ref().map_or(&[], |claims| &claims.generated)
    }
}

impl Claimant for PodGroup {
    fn served_kind(&self) -> Kind {
        self.kind.clone()
    }

    fn entries(&self) -> &[Resource] {
        &self.resource_claims
    }

    fn generated(&self) -> &[Generated] {
        &self.generated_claims
    }
}

fn in_namespace_of<'a, V>(object: &Object<V>, names: impl Iterator<Item = &'a Str>) -> Vec<Key> {
    names
        .filter(|name| !name.is_empty())
        .map(|name| Key::new(object.meta.namespace(), name))
        .collect()
}

pub fn claims_of<V: Claimant>(claimant: &Object<V>) -> Vec<Key> {
    let entries = claimant.entries().iter();
    in_namespace_of(claimant, entries.filter_map(|it| claimant.claim_name(it)))
}

pub fn templates_of<V: Claimant>(claimant: &Object<V>) -> Vec<Key> {
    in_namespace_of(claimant, claimant.entries().iter().map(|it| &it.template))
}

/// The `V` that the claim was made for.
pub fn owner_of<V: Claimant>(claim: &Object<ResourceClaim>) -> Option<Key> {
    claim.meta.controller()?.key(&V::kind(), &claim.meta)
}

/// Each `V` that the claim is reserved for or was made for.
pub fn users_of<V: Claimant>(claim: &Object<ResourceClaim>) -> Vec<Key> {
    let consumers = claim.reserved_for.iter().filter(|it| it.is(&V::kind()));
    let mut users = in_namespace_of(claim, consumers.map(|it| &it.name));
    users.extend(owner_of::<V>(claim));
    users
}
