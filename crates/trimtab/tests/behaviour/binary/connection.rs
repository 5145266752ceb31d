//! The way to the API server.

use base64::{Engine, prelude::BASE64_STANDARD};

use super::*;

const WORKLOADS: &str = "--controllers=deployment,replicaset";

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_server_without_http2_is_spoken_to_in_http1() {
    let t = Test::own_cluster()
        .api_server_flag("--disable-http2-serving")
        .start();
    t.start_manager(&["--leader-elect=true"]);
    t.create(deployment("web", 3));
    t.wait_status("deployment/web", json!({"availableReplicas": 3}));
    t.delete("deployment/web");
    t.wait_count("pods", 0);
}

#[test]
#[ignore = "long: 300 CRDs keep the API server busy for a minute"]
fn long_three_hundred_crds_and_a_saturated_controller_starve_nothing() {
    let t = Test::own_cluster().start();
    for n in 0..300 {
        t.create(widget_definition(&format!("g{n}.example.com")));
    }
    let manager = t.start_manager(&["--leader-elect=true"]);
    let owner = t.create(object("v1", "ConfigMap", "owner"));
    let widget = object("g299.example.com/v1", "Widget", "owned");
    t.create(widget.with(json!({"metadata": {"ownerReferences": [owner.owner_reference()]}})));
    t.wait_for("configmap/kube-root-ca.crt", json!({}));
    let identity = holder(&t);

    t.script(|_| PodState::Untouched);
    t.create(replica_set("many", 300));
    t.delete("configmap/owner");
    t.wait_count("widgets.g299.example.com", 0);
    t.wait_status("replicaset/many", json!({"replicas": 300}));
    assert!(holder(&t) == identity && !manager.log().contains("lost the leader Lease"));
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_the_rate_limit_holds_for_each_controller_by_itself() {
    let t = Test::own_cluster().start();
    t.start_manager(&[
        "--kube-api-qps=2",
        "--kube-api-burst=5",
        "--controllers=replicaset,replicationcontroller",
    ]);
    t.create(replica_set("many", 400));
    t.wait_list("pods", "the burst is used up", |pods| pods.len() >= 5);

    let controller = json!({"spec": {"replicas": 1, "template": template("few")}});
    t.create(object("v1", "ReplicationController", "few").with(controller));
    let pods = t.wait_list("pods", "the other controller acts", |pods| {
        pods.iter().any(|pod| pod.label("app") == "few")
    });
    assert!(pods.len() < 200, "{} pods at two a second", pods.len());
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_missing_right_is_named_and_rotated_credentials_are_picked_up() {
    if upstream_differs("it rereads a certificate only every five minutes, and a CA bundle never") {
        return;
    }
    let t = Test::own_cluster().start();
    let folder = t.plane().dir();
    let become_user = |user: &str, groups: &[&str]| {
        let config = std::fs::read(t.plane().kubeconfig_for(user, groups).unwrap()).unwrap();
        let config: Value = serde_json::from_slice(&config).unwrap();
        for part in ["certificate", "key"] {
            let pem = BASE64_STANDARD
                .decode(config.text(&format!("/users/0/user/client-{part}-data")))
                .unwrap();
            std::fs::write(folder.join(format!("rotating.{part}")), pem).unwrap();
        }
    };
    let trust = |file| std::fs::copy(folder.join(file), folder.join("rotating.ca")).unwrap();
    let config = json!({
        "clusters": [{
            "name": "c",
            "cluster": {"server": t.plane().url(), "certificate-authority": "rotating.ca"},
        }],
        "users": [{
            "name": "u",
            "user": {"client-certificate": "rotating.certificate", "client-key": "rotating.key"},
        }],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "c",
    });
    std::fs::write(folder.join("rotating.conf"), config.to_string()).unwrap();
    trust("front-proxy-ca.crt");
    become_user("nobody", &[]);
    let kubeconfig = flag("kubeconfig", folder.join("rotating.conf"));
    let manager = t.start_manager(&[
        &kubeconfig,
        "--leader-elect=true",
        "--use-service-account-credentials=false",
        WORKLOADS,
    ]);
    manager.wait_log("UnknownIssuer");

    trust("ca.crt");
    manager.wait_log("User \\\"nobody\\\" cannot list resource \\\"pods\\\"");
    become_user("system:kube-controller-manager", &[]);
    t.create(replica_set("web", 3));
    manager.wait_log("cannot create resource \\\"pods\\\"");
    become_user("admin", &["system:masters"]);
    t.wait_ready_pods(3);
    assert_eq!(
        manager
            .log()
            .matches("cannot create resource \\\"pods\\\"")
            .count(),
        1,
        "{}",
        manager.log()
    );
}

#[test]
#[ignore = "long: a token file is reread once a minute"]
fn long_a_rotated_token_is_picked_up() {
    let t = Test::own_cluster().start();
    let file = t.plane().dir().join("token");
    let become_account = |name: &str| {
        t.kubectl(&format!("create serviceaccount {name}"));
        t.kubectl(&format!(
            "create clusterrolebinding {name} --clusterrole=cluster-admin \
             --serviceaccount={}:{name}",
            t.namespace
        ));
        std::fs::write(&file, t.kubectl(&format!("create token {name}"))).unwrap();
    };
    become_account("first");
    let mut config: Value =
        serde_json::from_slice(&std::fs::read(t.plane().kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"tokenFile": file});
    std::fs::write(file.with_extension("conf"), config.to_string()).unwrap();
    t.start_manager(&[
        &flag("kubeconfig", file.with_extension("conf")),
        "--use-service-account-credentials=false",
        WORKLOADS,
    ]);
    t.create(replica_set("web", 1));
    t.wait_ready_pods(1);

    become_account("second");
    t.delete("clusterrolebinding/first");
    t.scale("replicaset/web", 2);
    t.wait_ready_pods(2);
    assert!(
        t.writes()
            .iter()
            .any(|write| write.user.ends_with(":second"))
    );
}
