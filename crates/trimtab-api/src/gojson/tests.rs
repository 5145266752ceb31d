use proptest::prelude::*;
use serde_json::json;

use super::*;

fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect("JSON")
}

#[test]
fn bytes_are_those_of_go() {
    for (input, output) in [
        (
            r#"{"b":[true,null],"a":{},"$patch":"x","B":[]}"#,
            r#"{"$patch":"x","B":[],"a":{},"b":[true,null]}"#,
        ),
        (
            r#""<é>&\u2028\u0008\u000c\u001b\"\\\/\n""#,
            r#""\u003cé\u003e\u0026\u2028\b\f\u001b\"\\/\n""#,
        ),
        (
            "[9007199254740993,9223372036854775807,-3,1.0]",
            "[9007199254740992,9223372036854776000,-3,1]",
        ),
        (
            "[1e20,1e21,0.000001,1e-7,0]",
            "[100000000000000000000,1e+21,0.000001,1e-7,0]",
        ),
    ] {
        assert_eq!(String::from_utf8(to_vec(&parse(input))).unwrap(), output);
    }
}

#[test]
fn only_differences_that_go_sees_count() {
    let container = |body: Value| json!({"spec": {"containers": [body]}});
    let volume = |body: Value| json!({"spec": {"volumes": [body]}});
    let limit = |amount: &str| container(json!({"resources": {"limits": {"memory": amount}}}));
    let env = |body: Value| container(json!({"env": [body]}));
    let divisor =
        |amount: Value| env(json!({"valueFrom": {"resourceFieldRef": {"divisor": amount}}}));
    for (a, b, alike) in [
        (
            json!({"metadata": {"creationTimestamp": null, "labels": {}}}),
            json!({}),
            true,
        ),
        (
            container(json!({"resources": {"limits": {}}, "args": []})),
            container(json!({})),
            true,
        ),
        (limit("1Gi"), limit("1073741824"), true),
        (limit("1Gi"), limit("1G"), false),
        (
            limit("0"),
            container(json!({"resources": {"limits": {}}})),
            false,
        ),
        (divisor(json!("0")), divisor(Value::Null), true),
        (divisor(json!("1")), divisor(Value::Null), false),
        (
            volume(json!({"emptyDir": {"sizeLimit": "1k"}})),
            volume(json!({"emptyDir": {"sizeLimit": "1e3"}})),
            true,
        ),
        (volume(json!({"emptyDir": {}})), volume(json!({})), false),
        (json!({"labelSelector": {}}), json!({}), false),
        (
            json!({"labelSelector": {"matchLabels": {}}}),
            json!({"labelSelector": {}}),
            true,
        ),
        (
            json!({"spec": {"resources": {}}}),
            json!({"spec": {}}),
            false,
        ),
        (
            env(json!({"value": "1000m"})),
            env(json!({"value": "1"})),
            false,
        ),
        (
            json!({"labels": {"sizeLimit": "1000m"}}),
            json!({"labels": {"sizeLimit": "1"}}),
            false,
        ),
        (json!({"labels": {"a": ""}}), json!({}), false),
        (
            container(json!({"args": ["a", "b"]})),
            container(json!({"args": ["b", "a"]})),
            false,
        ),
    ] {
        assert_eq!(
            (same_meaning(&a, &b), same_meaning(&b, &a)),
            (alike, alike),
            "{a} and {b}"
        );
    }
}

fn documents() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i32>().prop_map(Value::from),
        "(?s).{0,6}".prop_map(Value::from)
    ];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let fields = prop::collection::vec(("resources|limits|spec|.{0,2}", inner.clone()), 0..3);
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            fields.prop_map(Value::from_iter)
        ]
    })
}

proptest! {
    #[test]
    fn what_is_written_reads_back(value in documents()) {
        prop_assert_eq!(serde_json::from_slice::<Value>(&to_vec(&value))?, value);
    }

    #[test]
    fn sameness_is_reflexive_and_symmetric(a in documents(), b in documents()) {
        prop_assert!(same_meaning(&a, &a));
        prop_assert_eq!(same_meaning(&a, &b), same_meaning(&b, &a));
    }
}
