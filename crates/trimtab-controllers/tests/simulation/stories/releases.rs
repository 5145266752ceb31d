//! What the workloads do when the manager behaves as a newer release than any real server here.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_controllers::features::Features;
use trimtab_world::{
    nodes::{PodState, Shutdown},
    simulate,
};

use super::{manifests::*, scenario::*};
use crate::support::{Settings, condition, image, is_active};

async fn start_as(minor: u16) -> Scenario {
    let features = Features::of(minor);
    Scenario::start_with(
        1,
        Settings {
            features,
            ..Settings::default()
        },
    )
    .await
}

fn with_image(image: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}})
}

fn parallel_set(replicas: i64, min_ready_seconds: i64) -> Value {
    let spec = json!({
        "replicas": replicas,
        "minReadySeconds": min_ready_seconds,
        "podManagementPolicy": "Parallel",
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": 2}},
    });
    workload("db", spec)
}

fn images(t: &Scenario) -> Vec<String> {
    t.list("pods").iter().map(|pod| image(pod).into()).collect()
}

#[test]
fn each_batch_of_an_update_waits_for_min_ready_seconds() {
    simulate(1, async {
        let t = start_as(37).await;
        t.create(STATEFUL_SETS, &parallel_set(5, 30));
        pass(40).await;

        t.patch(STATEFUL_SETS, "db", &with_image("app:2"));

        pass(100).await;
        let deletions =
            ["db-4", "db-3", "db-2", "db-1", "db-0"].map(|pod| t.pod_deletion(pod).unwrap());
        assert_eq!(intervals(&deletions), [0, 30, 0, 30]);
        assert_eq!(images(&t), ["app:2"; 5]);
    });
}

#[test]
fn from_1_37_a_parallel_set_leaves_a_broken_revision_by_itself() {
    simulate(1, async {
        let t = start_as(37).await;
        t.cluster.nodes.script("", |pod| match pod.image() {
            "broken" => PodState::Unready,
            _ => PodState::Ready,
        });
        t.create(STATEFUL_SETS, &parallel_set(4, 0));
        pass(5).await;
        t.patch(STATEFUL_SETS, "db", &with_image("broken"));
        pass(60).await;
        assert_eq!(images(&t), ["app:1", "app:1", "broken", "broken"]);

        t.patch(STATEFUL_SETS, "db", &with_image("app:2"));

        pass(10).await;
        assert_eq!(images(&t), ["app:2"; 4]);
    });
}

#[test]
fn a_resumed_job_runs_its_edited_template_and_has_its_whole_deadline() {
    simulate(1, async {
        let t = start_as(37).await;
        t.cluster.nodes.script("", |_| PodState::Ready);
        t.create(JOBS, &job("work", json!({"activeDeadlineSeconds": 100})));
        pass(90).await;
        t.patch(JOBS, "work", &json!({"spec": {"suspend": true}}));
        pass(200).await;
        assert!(t.get(JOBS, "work")["status"]["startTime"].is_null());

        let resources = json!({"requests": {"cpu": "2m"}});
        let mut edit = with_image("app:1");
        edit["spec"]["template"]["spec"]["containers"][0]["resources"] = resources.clone();
        edit["spec"]["suspend"] = false.into();
        t.patch(JOBS, "work", &edit);

        pass(95).await;
        let pods = t.list("pods");
        assert!(pods.len() == 1 && is_active(&pods[0]));
        assert_eq!(pods[0]["spec"]["containers"][0]["resources"], resources);
        pass(10).await;
        assert!(condition(&t.get(JOBS, "work"), "Failed").is_some());
    });
}

#[test]
fn a_falling_count_of_terminating_pods_is_reported_once_a_second_and_ends_at_zero() {
    simulate(1, async {
        let t = start_as(35).await;
        t.cluster.nodes.script_shutdown("", |_| Shutdown::Hold);
        t.create(DEPLOYMENTS, &workload("web", json!({"replicas": 20})));
        pass(10).await;
        t.patch(DEPLOYMENTS, "web", &json!({"spec": {"replicas": 0}}));
        pass(10).await;
        let counts = || {
            [DEPLOYMENTS, REPLICA_SETS]
                .map(|kind| t.list(kind)[0]["status"]["terminatingReplicas"].as_i64())
        };
        let writes = || [DEPLOYMENTS, REPLICA_SETS].map(|kind| t.times(kind, |_| true).len());
        assert_eq!(counts(), [Some(20); 2]);
        let before = writes();

        for pod in t.list("pods") {
            let ended = t
                .cluster
                .nodes
                .set("default", pod.name(), PodState::Exited(0))
                .await;
            ended.expect("the pod ends");
            tokio::time::sleep(Duration::from_millis(90)).await;
        }

        assert_eq!(counts(), [Some(0); 2]);
        for (after, before) in writes().into_iter().zip(before) {
            assert!(after - before <= 4, "{} writes", after - before);
        }
    });
}
