//! What becomes of the amounts that admission charges to a quota before an object exists.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_world::{
    Fault,
    nodes::{PodState, Shutdown},
    simulate,
};

use super::{manifests::*, scenario::*};

const QUOTAS: &str = "resourcequotas";

fn create_quota(t: &Scenario) {
    let spec = json!({"hard": {"pods": "9"}});
    let quota = json!({"metadata": {"name": "team"}, "spec": spec});
    t.create(QUOTAS, &quota);
}

fn create_pod(t: &Scenario, name: &str) {
    let mut pod = template("web");
    pod["metadata"]["name"] = name.into();
    t.create("pods", &pod);
}

/// As admission does for a pod that is yet to be stored.
fn charge(t: &Scenario, total: &str) {
    let status = json!({"status": {"used": {"pods": total}}});
    t.patch(QUOTAS, "team/status", &status);
}

fn used(t: &Scenario) -> Value {
    t.get(QUOTAS, "team")["status"]["used"]["pods"].clone()
}

#[test]
fn a_charge_to_a_new_quota_stays_until_the_period_ends() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        create_quota(&t);
        pass(2).await;

        charge(&t, "1");

        pass(297).await;
        assert_eq!(used(&t), "1");
        pass(5).await;
        assert_eq!(used(&t), "0");
    });
}

#[test]
fn a_charge_that_follows_a_deletion_stays() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        create_pod(&t, "old");
        create_quota(&t);
        pass(10).await;
        t.delete("pods", "old");
        pass(2).await;
        assert_eq!(used(&t), "0");

        charge(&t, "1");

        pass(60).await;
        assert_eq!(used(&t), "1");
    });
}

/// A pod that its node does not stop, and whose grace period ends in 30 s.
async fn start_with_a_terminating_pod() -> Scenario {
    let t = Scenario::start(1).await;
    create_pod(&t, "old");
    create_quota(&t);
    pass(10).await;
    t.cluster.nodes.script_shutdown("", |_| Shutdown::Hold);
    t.delete("pods", "old");
    t
}

#[test]
fn a_charge_outlasts_the_grace_period_of_a_pod_that_went_in_time() {
    simulate(1, async {
        let t = start_with_a_terminating_pod().await;
        pass(5).await;
        let path = "/api/v1/namespaces/default/pods/old";
        let at_once = json!({"gracePeriodSeconds": 0});
        t.cluster.server.delete(path, &at_once).unwrap();
        pass(5).await;
        assert_eq!(used(&t), "0");

        charge(&t, "1");

        pass(120).await;
        assert_eq!(used(&t), "1");
    });
}

#[test]
fn a_pod_that_outstays_its_deletion_is_given_back_on_time() {
    simulate(1, async {
        let t = start_with_a_terminating_pod().await;
        pass(5).await;
        assert_eq!(used(&t), "1");

        pass(60).await;
        assert_eq!(used(&t), "0");
    });
}

#[test]
fn a_count_that_met_a_conflict_still_lowers() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        create_quota(&t);
        pass(10).await;
        t.connection().lag_watches(QUOTAS, Duration::from_secs(5));
        create_pod(&t, "stays");
        create_pod(&t, "goes");
        assert_eq!(used(&t), "2");

        t.delete("pods", "goes");

        pass(10).await;
        assert_eq!(used(&t), "1");
    });
}

#[test]
fn a_pod_that_starts_corrects_the_charge_for_a_failed_create_once_that_is_old() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.cluster.nodes.script("", |_| PodState::Untouched);
        create_quota(&t);
        pass(10).await;
        create_pod(&t, "web");
        pass(10).await;
        charge(&t, "2");
        pass(1).await;

        let granted = json!({"name": "app", "resources": {"requests": {"cpu": "0"}}});
        let started = json!({"status": {"containerStatuses": [granted]}});
        t.patch("pods", "web/status", &started);

        pass(1).await;
        assert_eq!(used(&t), "2");
        pass(2).await;
        assert_eq!(used(&t), "1");
    });
}

#[test]
fn a_pod_that_the_first_count_missed_is_added() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        t.connection().lag_watches("pods", Duration::from_secs(2));
        create_pod(&t, "late");
        create_quota(&t);
        pass(1).await;
        assert_eq!(used(&t), "0");

        pass(3).await;
        assert_eq!(used(&t), "1");
    });
}

#[test]
fn what_is_given_back_is_written_however_long_that_fails() {
    for code in [409, 500] {
        simulate(1, async {
            let t = Scenario::start(0).await;
            create_pod(&t, "old");
            create_quota(&t);
            pass(10).await;
            t.connection().script(move |request| {
                let is_hit = request.resource == QUOTAS && request.verb == "update";
                is_hit.then_some(Fault::Refuse(code))
            });
            t.delete("pods", "old");
            pass(30).await;
            assert_eq!(used(&t), "1");

            t.connection().heal();

            pass(4).await;
            assert_eq!(used(&t), "0", "after {code}");
        });
    }
}
