//! The gates of the workloads, Services and nodes, on and off, and changes of release.

mod newer;
mod off;
mod on;

use crate::support::*;

const DB: &str = "statefulset/db";
const WORK: &str = "job/work";
const ALPHA_GATES: &str = "--feature-gates=DeploymentReplicaSetTerminatingReplicas=true,\
                           MaxUnavailableStatefulSet=true";

fn start_manager(t: &Test, flags: &[&str]) -> Manager {
    let controllers = "--controllers=deployment,replicaset,replicationcontroller,statefulset,\
                       daemonset,job,cronjob,endpointslice,disruption,podgc,\
                       taint-eviction-controller";
    t.start_manager(&[&["--leader-elect=false", controllers], flags].concat())
}

fn replace_manager(t: &Test, flags: &[&str]) {
    t.manager().kill();
    start_manager(t, flags);
}

/// Creates the StatefulSet `db` of five pods, and waits until they are ready.
fn start_db(t: &Test, spec: Value) {
    t.create(stateful_set("db", 5).with(json!({"spec": spec})));
    t.wait_status(DB, json!({"readyReplicas": 5}));
}

/// Asserts that exactly these pods come to be terminating.
#[track_caller]
fn assert_terminating(t: &Test, expected: &[&str]) {
    let are_right =
        |pods: &[Value]| names(pods.iter().filter(|it| it.is_terminating())) == expected;
    t.wait_list("pods", &format!("{expected:?} are terminating"), are_right);
    t.wait_quiet();
    assert!(are_right(&t.list("pods")));
}

/// Waits until the Deployment `web` and its ReplicaSet both have this `terminatingReplicas`.
#[track_caller]
fn wait_terminating_replicas(t: &Test, expected: Value) {
    for kind in ["replicasets", "deployments"] {
        t.wait_list(kind, &format!("terminatingReplicas is {expected}"), |all| {
            all.len() == 1 && all[0]["status"]["terminatingReplicas"] == expected
        });
    }
}

/// A node without a kubelet, whose taint evicts the pod `plain`. Returns the pod's condition.
fn evict_by_taint(t: &Test) -> Value {
    let node = t.unique("tainted");
    let taint = json!({"key": "repair", "effect": "NoExecute"});
    t.create(object("v1", "Node", &node).with(json!({"spec": {"taints": [taint]}})));
    t.create(pod("plain", "web").with(json!({"spec": {"nodeName": node}})));
    let evicted = t.wait("pod/plain", "evicted", Value::is_terminating);
    evicted.condition("DisruptionTarget").clone()
}

fn set_suspended(t: &Test, suspend: bool) -> Value {
    t.patch(WORK, json!({"spec": {"suspend": suspend}}));
    let status = if suspend { "True" } else { "False" };
    let conditions = json!([{"type": "Suspended", "status": status}]);
    t.wait_status(
        WORK,
        json!({"active": i32::from(!suspend), "conditions": conditions}),
    )
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_each_gate_works_on_and_off_and_a_change_of_release_restarts_nothing() {
    let cluster = Test::own_cluster().version("1.34.3").nodes(2);
    let t = cluster.api_server_flag(ALPHA_GATES).start();
    let fresh = || t.another_namespace();

    start_manager(&t, &[ALPHA_GATES]);
    on::terminating_pods_are_counted_until_they_end(&t);
    on::an_ordered_set_updates_in_batches(&fresh());
    on::a_pod_is_unavailable_until_min_ready_seconds_have_passed(&fresh());
    on::a_pods_condition_names_its_generation(&fresh());
    let stuck = fresh();
    on::a_parallel_set_stops_where_its_budget_is_used_up(&stuck);

    if !upstream_differs("1.34 cannot behave as a later release") {
        replace_manager(&t, &["--emulated-version=1.37"]);
        newer::a_parallel_set_replaces_its_unavailable_pods_first(&stuck);
        newer::a_suspended_job_loses_its_start_time_and_takes_a_new_template(&fresh());
        newer::no_change_of_release_touches_a_pod_a_revision_or_a_replica_set(&fresh());
    }

    replace_manager(&t, &[off::GATES]);
    off::a_stored_count_of_terminating_pods_is_removed(&t);
    off::max_unavailable_is_ignored(&fresh());
    off::the_deletion_cost_is_ignored(&fresh());
    off::managed_by_is_ignored(&fresh());
    off::only_prefer_close_gives_hints(&fresh());
    off::only_a_generation_that_is_there_is_kept_current(&fresh());
}

#[test]
#[ignore = "long: installs Kubernetes 1.33"]
fn long_the_gates_that_only_1_33_can_turn_off_work() {
    let gates = "--feature-gates=JobManagedBy=false,JobPodReplacementPolicy=false,\
                 SeparateTaintEvictionController=false";
    let cluster = Test::own_cluster().version("1.33.4").nodes(1);
    let t = cluster.api_server_flag(gates).start();
    let controllers = "--controllers=job,statefulset,daemonset,nodelifecycle";
    t.start_manager(&["--leader-elect=false", controllers, gates]);

    off::a_job_completes_without_an_interim_condition(&t);
    off::a_job_fails_while_its_pod_is_still_terminating(&t.another_namespace());
    off::revisions_have_the_names_that_upstream_1_33_gives(&t.another_namespace());
    let evicted = evict_by_taint(&t.another_namespace());
    assert_eq!(evicted["reason"], "DeletionByTaintManager");

    if !upstream_differs("1.33 cannot behave as a later release") {
        replace_manager(&t, &["--emulated-version=1.37"]);
        newer::a_count_that_the_server_drops_is_not_written_without_end(&t.another_namespace());
    }
}
