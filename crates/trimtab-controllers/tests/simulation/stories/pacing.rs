//! How fast the manager writes.

use std::time::Duration;

use serde_json::json;
use tokio::time::sleep;
use trimtab_runtime::client::RateLimit;
use trimtab_world::{Fault, nodes::PodState, simulate};

use super::{manifests::*, scenario::*};
use crate::support::Settings;

#[test]
fn the_rate_limit_holds_for_each_controller_by_itself() {
    simulate(1, async {
        let settings = Settings {
            rate_limit: RateLimit::Fixed { qps: 2.0, burst: 5 },
            ..Settings::default()
        };
        let t = Scenario::start_with(1, settings).await;
        t.create(REPLICA_SETS, &workload("many", json!({"replicas": 400})));
        pass(20).await;

        t.create("replicationcontrollers", &replication_controller("few", 1));

        pass(1).await;
        assert_eq!(t.pod_creations("few").len(), 1);
        let made = t.pod_creations("many").len();
        assert!((10..=5 + 2 * 21).contains(&made), "{made} pods in 21 s");
    });
}

/// A cluster with the Deployment `shop`, in which many removals of endpoints take 20 s from now on.
async fn with_slow_removals() -> Scenario {
    let t = Scenario::start(1).await;
    t.create(DEPLOYMENTS, &workload("shop", json!({"replicas": 4})));
    t.create("pods", &pod_on("web", &t.cluster.nodes.names()[0]));
    for number in 0..8 {
        let mut service = named(&format!("web-{number}"));
        service["spec"] = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
        t.create("services", &service);
    }
    pass(10).await;
    t.connection().script(|request| {
        let is_removal = request.verb == "update" && request.resource.starts_with("endpoint");
        is_removal.then_some(Fault::Delay(Duration::from_secs(20)))
    });
    t.delete("pods", "web");
    pass(1).await;
    t
}

fn deleted_shop_pods(t: &Scenario) -> usize {
    let deletions = t.onsets("pods", |pod| {
        pod["metadata"]["labels"]["app"] == "shop" && pod.is_deleting()
    });
    deletions.len()
}

#[test]
fn behind_slow_removals_a_scale_down_waits_a_moment_and_is_then_judged_anew() {
    simulate(1, async {
        let t = with_slow_removals().await;
        let scale = |replicas| json!({"spec": {"replicas": replicas}});

        t.patch(DEPLOYMENTS, "shop", &scale(1));
        sleep(Duration::from_millis(150)).await;
        assert_eq!(deleted_shop_pods(&t), 0);

        t.patch(DEPLOYMENTS, "shop", &scale(3));
        sleep(Duration::from_millis(200)).await;
        assert_eq!(deleted_shop_pods(&t), 1);
    });
}

#[test]
fn behind_slow_removals_a_scale_up_does_not_wait_and_a_rollout_goes_on() {
    simulate(1, async {
        let t = with_slow_removals().await;

        t.patch(DEPLOYMENTS, "shop", &json!({"spec": {"replicas": 5}}));
        sleep(Duration::from_millis(150)).await;
        assert_eq!(t.pod_creations("shop").len(), 5);

        let template = json!({"spec": {"template": touch(1)}});
        t.patch(DEPLOYMENTS, "shop", &template);
        pass(15).await;
        assert_eq!(deleted_shop_pods(&t), 5);
    });
}

#[test]
#[ignore = "slow: makes 520 pods"]
fn slow_a_large_scale_up_reports_status_after_500_pods_at_most_and_makes_none_too_many() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        t.cluster.nodes.script("", |_| PodState::Untouched);

        t.create(REPLICA_SETS, &workload("web", json!({"replicas": 520})));

        pass(60).await;
        let made = t.pod_creations("web");
        let first_status = t.times(REPLICA_SETS, |commit| commit.old.is_some())[0];
        let made_before = made.iter().filter(|time| **time < first_status).count();
        assert!(made_before <= 500, "{made_before} pods in one burst");
        assert_eq!(made.len(), 520);
        assert_eq!(t.get(REPLICA_SETS, "web")["status"]["replicas"], 520);
    });
}
