//! Two managers under different Leases never run the same controller.

use std::net::{Ipv4Addr, TcpStream};

use trimtab_testenv::Port;

use super::{caller::Caller, *};

const UPSTREAM: [&str; 5] = [
    "--leader-elect=true",
    "--leader-elect-lease-duration=12s",
    "--leader-elect-renew-deadline=11s",
    "--leader-elect-retry-period=500ms",
    "--controllers=replicaset,serviceaccount",
];

/// The mirror pod of a manager with these flags.
fn mirror_pod(t: &Test, name: &str, flags: &[&str]) -> Value {
    let command = [&["kube-controller-manager"], flags].concat();
    object("v1", "Pod", name).with(json!({
        "metadata": {
            "labels": {"component": "kube-controller-manager"},
            "annotations": {"kubernetes.io/config.mirror": "1"},
        },
        "spec": {
            "nodeName": t.nodes().names()[0],
            "containers": [{"name": "manager", "image": "manager:1", "command": command}],
        },
    }))
}

/// Waits until trimtab's Lease says that it runs the one controller and not the other.
#[track_caller]
fn wait_share(system: &Test, runs: &str, leaves: &str) {
    let what = format!("it runs {runs} and not {leaves}");
    system.wait("lease/trimtab", &what, |lease| {
        let said = lease["metadata"]["annotations"]["trimtab.dev/controllers"].as_str();
        let has = |name| {
            said.unwrap_or("")
                .contains(&format!("\"{name}-controller\""))
        };
        !lease.text("/spec/holderIdentity").is_empty() && has(runs) && !has(leaves)
    });
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_trimtab_leaves_a_controller_to_another_manager_for_as_long_as_that_runs_it() {
    let t = Test::own_cluster().start();
    let system = t.in_namespace("kube-system");
    system.kubectl("create role lease --verb=get,update --resource=leases --resource-name=trimtab");
    system.kubectl("create rolebinding lease --role=lease --user=system:kube-controller-manager");
    a_selection_of_nothing_takes_no_lease(&t);
    a_migrating_controller_runs_under_the_lease_that_the_file_names(&t);

    let upstream = t.start(Which::Upstream, &UPSTREAM);
    t.wait_until("upstream leads", || !holder(&t).is_empty());
    let port = Port::reserve().unwrap();
    let ours = t.start(
        Which::Trimtab,
        &[
            &format!("--secure-port={port}"),
            "--leader-elect=true",
            "--leader-elect-resource-name=trimtab",
            "--controllers=*,bootstrapsigner,tokencleaner",
            "--controllers=deployment",
        ],
    );
    // Upstream's command line is hidden, so the last list counts.
    wait_share(&system, "deployment", "job");
    assert_eq!(ours.log().matches("controllers=1").count(), 1);
    let pods = t.record("pods");
    t.create(deployment("web", 2));
    t.wait_status("deployment/web", json!({"availableReplicas": 2}));

    // The port outlasts a restart of the controllers, whoever is connected to it.
    let _idle = TcpStream::connect((Ipv4Addr::LOCALHOST, port.number())).unwrap();
    system.create(mirror_pod(&t, "upstream", &UPSTREAM));
    wait_share(&system, "job", "replicaset");
    Caller::anonymous(&port).wait("/healthz?verbose", 200, "job");

    upstream.kill();
    wait_share(&system, "replicaset", "nothing");
    t.scale("deployment/web", 3);
    t.wait_ready_pods(3);

    t.start(Which::Upstream, &UPSTREAM);
    wait_share(&system, "job", "replicaset");
    t.scale("deployment/web", 9);
    t.wait_ready_pods(9);
    assert_eq!((pods.created().len(), pods.deleted().len()), (9, 0));

    let unelected = ["--leader-elect=false", "--controllers=job"];
    system.create(mirror_pod(&t, "unelected", &unelected));
    wait_share(&system, "deployment", "job");
    system.delete_with("pod/unelected", json!({"gracePeriodSeconds": 0}));
    wait_share(&system, "job", "replicaset");

    // Another trimtab learns from the Lease alone what this one runs.
    let third = t.start(Which::Trimtab, &["--controllers=job"]);
    third.wait_log("Running no controller");
    third.wait_log("Leaving 1 controller to the holder of the Lease kube-system/trimtab");
}

fn a_migrating_controller_runs_under_the_lease_that_the_file_names(t: &Test) {
    let file = t.plane().dir().join("migration.json");
    let configuration = json!({
        "apiVersion": "controllermanager.config.k8s.io/v1", "kind": "LeaderMigrationConfiguration",
        "leaderName": "trimtab",
        "controllerLeaders": [{"name": "serviceaccount-controller", "component": "*"}],
    });
    std::fs::write(&file, configuration.to_string()).expect("the file is written");
    let file = flag("leader-migration-config", file);
    let migrating = ["--enable-leader-migration", &file];
    let manager = t.start(Which::Trimtab, &[&UPSTREAM[..], &migrating].concat());
    wait_share(
        &t.in_namespace("kube-system"),
        "serviceaccount",
        "replicaset",
    );
    t.wait_until("it has an account", || t.exists("serviceaccount/default"));
    t.wait_until("it has the usual Lease too", || !holder(t).is_empty());
    assert!(manager.stop().success());
}

fn a_selection_of_nothing_takes_no_lease(t: &Test) {
    let flags = ["--leader-elect=true", "--controllers=-job"];
    let idle = t.start(Which::Trimtab, &flags);
    idle.wait_log("Running no controller and taking no Lease");
    run(&mut t.plan(&flags)).assert(1, &["--controllers selects none"]);
    assert!(idle.stop().success());
    let system = t.in_namespace("kube-system");
    assert!(!system.exists("lease/kube-controller-manager"));
}
