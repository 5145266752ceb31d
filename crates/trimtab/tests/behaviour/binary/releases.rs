//! The release of Kubernetes that the manager behaves as.

use trimtab_controllers::features::{GATES, Release, Switches};
use trimtab_testenv::{Binaries, Port};

use super::{caller::Caller, *};

/// The API server has the same table of gates as upstream's manager, and shows it in its metrics.
fn assert_the_gates_are_the_servers(t: &Test) {
    let version = block_on(t.client().get("/version")).expect("the server answers");
    let release: Release = version
        .text("/gitVersion")
        .parse()
        .expect("it is a version");
    let metrics = t.kubectl("get --raw /metrics");
    let series = metrics.lines().filter_map(|line| {
        let labels = line.strip_prefix("kubernetes_feature_enabled{name=\"")?;
        Some((labels.split('"').next()?, line.ends_with(" 1")))
    });
    let gates: Vec<_> = series.collect();
    assert!(gates.len() > 100, "{gates:?}");

    for gate in GATES {
        let theirs = gates.iter().find(|(name, _)| *name == gate.name);
        // A gate is removed some releases after it is locked.
        let Some((_, is_on)) = theirs else { continue };
        assert!(gate.period_in(release).is_some(), "{}", gate.name);
        let ours = Switches::default().is_on(gate, release);
        assert_eq!(ours, *is_on, "{} in {release}", gate.name);
    }
    let settings: Vec<_> = gates
        .iter()
        .map(|(name, on)| format!("{name}={on}"))
        .collect();
    let flag = format!("--feature-gates={}", settings.join(","));
    trimtab::flags::parse(&[flag]).expect("every gate is known");
}

#[test]
fn every_gate_of_the_server_is_known_and_has_its_default() {
    assert_the_gates_are_the_servers(&Test::new());
}

#[test]
#[ignore = "slow: installs Kubernetes 1.33"]
fn slow_the_manager_follows_an_upgrade_of_its_server_and_restarts_no_pod() {
    if upstream_differs("each of its releases is a program of its own") {
        return;
    }
    let t = Test::own_cluster().version("1.33.4").start();
    assert_the_gates_are_the_servers(&t);
    let port = Port::reserve().unwrap();
    let manager = t.start_manager(&[
        &format!("--secure-port={port}"),
        "--authorization-always-allow-paths=/metrics",
        "--leader-elect=true",
    ]);
    let wait_release = |release: &str| {
        let series = format!("trimtab_emulated_version_info{{version=\"{release}\"}} 1");
        let metrics = Caller::anonymous(&port).wait("/metrics", 200, &series);
        assert_eq!(metrics.matches("trimtab_emulated_version_info{").count(), 1);
        manager.wait_log(&format!("behavesAs=\"{release}\""));
    };
    wait_release("1.33");
    for workload in [
        deployment("web", 2),
        stateful_set("db", 2),
        daemon_set("agent"),
    ] {
        t.create(workload);
    }
    t.wait_ready_pods(7);
    let children =
        || ["replicasets", "controllerrevisions", "pods"].map(|kind| uids(&t.list(kind)).join(" "));
    let before = children();

    block_on(t.plane().switch_api_server(Binaries::version("1.34.3"))).unwrap();

    wait_release("1.34");
    t.barrier();
    t.wait_quiet();
    assert_eq!(children(), before);
    assert!(manager.stop().success());
}
