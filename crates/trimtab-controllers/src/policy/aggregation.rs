//! Gives an aggregated ClusterRole the rules of the roles that it selects.

use std::time::Duration;

use serde_json::json;
use trimtab_api::{Key, Str, collections::HashSet};
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex},
    handler,
    plan::{Patch, Plan, Planner},
    queue::Backoff,
    view::{Object, Ref},
};

use crate::{
    setup::{Names, Setup},
    views::cluster_role::{AGGREGATOR, ClusterRole, Rule},
};

const NAMES: Names = Names {
    queue: "ClusterRoleAggregator",
    account: AGGREGATOR,
    component: AGGREGATOR,
};
/// Upstream tries a failed write again whenever any ClusterRole changes.
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let roles = setup.informer::<ClusterRole>();
    let aggregates = roles.index(|role| role.aggregates.is_some().then_some(true));
    let selecting = move |role: &Object<ClusterRole>| {
        let mut found = aggregates.get(&true);
        found.retain(|it| {
            it.aggregates
                .iter()
                .flatten()
                .any(|selector| selector.matches(role.meta.labels()))
        });
        found.into_iter().map(|aggregate| aggregate.meta.key())
    };
    setup
        .controller(NAMES)?
        .for_(&roles)
        .watches(&roles, handler::map(selecting))
        .workers(5)
        .rate_limiter(Backoff::up_to(LONGEST_BACKOFF))
        .plan(Aggregator {
            by_labels: roles.by_labels(),
            roles,
        });
    Ok(())
}

struct Aggregator {
    roles: Informer<ClusterRole>,
    by_labels: LabelIndex<ClusterRole>,
}

impl Planner for Aggregator {
    type Key = Key;
    /// An aggregate and its parts, in the order of its selectors and then of their names.
    type Snapshot = (Ref<ClusterRole>, Vec<Ref<ClusterRole>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let role = self.roles.get(key)?;
        let parts = role.aggregates.as_ref()?.iter().flat_map(|selector| {
            let mut parts = self.by_labels.select(&Str::default(), selector);
            parts.sort_by(|a, b| a.meta.name().cmp(b.meta.name()));
            parts
        });
        let parts = parts.filter(|part| *part.meta.name() != key.name).collect();
        Some((role, parts))
    }

    fn plan(&self, (role, parts): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(role, parts, plan);
    }
}

fn decide(role: &Object<ClusterRole>, parts: &[Ref<ClusterRole>], plan: &mut Plan) {
    let mut seen = HashSet::default();
    let mut rules: Vec<&Rule> = Vec::new();
    for rule in parts.iter().flat_map(|part| &part.rules) {
        if seen.insert(rule) {
            rules.push(rule);
        }
    }
    let present = role.rules.iter().map(|rule| &**rule);
    let is_unchanged = present.eq(rules.iter().copied());
    // Applying no rules takes away only those that were applied. As with upstream, a user's own
    // rules then stay.
    if is_unchanged || (rules.is_empty() && !role.rules_are_applied) {
        return;
    }
    let fields = if rules.is_empty() {
        json!({})
    } else {
        json!({"rules": rules})
    };
    let patch = Patch::apply(ClusterRole::KIND, &role.meta, AGGREGATOR, fields).if_unchanged();
    plan.write(patch.because(format!(
        "its rules are those of the {} ClusterRoles that it selects",
        parts.len()
    )));
}

#[cfg(test)]
mod tests {
    use trimtab_api::Shared;

    use super::*;
    use crate::testing::TestObject;

    fn role(verbs: &[&str], rules_are_applied: bool) -> Ref<ClusterRole> {
        let rule = |verb: &&str| {
            Shared::new(Rule {
                verbs: vec![Str::new(verb)].into(),
                ..Rule::default()
            })
        };
        let role = ClusterRole {
            rules: verbs.iter().map(rule).collect(),
            aggregates: None,
            rules_are_applied,
        };
        Object::new(TestObject::new("role").meta(), role)
    }

    #[test]
    fn rules_are_joined_in_order_without_repeats_and_written_only_if_they_differ() {
        let applied = |role: Ref<ClusterRole>, parts: &[Ref<ClusterRole>]| {
            let mut plan = Plan::default();
            decide(&role, parts, &mut plan);
            plan.writes()
                .first()
                .map(|write| write.json().unwrap()["rules"].clone())
        };
        let parts = [role(&["list", "get"], false), role(&["get"], false)];
        assert_eq!(
            applied(role(&[], false), &parts),
            Some(json!([{"verbs": ["list"]}, {"verbs": ["get"]}]))
        );
        assert_eq!(applied(role(&["list", "get"], true), &parts), None);
        assert_eq!(applied(role(&["get"], true), &[]), Some(json!(null)));
        assert_eq!(applied(role(&["get"], false), &[]), None);
    }
}
