//! trimtab as a later release than its server.

use super::*;

/// It goes on from where 1.34 has stopped.
pub fn a_parallel_set_replaces_its_unavailable_pods_first(t: &Test) {
    t.wait_images(&["app:1", "app:2", "app:2", "app:2", "app:2"]);
}

pub fn a_suspended_job_loses_its_start_time_and_takes_a_new_template(t: &Test) {
    t.script(|_| PodState::Ready);
    t.create(job("work"));
    t.wait_status(WORK, json!({"ready": 1}));

    assert!(set_suspended(t, true)["status"]["startTime"].is_null());
    t.wait_count("pods", 0);
    let placement = json!({"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}});
    t.patch(WORK, json!({"spec": {"template": placement}}));

    assert!(set_suspended(t, false)["status"]["startTime"].is_string());
    t.wait_ready_pods(1)[0].assert_has(placement);
}

pub fn a_count_that_the_server_drops_is_not_written_without_end(t: &Test) {
    t.create(deployment("web", 1));
    t.wait_status("deployment/web", json!({"availableReplicas": 1}));
    t.wait_quiet();
    wait_terminating_replicas(t, Value::Null);
    let writes = t.writes().len();
    t.barrier();
    t.barrier();
    assert_eq!(t.writes()[writes..], []);
}

/// The manager is 1.37 at first. Each release makes workloads, and takes over the others'.
pub fn no_change_of_release_touches_a_pod_a_revision_or_a_replica_set(t: &Test) {
    t.script(|_| PodState::Ready);
    let children = || {
        ["pods", "replicasets", "controllerrevisions", "jobs"]
            .map(|kind| uids(&t.list(kind)).join(" "))
    };
    let mut rolling = populate(t, "first").to_vec();
    for (round, release) in (0..).zip(["1.33", "1.34", "1.37", "1.34"]) {
        let before = children();
        replace_manager(t, &[&format!("--emulated-version={release}")]);
        // A new generation has each template compared with its revisions again.
        for target in &rolling {
            t.patch(
                target,
                json!({"spec": {"revisionHistoryLimit": 20 + round}}),
            );
        }
        for target in &rolling {
            t.wait_status(target, json!({}));
        }
        t.barrier();
        assert_eq!(children(), before, "after the change to {release}");
        if round < 2 {
            rolling.extend(populate(t, &round.to_string()));
        }
    }
    assert!(t.list("pods").iter().all(Value::is_active));
}

/// Runs a workload of every kind, and returns those that have revisions.
fn populate(t: &Test, suffix: &str) -> [String; 3] {
    let name = |kind: &str| format!("{kind}{suffix}");
    let before = t.list("pods").len();
    let rolling = [
        deployment(&name("web"), 1),
        stateful_set(&name("db"), 1),
        daemon_set(&name("agent")),
    ];
    let rolling = rolling.map(|workload| t.create(workload).target());
    t.create(replica_set(&name("set"), 1));
    let legacy = json!({"spec": {"template": template(&name("legacy"))}});
    t.create(object("v1", "ReplicationController", &name("legacy")).with(legacy));
    t.create(job(&name("work")));
    let cron_job = t.create(cron_job(&name("tick"), "@every 24h")).target();
    let overdue = json!({"status": {"lastScheduleTime": ago(25 * 3600)}});
    t.patch(&format!("{cron_job}/status"), overdue);
    // The DaemonSet has a pod on each of the two nodes.
    t.wait_ready_pods(before + 8);
    rolling
}
