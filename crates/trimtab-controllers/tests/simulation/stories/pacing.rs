//! How fast the manager writes.

use serde_json::json;
use trimtab_runtime::client::RateLimit;
use trimtab_world::{nodes::PodState, simulate};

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
