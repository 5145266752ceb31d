//! Gives a pod its claims: creates them from templates, records their names, and reserves them.

use std::sync::LazyLock;

use serde_json::json;
use trimtab_api::{Key, NewMeta, Owner, Str, Uid};
use trimtab_runtime::{
    cache::{Index, Informer},
    internal::ReadExt,
    metrics::Counters,
    plan::{Create, Patch, Plan, Planner, Read, Update, Write},
    record::Notice,
    view::Ref,
};

use super::{claim_name, claims_of, templates_of};
use crate::{
    live,
    views::{
        pod::{Pod, is_active},
        pod_claims::Resource,
        resource_claim::{
            Consumer, POD_CLAIM_NAME, RESERVED_FOR, ResourceClaim, ResourceClaimTemplate,
        },
    },
};

/// The most consumers that the server lets a claim have.
const MAX_CONSUMERS: usize = 256;
/// The longest `generateName` of a claim.
const MAX_PREFIX: usize = 57;

static CREATES: LazyLock<Counters<2>> = LazyLock::new(|| {
    Counters::new(
        "resourceclaim_controller_creates_total",
        "Attempts to create a claim",
        ["status", "admin_access"],
    )
});

pub struct PodClaimPlanner {
    pub pods: Informer<Pod>,
    pub claims: Informer<ResourceClaim>,
    pub owned: Index<ResourceClaim, Uid>,
    pub templates: Informer<ResourceClaimTemplate>,
}

pub struct Snapshot {
    pod: Ref<Pod>,
    /// Those that the pod names, and those that it owns.
    claims: Vec<Ref<ResourceClaim>>,
    templates: Vec<Ref<ResourceClaimTemplate>>,
}

impl Planner for PodClaimPlanner {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let pod = self.pods.get(key).filter(|pod| is_active(pod))?;
        let mut claims = self.owned.get(pod.meta.uid());
        claims.retain(|claim| claim.meta.namespace() == pod.meta.namespace());
        for key in claims_of(&pod) {
            claims.extend(self.claims.try_get(&key).ok()?);
        }
        let templates = templates_of(&pod)
            .iter()
            .filter_map(|key| self.templates.get(key))
            .collect();
        Some(Snapshot {
            pod,
            claims,
            templates,
        })
    }

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        let Snapshot { pod, claims, .. } = snapshot;
        let mut generated = Vec::new();
        let mut usable = Vec::<&Ref<ResourceClaim>>::new();
        for resource in pod.resource_claims() {
            let name = claim_name(pod, resource);
            let from_template = !resource.template.is_empty();
            // A claim from a template counts only if it was made for this pod.
            let mut candidates = claims
                .iter()
                .filter(|claim| !from_template || claim.meta.is_controlled_by(&pod.meta));
            let is_made_for_it = |claim: &&Ref<ResourceClaim>| {
                claim.meta.annotations().get(POD_CLAIM_NAME) == Some(&resource.name)
            };
            let key = name.map(|name| Key::new(pod.meta.namespace(), name));
            if let Some(claim) = candidates.clone().find(|it| Some(it.meta.name()) == name) {
                usable.push(claim);
            } else if name.is_some_and(|name| name.is_empty()) {
                continue;
            } else if !from_template {
                let reason = format!("the ResourceClaim {} to be created", resource.claim);
                plan.wait(reason, key.map(|key| (ResourceClaim::KIND, key)));
            } else if let Some(made) = candidates.find(is_made_for_it) {
                let name = made.meta.name();
                generated.push(json!({"name": resource.name, "resourceClaimName": name}));
            } else if key.is_none_or(|key| is_lost(pod, key, plan)) {
                generate(snapshot, resource, plan);
            }
        }
        if !generated.is_empty() {
            let patch = Patch::strategic(
                Pod::KIND,
                &pod.meta,
                json!({"status": {"resourceClaimStatuses": generated}}),
            );
            plan.status(
                patch
                    .subresource("status")
                    .because("claims were made for it from templates"),
            );
        }
        usable.sort_by_key(|claim| claim.meta.name());
        usable.dedup_by_key(|claim| claim.meta.name().clone());
        for claim in usable {
            reserve(pod, claim, plan);
        }
    }
}

/// Whether live reads confirm that the pod's claim is gone while the pod is not. A claim that seems
/// lost may be too new for the cache, or may have gone with its pod.
fn is_lost(pod: &Ref<Pod>, claim: Key, plan: &mut Plan) -> bool {
    let reads = [
        Read::catch_up(ResourceClaim::KIND, claim),
        Read::catch_up(Pod::KIND, pod.meta.key()),
    ];
    live::all_succeeded(reads, plan)
}

fn generate(snapshot: &Snapshot, resource: &Resource, plan: &mut Plan) {
    let Snapshot { pod, templates, .. } = snapshot;
    let failed = |why| {
        Notice::warning(
            pod,
            "FailedResourceClaimCreation",
            format!("PodResourceClaim {}: {why}", resource.name),
        )
    };
    let name = resource.template.as_str();
    match templates
        .iter()
        .find(|template| template.meta.name() == name)
    {
        Some(template) => plan.write(
            create(pod, resource, template).on_failure(failed("create ResourceClaim: ".into())),
        ),
        None => {
            let cause = format!("resourceclaimtemplate.resource.k8s.io {name:?} not found");
            plan.notice(failed(format!("resource claim template {name:?}: {cause}")));
            let on = (
                ResourceClaimTemplate::KIND,
                Key::new(pod.meta.namespace(), name),
            );
            plan.wait(
                format!("the ResourceClaimTemplate {name} to be created"),
                [on],
            );
        }
    }
}

fn create(pod: &Ref<Pod>, resource: &Resource, template: &Ref<ResourceClaimTemplate>) -> Write {
    let admin_access = template.admin_access.to_string();
    let template = &template.template;
    let meta = NewMeta {
        generate_name: prefix(pod.meta.name(), &resource.name),
        namespace: pod.meta.namespace().clone(),
        labels: template.meta.labels.clone(),
        annotations: template
            .meta
            .annotations
            .with(POD_CLAIM_NAME, &resource.name),
        owner_references: vec![Owner::controlling(&Pod::KIND, &pod.meta)],
        ..NewMeta::default()
    };
    let create =
        Create::protobuf(ResourceClaim::KIND, meta, template.fields()).slot(&resource.name);
    create
        .because(format!(
            "{} asks for a claim from {}",
            pod.meta.name(),
            resource.template
        ))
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

/// The `generateName` of a pod's claim. When the two names are too long, each is cut in proportion,
/// so that both stay recognizable.
fn prefix(pod: &str, claim: &str) -> Str {
    let whole = format!("{pod}-{claim}-");
    if whole.len() <= MAX_PREFIX {
        return whole.into();
    }
    let cut = |name: &str| {
        name.chars()
            .take(name.len() * MAX_PREFIX / whole.len())
            .collect::<String>()
    };
    // A dot must not come before the dash.
    format!("{}-{}", cut(pod).trim_end_matches('.'), cut(claim)).into()
}

/// The scheduler reserves claims as it binds a pod, but a pod can be made with its node set.
fn reserve(pod: &Ref<Pod>, claim: &Ref<ResourceClaim>, plan: &mut Plan) {
    let is_reserved = claim
        .reserved_for
        .iter()
        .any(|it| it.uid == *pod.meta.uid());
    if pod.node.is_empty() || is_reserved {
        return;
    }
    let on = [(ResourceClaim::KIND, claim.meta.key())];
    if !claim.allocated {
        plan.wait(
            format!("the ResourceClaim {} to be allocated", claim.meta.name()),
            on,
        );
    } else if claim.meta.is_deleting() || claim.reserved_for.len() >= MAX_CONSUMERS {
        plan.wait(
            format!(
                "the ResourceClaim {} to take another consumer",
                claim.meta.name()
            ),
            on,
        );
    } else {
        let users = claim
            .reserved_for
            .iter()
            .cloned()
            .chain([Consumer::pod(&pod.meta)])
            .collect();
        let update = Update::of(claim)
            .subresource("status")
            .set(RESERVED_FOR, users);
        plan.write(update.because(format!("{} is on a node and uses it", pod.meta.name())));
    }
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
