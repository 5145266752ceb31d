//! What a CustomResourceDefinition should have, and `#[derive(CustomResource)]` leaves out.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, CustomResourceDefinitionVersion,
    JSONSchemaProps, JSONSchemaPropsOrArray, JSONSchemaPropsOrBool,
};

/// Completes each version of a CRD. What the type says of its own is kept.
///
/// - Each `conditions` in the status becomes a map list, keyed by `type`. The server then refuses
///   two of one type, and merges those that different field managers apply.
/// - `kubectl get` shows `Age`, and `Ready` if there is a `status.conditions`.
pub fn complete_crd(mut crd: CustomResourceDefinition) -> CustomResourceDefinition {
    for version in &mut crd.spec.versions {
        let mut has_conditions = false;
        if let Some(status) = status_of(version) {
            key_conditions(status);
            has_conditions = property(status, "conditions").is_some_and(holds_conditions);
        }
        let columns = version.additional_printer_columns.get_or_insert_default();
        add_columns(columns, has_conditions);
    }
    crd
}

fn status_of(version: &mut CustomResourceDefinitionVersion) -> Option<&mut JSONSchemaProps> {
    let root = version.schema.as_mut()?.open_api_v3_schema.as_mut()?;
    property(root, "status")
}

fn property<'a>(schema: &'a mut JSONSchemaProps, name: &str) -> Option<&'a mut JSONSchemaProps> {
    schema.properties.as_mut()?.get_mut(name)
}

/// A list of another name, such as a history, may well hold one type twice.
fn key_conditions(schema: &mut JSONSchemaProps) {
    for (name, field) in schema.properties.iter_mut().flatten() {
        let is_unmarked = field.x_kubernetes_list_type.is_none();
        if name == "conditions" && is_unmarked && holds_conditions(field) {
            field.x_kubernetes_list_type = Some("map".into());
            field.x_kubernetes_list_map_keys = Some(vec!["type".into()]);
        }
        key_conditions(field);
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        key_conditions(items);
    }
    if let Some(JSONSchemaPropsOrBool::Schema(values)) = &mut schema.additional_properties {
        key_conditions(values);
    }
}

/// The server takes only a key that every item has.
fn holds_conditions(list: &mut JSONSchemaProps) -> bool {
    let Some(JSONSchemaPropsOrArray::Schema(item)) = &mut list.items else {
        return false;
    };
    let is_plain_text = |field: &mut JSONSchemaProps| {
        field.type_.as_deref() == Some("string") && field.nullable != Some(true)
    };
    item.nullable != Some(true)
        && item.required.iter().flatten().any(|name| name == "type")
        && property(item, "type").is_some_and(is_plain_text)
        && property(item, "status").is_some()
}

/// The server adds `Age` itself only while there is no other column.
fn add_columns(columns: &mut Vec<CustomResourceColumnDefinition>, has_conditions: bool) {
    let ready = column(
        "Ready",
        "string",
        r#".status.conditions[?(@.type=="Ready")].status"#,
    );
    let age = column("Age", "date", ".metadata.creationTimestamp");
    let age_position = position(columns, &age).unwrap_or_else(|| {
        columns.push(age);
        columns.len() - 1
    });
    if has_conditions && position(columns, &ready).is_none() {
        columns.insert(age_position, ready);
    }
}

fn position(
    columns: &[CustomResourceColumnDefinition],
    wanted: &CustomResourceColumnDefinition,
) -> Option<usize> {
    columns.iter().position(|known| {
        known.name.eq_ignore_ascii_case(&wanted.name) || known.json_path == wanted.json_path
    })
}

fn column(name: &str, type_: &str, json_path: &str) -> CustomResourceColumnDefinition {
    CustomResourceColumnDefinition {
        name: name.into(),
        type_: type_.into(),
        json_path: json_path.into(),
        ..Default::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn conditions() -> Value {
        let fields = json!({"type": {"type": "string"}, "status": {"type": "string"}});
        json!({"type": "array", "items": {"properties": fields, "required": ["type"]}})
    }

    /// The only version of a CRD with these fields in its status, once it is completed.
    fn completed(status: Value, columns: &[&str]) -> Value {
        let columns: Vec<_> = columns
            .iter()
            .map(|it| column(it, "string", ".x"))
            .collect();
        let schema = json!({"properties": {"status": {"properties": status}}});
        let version = json!({
            "schema": {"openAPIV3Schema": schema},
            "additionalPrinterColumns": columns,
        });
        let crd = serde_json::from_value(json!({"spec": {"versions": [version]}})).unwrap();
        let crd = complete_crd(crd);
        assert_eq!(complete_crd(crd.clone()), crd);
        json!(crd.spec.versions[0])
    }

    #[test]
    fn only_conditions_that_can_be_keyed_and_are_not_marked_become_a_map_list() {
        let mut atomic = conditions();
        atomic["x-kubernetes-list-type"] = "atomic".into();
        let mut keyless = conditions();
        keyless["items"]["required"] = json!([]);
        let nested = json!({"items": {"properties": {"conditions": conditions()}}});
        for (status, path, expected) in [
            (json!({"conditions": conditions()}), "conditions", "map"),
            (
                json!({"shards": nested}),
                "shards/items/properties/conditions",
                "map",
            ),
            (json!({"conditions": atomic}), "conditions", "atomic"),
            (json!({"conditions": keyless}), "conditions", ""),
            (json!({"history": conditions()}), "history", ""),
        ] {
            let version = completed(status, &[]);
            let path = format!("/schema/openAPIV3Schema/properties/status/properties/{path}");
            let list = version.pointer(&path).unwrap();
            let list_type = list["x-kubernetes-list-type"].as_str().unwrap_or_default();
            assert_eq!(list_type, expected, "{list}");
            let is_keyed = list["x-kubernetes-list-map-keys"] == json!(["type"]);
            assert_eq!(is_keyed, expected == "map", "{list}");
        }
    }

    #[test]
    fn ready_and_age_follow_the_types_own_columns() {
        let with_conditions = || json!({"conditions": conditions()});
        for (status, own, expected) in [
            (with_conditions(), &[][..], "Ready Age"),
            (with_conditions(), &["Size"], "Size Ready Age"),
            (with_conditions(), &["Size", "AGE"], "Size Ready AGE"),
            (with_conditions(), &["ready", "Size"], "ready Size Age"),
            (json!({}), &["Size"], "Size Age"),
        ] {
            let version = completed(status, own);
            let columns = version["additionalPrinterColumns"].as_array().unwrap();
            let names = columns.iter().filter_map(|it| it["name"].as_str());
            assert_eq!(Vec::from_iter(names).join(" "), expected);
        }
    }
}
