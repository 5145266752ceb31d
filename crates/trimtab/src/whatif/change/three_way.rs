//! What `kubectl apply` makes of an object.
//!
//! A field in the manifest gets that value. One that only the last applied manifest had is removed.
//! Any other stays, as the replicas do that an autoscaler has set.

use serde_json::{Map, Value};
use trimtab_api::schema::Message;

use crate::whatif::objects::LAST_APPLIED;

/// The manifest with the annotation in which kubectl remembers it.
pub fn remembered(manifest: &Value) -> Value {
    let mut object = without_memory(manifest);
    let memory = format!("{object}\n");
    object["metadata"]["annotations"][LAST_APPLIED] = memory.into();
    object
}

/// The object without that annotation. It has a map of annotations, if only an empty one.
pub fn without_memory(object: &Value) -> Value {
    let mut object = object.clone();
    match &mut object["metadata"]["annotations"] {
        Value::Object(annotations) => drop(annotations.remove(LAST_APPLIED)),
        none => *none = Map::new().into(),
    }
    object
}

/// `message` is the schema of a built-in kind. Without one, no list is merged.
pub fn apply(live: &Value, manifest: &Value, message: Option<&Message>) -> Value {
    let memory = live["metadata"]["annotations"][LAST_APPLIED].as_str();
    let last = serde_json::from_str(memory.unwrap_or_default()).unwrap_or_default();
    merge(&last, &remembered(manifest), live, message)
}

fn merge(last: &Value, wanted: &Value, live: &Value, message: Option<&Message>) -> Value {
    let Some(wanted) = wanted.as_object() else {
        return wanted.clone();
    };
    let mut merged = live.as_object().cloned().unwrap_or_default();
    merged.retain(|key, _| last.get(key).is_none() || wanted.contains_key(key));
    for (key, value) in wanted {
        let field = message.and_then(|it| it.field(key));
        let inner = field.and_then(|it| it.message());
        let is_exclusive = message.is_some_and(|it| has_exclusive_fields(it, key));
        let merge_one = |last: &Value, wanted: &Value, live: &Value| {
            let mut merged = merge(last, wanted, live, inner);
            if is_exclusive
                && merged != *live
                && let Some(fields) = merged.as_object_mut()
            {
                fields.retain(|key, _| wanted.get(key).is_some());
            }
            merged
        };
        let new = match field.and_then(|it| it.merge_key) {
            Some(merge_key) if value.is_array() => {
                let lists = [&last[key], value, &live[key]].map(|it| identified(it, merge_key));
                merge_lists(&lists, merge_one).into()
            }
            _ => merge_one(&last[key], value, &live[key]),
        };
        if new.is_null() {
            merged.remove(key);
        } else {
            merged.insert(key.clone(), new);
        }
    }
    merged.into()
}

/// Whether a change to this field drops what the manifest does not state, as a switch to `Recreate`
/// drops the defaults of `rollingUpdate`. Kubernetes calls that `retainKeys`.
fn has_exclusive_fields(message: &Message, key: &str) -> bool {
    matches!(
        (message.name, key),
        ("apps/v1.DeploymentSpec", "strategy") | ("core/v1.PodSpec", "volumes" | "resourceClaims")
    )
}

/// An item's key, and how many items before it have the same, as two protocols of one port do.
type Identity<'a> = (&'a Value, usize);
type Items<'a> = Vec<(Identity<'a>, &'a Value)>;

fn identified<'a>(list: &'a Value, merge_key: &str) -> Items<'a> {
    let mut all: Items<'a> = Vec::new();
    for item in list.as_array().into_iter().flatten() {
        let key = if merge_key.is_empty() {
            item
        } else {
            &item[merge_key]
        };
        let earlier = all.iter().filter(|((other, _), _)| *other == key).count();
        all.push(((key, earlier), item));
    }
    all
}

/// The manifest's items keep their order. Another goes before the next of them if it stood there.
fn merge_lists(
    [last, wanted, live]: &[Items<'_>; 3],
    merge_one: impl Fn(&Value, &Value, &Value) -> Value,
) -> Vec<Value> {
    let place = |items: &Items<'_>, identity: &Identity<'_>| {
        items.iter().position(|(other, _)| other == identity)
    };
    let is_foreign = |index: &usize| {
        let (identity, _) = &live[*index];
        place(wanted, identity).is_none() && place(last, identity).is_none()
    };
    let mut foreign = (0..live.len()).filter(is_foreign).peekable();
    let mut merged = Vec::new();
    for (identity, item) in wanted {
        let live_place = place(live, identity);
        while let Some(index) = foreign.next_if(|index| Some(*index) < live_place) {
            merged.push(live[index].1.clone());
        }
        let last_item = place(last, identity).map_or(&Value::Null, |index| last[index].1);
        let live_item = live_place.map_or(&Value::Null, |index| live[index].1);
        merged.push(merge_one(last_item, item, live_item));
    }
    merged.extend(foreign.map(|index| live[index].1.clone()));
    merged
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_the_manifest_dropped_goes_and_what_others_set_stays() {
        let pod = |spec: Value| json!({"template": {"spec": spec}});
        let containers = |all: Value| pod(json!({"containers": all}));
        let ports = json!([{"containerPort": 53}, {"containerPort": 53, "protocol": "UDP"}]);
        let mut live_ports = ports.clone();
        live_ports[0]["protocol"] = "TCP".into();
        let rolling = json!({"strategy": {"type": "RollingUpdate", "rollingUpdate": {}}});
        let recreate = json!({"strategy": {"type": "Recreate"}});
        let [a, b, c] = ["a", "b", "c"].map(|name| json!({"name": name}));
        // The last manifest, the live object, the new manifest and the result.
        for [last, live, wanted, expected] in [
            [
                json!({}),
                json!({"replicas": 7}),
                json!({}),
                json!({"replicas": 7}),
            ],
            [
                json!({"replicas": 2}),
                json!({"replicas": 7}),
                json!({}),
                json!({}),
            ],
            [
                json!({}),
                json!({"paused": true}),
                json!({"paused": null}),
                json!({}),
            ],
            [json!({}), rolling.clone(), recreate.clone(), recreate],
            [json!({}), rolling.clone(), json!({"strategy": {}}), rolling],
            [json!([a]), json!([b, a]), json!([c]), json!([c, b])].map(containers),
            [json!([a]), json!([b, a]), json!([a]), json!([b, a])].map(containers),
            [json!([a, b]), json!([a, b]), json!([b, a]), json!([b, a])].map(containers),
            [&ports, &live_ports, &ports, &live_ports]
                .map(|ports| containers(json!([{"name": "a", "ports": ports}]))),
            [
                json!([]),
                json!([{"key": "x"}]),
                json!([{"key": "y"}]),
                json!([{"key": "y"}]),
            ]
            .map(|all| pod(json!({"tolerations": all}))),
        ] {
            let mut object = remembered(&json!({"spec": last}));
            object["spec"] = live;
            let schema = Message::of("apps/v1", "Deployment");
            let applied = apply(&object, &json!({"spec": wanted}), schema);
            assert_eq!(applied["spec"], expected, "{wanted}");
        }
    }
}
