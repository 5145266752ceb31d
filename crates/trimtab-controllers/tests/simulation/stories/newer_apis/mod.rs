//! The controllers of 1.37 whose APIs a 1.34 server has only in an older form. Custom resources
//! stand in for those APIs.

mod device_taints;
mod migrations;

use serde_json::{Value, json};
use trimtab_controllers::features::Features;
use trimtab_world::simulate;

use super::{manifests::named, scenario::*};
use crate::support::Settings;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

async fn start() -> Scenario {
    let settings = Settings {
        features: Features::of(37),
        ..Settings::default()
    };
    Scenario::start_with(1, settings).await
}

/// Has the server serve a kind such as `example.com/v1 Widget`, and gives the path of its objects.
fn serve(t: &Scenario, api_version: &str, kind: &str, scope: &str) -> String {
    let (group, version) = api_version.split_once('/').expect("it has a group");
    let plural = format!("{}s", kind.to_lowercase());
    let definition = json!({"metadata": {"name": format!("{plural}.{group}")}, "spec": {
        "group": group,
        "scope": scope,
        "names": {"kind": kind, "plural": plural},
        "versions": [{"name": version, "storage": true, "subresources": {"status": {}}}],
    }});
    t.cluster
        .server
        .create(DEFINITIONS, &definition)
        .expect("the server takes the definition");
    match scope {
        "Cluster" => format!("/apis/{api_version}/{plural}"),
        _ => format!("/apis/{api_version}/namespaces/default/{plural}"),
    }
}

/// A condition's status, reason and message.
fn condition(object: &Value, kind: &str) -> String {
    let conditions = crate::support::items(&object["status"]["conditions"]);
    let Some(found) = conditions.iter().find(|it| it["type"] == kind) else {
        return String::new();
    };
    let fields = ["status", "reason", "message"].map(|it| crate::support::text(&found[it]));
    fields.join(" ").trim_end().into()
}

#[test]
fn a_pod_certificate_request_is_kept_for_15_minutes() {
    const REQUESTS: &str = "podcertificaterequests.certificates.k8s.io";
    simulate(1, async {
        let t = start().await;
        serve(
            &t,
            "certificates.k8s.io/v1",
            "PodCertificateRequest",
            "Namespaced",
        );

        t.create(REQUESTS, &named("web"));

        pass(1000).await;
        assert_eq!(intervals(&t.times(REQUESTS, |_| true)), [900]);
        assert!(t.list(REQUESTS).is_empty());
    });
}

#[test]
fn the_garbage_collector_shares_the_watch_of_a_kind_that_comes_late() {
    simulate(1, async {
        let t = start().await;
        let watches = t.record(|it| it.verb == "watch" && it.resource == "podcertificaterequests");
        let path = serve(
            &t,
            "certificates.k8s.io/v1beta1",
            "PodCertificateRequest",
            "Namespaced",
        );
        pass(5).await;

        let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "gone", "uid": "gone"});
        let request = json!({"metadata": {"name": "web", "ownerReferences": [owner]}});
        t.cluster.server.create(&path, &request).unwrap();

        pass(5).await;
        assert!(t.cluster.server.list(&path).unwrap().is_empty());
        assert_eq!(watches.times().len(), 1);
    });
}
