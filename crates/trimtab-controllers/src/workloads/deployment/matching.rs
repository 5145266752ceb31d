//! Which ReplicaSet has the Deployment's template. A wrong "none" starts a needless rollout, so
//! different bytes alone never decide: both sides are then read live as JSON and compared by
//! meaning.

use serde_json::Value;
use trimtab_api::{Kind, Meta, Str, gojson, hash};
use trimtab_runtime::{plan::Plan, record::Notice, view::Ref};

use super::annotations::MADE_FROM;
use crate::{
    views::{deployment::Deployment, replicaset::ReplicaSet, template::Template},
    workloads::templates,
};

pub(super) const HASH_LABEL: &str = "pod-template-hash";

/// What live comparisons have found. After a restart they are simply made again.
#[derive(Debug, Default, PartialEq)]
pub struct Comparisons(Vec<Comparison>);

#[derive(Debug, PartialEq)]
struct Comparison {
    deployment: Template,
    set: Template,
    same_meaning: bool,
}

pub(super) enum NewSet {
    /// It is at this position.
    At(usize),
    /// No ReplicaSet has the Deployment's template.
    Missing,
    /// The plan has to do live reads first.
    Undecided,
}

pub(super) fn without_hash(template: &Template) -> Template {
    template.with_labels(template.labels.without(HASH_LABEL))
}

/// The value of [`MADE_FROM`]. Unlike the template hash it is independent of the collision count,
/// and too wide to collide itself.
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

/// Finds the new ReplicaSet in `sets`, which are oldest first.
pub(super) fn find_new(
    plan: &mut Plan,
    deployment: &Ref<Deployment>,
    sets: &[Ref<ReplicaSet>],
    comparisons: &mut Comparisons,
) -> NewSet {
    let wanted = without_hash(&deployment.spec.template);
    let templates: Vec<_> = sets
        .iter()
        .map(|set| without_hash(&set.spec.template))
        .collect();
    comparisons
        .0
        .retain(|known| known.deployment == wanted && templates.contains(&known.set));

    let mut matches: Vec<usize> = (0..sets.len())
        .filter(|at| templates[*at] == wanted)
        .collect();
    let has_exact_match = !matches.is_empty();
    let mut undecided = false;
    for (at, (set, template)) in sets.iter().zip(&templates).enumerate() {
        // Beside an exact match only a set that runs pods can matter, so a Deployment at rest costs
        // no reads.
        let may_matter = !has_exact_match || set.replicas() > 0;
        if !may_matter || *template == wanted || template.certainly_differs(&wanted) {
            continue;
        }
        match comparisons.same_meaning(plan, deployment, set) {
            Some(true) => matches.push(at),
            Some(false) => {}
            None => undecided = true,
        }
    }
    if undecided {
        return NewSet::Undecided;
    }
    // Of several with the same template, one that runs pods keeps them.
    matches
        .into_iter()
        .min_by_key(|at| (sets[*at].replicas() == 0, *at))
        .or_else(|| find_by_digest(plan, deployment, sets))
        .map_or(NewSet::Missing, NewSet::At)
}

impl Comparisons {
    /// Whether the templates of the two mean the same. `None` until both have been read live.
    fn same_meaning(
        &mut self,
        plan: &mut Plan,
        deployment: &Ref<Deployment>,
        set: &Ref<ReplicaSet>,
    ) -> Option<bool> {
        let set_template = without_hash(&set.spec.template);
        if let Some(known) = self.0.iter().find(|known| known.set == set_template) {
            return Some(known.same_meaning);
        }
        // Both reads are asked for before either answer is looked at, so that they go out together.
        let ours = live_template(plan, Deployment::KIND, &deployment.meta);
        let theirs = live_template(plan, ReplicaSet::KIND, &set.meta);
        let same_meaning = gojson::same_meaning(&ours?, &theirs?);
        self.0.push(Comparison {
            deployment: without_hash(&deployment.spec.template),
            set: set_template,
            same_meaning,
        });
        Some(same_meaning)
    }
}

/// The template as JSON without the hash label, if the object is still of the generation that was
/// observed.
fn live_template(plan: &mut Plan, kind: Kind, observed: &Meta) -> Option<Value> {
    let (mut template, _) = templates::read_live(plan, kind, observed)?;
    if let Some(Value::Object(labels)) = template.pointer_mut("/metadata/labels") {
        labels.remove(HASH_LABEL);
    }
    Some(template)
}

/// The ReplicaSet that was made from the Deployment's template, although admission changed it.
fn find_by_digest(
    plan: &mut Plan,
    deployment: &Ref<Deployment>,
    sets: &[Ref<ReplicaSet>],
) -> Option<usize> {
    let at = sets.iter().position(|set| {
        let made_from = set.meta.annotations().get(MADE_FROM);
        made_from.is_some_and(|recorded| *recorded == digest(&deployment.spec.template))
    })?;
    // The warning is for the start of the rollout only.
    if sets[at].status.observed_generation == 0 || deployment.status.updated_replicas == 0 {
        let message = format!(
            "Admission changed the pod template of replica set {}, so it will never equal this \
             deployment's; using it as it is. Have the webhook change Deployments or Pods instead",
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
