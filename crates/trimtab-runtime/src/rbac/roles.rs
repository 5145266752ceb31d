//! Turns permissions into roles and their bindings.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use trimtab_api::Key;

use super::Permission;

const GROUP: &str = "rbac.authorization.k8s.io";

/// The roles that hold just these permissions, each followed by its binding to the service account:
/// a ClusterRole if one is needed, and a Role in each namespace that needs more.
///
/// All are named `NAMESPACE:NAME` after the account, so that they replace no other program's.
pub fn roles(permissions: &[Permission], account: &Key) -> Vec<Value> {
    let mut by_namespace = BTreeMap::<Option<&str>, Vec<&Permission>>::new();
    for permission in permissions {
        let is_wider = |other: &Permission| other.covers(permission) && !permission.covers(other);
        if !permissions.iter().any(is_wider) {
            let namespace = permission.namespace.as_deref();
            by_namespace.entry(namespace).or_default().push(permission);
        }
    }

    let name = format!("{}:{}", account.namespace, account.name);
    let mut objects = Vec::new();
    for (namespace, permissions) in by_namespace {
        let (kind, metadata) = match namespace {
            Some(namespace) => ("Role", json!({"namespace": namespace, "name": name})),
            None => ("ClusterRole", json!({"name": name})),
        };
        objects.push(json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": kind,
            "metadata": metadata,
            "rules": policy_rules(&permissions),
        }));
        objects.push(json!({
            "apiVersion": format!("{GROUP}/v1"),
            "kind": format!("{kind}Binding"),
            "metadata": metadata,
            "roleRef": {"apiGroup": GROUP, "kind": kind, "name": name},
            "subjects": [{
                "kind": "ServiceAccount",
                "namespace": account.namespace,
                "name": account.name,
            }],
        }));
    }
    objects
}

/// One rule for each resource and name, in an order that does not depend on the code's.
fn policy_rules(permissions: &[&Permission]) -> Vec<Value> {
    let mut verbs = BTreeMap::<_, BTreeSet<&str>>::new();
    for permission in permissions {
        let target = (&permission.group, &permission.resource, &permission.name);
        verbs.entry(target).or_default().insert(&permission.verb);
    }
    let mut rules = Vec::new();
    for ((group, resource, name), verbs) in verbs {
        let mut rule = json!({"apiGroups": [group], "resources": [resource], "verbs": verbs});
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        rules.push(rule);
    }
    rules
}
