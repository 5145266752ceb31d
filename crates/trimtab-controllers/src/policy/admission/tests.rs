use proptest::prelude::*;

use super::*;

const KIND: Kind = Kind::namespaced("v1", "Thing", "things");

fn checked(expression: &str) -> Option<String> {
    let spec = json!({"allOf": [{"$ref": "#/components/schemas/Spec"}]});
    let open = json!({"properties": {"a": {}}, "x-kubernetes-preserve-unknown-fields": true});
    let document = json!({"components": {"schemas": {
        "Thing": {
            "properties": {"spec": spec},
            "x-kubernetes-group-version-kind": [{"group": "", "kind": "Thing", "version": "v1"}],
        },
        "Spec": {"properties": {"size": {}, "open": open, "map": {"additionalProperties": {}}}},
    }}});
    let document: OpenApiDocument = serde_json::from_value(document).unwrap();
    check(expression, &KIND, document.schema_of(&KIND).unwrap(), None)
}

#[test]
fn an_undefined_field_is_shown_in_its_line() {
    let expected = concat!(
        "/v1, Kind=Thing: ERROR: <input>:2:16: undefined field 'sise'\n",
        " |  oldObject.spec.sise > 1\n",
        " | ...............^\n",
    );
    assert_eq!(
        checked("object.spec.size > 1 &&\n\toldObject.spec.sise > 1\n").as_deref(),
        Some(expected)
    );
}

#[test]
fn nothing_uncertain_is_reported() {
    for expression in [
        "object.spec.map.any == object.spec.open.any",
        "object.spec.size.anything",
        "object.spec.method() && object.spec.a__dash__b",
        "request.object.wrong || request.?object.wrong || params.wrong",
        r#"'object.wrong' + "\" object.wrong" + r'\' + '''it's object.wrong''' // object.wrong"#,
        "[1].all(object, object.wrong)",
    ] {
        assert_eq!(checked(expression), None, "{expression}");
    }
}

proptest! {
    #[test]
    fn no_text_causes_a_panic(expression in r#"(object|has|spec|[.()'"\\/ré\n ,]){0,20}"#) {
        prop_assert!(checked(&expression).is_none_or(|warning| warning.ends_with("^\n")));
    }
}
