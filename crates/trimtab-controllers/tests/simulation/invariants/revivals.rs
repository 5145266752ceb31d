//! A limit of the invariants: a create that lands late can bring back a deleted object.
//!
//! A create of unknown outcome is sent again under the same name. If the second attempt succeeds,
//! and its object is deleted before the first attempt lands, the name is free for that one.
//! Likewise a late create may find its owner gone, and then stands beside its successor's pods
//! until it is collected.

use trimtab_world::Commit;

use super::Invariants;
use crate::support::{int, owner};

impl Invariants {
    /// Says whether this commit is such a revival, and allows for what follows from it.
    pub(super) fn allow_for_revival(&mut self, commit: &Commit) -> bool {
        let object = commit.object();
        if commit.old.is_some() || commit.resource == "events" {
            return false;
        }
        let name = format!(
            "{} {}/{}",
            commit.resource,
            object.namespace(),
            object.name()
        );
        let is_known = !self.names.insert(name);
        let has_dead_owner =
            !owner(object).is_empty() && self.objects.by_uid(owner(object)).is_none();
        if !(is_known || has_dead_owner) || !commit.author.ends_with("(late)") {
            return false;
        }
        let pods = if commit.resource == "pods" {
            1
        } else {
            int(&object["spec"]["replicas"])
        };
        if let Some(limits) = self.limits.get_mut(object.namespace())
            && pods > 0
        {
            limits.most_active += pods;
            limits.least_available -= pods;
            limits.may_delete_pods = true;
            limits.has_one_owner_at_a_time = false;
            limits.budget = None;
        }
        self.jobs.excuse(owner(object));
        true
    }
}
