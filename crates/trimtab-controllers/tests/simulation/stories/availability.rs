//! `minReadySeconds` and `progressDeadlineSeconds`.

use serde_json::json;
use trimtab_world::{nodes::PodState, simulate};

use super::{manifests::*, scenario::*};
use crate::support::{condition, image, int};

#[test]
fn a_stateful_sets_next_pod_waits_for_min_ready_seconds() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        let counts = || {
            let status = &t.get(STATEFUL_SETS, "db")["status"];
            ["replicas", "readyReplicas", "availableReplicas"].map(|field| int(&status[field]))
        };

        let spec = json!({"replicas": 3, "minReadySeconds": 30});
        t.create(STATEFUL_SETS, &workload("db", spec));

        pass(29).await;
        assert_eq!(counts(), [1, 1, 0]);
        pass(33).await;
        assert_eq!(intervals(&t.pod_creations("db")), [30, 30]);
        assert_eq!(counts(), [3, 3, 2]);

        t.patch(
            STATEFUL_SETS,
            "db",
            &json!({"spec": {"minReadySeconds": 5}}),
        );
        pass(4).await;
        assert_eq!(counts(), [3, 3, 3]);
    });
}

#[test]
fn a_daemon_sets_update_waits_for_min_ready_seconds() {
    simulate(1, async {
        let t = Scenario::start(3).await;
        let counts = || {
            let status = &t.get(DAEMON_SETS, "agent")["status"];
            ["numberReady", "numberAvailable", "numberUnavailable"].map(|field| int(&status[field]))
        };
        let spec = json!({"minReadySeconds": 3600});
        t.create(DAEMON_SETS, &workload("agent", spec));
        pass(10).await;
        assert_eq!(counts(), [3, 0, 3]);
        let sooner = json!({"spec": {"minReadySeconds": 30}});
        t.patch(DAEMON_SETS, "agent", &sooner);
        pass(21).await;
        assert_eq!(counts(), [3, 3, 0]);

        let containers = json!([{"name": "app", "image": "app:2"}]);
        let update = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        t.patch(DAEMON_SETS, "agent", &update);

        pass(29).await;
        assert_eq!(counts(), [3, 2, 1]);
        pass(63).await;
        let updated = t.onsets("pods", |pod| image(pod) == "app:2");
        assert_eq!(intervals(&updated), [30, 30]);
        assert_eq!(counts(), [3, 3, 0]);
    });
}

#[test]
fn a_stalled_rollout_exceeds_its_deadline_after_ten_minutes() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.cluster.nodes.script("", |_| PodState::Unready);
        let is_progressing = || condition(&t.get(DEPLOYMENTS, "web"), "Progressing").is_some();

        t.create(DEPLOYMENTS, &workload("web", json!({})));

        pass(599).await;
        assert!(is_progressing());
        pass(3).await;
        assert!(!is_progressing());
    });
}

#[test]
fn losing_pods_after_a_rollout_costs_availability_but_not_progress() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.create(DEPLOYMENTS, &workload("web", json!({"replicas": 4})));
        pass(5).await;

        for (pod, unready) in t.list("pods").iter().zip(1..=2) {
            let nodes = &t.cluster.nodes;
            let set = nodes.set("default", pod.name(), PodState::Unready).await;
            set.unwrap();
            pass(1).await;
            let web = t.get(DEPLOYMENTS, "web");
            assert_eq!(web["status"]["readyReplicas"], 4 - unready);
            assert_eq!(web["status"]["unavailableReplicas"], unready);
            assert_eq!(condition(&web, "Available").is_some(), unready == 1);
        }

        pass(610).await;
        let web = t.get(DEPLOYMENTS, "web");
        let progressing = condition(&web, "Progressing").unwrap();
        assert_eq!(progressing["reason"], "NewReplicaSetAvailable");
    });
}
