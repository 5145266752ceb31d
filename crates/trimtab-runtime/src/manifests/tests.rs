use clap::CommandFactory;
use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::{Value, json};

use super::Manifests;
use crate::{
    Action, Failure,
    flags::Flags,
    kind,
    webhook::{Admission, Verdict, Webhooks},
};

fn shop() -> Manifests {
    let allow = |_: Admission<ConfigMap>| std::future::ready(Verdict::allow());
    let webhooks = Webhooks::new().validating(allow);
    Manifests::new("shop").image("shop:1").webhooks(&webhooks)
}

fn objects(manifests: Manifests) -> Result<Vec<Value>, Failure> {
    manifests.objects(Flags::command(), Default::default(), |manager, _| {
        manager.cluster().supervise("idle", std::future::pending());
        let controller = manager.controller("shop").for_(kind::<ConfigMap>());
        controller.reconcile(|_, _| async { Ok::<_, Failure>(Action::Done) });
        Ok(())
    })
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let found = objects.iter().find(|it| it["kind"] == kind);
    found.expect("an object of that kind")
}

#[test]
fn the_objects_follow_the_flags_of_the_pods() {
    let cluster_wide = "ClusterRole ClusterRoleBinding";
    let role = "Role RoleBinding";
    let admission = "Service ValidatingWebhookConfiguration";
    for (manifests, expected) in [
        (
            shop(),
            format!("Namespace ServiceAccount {cluster_wide} {role} Deployment {admission}"),
        ),
        (
            shop().namespace("tools").args(["--namespaces=tools,b"]),
            format!("ServiceAccount {role} {role} Deployment {admission}"),
        ),
        (
            shop().args(["--leader-elect=false", "--webhook-bind-address=0"]),
            format!("Namespace ServiceAccount {cluster_wide} Deployment"),
        ),
    ] {
        let objects = objects(manifests).unwrap();
        let kinds = objects.iter().filter_map(|it| it["kind"].as_str());
        assert_eq!(Vec::from_iter(kinds).join(" "), expected);
    }
}

#[test]
fn ports_and_replicas_follow_the_flags_too() {
    let flags = [
        "--health-probe-bind-address=[::]:81",
        "--webhook-port=82",
        "--leader-elect=false",
    ];
    let objects = objects(shop().args(flags)).unwrap();
    let spec = &find(&objects, "Deployment")["spec"];
    assert_eq!(spec["replicas"], 1);
    assert_eq!(spec["strategy"], json!({"type": "Recreate"}));
    let container = &spec["template"]["spec"]["containers"][0];
    assert_eq!(container["readinessProbe"]["httpGet"]["port"], 81);
    let port = &find(&objects, "Service")["spec"]["ports"][0];
    assert_eq!(port["targetPort"], 82);
}

#[test]
fn a_pod_serves_its_webhooks_until_the_service_has_turned_to_another() {
    for (flag, expected) in [
        ("--leader-elect", json!({"sleep": {"seconds": 5}})),
        ("--leader-elect=false", Value::Null),
        ("--webhook-bind-address=0", Value::Null),
    ] {
        let objects = objects(shop().args([flag])).unwrap();
        let pod = &find(&objects, "Deployment")["spec"]["template"]["spec"];
        let hook = &pod["containers"][0]["lifecycle"]["preStop"];
        assert_eq!(*hook, expected, "{flag}");
    }
}

#[test]
fn what_would_not_install_or_start_is_refused() {
    for (manifests, reason) in [
        (Manifests::new("1shop").image("a"), "begin with a letter"),
        (Manifests::new(&"a".repeat(60)).image("a"), "the namespace"),
        (shop().namespace(""), "the namespace"),
        (shop().image(""), "not the name of an image"),
        (shop().args(["--namespcaes=a"]), "--namespcaes"),
        (shop().args(["--help"]), "ask for the help"),
        (
            shop().replicas(2).args(["--leader-elect=false"]),
            "needs --leader-elect",
        ),
    ] {
        let error = objects(manifests).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}
