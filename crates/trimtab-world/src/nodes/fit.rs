//! Whether a pod may be bound to a node. Resources, ports, volumes and other pods play no part.

use serde_json::Value;

use super::objects::{Node, PodInfo, PodSpec, Taint};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn fits(pod: &PodSpec, node: &Node) -> bool {
    objection(pod, node).is_none()
}

impl Node {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    /// Why its labels, its taints or a cordon keep this pod away, in the scheduler's words.
    pub fn objection_to(&self, pod: &PodInfo) -> Option<String> {
        objection(&pod.spec, self)
    }

    /// Whether one of these `nodeSelectorTerms` selects it, or they are null.
    pub fn is_selected_by(&self, terms: &Value) -> bool {
        let terms = terms.as_array();
        terms.is_none_or(|terms| terms.iter().any(|term| selects(term, self)))
    }
}

fn objection(pod: &PodSpec, node: &Node) -> Option<String> {
    let is_tolerated = |taint: &Taint| {
        let mut tolerations = pod.tolerations.iter();
        taint.effect == "PreferNoSchedule" || tolerations.any(|it| tolerates(it, taint))
    };
    let cordon = node.spec.unschedulable.then(|| Taint {
        key: "node.kubernetes.io/unschedulable".into(),
        effect: "NoSchedule".into(),
        ..Taint::default()
    });
    if cordon.is_some_and(|cordon| !is_tolerated(&cordon)) {
        return Some("node(s) were unschedulable".into());
    }
    if let Some(Taint { key, value, .. }) = node.spec.taints.iter().find(|it| !is_tolerated(it)) {
        return Some(format!("node(s) had untolerated taint {{{key}: {value}}}"));
    }
    let mut wanted = pod.node_selector.iter();
    let has_labels = wanted.all(|(key, value)| node.metadata.labels.get(key) == Some(value));
    let terms = &pod.affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"];
    if !has_labels || !node.is_selected_by(terms) {
        return Some("node(s) didn't match Pod's node affinity/selector".into());
    }
    None
}

fn tolerates(toleration: &Taint, taint: &Taint) -> bool {
    (toleration.key.is_empty() || toleration.key == taint.key)
        && (toleration.effect.is_empty() || toleration.effect == taint.effect)
        && (toleration.operator == "Exists" || toleration.value == taint.value)
}

fn selects(term: &Value, node: &Node) -> bool {
    let rules = |field| term[field].as_array().map_or(&[][..], Vec::as_slice);
    let labels = rules("matchExpressions");
    let fields = rules("matchFields");
    let label = |rule: &Value| {
        node.metadata
            .labels
            .get(rule["key"].as_str()?)
            .map(String::as_str)
    };
    !(labels.is_empty() && fields.is_empty())
        && labels.iter().all(|rule| holds(rule, label(rule)))
        && fields
            .iter()
            .all(|rule| holds(rule, Some(&node.metadata.name)))
}

fn holds(rule: &Value, actual: Option<&str>) -> bool {
    let listed = actual.is_some_and(|actual| {
        rule["values"]
            .as_array()
            .is_some_and(|all| all.contains(&actual.into()))
    });
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    let numbers = number(actual).zip(number(rule["values"][0].as_str()));
    match rule["operator"].as_str() {
        Some("In") => listed,
        Some("NotIn") => !listed,
        Some("Exists") => actual.is_some(),
        Some("DoesNotExist") => actual.is_none(),
        Some("Gt") => numbers.is_some_and(|(actual, bound)| actual > bound),
        Some("Lt") => numbers.is_some_and(|(actual, bound)| actual < bound),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn selectors_affinity_and_taints_decide() {
        let requiring = |term: Value| {
            let required = json!({REQUIRED: {"nodeSelectorTerms": [term]}});
            json!({"affinity": {"nodeAffinity": required}})
        };
        let named = |name| {
            json!({
                "matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}],
            })
        };
        let cores = |operator| {
            json!({
                "matchExpressions": [{"key": "cores", "operator": operator, "values": ["4"]}],
            })
        };
        let tainted = json!({"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]});
        for (pod, node, expected) in [
            (json!({}), json!({}), true),
            (json!({"nodeSelector": {"cores": "8"}}), json!({}), true),
            (json!({"nodeSelector": {"cores": "2"}}), json!({}), false),
            (requiring(named("a")), json!({}), true),
            (requiring(named("b")), json!({}), false),
            (requiring(cores("Gt")), json!({}), true),
            (requiring(cores("In")), json!({}), false),
            (requiring(json!({})), json!({}), false),
            (json!({}), json!({"unschedulable": true}), false),
            (json!({}), tainted.clone(), false),
            (
                json!({"tolerations": [{"key": "gpu", "value": "no"}]}),
                tainted.clone(),
                false,
            ),
            (
                json!({"tolerations": [{"operator": "Exists"}]}),
                tainted,
                true,
            ),
        ] {
            let node = json!({"metadata": {"name": "a", "labels": {"cores": "8"}}, "spec": node});
            let fits = fits(
                &from_value(pod.clone()).unwrap(),
                &from_value(node.clone()).unwrap(),
            );
            assert_eq!(fits, expected, "{pod} on {node}");
        }
    }
}
