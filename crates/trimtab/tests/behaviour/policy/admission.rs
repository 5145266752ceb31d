use crate::support::*;

/// It has no binding, and so is never enforced.
pub fn policy(t: &Test, validations: Value) -> Value {
    let rule = json!({
        "apiGroups": ["apps"],
        "apiVersions": ["v1"],
        "operations": ["CREATE"],
        "resources": ["replicasets", "deployments"],
    });
    object(
        "admissionregistration.k8s.io/v1",
        "ValidatingAdmissionPolicy",
        &t.unique("policy"),
    )
    .with(json!({"spec": {
        "paramKind": {"apiVersion": "v1", "kind": "ConfigMap"},
        "matchConstraints": {"resourceRules": [rule]},
        "validations": validations,
    }}))
}

#[test]
fn a_policys_status_follows_its_generation_and_names_undefined_fields() {
    let t = Test::new();
    let target = t
        .create(policy(
            &t,
            json!([
                {
                    "expression": "object.spec.replicas > 1 && object.metadata.labels.any == \
                        params.data.any",
                },
                {"expression": "object.replicas > 1"},
                {
                    "expression": "has(oldObject.spec.paused)",
                    "messageExpression": "'é' +\n params.text",
                },
            ]),
        ))
        .target();

    let checked = t.wait_status(&target, json!({"observedGeneration": 1}));

    let both = |error: &str| {
        ["Deployment", "ReplicaSet"]
            .map(|kind| format!("apps/v1, Kind={kind}: {error}\n"))
            .join("\n")
    };
    let paused =
        "ERROR: <input>:1:4: undefined field 'paused'\n | has(oldObject.spec.paused)\n | ...^";
    assert_eq!(
        checked["status"]["typeChecking"]["expressionWarnings"],
        json!([
            {
                "fieldRef": "spec.validations[1].expression",
                "warning": both(
                    "ERROR: <input>:1:7: undefined field 'replicas'\n | object.replicas > 1\n | \
                     ......^"
                ),
            },
            {
                "fieldRef": "spec.validations[2].expression",
                "warning": format!("apps/v1, Kind=ReplicaSet: {paused}\n"),
            },
            {
                "fieldRef": "spec.validations[2].messageExpression",
                "warning": both(
                    "ERROR: <input>:2:8: undefined field 'text'\n |  params.text\n | .......^"
                ),
            },
        ])
    );

    t.patch(
        &target,
        json!({"spec": {"validations": [{"expression": "object.spec.replicas > 1"}]}}),
    );
    assert_eq!(
        t.wait_status(&target, json!({"observedGeneration": 2}))["status"]["typeChecking"],
        Value::Null
    );
}

/// A warning without the random number that upstream puts after a kind in the name of a type.
pub fn without_type_numbers(warning: &str, kinds: &[&str]) -> String {
    kinds.iter().fold(warning.to_owned(), |text, kind| {
        let parts: Vec<_> = text.split(kind).collect();
        let is_digit = |it: char| it.is_ascii_digit();
        let rest = parts[1..].iter().map(|it| it.trim_start_matches(is_digit));
        let parts: Vec<_> = parts[..1].iter().copied().chain(rest).collect();
        parts.join(kind)
    })
}

/// Expressions about a Deployment, each with its mistakes.
const TYPED: &[(&str, &[&str])] = &[
    (
        "object.spec.replicas == '1'",
        &["1:22: found no matching overload for '_==_' applied to '(int, string)'"],
    ),
    (
        "object.spec.template.spec.containers.all(c, c.imag != '' && c.name)",
        &[
            "1:46: undefined field 'imag'",
            "1:62: expected type 'bool' but found 'string'",
        ],
    ),
    (
        "object.spec.?strategy.typ.orValue('') == ''",
        &["1:22: undefined field 'typ'"],
    ),
    (
        "object.spec.?replicas.optMap(n, n.trim()).hasValue()",
        &["1:39: found no matching overload for 'trim' applied to 'int.()'"],
    ),
    (
        "params.data.all(key, value, value)",
        &["1:29: expected type 'bool' but found 'string'"],
    ),
    (
        "variables.names.exists(name, name > 1)",
        &["1:35: found no matching overload for '_>_' applied to '(string, int)'"],
    ),
    (
        "object.spec.paused in request.userInfo.groups",
        &["1:20: found no matching overload for '@in' applied to '(bool, list(string))'"],
    ),
    (
        "namespaceObject.metadata.labels == object.spec",
        &["1:33: found no matching overload for '_==_' applied to \
           '(map(string, string), Deployment.spec)'"],
    ),
    (
        "authorizer.path(object.spec.replicas).check('get').allowed()",
        &["1:16: found no matching overload for 'path' applied to \
           'kubernetes.authorization.Authorizer.(int)'"],
    ),
    (
        "isQuantity(object.spec.replicas)",
        &["1:11: found no matching overload for 'isQuantity' applied to '(int)'"],
    ),
    (
        "object.kind.exists(it, it.any)",
        &[
            "1:7: expression of type 'string' cannot be range of a comprehension \
           (must be list, map, or dynamic)",
        ],
    ),
    (
        "size([object.kind, object.spec.replicas]) > 0",
        &["1:31: expected type 'string' but found 'int'"],
    ),
    (
        "'%d'.format([object.kind]) != ''",
        &[
            "1:20: error during formatting: decimal clause can only be used on integers, \
           was given string",
        ],
    ),
    (
        "sets.contains(variables.names, params.data.transformList(k, v, v)) && \
         object.spec.strategy.rollingUpdate.maxSurge in [1, 2] && \
         url(object.metadata.annotations['a']).getQuery()['b'].isSorted() && \
         cidr('10.0.0.0/8').containsIP(object.metadata.name) && \
         quantity(object.kind).asInteger() < 1.5 && \
         !format.dns1123Label().validate(object.metadata.namespace).hasValue() && \
         object.metadata.creationTimestamp + duration('1h') > oldObject.metadata.deletionTimestamp",
        &[],
    ),
];

/// The mistakes in each expression.
fn mistakes(t: &Test, expressions: &[&str]) -> Vec<Vec<String>> {
    let validations = expressions.iter().map(|it| json!({"expression": it}));
    let mut policy = policy(t, validations.collect());
    let names = "object.spec.template.spec.containers.map(c, c.name)";
    policy["spec"]["variables"] = json!([{"name": "names", "expression": names}]);
    policy["spec"]["matchConstraints"]["resourceRules"][0]["resources"] = json!(["deployments"]);
    let target = t.create(policy).target();
    let checked = t.wait_status(&target, json!({"observedGeneration": 1}));

    let warnings = checked.items("/status/typeChecking/expressionWarnings");
    let of_expression = |index| {
        let field = format!("spec.validations[{index}].expression");
        let warning = warnings.iter().find(|it| it["fieldRef"] == field);
        let text = warning.map_or("", |it| it.text("/warning"));
        let text = without_type_numbers(text, &["Deployment"]);
        let headings = text.lines().filter_map(|it| it.split_once("<input>:"));
        headings.map(|(_, heading)| heading.to_owned()).collect()
    };
    (0..expressions.len()).map(of_expression).collect()
}

#[test]
fn whole_expressions_are_type_checked() {
    let expressions: Vec<_> = TYPED.iter().map(|(expression, _)| *expression).collect();
    let found = mistakes(&Test::new(), &expressions);
    for ((expression, expected), found) in TYPED.iter().zip(found) {
        assert_eq!(found, *expected, "{expression}");
    }
}

#[test]
fn what_exists_is_not_called_undefined() {
    if upstream_differs("its type checker knows no quantities, nor authorizer.requestResource") {
        return;
    }
    let expressions = [
        "object.spec.template.spec.containers.all(c, 'cpu' in c.resources.limits)",
        "authorizer.requestResource.check('get').allowed()",
    ];
    assert_eq!(mistakes(&Test::new(), &expressions).concat(), [""; 0]);
}
