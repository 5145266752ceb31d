use proptest::prelude::*;

use super::*;
use crate::views::admission_policy::{Validation, Variable};

const KIND: Kind = Kind::namespaced("v1", "Thing", "things");

fn document() -> Value {
    let of = |name| json!({"type": name});
    let named = |name| json!({"allOf": [{"$ref": format!("#/components/schemas/{name}")}]});
    let object = |fields| json!({"type": "object", "properties": fields});
    let mut open = object(json!({"known": of("integer")}));
    open["x-kubernetes-preserve-unknown-fields"] = true.into();
    let mut thing = object(json!({
        "size": of("integer"),
        "name": of("string"),
        "a-b": of("boolean"),
        "if": of("boolean"),
        "made": {"type": "string", "format": "date-time"},
        "port": {"x-kubernetes-int-or-string": true},
        "labels": {"type": "object", "additionalProperties": of("string")},
        "limits": {"type": "object", "additionalProperties": named("Quantity")},
        "anything": {"type": "object", "additionalProperties": true},
        "parts": {"type": "array", "items": named("Part")},
        "endless": named("Endless"),
        "open": open,
    }));
    thing["x-kubernetes-group-version-kind"] =
        json!([{"group": "", "kind": "Thing", "version": "v1"}]);
    json!({"components": {"schemas": {
        "Thing": thing,
        "Part": object(json!({"name": of("string"), "inner": named("Part")})),
        "Quantity": {"oneOf": [of("string"), of("number")]},
        "Endless": {"type": "array", "items": named("Endless")},
    }}})
}

fn warnings(expressions: &[&str]) -> Vec<String> {
    let variable = |(name, expression): (&str, &str)| Variable {
        name: name.into(),
        expression: expression.into(),
    };
    let validation = |expression: &&str| Validation {
        expression: (*expression).into(),
        ..Validation::default()
    };
    let variables = [
        ("names", "object.parts.map(p, p.name)"),
        ("count", "size(variables.names)"),
        ("parts", "object.parts"),
        ("broken", "object.wrong + 1"),
    ];
    let check = TypeCheck {
        spec: Spec {
            validations: expressions.iter().map(validation).collect(),
            variables: variables.map(variable).into(),
            ..Spec::default()
        },
        kinds: vec![KIND],
        params: None,
        documents: [("v1".into(), document().to_string().into())].into(),
    };
    let text = |warning: &Value| warning["warning"].as_str().unwrap().to_owned();
    check.run().unwrap().iter().map(text).collect()
}

/// Each mistake's position and message.
fn mistakes(expression: &str) -> Vec<String> {
    let warning = warnings(&[expression]).concat();
    let headings = warning.lines().filter_map(|it| it.split_once("<input>:"));
    headings.map(|(_, heading)| heading.into()).collect()
}

#[test]
fn a_mistake_is_shown_in_its_line() {
    let expected = concat!(
        "/v1, Kind=Thing: ERROR: <input>:2:18: undefined field 'sise'\n",
        " |  'é' == oldObject.sise\n",
        " | ..\u{ff0e}..............^\n",
    );
    let expression = "object.name != 'ü' &&\n\t'é' == oldObject.sise\n";
    assert_eq!(warnings(&[expression]), [expected]);
}

#[test]
fn types_follow_fields_macros_and_variables() {
    for (expression, expected) in [
        ("object.parts[0].inner.inner.nam", "undefined field 'nam'"),
        ("object.parts.all(p, has(p.nam))", "undefined field 'nam'"),
        ("object.?parts[?0].nam.hasValue()", "undefined field 'nam'"),
        ("object.parts.sortBy(p, p.name)[0].x", "undefined field 'x'"),
        ("object.open.known.x", "type 'int' does not support field"),
        ("object.labels.a == 1", "applied to '(string, int)'"),
        ("object.a__dash__b == 1", "applied to '(bool, int)'"),
        ("object.__if__ == 1", "applied to '(bool, int)'"),
        ("object.made.trim()", "'trim' applied to 'timestamp.()'"),
        ("object.size in variables.names", "'(int, list(string))'"),
        ("variables.count == object.name", "'(int, string)'"),
        ("object.parts == null", "'(list(Thing.parts.@idx), null)'"),
        ("true && object.size", "type 'bool' but found 'int'"),
        ("object.size.all(x, true)", "of type 'int' cannot be range"),
        ("[object.size, object.name]", "'int' but found 'string'"),
        ("'%%%.1f %d'.format([1.0, object.name])", "decimal clause"),
    ] {
        let found = mistakes(expression);
        assert!(
            matches!(&found[..], [only] if only.contains(expected)),
            "{expression}: {found:?}"
        );
    }
}

#[test]
fn what_may_be_right_is_not_reported() {
    for expression in [
        "object.labels.any == object.open.any && object.anything.at.all",
        "quantity(object.limits.cpu).isInteger() && object.limits['memory'] == 1",
        "object.port == 1 || object.port == 'http' || object.size < 1.5",
        "object.endless[0][0][0].size() > 0",
        "params.wrong == 1 && variables.broken == 'a' && variables.parts[0].wrong",
        "authorizer.requestResource.check('get').allowed()",
        "newer.library(object.size).method() && object.name.newMethod(1) && request.newField",
        "[1].all(object, object > 0) && object.parts.exists(object, object.name == '')",
        "object.parts.filter(p, has(p.inner)).map(p, p.inner) + [] != []",
        "(has(object.name) ? [object.name] : []).all(name, name in object.labels)",
        "'%s has %d'.format([object.name, object.size]) != '' && object.made != null",
        "object.wrong +",
    ] {
        assert_eq!(mistakes(expression), [""; 0], "{expression}");
    }
}

#[test]
fn deep_expressions_are_checked_up_to_the_servers_limit_and_passed_over_beyond_it() {
    for (open, close) in [("(", ")"), ("[", "]"), ("dyn(", ")"), ("1 + (", ")")] {
        let nested = |n| format!("{}object.wrong{}", open.repeat(n), close.repeat(n));
        assert_eq!(mistakes(&nested(50)).len(), 1, "{open}");
        assert!(mistakes(&nested(249)).len() <= 1, "{open}");
        assert_eq!(mistakes(&nested(5_000)).len(), 0, "{open}");
    }
    for link in [".a", "[0]", " + 1", ".trim()"] {
        let chain = |n| format!("object.wrong{}", link.repeat(n));
        assert_eq!(mistakes(&chain(240)).len(), 1, "{link}");
        assert_eq!(mistakes(&chain(2_000)).len(), 0, "{link}");
    }
}

#[test]
fn an_expression_whose_type_keeps_doubling_is_passed_over() {
    let doubling = ".map(x, {x: x})".repeat(60);
    assert_eq!(mistakes(&format!("[1]{doubling} == object.size")), [""; 0]);
}

#[test]
fn the_warnings_of_a_policy_fit_into_its_status() {
    let many = ["object.wrong"; 150].join(" && ");
    let all = warnings(&[many.as_str(); 8]).concat();
    assert!((1 << 20..3 << 19).contains(&all.len()), "{}", all.len());
    assert!(all.ends_with("Further warnings were truncated\n"));

    let on_short_lines = many.replace(' ', "\n");
    assert!(warnings(&[&on_short_lines])[0].ends_with("^\n50 more errors were truncated\n"));
}

fn expression() -> impl Strategy<Value = String> {
    let leaf = "object\\.(size|parts|labels|port|wrong)|x|y|\\[\\]|\\{\\}|null|'é'|1";
    let leaf = proptest::string::string_regex(leaf).unwrap();
    leaf.prop_recursive(4, 16, 2, |inner| {
        let forms = prop::sample::select(vec![
            "(@ + #)",
            "(@ == #)",
            "(@ in #)",
            "(true ? @ : #)",
            "[@, ?#]",
            "{@: #}",
            "@[#]",
            "(@).?name.orValue(#)",
            "(@).map(x, #)",
            "(@).optMap(y, #)",
            "(@).transformMap(x, y, #)",
            "'%s%d'.format([@, #])",
        ]);
        (forms, inner.clone(), inner)
            .prop_map(|(form, a, b)| form.replace('@', &a).replace('#', &b))
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    /// A panic would leave no warning at all.
    #[test]
    fn no_expression_keeps_the_next_from_being_checked(expression in expression()) {
        let found = warnings(&[&expression, "object.last"]);
        prop_assert!(found.last().is_some_and(|it| it.contains("undefined field 'last'")));
    }
}
