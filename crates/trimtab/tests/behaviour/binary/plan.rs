//! `trimtab plan`, beside upstream.

use super::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_it_finds_nothing_after_upstream_and_lists_what_is_left_undone_without_doing_it() {
    let t = Test::own_cluster().start();
    let upstream = t.start(Which::Upstream, &[]);
    t.create(deployment("web", 2));
    t.create(service("web"));
    t.set_image("deployment/web", "web:2");
    t.kubectl("rollout status deployment/web");
    t.until("the plan is empty", || {
        let ran = run(&mut t.plan(&["--leader-elect=true"]));
        if ran.code == Some(0) && ran.out == "Nothing to do.\n" {
            Ok(())
        } else {
            Err(format!("{ran:#?}"))
        }
    });

    // While upstream keeps up, `plan --watch` reports nothing. Once upstream is gone, it does.
    let shadow = t
        .plane()
        .spawn("shadow", &mut t.plan(&["--watch", "--settle=8s"]))
        .unwrap();
    let wait_shadow = |text: &str| {
        t.until(text, || {
            let log = shadow.log_tail(99);
            if log.contains(text) {
                Ok(log)
            } else {
                Err(log)
            }
        })
    };
    wait_shadow("Watching");
    t.scale("deployment/web", 3);
    t.wait_status("deployment/web", json!({"availableReplicas": 3}));
    t.wait_no_write_is_planned(&[]);
    t.wait_quiet();
    upstream.stop();
    t.create(replica_set("late", 2));
    let writes = t.writes_where(&|_| true);
    let said = wait_shadow("create pods in");
    assert!(
        said.contains("(2 times)") && !said.contains("/web"),
        "{said}"
    );
    shadow.signal(Signal::Interrupt);
    assert_eq!(block_on(shadow.wait(PATIENCE)).unwrap().code(), Some(2));

    t.scale("deployment/web", 4);
    run(&mut t.plan(&[])).assert(
        2,
        &[
            "update replicasets.apps",
            "spec.replicas: 3 -> 4",
            "writes pending",
        ],
    );
    let json: Value =
        serde_json::from_str(&run(&mut t.plan(&["-o", "json", "--controllers=replicaset"])).out)
            .unwrap();
    json["writes"][0]
        .assert_has(json!({"controller": "replicaset", "verb": "create", "resource": "pods"}));

    let nobody = flag(
        "kubeconfig",
        t.plane().kubeconfig_for("nobody", &[]).unwrap(),
    );
    run(&mut t.plan(&[&nobody, "--controllers=replicaset"]))
        .assert(3, &["not evaluated: replicaset", "forbidden"]);
    t.nodes().silence(&t.nodes().names()[0]).unwrap();
    t.until("a silent node is not evaluated", || {
        let ran = run(&mut t.plan(&[
            "--controllers=nodelifecycle",
            "--node-monitor-grace-period=5s",
        ]));
        if ran.code == Some(3) && ran.out.contains("its last heartbeat is old") {
            Ok(())
        } else {
            Err(format!("{ran:#?}"))
        }
    });
    assert_eq!(t.writes_where(&|_| true), writes);
}
