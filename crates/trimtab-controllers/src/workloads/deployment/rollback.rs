//! The rollback that old clients ask for with an annotation. `kubectl rollout undo` edits the
//! template itself.

use trimtab_api::meta::ANNOTATIONS;
use trimtab_runtime::{
    plan::{Plan, Update},
    record::Notice,
    view::Object,
};

use super::{
    annotations::{ROLLBACK_TO, inherit, is_private},
    matching::without_hash,
    revisions::revision_of,
    sets::{Rollout, Set},
};
use crate::views::deployment::{Deployment, TEMPLATE};

/// The revision to go back to; 0 means the previous one.
pub(super) fn requested(deployment: &Object<Deployment>) -> Option<i64> {
    deployment.meta.annotations().get(ROLLBACK_TO)?.parse().ok()
}

/// Takes the template of the `requested` revision. The request is removed even if that fails.
pub(super) fn roll_back(plan: &mut Plan, rollout: &Rollout<'_>, requested: i64) {
    let deployment = rollout.deployment;
    let name = deployment.meta.name();
    let revision = if requested == 0 {
        previous_revision(rollout)
    } else {
        requested
    };
    let has_revision = |set: &Set<'_>| revision_of(set) == revision;
    let not_found =
        |message| Notice::warning(deployment, "DeploymentRollbackRevisionNotFound", message);

    let mut annotations = deployment.meta.annotations().without(ROLLBACK_TO);
    let mut template = None;
    let event = if revision == 0 {
        not_found("Unable to find last revision.")
    } else if rollout.new.as_ref().is_some_and(has_revision) {
        let message = format!(
            "The rollback revision contains the same template as current deployment {name:?}"
        );
        Notice::warning(deployment, "DeploymentRollbackTemplateUnchanged", message)
    } else if let Some(target) = rollout.old.iter().find(|set| has_revision(set)) {
        annotations = inherit(&annotations.filter(is_private), target.meta.annotations());
        template = Some(without_hash(&target.spec.template));
        let message = format!("Rolled back deployment {name:?} to revision {revision}");
        Notice::normal(deployment, "DeploymentRollback", message)
    } else {
        not_found("Unable to find the revision to rollback to.")
    };

    let mut update = Update::of(deployment).set(ANNOTATIONS, annotations);
    if let Some(template) = template {
        update = update.set(TEMPLATE, template);
    }
    let reason = format!("{ROLLBACK_TO} asks for revision {requested}");
    plan.write(update.because(reason).on_success(event));
}

/// The second highest revision, or 0 if there is none.
fn previous_revision(rollout: &Rollout<'_>) -> i64 {
    let mut revisions: Vec<i64> = rollout.all().map(revision_of).collect();
    revisions.sort_unstable();
    revisions.into_iter().rev().nth(1).unwrap_or(0)
}
