//! How many pods the running controller looks at for one pod's event.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_runtime::{Config, Manager, manager};
use trimtab_world::{Server, simulate};

use crate::{
    features::Features, options::Options, registry::Selection, workloads::job::pod_set::VISITS,
};

fn start_job_controller(server: &Server) {
    let config = Config::from_transport(server.connect("manager"));
    let mut manager = Manager::new(config, manager::Options::default()).expect("valid options");
    // No pod is admitted before its namespace has the default account.
    let controllers = ["job-controller", "serviceaccount-controller"];
    let selection = Selection::parse(&controllers).expect("known controllers");
    let installed = selection.install(
        &mut manager,
        &Options::default(),
        Features::default(),
        false,
    );
    installed.expect("the controller starts");
    tokio::spawn(manager.run_until(std::future::pending::<()>()));
}

async fn settle() {
    tokio::time::sleep(Duration::from_secs(30)).await;
}

/// Gives some pods that have not ended a status. Returns the visits that this causes.
async fn visits_for(server: &Server, count: usize, status: Value) -> usize {
    let before = VISITS.get();
    let pods = server.objects("pods").into_iter();
    let running = pods.filter(|pod| pod["status"]["phase"] != "Succeeded");
    for pod in running.take(count) {
        let path = format!("/api/v1/namespaces/default/pods/{}/status", pod.name());
        let patched = server.patch(&path, &json!({"status": status}));
        patched.expect("the pod exists");
    }
    settle().await;
    VISITS.get() - before
}

/// The visits for a pod that turns ready, one that succeeds, and one that fails. The Job has `size`
/// active pods, and half as many that have been counted.
async fn visits_in_job(mode: &str, size: usize) -> [usize; 3] {
    let server = Server::new();
    start_job_controller(&server);
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "app", "image": "app:1"}]});
    let job = json!({
        "metadata": {"name": "work"},
        "spec": {
            "completionMode": mode,
            "parallelism": size,
            "completions": 1000,
            "template": {"spec": pod},
        },
    });
    let created = server.create("/apis/batch/v1/namespaces/default/jobs", &job);
    created.expect("the Job is valid");
    settle().await;
    visits_for(&server, size / 2, json!({"phase": "Succeeded"})).await;

    let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let visits = [
        visits_for(&server, 1, ready).await,
        visits_for(&server, 1, json!({"phase": "Succeeded"})).await,
        visits_for(&server, 1, json!({"phase": "Failed"})).await,
    ];
    let status = server.objects("jobs.batch")[0]["status"].clone();
    assert_eq!(
        json!([status["active"], status["succeeded"], status["failed"]]),
        json!([size, size / 2 + 1, 1])
    );
    visits
}

#[test]
fn a_pods_event_looks_at_no_more_pods_in_a_larger_job() {
    for mode in ["Indexed", "NonIndexed"] {
        simulate(1, async move {
            let small = visits_in_job(mode, 32).await;
            let large = visits_in_job(mode, 96).await;
            for (small, large) in small.into_iter().zip(large) {
                assert!(
                    small > 0 && large * 5 <= small * 6,
                    "{mode}: {small}, then {large}"
                );
            }
        });
    }
}
