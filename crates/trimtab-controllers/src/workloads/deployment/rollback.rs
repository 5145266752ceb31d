//! The rollback that old clients ask for with an annotation. `kubectl rollout undo` edits the template itself.

use trimtab_api::meta::ANNOTATIONS;
use trimtab_runtime::{
    plan::{Plan, Update},
    record::Notice,
    view::Object,
};

use super::{
    matching::without_hash,
    revisions::{is_private, revision_of},
    sets::{Rollout, Set},
};
use crate::views::deployment::{Deployment, TEMPLATE};

pub(super) const ROLLBACK_TO: &str = "deprecated.deployment.rollback.to";

/// The revision to go back to; 0 means the previous one.
pub(super) fn requested(deployment: &Object<Deployment>) -> Option<i64> {
    deployment.meta.annotations().get(ROLLBACK_TO)?.parse().ok()
}

pub(super) fn roll_back(plan: &mut Plan, rollout: &Rollout<'_>, requested: i64) {
    let deployment = rollout.deployment;
    let mut revisions: Vec<i64> = rollout.all().map(revision_of).collect();
    revisions.sort_unstable();
    let revision = if requested == 0 {
        revisions.iter().rev().nth(1).copied().unwrap_or(0)
    } else {
        requested
    };
    let is_it = |set: &&Set<'_>| revision_of(set) == revision;

    let annotations = deployment.meta.annotations().without(ROLLBACK_TO);
    let forget_request = Update::of(deployment).set(ANNOTATIONS, annotations.clone());
    let not_found =
        |message| Notice::warning(deployment, "DeploymentRollbackRevisionNotFound", message);
    let name = deployment.meta.name();
    let (update, notice) = if revision == 0 {
        (forget_request, not_found("Unable to find last revision."))
    } else if rollout.new.iter().any(|new| is_it(&new)) {
        let message = format!(
            "The rollback revision contains the same template as current deployment {name:?}"
        );
        (
            forget_request,
            Notice::warning(deployment, "DeploymentRollbackTemplateUnchanged", message),
        )
    } else if let Some(target) = rollout.old.iter().find(is_it) {
        let own = annotations.filter(is_private);
        let theirs = target.meta.annotations().filter(|key| !is_private(key));
        let update = Update::of(deployment)
            .set(
                ANNOTATIONS,
                own.entries()
                    .iter()
                    .chain(theirs.entries())
                    .cloned()
                    .collect(),
            )
            .set(TEMPLATE, without_hash(&target.spec.template));
        (
            update,
            Notice::normal(
                deployment,
                "DeploymentRollback",
                format!("Rolled back deployment {name:?} to revision {revision}"),
            ),
        )
    } else {
        (
            forget_request,
            not_found("Unable to find the revision to rollback to."),
        )
    };
    plan.write(
        update
            .because(format!("{ROLLBACK_TO} asks for revision {requested}"))
            .on_success(notice),
    );
}
