//! An autoscaler's conditions, warnings and status.

use trimtab_runtime::{plan::Update, record::Notice, view::Object};

use super::Decision;
use crate::{
    conditions::{Condition, Conditions},
    views::autoscaler::{Autoscaler, STATUS},
};

/// The start of a message that goes on to name a pod or a list of autoscalers. Upstream picks that
/// pod, and orders that list, at random, so a difference there is no reason to write.
fn stable_part(message: &str) -> Option<&str> {
    let marks = [" Pod ", " HPAs: "];
    let (start, _) = marks.iter().find_map(|mark| message.split_once(mark))?;
    Some(start)
}

impl Decision<'_> {
    pub(super) fn warn(&mut self, reason: &str, message: String) {
        self.plan
            .notice(Notice::warning(self.autoscaler, reason, message));
    }

    /// Sets a condition in the status that is being built.
    pub(super) fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let old = self
            .status
            .conditions
            .find(kind)
            .filter(|old| old.status == status);
        if let Some(old) = old
            && old.reason == reason
            && let Some(start) = stable_part(message)
            && stable_part(&old.message) == Some(start)
        {
            return;
        }
        let last_transition =
            old.map_or(Some(self.plan.now().truncated()), |old| old.last_transition);
        self.status.conditions.put(Condition {
            kind: kind.into(),
            status: status.into(),
            last_transition,
            reason: reason.into(),
            message: message.into(),
        });
    }

    pub(super) fn write_status(self) {
        let same = |old: &Object<Autoscaler>, new: &Object<Autoscaler>| {
            old.spec == new.spec && old.status == new.status
        };
        let update = Update::of(self.autoscaler)
            .subresource("status")
            .merge(STATUS, self.status)
            .rebase_if(same);
        let failed = Notice::warning(self.autoscaler, "FailedUpdateStatus", "");
        self.plan.status(
            update
                .because("its status shows the latest measurement")
                .on_failure(failed),
        );
    }
}
