//! Which ReplicaSet has the Deployment's template. A wrong "none" starts a needless rollout, so different bytes alone
//! never decide: both sides are then read live as JSON and compared by meaning.

use serde_json::Value;
use trimtab_api::{Kind, Meta, Str, gojson, hash};
use trimtab_runtime::{plan::Plan, record::Notice, view::Ref};

use crate::{
    views::{deployment::Deployment, replicaset::ReplicaSet, template::Template},
    workloads::templates,
};

pub(super) const HASH_LABEL: &str = "pod-template-hash";
/// Names the template that a ReplicaSet was made from, where admission keeps changing what it is given.
pub(super) const MADE_FROM: &str = "trimtab.dev/made-from";

/// What live comparisons have found, by the two templates. After a restart they are simply made again.
#[derive(Debug, Default, PartialEq)]
pub struct Verdicts(Vec<(Template, Template, bool)>);

pub(super) fn without_hash(template: &Template) -> Template {
    template.with_labels(template.labels.without(HASH_LABEL))
}

/// Independent of the collision count, and too wide to collide itself.
pub(super) fn digest(template: &Template) -> Str {
    let digest = ring::digest::digest(&ring::digest::SHA256, &without_hash(template).encode());
    digest.as_ref()[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect::<String>()
        .into()
}

/// The value of `pod-template-hash`. Names in clusters depend on it, so it must never change.
pub(super) fn template_hash(deployment: &Deployment) -> String {
    hash::template_hash(
        &deployment.spec.template.encode(),
        deployment.status.collision_count,
    )
}

/// The position of the new ReplicaSet in `sets`, which are oldest first. The outer `None` means not known yet.
pub(super) fn find_new(
    plan: &mut Plan,
    deployment: &Ref<Deployment>,
    sets: &[Ref<ReplicaSet>],
    verdicts: &mut Verdicts,
) -> Option<Option<usize>> {
    let wanted = without_hash(&deployment.spec.template);
    let templates: Vec<_> = sets
        .iter()
        .map(|set| without_hash(&set.spec.template))
        .collect();
    verdicts
        .0
        .retain(|(ours, theirs, _)| *ours == wanted && templates.contains(theirs));
    let mut matches: Vec<usize> = (0..sets.len())
        .filter(|at| templates[*at] == wanted)
        .collect();
    // Beside an exact match only one that runs pods can matter, so a settled Deployment costs no reads.
    let may_matter = |at: &usize| matches.is_empty() || sets[*at].replicas() > 0;
    let doubtful =
        |at: &usize| templates[*at] != wanted && !templates[*at].certainly_differs(&wanted);
    let doubtful: Vec<usize> = (0..sets.len())
        .filter(may_matter)
        .filter(doubtful)
        .collect();
    let mut undecided = false;
    for at in doubtful {
        let known = verdicts
            .0
            .iter()
            .find(|(_, theirs, _)| *theirs == templates[at])
            .map(|(.., same)| *same);
        let same = known.or_else(|| {
            let ours = live_template(plan, Deployment::KIND, &deployment.meta);
            let theirs = live_template(plan, ReplicaSet::KIND, &sets[at].meta);
            let same = gojson::same_meaning(&ours?, &theirs?);
            verdicts
                .0
                .push((wanted.clone(), templates[at].clone(), same));
            Some(same)
        });
        undecided |= same.is_none();
        matches.extend(same.filter(|same| *same).map(|_| at));
    }
    // Of several with the same template, one that runs pods keeps them.
    let new = matches
        .into_iter()
        .min_by_key(|at| (sets[*at].replicas() == 0, *at));
    (!undecided).then(|| new.or_else(|| made_from(plan, deployment, sets)))
}

/// The template as JSON without the hash label, if the object is still of the generation that was observed.
fn live_template(plan: &mut Plan, kind: Kind, observed: &Meta) -> Option<Value> {
    let (mut template, _) = templates::read_live(plan, kind, observed)?;
    template
        .pointer_mut("/metadata/labels")
        .and_then(Value::as_object_mut)
        .map(|labels| labels.remove(HASH_LABEL));
    Some(template)
}

fn made_from(
    plan: &mut Plan,
    deployment: &Ref<Deployment>,
    sets: &[Ref<ReplicaSet>],
) -> Option<usize> {
    let marks = sets
        .iter()
        .enumerate()
        .filter_map(|(at, set)| Some((at, set.meta.annotations().get(MADE_FROM)?)));
    let (at, _) = marks
        .into_iter()
        .find(|(_, mark)| **mark == digest(&deployment.spec.template))?;
    if sets[at].status.observed_generation == 0 || deployment.status.updated_replicas == 0 {
        let message = format!(
            "Admission changed the pod template of replica set {}, so it will never equal this deployment's; \
             using it as it is. Have the webhook change Deployments or Pods instead",
            sets[at].meta.name()
        );
        plan.notice(Notice::warning(
            deployment,
            "ReplicaSetTemplateChanged",
            message,
        ));
    }
    Some(at)
}
