//! The manager deletes nothing that the user did not ask it to. Pods have rules of their own.

use trimtab_world::{Commit, Object};

use super::{Check, Invariants, deleted, is_by_manager, require};
use crate::support::{int, is_finished, items, ordinal, owner, text};

impl Invariants {
    pub(super) fn check_deletion(&self, commit: &Commit) -> Check {
        let Some(object) = deleted(commit).filter(|_| is_by_manager(commit)) else {
            return Ok(());
        };
        let namespace = self
            .objects
            .all("namespaces", "")
            .find(|it| it.name() == object.namespace());
        if namespace.is_some_and(|namespace| namespace.is_deleting()) {
            return Ok(());
        }
        let is_expendable = match commit.resource.as_str() {
            // Their controllers make and delete these as they see fit.
            "pods"
            | "controllerrevisions.apps"
            | "endpointslices.discovery.k8s.io"
            | "volumeattachments.storage.k8s.io" => true,
            "replicasets.apps" => {
                self.is_garbage(object)
                    || !owner(object).is_empty() && int(&object["spec"]["replicas"]) == 0
            }
            "jobs.batch" => self.is_garbage(object) || self.is_past_run(object),
            // The manager itself chooses a claim's owners, so their death proves nothing.
            "persistentvolumeclaims" => {
                let first = self
                    .limits
                    .get(object.namespace())
                    .and_then(|it| it.first_expendable_claim);
                first.is_some_and(|first| ordinal(object) >= Some(first))
            }
            _ => self.is_garbage(object),
        };
        require(is_expendable, || {
            "it was deleted, and nobody asked for that".into()
        })
    }

    fn is_garbage(&self, object: &Object) -> bool {
        let owners = items(&object["metadata"]["ownerReferences"]);
        let is_dead = |uid| {
            self.objects
                .by_uid(uid)
                .is_none_or(|owner| owner.is_deleting())
        };
        !owners.is_empty() && owners.iter().all(|owner| is_dead(text(&owner["uid"])))
    }

    fn is_past_run(&self, job: &Object) -> bool {
        let cron_job = self.objects.by_uid(owner(job));
        cron_job.is_some_and(|it| is_finished(job) || it["spec"]["concurrencyPolicy"] == "Replace")
    }
}
