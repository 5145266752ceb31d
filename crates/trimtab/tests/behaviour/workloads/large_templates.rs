//! Hundreds of pods from a template of 900 KiB.

use std::time::Instant;

use super::*;

const FLAGS: [&str; 2] = [
    "--controllers=job,statefulset,daemonset",
    "--leader-elect=false",
];

fn large_workloads() -> [Value; 3] {
    let containers = json!([{
        "name": "app",
        "image": "app:1",
        "env": [{"name": "A", "value": "x".repeat(900 << 10)}],
    }]);
    let large = json!({"spec": {"template": {"spec": {"containers": containers}}}});
    let indexed =
        json!({"spec": {"completionMode": "Indexed", "parallelism": 500, "completions": 500}});
    let parallel = json!({"spec": {"podManagementPolicy": "Parallel"}});
    [
        job("job").with(indexed),
        stateful_set("db", 500).with(parallel),
        daemon_set("agent"),
    ]
    .map(|it| it.with(large.clone()))
}

fn limit_pods(t: &Test, most: usize) {
    let hard = json!({"pods": most.to_string()});
    t.create(object("v1", "ResourceQuota", "pods").with(json!({"spec": {"hard": hard}})));
    t.patch(
        "resourcequota/pods/status",
        json!({"status": {"hard": hard, "used": {"pods": "0"}}}),
    );
}

/// A manager that has done a little of everything, so that its memory no longer grows by starting
/// up.
fn start_warm(t: &Test, which: Which) -> Manager {
    let manager = t.start(which, &FLAGS);
    let elsewhere = t.another_namespace();
    limit_pods(&elsewhere, 0);
    for small in [job("job"), stateful_set("db", 1), daemon_set("agent")] {
        elsewhere.create(small.clone());
        elsewhere.wait_event(&small.target(), "FailedCreate", "exceeded quota");
        elsewhere.delete(&small.target());
    }
    manager
}

fn proc_file(manager: &Manager, name: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{name}", manager.process.id()))
        .expect("the manager runs")
}

/// The most resident memory that it has had.
fn peak_mib(manager: &Manager) -> usize {
    let status = proc_file(manager, "status");
    let kib = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    kib.and_then(|kib| kib.parse::<usize>().ok())
        .expect("a peak")
        >> 10
}

fn cpu_time(manager: &Manager) -> Duration {
    let stat = proc_file(manager, "stat");
    let ticks = stat
        .split(' ')
        .skip(13)
        .take(2)
        .filter_map(|field| field.parse::<u64>().ok());
    Duration::from_millis(10 * ticks.sum::<u64>())
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_burst_of_refused_pods_costs_one_template() {
    let t = Test::own_cluster().nodes(100).start();
    limit_pods(&t, 0);
    let manager = start_warm(&t, Which::under_test());
    let before = peak_mib(&manager);
    for workload in large_workloads() {
        t.create(workload.clone());
        t.wait_event(&workload.target(), "FailedCreate", "exceeded quota");
    }
    // A copy for each pod would be 90 MiB for the smallest of the three.
    let growth = peak_mib(&manager) - before;
    assert!(growth < 80, "{growth} MiB");
}

/// Prints what the first 15 s of a workload cost a manager, and gives the growth of its memory.
fn measure(which: Which, workload: &Value, quota: usize) -> usize {
    let t = Test::own_cluster()
        .nodes(if workload["kind"] == "DaemonSet" {
            250
        } else {
            1
        })
        .start();
    t.script(|_| PodState::Untouched);
    limit_pods(&t, quota);
    let manager = start_warm(&t, which);
    let memory_before = peak_mib(&manager);
    let cpu_before = cpu_time(&manager);
    let began = Instant::now();
    t.create(workload.clone());
    t.wait_event(&workload.target(), "FailedCreate", "exceeded quota");
    std::thread::sleep(Duration::from_secs(15).saturating_sub(began.elapsed()));

    let growth = peak_mib(&manager) - memory_before;
    let cpu = cpu_time(&manager) - cpu_before;
    println!(
        "{} under a quota of {quota}, {which:?}: {growth} MiB, {cpu:?} of CPU",
        workload["kind"]
    );
    growth
}

/// With `--release` and `--nocapture` it prints figures that are worth comparing.
#[test]
#[ignore = "long: takes several minutes"]
fn long_the_cost_of_a_large_template_stays_below_upstreams() {
    for quota in [0, 40] {
        for workload in large_workloads() {
            assert!(
                measure(Which::Trimtab, &workload, quota)
                    < measure(Which::Upstream, &workload, quota)
            );
        }
    }
}
