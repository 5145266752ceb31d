//! Each ordinal's claims. The retention policy works through their owners: the garbage collector does the deleting.

use trimtab_api::{
    Key, Kind, Meta, NewMeta, Owner, Str, Uid, collections::HashSet, meta::OWNERS, wire,
};
use trimtab_runtime::{
    plan::{Create, Plan, Update, Write},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    Snapshot, State,
    identity::{self, pod_name},
};
use crate::views::{
    pod::Pod,
    statefulset::{ClaimTemplate, Fate, StatefulSet},
    volume_claim::VolumeClaim,
};

pub(super) fn names(
    set: &Object<StatefulSet>,
    ordinal: i32,
) -> impl Iterator<Item = (&ClaimTemplate, Str)> {
    let name = move |template: &ClaimTemplate| {
        format!("{}-{}-{ordinal}", template.meta.name, set.meta.name()).into()
    };
    set.spec
        .claim_templates
        .iter()
        .map(move |template| (template, name(template)))
}

/// The names of the set's claims without their ordinals.
pub(super) fn stems(set: &Object<StatefulSet>) -> Vec<Key> {
    let stem = |template: &ClaimTemplate| format!("{}-{}", template.meta.name, set.meta.name());
    set.spec
        .claim_templates
        .iter()
        .map(|template| Key::new(set.meta.namespace(), stem(template)))
        .collect()
}

/// Whether the claim's name is that of some ordinal of the set.
fn is_named_after(set: &Object<StatefulSet>, claim: &Meta) -> bool {
    let pod = |template: &ClaimTemplate| {
        claim
            .name()
            .strip_prefix(template.meta.name.as_str())?
            .strip_prefix('-')
    };
    set.spec
        .claim_templates
        .iter()
        .filter_map(pod)
        .any(|pod| identity::ordinal(set, pod).is_some())
}

pub(super) fn owning_sets(claim: &Object<VolumeClaim>) -> Vec<Uid> {
    claim
        .meta
        .owners()
        .iter()
        .filter(|owner| owner.is(&StatefulSet::KIND))
        .map(|owner| owner.uid.clone())
        .collect()
}

fn existing<'a>(state: &'a State<'_>, ordinal: i32) -> impl Iterator<Item = &'a Ref<VolumeClaim>> {
    names(state.set, ordinal).filter_map(|(_, name)| state.snapshot.claims.get(&name))
}

/// The creates of the claims that an ordinal lacks.
pub(super) fn missing(State { set, snapshot, .. }: &State<'_>, ordinal: i32) -> Vec<Write> {
    let create = |(template, name): (&ClaimTemplate, Str)| {
        let labels = template
            .meta
            .labels
            .entries()
            .iter()
            .filter(|(key, _)| set.spec.selector.match_labels.get(key).is_none());
        let labels = labels
            .chain(set.spec.selector.match_labels.entries())
            .cloned()
            .collect();
        let mut meta = NewMeta {
            name: name.clone(),
            namespace: set.meta.namespace().clone(),
            labels,
            ..template.meta.clone()
        };
        if set.spec.retention.when_deleted == Fate::Delete
            && !meta.owner_references.iter().any(is_controller)
        {
            meta.owner_references
                .push(Owner::controlling(&StatefulSet::KIND, &set.meta));
        }
        let spec = template.spec.clone();
        let fields = move || {
            let mut fields = Vec::new();
            wire::put_bytes(2, &spec, &mut fields);
            Ok(fields.into())
        };
        let pod = pod_name(set, ordinal);
        let owner = set.meta.name();
        let success = format!("create Claim {name} Pod {pod} in StatefulSet {owner} success");
        let failure =
            format!("create Claim {name} for Pod {pod} in StatefulSet {owner} failed error: ");
        Create::protobuf_with(VolumeClaim::KIND, meta, template.spec.len(), fields)
            .slot(&pod)
            .because(format!("pod {pod} needs it"))
            .on_success(Notice::normal(*set, "SuccessfulCreate", success))
            .on_failure(Notice::warning(*set, "FailedCreate", failure))
    };
    names(set, ordinal)
        .filter(|(_, name)| !snapshot.claims.contains_key(name))
        .map(create)
        .collect()
}

/// Whether a new pod may start on the claims that exist: none is being deleted, or about to go with an earlier pod.
pub(super) fn are_usable(plan: &mut Plan, state: &State<'_>, ordinal: i32) -> bool {
    let set = state.set;
    let pod = pod_name(state.set, ordinal);
    let goes_with_pod = |claim: &Meta| {
        set.spec.retention.when_scaled == Fate::Delete
            && claim
                .owners()
                .iter()
                .any(|it| it.is(&Pod::KIND) && it.name == pod)
    };
    let mut claims = existing(state, ordinal).map(|claim| &claim.meta);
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

fn is_controller(owner: &Owner) -> bool {
    owner.controller == Some(true)
}

/// The updates that give a pod's claims the owner that the retention policy calls for.
///
/// A surplus pod is given its claims only once it `is_leaving`. While the scale-down waits, it may yet be taken back,
/// and the pod may be lost for another reason.
pub(super) fn retention(
    state: &State<'_>,
    ordinal: i32,
    pod: &Object<Pod>,
    is_leaving: bool,
) -> Vec<Write> {
    let set = state.set;
    let policy = &state.set.spec.retention;
    let candidates: [(&Kind, &Meta); 2] =
        [(&StatefulSet::KIND, &set.meta), (&Pod::KIND, &pod.meta)];
    let goes_with_pod = policy.when_scaled == Fate::Delete && !set.ordinals().contains(&ordinal);
    let named = |owner: &Owner| {
        candidates
            .iter()
            .find(|(kind, meta)| owner.is(kind) && owner.name == *meta.name())
    };
    let update = |claim: &Ref<VolumeClaim>| {
        // A reference to an earlier set or pod of the same name is the garbage collector's business.
        if claim
            .meta
            .owners()
            .iter()
            .any(|owner| named(owner).is_some_and(|(_, meta)| *meta.uid() != owner.uid))
        {
            return None;
        }
        let (ours, mut owners): (Vec<_>, Vec<_>) = claim
            .meta
            .owners()
            .iter()
            .cloned()
            .partition(|it| named(it).is_some());
        let wanted = if goes_with_pod
            && (is_leaving || ours.iter().any(|owner| owner.uid == *pod.meta.uid()))
        {
            Some(candidates[1])
        } else {
            (policy.when_deleted == Fate::Delete).then_some(candidates[0])
        };
        let conflict = wanted.is_some() && owners.iter().any(is_controller);
        let wanted = wanted
            .filter(|_| !conflict)
            .map(|(kind, meta)| Owner::controlling(kind, meta));
        if ours
            .iter()
            .map(|it| (&it.uid, is_controller(it)))
            .eq(wanted.iter().map(|it| (&it.uid, true)))
        {
            return None;
        }
        let dooms_it = wanted.is_some();
        owners.extend(wanted);
        let update = Update::of(claim).set(OWNERS, owners.into());
        let write = update
            .because("the retention policy calls for another owner")
            .destructive_if(dooms_it);
        let message = format!(
            "PersistentVolumeClaim {} has a conflicting OwnerReference that acts as a managing controller, \
             the retention policy is ignored for this claim",
            claim.meta.name()
        );
        Some(if conflict {
            write.on_success(Notice::warning(set, "ConflictingController", message))
        } else {
            write
        })
    };
    existing(state, ordinal).filter_map(update).collect()
}

/// Takes the set off the claims that are to outlive it, whether or not their ordinals have a pod.
///
/// The reverse is left to [`retention`]: a claim without a pod may be anybody's, so it is never doomed for its name.
pub(super) fn release(plan: &mut Plan, Snapshot { set, claims, .. }: &Snapshot) {
    let is_the_set = |owner: &Owner| owner.uid == *set.meta.uid();
    let is_owned =
        |claim: &Meta| claim.owners().iter().any(is_the_set) && is_named_after(set, claim);
    if set.spec.retention.when_deleted == Fate::Delete
        || !claims.values().any(|claim| is_owned(&claim.meta))
    {
        return;
    }
    let planned = plan
        .writes()
        .into_iter()
        .filter(|write| *write.kind() == VolumeClaim::KIND);
    let planned: HashSet<Str> = planned.map(|write| write.key().name.clone()).collect();
    for claim in claims
        .values()
        .filter(|claim| is_owned(&claim.meta) && !planned.contains(claim.meta.name()))
    {
        let others: Vec<_> = claim
            .meta
            .owners()
            .iter()
            .filter(|owner| !is_the_set(owner))
            .cloned()
            .collect();
        plan.write(
            Update::of(claim)
                .set(OWNERS, others.into())
                .because("the retention policy keeps it"),
        );
    }
}
