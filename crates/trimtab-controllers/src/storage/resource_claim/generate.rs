//! Makes claims from templates, for a pod or for a PodGroup.

use std::sync::LazyLock;

use serde_json::json;
use trimtab_api::{Key, Kind, Meta, NewMeta, Owner, Str};
use trimtab_runtime::{
    internal::ReadExt,
    metrics::Counters,
    plan::{Create, Patch, Plan, Read, Write},
    record::Notice,
    view::Ref,
};

use super::{claimant::Claimant, rules::Rules};
use crate::{
    live,
    views::{
        pod_claims::Resource,
        resource_claim::{POD_CLAIM_NAME, ResourceClaim, ResourceClaimTemplate},
    },
};

/// The longest `generateName` of a claim.
const MAX_PREFIX: usize = 57;

static CREATES: LazyLock<Counters<2>> = LazyLock::new(|| {
    Counters::new(
        "resourceclaim_controller_creates_total",
        "Attempts to create a claim",
        ["status", "admin_access"],
    )
});

/// A claimant with what it refers to.
pub struct Needs<V> {
    pub owner: Ref<V>,
    /// Those that it names, and those that it or its PodGroup owns.
    pub claims: Vec<Ref<ResourceClaim>>,
    pub templates: Vec<Ref<ResourceClaimTemplate>>,
    /// ResourceClaim, in the version that is served.
    pub claim_kind: Kind,
    pub rules: Rules,
}

/// The claim that an entry of `spec.resourceClaims` stands for.
pub enum Lookup<'a> {
    Found(&'a Ref<ResourceClaim>),
    /// It has been made, and the status has yet to name it.
    Unrecorded(&'a Ref<ResourceClaim>),
    /// The status says that the entry needs none.
    NotNeeded,
    Missing,
}

impl<V: Claimant> Needs<V> {
    /// A claim from a template counts only if it was made for the owner, or for the `group` that
    /// shares the entry with it.
    pub fn look_up(&self, entry: &Resource, group: Option<&Meta>) -> Lookup<'_> {
        let name = self.owner.claim_name(entry);
        let from_template = !entry.template.is_empty();
        let is_ours = |claim: &Meta| {
            claim.is_controlled_by(&self.owner.meta)
                || group.is_some_and(|group| claim.is_controlled_by(group))
        };
        let mut candidates = self
            .claims
            .iter()
            .filter(|claim| !from_template || is_ours(&claim.meta));
        if let Some(claim) = candidates.clone().find(|it| Some(it.meta.name()) == name) {
            return Lookup::Found(claim);
        }
        if name.is_some_and(|name| name.is_empty()) {
            return Lookup::NotNeeded;
        }
        let made = candidates.find(|claim| {
            from_template && claim.meta.annotations().get(POD_CLAIM_NAME) == Some(&entry.name)
        });
        made.map_or(Lookup::Missing, Lookup::Unrecorded)
    }

    /// For an entry whose claim is [missing](Lookup::Missing).
    pub fn provide(&self, entry: &Resource, plan: &mut Plan) {
        let key_of = |name: &Str| Key::new(self.owner.meta.namespace(), name);
        if entry.template.is_empty() {
            let reason = format!("the ResourceClaim {} to be created", entry.claim);
            plan.wait(reason, [(self.claim_kind.clone(), key_of(&entry.claim))]);
            return;
        }
        let recorded = self.owner.claim_name(entry).map(key_of);
        if recorded.is_none_or(|key| self.is_lost(key, plan)) {
            self.generate(entry, plan);
        }
    }

    /// Names these claims in the owner's status.
    pub fn record(&self, made: &[(&Resource, &Ref<ResourceClaim>)], plan: &mut Plan) {
        if made.is_empty() {
            return;
        }
        let mut statuses = Vec::new();
        for (entry, claim) in made {
            statuses.push(json!({"name": entry.name, "resourceClaimName": claim.meta.name()}));
        }
        let status = json!({"status": {"resourceClaimStatuses": statuses}});
        let patch = Patch::strategic(self.owner.served_kind(), &self.owner.meta, status);
        plan.status(
            patch
                .subresource("status")
                .because("claims were made for it from templates"),
        );
    }

    /// The Warning for an entry that gets no claim.
    pub fn failure(&self, entry: &Resource, cause: &str) -> Notice {
        let kind = self.owner.served_kind();
        let message = format!("{}ResourceClaim {}: {cause}", kind.name(), entry.name);
        Notice::warning(&self.owner, "FailedResourceClaimCreation", message)
    }

    /// Whether live reads confirm that the claim is gone while its owner is not. A claim that seems
    /// lost may be too new for the cache, or may have gone with its owner.
    fn is_lost(&self, claim: Key, plan: &mut Plan) -> bool {
        let reads = [
            Read::catch_up(self.claim_kind.clone(), claim),
            Read::catch_up(self.owner.served_kind(), self.owner.meta.key()),
        ];
        live::all_succeeded(reads, plan)
    }

    fn generate(&self, entry: &Resource, plan: &mut Plan) {
        let name = entry.template.as_str();
        let Some(template) = self.templates.iter().find(|it| it.meta.name() == name) else {
            let cause = format!(
                "resource claim template {name:?}: resourceclaimtemplate.resource.k8s.io {name:?} \
                 not found"
            );
            plan.notice(self.failure(entry, &cause));
            let key = Key::new(self.owner.meta.namespace(), name);
            plan.wait(
                format!("the ResourceClaimTemplate {name} to be created"),
                [(ResourceClaimTemplate::KIND, key)],
            );
            return;
        };
        if let Some(cause) = self.rules.objection_to(template) {
            plan.notice(self.failure(entry, cause));
            plan.wait(
                format!("a ResourceClaimTemplate {name} that it can use: {cause}"),
                [(template.kind.clone(), template.meta.key())],
            );
            return;
        }
        let failed = self.failure(entry, "create ResourceClaim: ");
        plan.write(self.create(entry, template).on_failure(failed));
    }

    fn create(&self, entry: &Resource, template: &ResourceClaimTemplate) -> Write {
        let owner = &self.owner.meta;
        let mut reference = Owner::controlling(&self.owner.served_kind(), owner);
        if !self.rules.claims_block_deletion {
            reference.block_owner_deletion = None;
        }
        let admin_access = template.admin_access.to_string();
        let inherited = &template.template.meta;
        let meta = NewMeta {
            generate_name: prefix(owner.name(), &entry.name),
            namespace: owner.namespace().clone(),
            labels: inherited.labels.clone(),
            annotations: inherited.annotations.with(POD_CLAIM_NAME, &entry.name),
            owner_references: vec![reference],
            ..NewMeta::default()
        };
        let reason = format!("{} asks for a claim from {}", owner.name(), entry.template);
        Create::protobuf(template.claim_kind(), meta, template.template.fields())
            .slot(&entry.name)
            .because(reason)
            .report(move |outcome| {
                let status = if outcome.result.is_ok() {
                    "success"
                } else {
                    "failure"
                };
                CREATES.add([status, &admin_access], 1);
                None
            })
    }
}

/// The `generateName` of a claim. When the two names are too long, each is cut in proportion, so
/// that both stay recognizable.
fn prefix(owner: &str, claim: &str) -> Str {
    let whole = format!("{owner}-{claim}-");
    if whole.len() <= MAX_PREFIX {
        return whole.into();
    }
    let cut = |name: &str| {
        name.chars()
            .take(name.len() * MAX_PREFIX / whole.len())
            .collect::<String>()
    };
    // A dot must not come before the dash.
    format!("{}-{}", cut(owner).trim_end_matches('.'), cut(claim)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_names_are_cut_in_proportion() {
        assert_eq!(prefix("web", "gpu"), "web-gpu-");
        assert_eq!(
            prefix(&"p".repeat(60), &"c".repeat(30)).as_str(),
            format!("{}-{}", "p".repeat(37), "c".repeat(18))
        );
    }
}
