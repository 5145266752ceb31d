//! The test environment itself, with no manager.

use trimtab_testenv::Client;

use crate::support::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_simulated_nodes_take_pods_through_their_life() {
    let t = Test::own_cluster().nodes(2).start();
    t.create(pod("plain", "web"));
    let plain = t.wait("pod/plain", "ready", Value::is_ready);
    plain.assert_has(json!({"status": {
        "phase": "Running",
        "containerStatuses": [{"name": "app", "ready": true}],
    }}));
    assert!(
        plain.text("/status/podIPs/0/ip").starts_with("10.")
            && plain.text("/status/podIPs/1/ip").contains(':')
    );

    // A pod waits for its gate, and for a node that suits it.
    t.create(pod("picky", "web").with(
        json!({"spec": {"nodeSelector": {"disk": "ssd"}, "schedulingGates": [{"name": "a"}]}}),
    ));
    block_on(
        t.nodes()
            .add("fast", json!({"metadata": {"labels": {"disk": "ssd"}}})),
    )
    .unwrap();
    assert!(t.get("pod/picky")["spec"]["nodeName"].is_null());
    t.patch("pod/picky", json!({"spec": {"schedulingGates": null}}));
    let picky = t.wait("pod/picky", "ready", Value::is_ready);
    assert_eq!(picky["spec"]["nodeName"], "fast");
    assert_ne!(picky["status"]["podIP"], plain["status"]["podIP"]);

    t.set_pod("plain", PodState::Crashing(3));
    t.get("pod/plain")["status"]
        .assert_has(json!({"containerStatuses": [{"ready": false, "restartCount": 3}]}));
    t.set_pod(
        "plain",
        PodState::ExitedAt(7, "2020-01-02T03:04:05Z".parse().unwrap()),
    );
    let ended = json!({"terminated": {"exitCode": 7, "finishedAt": "2020-01-02T03:04:05Z"}});
    t.get("pod/plain")["status"]
        .assert_has(json!({"phase": "Failed", "containerStatuses": [{"state": ended}]}));

    t.script_shutdown(|_| Shutdown::Hold);
    t.delete("pod/picky");
    t.set_pod("picky", PodState::Unready);
    assert!(t.get("pod/picky").is_terminating());
    let pods = t.record("pods");
    t.script_shutdown(|_| Shutdown::Exit(0));
    t.wait_gone("pod/picky");
    assert_eq!(
        pods.peak(|pods| count(pods, |pod| pod["status"]["phase"] == "Succeeded")),
        1
    );

    // A silent node does nothing, while the others renew their leases twice.
    let leases = t.in_namespace("kube-node-lease");
    let renewal = |node: &str| {
        let last = leases.get(node);
        leases.wait(node, "renewed", |lease| lease["spec"] != last["spec"]);
    };
    t.nodes().silence("fast").unwrap();
    t.create(pod("stranded", "web").with(json!({"spec": {"nodeName": "fast"}})));
    renewal("lease/node-0");
    let last = leases.get("lease/fast");
    renewal("lease/node-0");
    assert_eq!(leases.get("lease/fast"), last);
    assert_eq!(t.get("pod/stranded")["status"]["phase"], "Pending");
    block_on(t.nodes().resume("fast")).unwrap();
    t.wait("pod/stranded", "ready", Value::is_ready);
    renewal("lease/fast");
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_control_plane_knows_its_users_and_survives_a_restart() {
    let t = Test::own_cluster()
        .nodes(1)
        .api_server_flag("--default-not-ready-toleration-seconds=7")
        .start();
    for groups in [&["a", "b"][..], &["a", "b", "c"]] {
        let client = block_on(Client::from_kubeconfig(
            &t.plane().kubeconfig_for("jo", groups).unwrap(),
        ))
        .unwrap();
        let review = object("authentication.k8s.io/v1", "SelfSubjectReview", "");
        let review = block_on(client.create(&t.collection("selfsubjectreviews"), &review)).unwrap();
        review["status"]["userInfo"].assert_has(json!({"username": "jo", "groups": groups}));
        let refused = block_on(client.create(&t.collection("pods"), &pod("web", "web")));
        assert_eq!(refused.unwrap_err().code(), Some(403));
    }
    let write = t.until("the refusal is audited", || {
        t.writes().pop().ok_or_else(String::new)
    });
    assert_eq!(
        (&*write.user, &*write.verb, &*write.resource, write.code),
        ("jo", "create", "pods", 403)
    );

    t.plane().stop_api_server();
    assert_eq!(t.try_list("pods").unwrap_err().code(), None);
    block_on(t.plane().restart_api_server()).unwrap();
    t.create(pod("web", "web"))["spec"]
        .assert_has(json!({"tolerations": [{"tolerationSeconds": 7}]}));
    t.wait("pod/web", "ready", Value::is_ready);
    assert!(t.kubectl("get pods").contains("Running"));
}

#[test]
fn every_test_gets_a_namespace_in_which_the_manager_works() {
    let t = Test::new();
    t.create(deployment("web", 2));
    t.wait_ready_pods(2);
    t.barrier();
    let creates = t
        .writes()
        .into_iter()
        .filter(|write| write.verb == "create" && write.resource == "pods");
    let users: Vec<_> = creates.map(|write| write.user).collect();
    assert_eq!(
        users,
        ["system:serviceaccount:kube-system:replicaset-controller"; 2]
    );
}

#[test]
fn admission_turns_writes_away_in_one_namespace_while_it_is_told_to() {
    let t = Test::new();
    let neighbour = t.another_namespace();
    let create = |t: &Test, name: &str| {
        t.try_create(object("v1", "ConfigMap", name))
            .err()
            .and_then(|it| it.code())
    };

    t.set_refused_if(
        Operation::Create,
        "configmaps",
        "object.metadata.name != 'spared'",
        true,
    );
    assert_eq!(
        [
            create(&t, "a"),
            create(&t, "spared"),
            create(&neighbour, "a")
        ],
        [Some(403), None, None]
    );
    t.set_refused_if(
        Operation::Create,
        "configmaps",
        "object.metadata.name != 'spared'",
        false,
    );
    assert_eq!(create(&t, "a"), None);

    t.set_dead_webhook(Operation::Create, "configmaps", true);
    assert_eq!(
        [create(&t, "b"), create(&neighbour, "b")],
        [Some(500), None]
    );
    t.set_dead_webhook(Operation::Create, "configmaps", false);
    assert_eq!(create(&t, "b"), None);
}
