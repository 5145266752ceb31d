//! Bad commands and manifests, Secrets, and users with few rights.

use super::*;

#[test]
fn a_bad_command_is_an_error() {
    let t = Test::new();
    t.create(object("v1", "ConfigMap", "settings"));
    for (line, code, text) in [
        ("delete deploy/none", 1, "/none does not exist"),
        (
            "delete deploy none --ignore-not-found",
            0,
            "Nothing changes.",
        ),
        ("delete gadgets/a", 1, "no resource type \"gadgets\""),
        ("delete pods", 1, "give a name, -l or --all"),
        (
            "delete pod/../secrets",
            1,
            "cannot be the name of an object",
        ),
        ("scale cm/settings --replicas=1", 1, "cannot be scaled"),
        ("scale deploy/web --replicas=-1", 2, "--replicas"),
        ("lose -l no=such", 1, "no node has the labels"),
        ("drain", 2, "NODE"),
        ("apply", 2, "--filename"),
    ] {
        whatif(&t, line).assert(code, &[text]);
    }
}

#[test]
fn a_bad_manifest_gets_its_file_line_and_field() {
    let t = Test::new();
    t.create(deployment("web", 0));
    let manifest = "\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers:
      - name: app
        image: app:1
";
    let mistyped = format!(
        "{manifest}        env:
        - {{name: A, value: '1'}}
        - {{name: B, value: 2}}\n"
    );
    for (text, code, expected) in [
        (
            format!("{manifest}        imag: x\n"),
            1,
            [".yaml:13: ", "containers[0].imag: unknown field"],
        ),
        (
            mistyped.replace("name: web", "name: new"),
            1,
            [".yaml:15: ", "env[1].value: expected text"],
        ),
        (mistyped, 1, [".yaml:15: ", "env[1].value: expected text"]),
        (
            manifest.replace("apps/v1", "apps/v1beta1"),
            1,
            [".yaml:1: ", "has Deployment in apps/v1"],
        ),
        (
            manifest.replace("name: app", "name: App"),
            3,
            [".yaml:11)", "containers[0].name"],
        ),
    ] {
        let file = file_with(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        whatif(&t, &format!("apply -f {}", file.path().display())).assert(code, &expected);
    }
}

#[test]
fn no_answer_has_a_secrets_data() {
    let t = Test::new();
    let secret = |fields: Value| object("v1", "Secret", "key").with(fields);
    let (_file, line) = applying(&[secret(json!({"stringData": {"a": "hunter2"}}))]);
    t.kubectl(&line);
    for (fields, code, expected) in [
        (
            json!({"stringData": {"a": "hunter3"}}),
            0,
            "its data is not read",
        ),
        (
            json!({"stringData": {"a": "hunter3"}, "type": "other"}),
            3,
            "withheld",
        ),
        (json!({"data": {"a": "hunter3!"}}), 1, "expected base64"),
        (
            json!({"stringData": {"a": "hunter3"}, "extra": "hunter3"}),
            1,
            "extra: unknown field",
        ),
    ] {
        let (_file, line) = applying(&[secret(fields)]);
        let ran = whatif(&t, &format!("{line} -o json"));
        ran.assert(code, &[expected]);
        // The second is how the first begins in base64.
        assert!(
            !["hunter", "aHVudGVy"]
                .iter()
                .any(|it| format!("{ran:?}").contains(it)),
            "{ran:?}"
        );
    }
}

#[test]
fn the_view_role_gets_a_forecast_and_is_told_what_is_uncertain() {
    let t = Test::new();
    t.create(deployment("web", 2));
    t.wait_ready_pods(2);
    let viewer = user_with_role(&t, &t.unique("viewer"), "RoleBinding", "view");

    let container = json!({"name": "app", "image": "app:2"});
    let spec = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
    let (_file, line) = applying(&[deployment("web", 2).with(spec)]);
    whatif_as(&t, &viewer, &line).assert(
        5,
        &[
            "2 pods of Deployment",
            "containers[app].image changes from app:1 to app:2\nNot evaluated:",
            "you may not make a dry run",
            "Node objects: you may not read this",
        ],
    );
    // It is unknown whether the Secret is new, and the Deployment only leaves out its defaults.
    let (_file, line) = applying(&[deployment("web", 2), object("v1", "Secret", "key")]);
    let ran = whatif_as(&t, &viewer, &line);
    ran.assert(5, &["/key: you may not read this"]);
    assert!(ran.out.starts_with("Not evaluated:"), "{ran:?}");
    whatif_as(&t, &viewer, "drain node-0").assert(5, &["Node node-0", "there is no forecast"]);
}
