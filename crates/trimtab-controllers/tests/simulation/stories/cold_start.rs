//! What a manager does while its first list of the cluster's pods is slow.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;
use trimtab_world::{Fault, RequestInfo, simulate};

use super::{manifests::*, scenario::*};
use crate::support::{is_active, owner};

const LIST_SECONDS: u64 = 30;

/// The requests of a manager that was started by [`start_slowly`].
struct Requests(Arc<Mutex<Vec<RequestInfo>>>);

impl Requests {
    /// The namespace of each read of one namespace's pods.
    fn early_reads(&self) -> Vec<String> {
        let requests = self.0.lock();
        let lists = requests.iter().filter(|it| is_pod_list(it));
        let namespaces = lists.map(|request| request.namespace.clone());
        namespaces.filter(|it| !it.is_empty()).collect()
    }

    fn writes_to(&self, resource: &str) -> usize {
        let requests = self.0.lock();
        let writes = requests.iter().filter(|request| request.is_write());
        writes.filter(|it| it.resource == resource).count()
    }
}

fn is_pod_list(request: &RequestInfo) -> bool {
    request.verb == "list" && request.resource == "pods"
}

async fn stop_manager(t: &mut Scenario) {
    pass(10).await;
    let stopped = t.cluster.replicas.remove(0).stop().await;
    stopped.expect("the manager stops");
}

/// Starts a manager whose first request for all pods is held up. A read of one namespace's pods
/// meets `early_fault`.
fn start_slowly(t: &mut Scenario, early_fault: Option<Fault>) -> Requests {
    let requests = Arc::<Mutex<Vec<_>>>::default();
    let log = requests.clone();
    let mut delay = Some(Fault::Delay(Duration::from_secs(LIST_SECONDS)));
    t.cluster.start_replica().connection.script(move |request| {
        log.lock().push(request.clone());
        match (is_pod_list(request), request.namespace.is_empty()) {
            (true, true) => delay.take(),
            (true, false) => early_fault.clone(),
            (false, _) => None,
        }
    });
    Requests(requests)
}

fn scale(t: &Scenario, resource: &str, name: &str, replicas: i64) {
    t.patch(resource, name, &json!({"spec": {"replicas": replicas}}));
}

#[test]
fn new_workloads_get_their_pods_once_and_before_the_list_ends() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        stop_manager(&mut t).await;
        let parallel = json!({"replicas": 2, "podManagementPolicy": "Parallel"});
        t.create(DEPLOYMENTS, &workload("web", json!({"replicas": 2})));
        t.create(REPLICA_SETS, &workload("rs", json!({"replicas": 2})));
        t.create("replicationcontrollers", &replication_controller("rc", 2));
        t.create(STATEFUL_SETS, &workload("db", parallel));
        t.create(JOBS, &job("job", json!({"parallelism": 2})));

        start_slowly(&mut t, None);

        let made = || ["web", "rs", "rc", "db", "job"].map(|app| t.pod_creations(app).len());
        pass(1).await;
        assert_eq!(made(), [2; 5]);
        pass(LIST_SECONDS + 5).await;
        assert_eq!(made(), [2; 5]);
        assert_eq!(t.get(DEPLOYMENTS, "web")["status"]["readyReplicas"], 2);
    });
}

#[test]
fn a_set_that_is_scaled_during_the_list_counts_its_pods_and_adopts_an_orphan() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        t.create(REPLICA_SETS, &workload("web", json!({"replicas": 2})));
        stop_manager(&mut t).await;
        start_slowly(&mut t, None);
        pass(5).await;
        scale(&t, REPLICA_SETS, "web", 3);
        pass(1).await;
        assert_eq!(t.pod_creations("web").len(), 3);

        // The read of a second ago lacks this pod.
        let mut orphan = template("web");
        orphan["metadata"]["name"] = "orphan".into();
        t.create("pods", &orphan);
        scale(&t, REPLICA_SETS, "web", 5);

        for seconds in [1, LIST_SECONDS] {
            pass(seconds).await;
            let pods = t.list("pods");
            assert!(
                pods.iter()
                    .all(|pod| is_active(pod) && !owner(pod).is_empty())
            );
            assert_eq!((pods.len(), t.pod_creations("web").len()), (5, 5));
        }
    });
}

#[test]
fn an_unchanged_workload_causes_no_read_and_no_write() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        t.create(DEPLOYMENTS, &workload("web", json!({"replicas": 2})));
        t.create(STATEFUL_SETS, &workload("db", json!({"replicas": 1})));
        t.create(JOBS, &job("job", json!({})));
        stop_manager(&mut t).await;

        let requests = start_slowly(&mut t, None);

        pass(LIST_SECONDS + 5).await;
        assert_eq!(requests.early_reads(), [""; 0]);
        for resource in ["pods", "deployments", "replicasets", "statefulsets", "jobs"] {
            assert_eq!(requests.writes_to(resource), 0, "{resource}");
        }
    });
}

#[test]
fn nothing_is_deleted_or_scaled_down_until_the_list_ends() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        t.create(DEPLOYMENTS, &workload("web", json!({"replicas": 4})));
        t.create(REPLICA_SETS, &workload("rs", json!({"replicas": 2})));
        stop_manager(&mut t).await;
        let containers = json!([{"name": "app", "image": "app:2"}]);
        let new_image = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        t.patch(DEPLOYMENTS, "web", &new_image);
        scale(&t, REPLICA_SETS, "rs", 1);

        let requests = start_slowly(&mut t, None);

        let active = || t.list("pods").iter().filter(|pod| is_active(pod)).count();
        pass(LIST_SECONDS - 1).await;
        assert_eq!(active(), 4 + 1 + 2, "only the surge is new");
        assert!(requests.early_reads().len() <= 5);
        let warnings = t
            .list("events")
            .into_iter()
            .filter(|it| it["type"] == "Warning");
        assert_eq!(warnings.count(), 0);
        pass(15).await;
        assert_eq!(active(), 4 + 1);
        assert_eq!(t.get(DEPLOYMENTS, "web")["status"]["updatedReplicas"], 4);
    });
}

#[test]
fn a_job_keeps_tracking_a_pod_that_it_cannot_delete_yet() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        stop_manager(&mut t).await;
        t.create(JOBS, &job("job", json!({})));
        start_slowly(&mut t, None);
        pass(1).await;

        t.patch(JOBS, "job", &json!({"spec": {"suspend": true}}));

        pass(5).await;
        let pods = t.list("pods");
        assert_eq!(pods.len(), 1);
        let tracking = json!(["batch.kubernetes.io/job-tracking"]);
        assert_eq!(pods[0]["metadata"]["finalizers"], tracking);
        pass(LIST_SECONDS).await;
        assert!(!t.list("pods").iter().any(|pod| is_active(pod)));
    });
}

#[test]
fn a_deadline_that_might_pass_during_the_list_does_not_begin_to_run() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        stop_manager(&mut t).await;
        let hurried = json!({"replicas": 1, "progressDeadlineSeconds": 20});
        t.create(DEPLOYMENTS, &workload("web", hurried));
        t.create(JOBS, &job("job", json!({"activeDeadlineSeconds": 20})));

        let requests = start_slowly(&mut t, None);

        pass(LIST_SECONDS - 1).await;
        for resource in ["deployments", "jobs"] {
            assert_eq!(requests.writes_to(resource), 0, "{resource}");
        }
        pass(3).await;
        assert_eq!(["web", "job"].map(|app| t.pod_creations(app).len()), [1, 1]);
    });
}

#[test]
fn a_namespace_that_is_large_or_cannot_be_read_is_tried_once_and_waits_for_the_list() {
    for (bystanders, fault) in [(501, None), (0, Some(Fault::Refuse(403)))] {
        simulate(1, async move {
            let mut t = Scenario::start(0).await;
            stop_manager(&mut t).await;
            for number in 0..bystanders {
                let mut pod = template("other");
                pod["metadata"]["name"] = format!("other-{number}").into();
                t.create("pods", &pod);
            }
            t.create(REPLICA_SETS, &workload("a", json!({"replicas": 1})));
            t.create(REPLICA_SETS, &workload("b", json!({"replicas": 1})));

            let requests = start_slowly(&mut t, fault);

            pass(LIST_SECONDS - 1).await;
            assert_eq!(
                requests.writes_to("pods") + requests.writes_to("replicasets"),
                0
            );
            pass(2).await;
            assert_eq!(requests.early_reads(), ["default"]);
            assert_eq!(["a", "b"].map(|app| t.pod_creations(app).len()), [1, 1]);
        });
    }
}
