//! Finds the claims and templates of a pod or a PodGroup, and has a change of one wake it.

use trimtab_api::{Meta, Uid};
use trimtab_runtime::{
    cache::{Index, Informer},
    controller::Builder,
    handler,
    internal::BuilderExt,
    view::{Object, Ref},
};

use super::{
    claimant::{Claimant, claims_of, owner_of, templates_of},
    generate::Needs,
    rules::Rules,
};
use crate::{
    setup::Setup,
    storage::keys,
    views::resource_claim::{ResourceClaim, ResourceClaimTemplate},
};

#[derive(Clone)]
pub struct ClaimCaches {
    pub claims: Informer<ResourceClaim>,
    pub rules: Rules,
    owned: Index<ResourceClaim, Uid>,
    templates: Informer<ResourceClaimTemplate>,
}

impl ClaimCaches {
    pub fn new(setup: &Setup<'_>) -> Self {
        let claims = setup.informer::<ResourceClaim>();
        Self {
            owned: claims.by_controller(),
            claims,
            rules: Rules::new(setup.features),
            templates: setup.informer(),
        }
    }

    pub fn watch<'a, V: Claimant>(
        &self,
        controller: Builder<'a>,
        claimants: &Informer<V>,
    ) -> Builder<'a> {
        let by_claim = claimants.index(claims_of::<V>);
        let by_template = claimants.index(templates_of::<V>);
        let of_claim = move |claim: &Object<ResourceClaim>| {
            let naming = keys(by_claim.get(&claim.meta.key()));
            naming.into_iter().chain(owner_of::<V>(claim))
        };
        let of_template = move |template: &Object<ResourceClaimTemplate>| {
            keys(by_template.get(&template.meta.key()))
        };
        controller
            .watches(&self.claims, handler::map(of_claim))
            .watches(&self.templates, handler::map(of_template))
            .needs(&self.claims)
            .needs(&self.templates)
    }

    /// `None` if one of its claims cannot be read.
    pub fn needs_of<V: Claimant>(&self, owner: Ref<V>, group: Option<&Meta>) -> Option<Needs<V>> {
        let mut claims = self.owned.get(owner.meta.uid());
        if let Some(group) = group {
            claims.extend(self.owned.get(group.uid()));
        }
        claims.retain(|claim| claim.meta.namespace() == owner.meta.namespace());
        for key in claims_of(&owner) {
            claims.extend(self.claims.try_get(&key).ok()?);
        }
        let templates = templates_of(&owner)
            .iter()
            .filter_map(|key| self.templates.get(key))
            .collect();
        Some(Needs {
            owner,
            claims,
            templates,
            claim_kind: self.claims.kind().clone(),
            rules: self.rules,
        })
    }
}
