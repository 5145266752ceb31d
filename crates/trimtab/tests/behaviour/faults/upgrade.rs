//! A new release of the API server, which encodes and defaults the same templates differently.

use trimtab_testenv::Binaries;

use super::*;

#[test]
#[ignore = "slow: installs Kubernetes 1.33"]
fn slow_an_api_server_upgrade_makes_no_replica_set_revision_or_pod() {
    let t = Test::own_cluster().version("1.33.4").start();
    let manager = t.start_manager(&[WORKLOADS]);
    let container = json!({
        "name": "app",
        "image": "app:1",
        "resources": {"limits": {"memory": "1024Mi"}},
        "ports": [{"containerPort": 80}],
        "readinessProbe": {"httpGet": {"port": 80}},
    });
    let spec = json!({"containers": [container], "volumes": [{"name": "scratch", "emptyDir": {}}]});
    let workloads = [
        deployment("web", 2),
        stateful_set("db", 2),
        daemon_set("agent"),
    ]
    .map(|workload| {
        t.create(workload.with(json!({"spec": {"template": {"spec": spec}}})))
            .target()
    });
    t.wait_ready_pods(7);
    t.wait_quiet();
    let children =
        || ["replicasets", "controllerrevisions", "pods"].map(|kind| uids(&t.list(kind)).join(" "));
    let before = children();
    // A new generation has each template compared again, as the present server stores it.
    let assert_nothing_new = |when: &str, limit: i64| {
        for workload in &workloads {
            t.patch(workload, json!({"spec": {"revisionHistoryLimit": limit}}));
            t.wait_status(workload, json!({}));
        }
        t.barrier();
        assert_eq!(children(), before, "ReplicaSets, revisions and pods {when}");
    };

    block_on(t.plane().switch_api_server(Binaries::version("1.34.3")))
        .expect("the new release starts");

    assert!(
        block_on(t.client().get("/version"))
            .unwrap()
            .text("/gitVersion")
            .starts_with("v1.34.")
    );
    assert_nothing_new("under the running manager", 11);
    if upstream_differs("1.34 makes a DaemonSet a new revision") {
        return;
    }
    manager.kill();
    let new_release =
        block_on(Binaries::version("1.34.3").path(trimtab_testenv::Program::ControllerManager))
            .unwrap();
    let flex = format!(
        "--flex-volume-plugin-dir={}",
        t.plane().dir().join("flex-volumes").display()
    );
    let _upgraded = match manager.which {
        Which::Upstream => Arc::new(
            block_on(
                t.plane()
                    .start_manager(Some(&new_release), &[WORKLOADS, &flex]),
            )
            .unwrap(),
        ),
        Which::Trimtab => t.start_manager(&[WORKLOADS]).process,
    };
    assert_nothing_new("once the manager is replaced too", 12);
}
