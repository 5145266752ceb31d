//! What a denied watch does to the manager's probes.

use trimtab_runtime::manager::Checked;
use trimtab_world::simulate;

use super::scenario::*;

fn failing(checks: Vec<Checked>) -> Vec<String> {
    let failed = checks.into_iter().filter(|check| check.failure.is_some());
    failed.map(|check| check.name).collect()
}

#[test]
fn only_a_kind_that_a_controller_needs_fails_readiness_and_none_fails_health() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        let monitor = &t.cluster.replicas[0].monitor;
        // Only the garbage collector and the quota controller watch pod templates.
        for (resource, expected) in [("podtemplates", &[][..]), ("pods", &["informer-access"])] {
            let attempts = t.refuse(403, move |it| it.resource == resource && !it.is_write());
            t.connection().cut_watches();
            pass(60).await;
            assert!(attempts.times().len() > 3, "{resource} is watched");
            assert_eq!(failing(monitor.readiness()), expected);
            assert_eq!(failing(monitor.health()), [""; 0]);

            t.connection().heal();
            pass(16).await;
            assert_eq!(failing(monitor.readiness()), [""; 0]);
        }
    });
}
