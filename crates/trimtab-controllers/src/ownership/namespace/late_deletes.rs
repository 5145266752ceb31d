//! Deletes of a collection that may still land. Such a delete names no uid, so it would empty a new
//! namespace of the same name. The old namespace therefore stays until none is possible.

use trimtab_api::Time;
use trimtab_runtime::{
    Error,
    client::Verb,
    internal::{PlanExt, WRITE_TIMEOUT},
    plan::{Outcome, Plan},
};

/// Until when one of our own may land.
#[derive(Default, PartialEq)]
pub struct LateDeletes(Option<Time>);

impl LateDeletes {
    /// Notes the deletes that have just ended with an unknown outcome.
    pub fn learn(&mut self, plan: &Plan) {
        let may_land = |outcome: &Outcome| {
            outcome.verb == Verb::DeleteCollection
                && outcome
                    .result
                    .as_ref()
                    .is_err_and(Error::is_outcome_unknown)
        };
        if plan.outcomes().iter().any(may_land) {
            self.0 = Some(plan.now() + WRITE_TIMEOUT);
        }
    }

    /// Until when one may land in a namespace whose deletion `began` then, if that is still ahead.
    pub fn possible_until(&self, began: Time, plan: &Plan) -> Option<Time> {
        // An earlier leader can only have swept a namespace that was being deleted in its term.
        let of_predecessor = plan.predecessor_deadline().filter(|deadline| {
            let takeover = *deadline - WRITE_TIMEOUT;
            began <= takeover
        });
        let latest = self.0.max(of_predecessor)?;
        (plan.now() < latest).then_some(latest)
    }
}
