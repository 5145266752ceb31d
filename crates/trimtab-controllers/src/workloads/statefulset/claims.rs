//! The PersistentVolumeClaims that an ordinal needs before its pod can start.

use trimtab_api::{Meta, NewMeta, Owner, Str, wire};
use trimtab_runtime::{
    plan::{Create, Plan, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{State, census::Census, names};
use crate::views::{
    pod::{Phase, Pod},
    statefulset::{ClaimTemplate, RetentionPolicy, StatefulSet},
    volume_claim::VolumeClaim,
};

pub(super) fn existing<'a>(
    set: &'a Object<StatefulSet>,
    census: &'a Census,
    ordinal: i32,
) -> impl Iterator<Item = &'a Ref<VolumeClaim>> {
    names::claims(set, ordinal).filter_map(|(_, name)| census.claim(&name))
}

/// Whether a pod is pending without one of its claims, which somebody may have deleted.
pub(super) fn are_awaited(
    set: &Object<StatefulSet>,
    census: &Census,
    ordinal: i32,
    pod: &Object<Pod>,
) -> bool {
    pod.phase == Phase::Pending
        && !pod.meta.is_deleting()
        && names::claims(set, ordinal).any(|(_, name)| census.claim(&name).is_none())
}

pub(super) fn is_controller(owner: &Owner) -> bool {
    owner.controller == Some(true)
}

/// The creates of the claims that an ordinal lacks.
pub(super) fn create_missing(state: &State<'_>, ordinal: i32) -> Vec<Write> {
    names::claims(state.set, ordinal)
        .filter(|(_, name)| state.census.claim(name).is_none())
        .map(|(template, name)| create(state.set, template, &name, ordinal))
        .collect()
}

fn create(set: &Object<StatefulSet>, template: &ClaimTemplate, name: &Str, ordinal: i32) -> Write {
    let selected = &set.spec.selector.match_labels;
    let own_labels = template
        .meta
        .labels
        .filter(|key| selected.get(key).is_none());
    let labels = own_labels.entries().iter().chain(selected.entries());
    let mut meta = NewMeta {
        name: name.clone(),
        namespace: set.meta.namespace().clone(),
        labels: labels.cloned().collect(),
        ..template.meta.clone()
    };
    let goes_with_set = set.spec.retention.when_deleted == RetentionPolicy::Delete;
    if goes_with_set && !meta.owner_references.iter().any(is_controller) {
        meta.owner_references
            .push(Owner::controlling(&StatefulSet::KIND, &set.meta));
    }
    let spec = template.spec.clone();
    let fields = move || {
        let mut fields = Vec::new();
        wire::put_bytes(2, &spec, &mut fields);
        Ok(fields.into())
    };
    let pod = names::pod(set, ordinal);
    let owner = set.meta.name();
    let success = format!("create Claim {name} Pod {pod} in StatefulSet {owner} success");
    let failure =
        format!("create Claim {name} for Pod {pod} in StatefulSet {owner} failed error: ");
    Create::protobuf_with(VolumeClaim::KIND, meta, template.spec.len(), fields)
        .slot(&pod)
        .because(format!("pod {pod} needs it"))
        .on_success(Notice::normal(set, "SuccessfulCreate", success))
        .on_failure(Notice::warning(set, "FailedCreate", failure))
}

/// Whether a new pod may start on the claims that exist: none is being deleted, or about to go with
/// an earlier pod.
pub(super) fn are_usable(plan: &mut Plan, state: &State<'_>, ordinal: i32) -> bool {
    let set = state.set;
    let pod = names::pod(set, ordinal);
    let goes_with_pod = |claim: &Meta| {
        set.spec.retention.when_scaled == RetentionPolicy::Delete
            && claim
                .owners()
                .iter()
                .any(|owner| owner.is(&Pod::KIND) && owner.name == pod)
    };
    let mut claims = existing(set, state.census, ordinal).map(|claim| &claim.meta);
    let Some(claim) = claims.find(|claim| claim.is_deleting() || goes_with_pod(claim)) else {
        return true;
    };
    let name = claim.name();
    if claim.is_deleting() {
        let message = format!(
            "create Pod {pod} in StatefulSet {} failed error: pvc {name} is being deleted",
            set.meta.name()
        );
        plan.notice(Notice::warning(set, "FailedCreate", message));
    }
    plan.wait(
        format!("the old claim {name} to go before it creates pod {pod}"),
        [(VolumeClaim::KIND, claim.key())],
    );
    false
}
