//! What the manager may do to one workload.

/// A manager may rightly act on any spec since the workload was last settled, and cannot know at
/// once of a pod's failure. So limits only widen, until all is settled and they are set anew.
#[derive(Debug, Clone, Default)]
pub struct Limits {
    /// No create may lead to more active pods.
    pub most_active: i64,
    /// No delete may leave fewer available pods.
    pub least_available: i64,
    pub min_ready_seconds: i64,
    /// Whether the user has asked for anything that takes a running pod down.
    pub may_delete_pods: bool,
    /// The claims of a StatefulSet that the user has given up, from this ordinal on.
    pub first_expendable_claim: Option<i64>,
    /// No pod may be made while one of another owner has not ended, as under `Recreate`.
    pub has_one_owner_at_a_time: bool,
    /// No eviction may leave fewer ready pods. It holds while only evictions disturb the workload.
    pub budget: Option<i64>,
}

impl Limits {
    pub fn give_up_claims_from(&mut self, ordinal: i64) {
        let first = self.first_expendable_claim.unwrap_or(ordinal);
        self.first_expendable_claim = Some(first.min(ordinal));
    }
}
