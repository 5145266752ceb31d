use crate::support::*;

fn rule(resource: &str) -> Value {
    json!({"apiGroups": [""], "resources": [resource], "verbs": ["get"]})
}

pub fn role(t: &Test, name: &str, label: &str, resources: &[&str]) -> Value {
    let rules: Vec<_> = resources.iter().copied().map(rule).collect();
    object(
        "rbac.authorization.k8s.io/v1",
        "ClusterRole",
        &t.unique(name),
    )
    .with(json!({"metadata": {"labels": {t.unique("part-of"): label}}, "rules": rules}))
}

pub fn selecting(t: &Test, labels: &[&str]) -> Value {
    let selectors: Vec<_> = labels
        .iter()
        .map(|label| json!({"matchLabels": {t.unique("part-of"): label}}))
        .collect();
    json!({"aggregationRule": {"clusterRoleSelectors": selectors}})
}

#[test]
fn an_aggregate_follows_its_parts_through_other_aggregates() {
    let t = Test::new();
    let wait_rules = |role: &Value, resources: &[&str]| {
        let rules: Vec<_> = resources.iter().copied().map(rule).collect();
        t.wait(
            &role.target(),
            &format!("rules for {resources:?}"),
            |role| role.items("/rules") == rules,
        )
    };
    let b = t.create(role(&t, "b", "inner", &["services", "pods"]));
    let a = t.create(role(&t, "a", "inner", &["pods"]));
    t.create(role(&t, "z", "first", &["nodes"]));
    let inner =
        t.create(role(&t, "inner", "outer", &["overwritten"]).with(selecting(&t, &["inner"])));
    let outer = t.create(role(&t, "outer", "outer", &[]).with(selecting(&t, &["first", "outer"])));

    let settled = wait_rules(&outer, &["nodes", "pods", "services"]);
    let owner = json!({"manager": "clusterrole-aggregation-controller", "operation": "Apply"});
    settled.assert_has(json!({"metadata": {"managedFields": [owner]}}));

    t.delete(&a.target());
    wait_rules(&outer, &["nodes", "services", "pods"]);
    t.patch(&b.target(), json!({"metadata": {"labels": null}}));
    wait_rules(&inner, &[]);
    wait_rules(&outer, &["nodes"]);
}

#[test]
fn the_stock_admin_role_gets_the_rules_of_edit_and_view() {
    let t = Test::new();
    let rules = json!([
        {"resources": ["rolebindings"]},
        {"resources": ["secrets"]},
        {"resources": ["pods/log"]},
    ]);
    t.wait_for("clusterrole/admin", json!({"rules": rules}));
}
