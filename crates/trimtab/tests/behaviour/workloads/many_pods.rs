//! Objects with so many pods that trimtab plans them by their changes, and their way back to few.

use crate::support::*;

/// Above the 64 pods from which a Service is tracked.
const SERVED: usize = 66;
/// Above the 32 pods from which a Job, a StatefulSet and a quota are.
const INDEXES: usize = 40;

/// Waits until the Endpoints and the slices of `db` list just its first `replicas` pods.
#[track_caller]
fn wait_listed(t: &Test, replicas: usize, unready: &[usize]) {
    let entry = |ordinal| (format!("db-{ordinal}"), !unready.contains(&ordinal));
    let mut expected: Vec<_> = (0..replicas).map(entry).collect();
    expected.sort();
    let pods = t.list("pods");
    // A pod that has been replaced has the same name, so its entry is found by uid.
    let name_of = |entry: &Value| {
        let uid = entry.text("/targetRef/uid");
        let pod = pods.iter().find(|pod| pod.uid() == uid);
        pod.map_or("", Value::name).to_owned()
    };
    let is_expected = |mut listed: Vec<(String, bool)>| {
        listed.sort();
        listed == expected
    };
    let what = format!("{} pods, of which {unready:?} are unready", expected.len());
    t.wait_list("endpointslices", &what, |slices| {
        let entries = slices.iter().flat_map(|slice| slice.items("/endpoints"));
        let listed = entries.map(|it| (name_of(it), it["conditions"]["ready"] == true));
        is_expected(listed.collect())
    });
    t.wait("endpoints/db", &what, |endpoints| {
        let mut listed = Vec::new();
        for subset in endpoints.items("/subsets") {
            for (list, ready) in [("/addresses", true), ("/notReadyAddresses", false)] {
                listed.extend(subset.items(list).iter().map(|it| (name_of(it), ready)));
            }
        }
        is_expected(listed)
    });
}

#[test]
fn a_large_stateful_set_and_its_service_follow_single_pods_and_shrink() {
    let t = Test::new();
    let wait = |replicas: usize, unready: &[usize]| {
        let ready = replicas - unready.len();
        let counts = json!({"replicas": replicas, "readyReplicas": ready});
        t.wait_status("statefulset/db", counts);
        wait_listed(&t, replicas, unready);
    };
    let parallel = json!({"spec": {"podManagementPolicy": "Parallel"}});
    t.create(service("db"));
    t.create(stateful_set("db", SERVED as i64).with(parallel));
    wait(SERVED, &[]);

    t.set_pod("db-1", PodState::Unready);
    wait(SERVED, &[1]);

    let deleted = t.get("pod/db-7");
    t.delete("pod/db-7");
    t.wait("pod/db-7", "replaced", |pod| {
        pod.uid() != deleted.uid() && pod.is_ready()
    });
    wait(SERVED, &[1]);

    t.scale("statefulset/db", SERVED as i64 - 1);
    wait(SERVED - 1, &[1]);

    t.scale("statefulset/db", 3);
    wait(3, &[1]);
    t.set_pod("db-1", PodState::Ready);
    wait(3, &[]);
}

#[test]
fn a_large_indexed_job_and_its_quota_follow_single_pods_and_shrink() {
    const WORK: &str = "job/work";
    let t = Test::new();
    let pod_of = |index: usize| {
        let selector = format!("batch.kubernetes.io/job-completion-index={index}");
        let pods = t.list(&format!("pods?labelSelector={selector}"));
        pods[0].name().to_owned()
    };
    let wait_used = |running: usize| {
        let used = json!({"pods": running.to_string(), "memory": format!("{running}Mi")});
        t.wait_status("quota/all", json!({"used": used}));
    };
    let resources = json!({"requests": {"memory": "1Mi"}});
    let containers = json!([{"name": "app", "image": "app:1", "resources": resources}]);
    t.create(job("work").with(json!({"spec": {
        "completionMode": "Indexed",
        "completions": INDEXES,
        "parallelism": INDEXES,
        "template": {"spec": {"containers": containers}},
    }})));
    t.wait_status(WORK, json!({"active": INDEXES, "ready": INDEXES}));
    // It comes after the pods, so that the controller counts them and admission does not.
    let hard = json!({"pods": "99", "memory": "1Gi"});
    t.create(object("v1", "ResourceQuota", "all").with(json!({"spec": {"hard": hard}})));
    wait_used(INDEXES);

    t.set_pod(&pod_of(0), PodState::Unready);
    t.wait_status(WORK, json!({"active": INDEXES, "ready": INDEXES - 1}));

    let succeeded = pod_of(2);
    t.set_pod(&succeeded, PodState::Exited(0));
    let one_done = json!({"active": INDEXES - 1, "succeeded": 1, "completedIndexes": "2"});
    t.wait_status(WORK, one_done);
    wait_used(INDEXES - 1);

    // A pod that has been counted may go, and one that runs then counts as failed.
    t.delete(&format!("pod/{succeeded}"));
    t.wait_gone(&format!("pod/{succeeded}"));
    t.delete(&format!("pod/{}", pod_of(INDEXES - 1)));
    t.wait_status(WORK, json!({"succeeded": 1, "failed": 1}));

    let four = json!({"spec": {"completions": 4, "parallelism": 4}});
    t.patch(WORK, four);
    t.wait_count("pods", 3);
    wait_used(3);
    t.set_pod(&pod_of(0), PodState::Exited(0));
    t.script(|_| PodState::Exited(0));
    t.wait_condition(WORK, "Complete", "True", "CompletionsReached");
    let counts = json!({"succeeded": 4, "failed": 1, "completedIndexes": "0-3"});
    t.get(WORK)["status"].assert_has(counts);
    t.wait_status("quota/all", json!({"used": {"pods": "0", "memory": "0"}}));
}
