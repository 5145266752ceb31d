//! Quotas in a namespace that is large enough for running sums of its pods to be kept.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_world::{Fault, simulate};

use super::{manifests::*, scenario::*};

const QUOTAS: &str = "resourcequotas";

fn quota(name: &str, hard: Value) -> Value {
    json!({"metadata": {"name": name}, "spec": {"hard": hard}})
}

fn create_pods(t: &Scenario, names: std::ops::Range<usize>) {
    for name in names {
        let mut pod = template("web");
        pod["metadata"]["name"] = format!("web-{name}").into();
        pod["spec"]["containers"][0]["resources"] = json!({"requests": {"memory": "512Mi"}});
        t.create("pods", &pod);
    }
}

fn used(t: &Scenario, quota: &str) -> Value {
    t.get(QUOTAS, quota)["status"]["used"].clone()
}

#[test]
fn the_quotas_of_a_large_namespace_come_right_whatever_fails() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        t.create(QUOTAS, &quota("number", json!({"pods": "99"})));
        t.create(QUOTAS, &quota("size", json!({"memory": "99Gi"})));
        pass(5).await;
        create_pods(&t, 0..40);
        t.delete("pods", "web-0");
        pass(1).await;
        assert_eq!(used(&t, "size"), json!({"memory": "19968Mi"}));

        let mut writes = 0;
        t.connection().script(move |request| {
            let faults = [Some(Fault::LoseReply), Some(Fault::Refuse(500)), None];
            let is_hit = request.resource == QUOTAS && request.verb == "update";
            writes += usize::from(is_hit);
            faults[writes % 3].clone().filter(|_| is_hit)
        });
        t.connection().lag_watches("pods", Duration::from_secs(2));
        for round in 0..6 {
            create_pods(&t, 40 + round..41 + round);
            t.delete("pods", &format!("web-{}", 1 + 2 * round));
            t.delete("pods", &format!("web-{}", 2 + 2 * round));
            if round == 3 {
                t.connection().cut_watches();
            }
            pass(1).await;
        }
        t.patch(
            "pods",
            "web-20/status",
            &json!({"status": {"phase": "Failed"}}),
        );
        t.connection().heal();

        pass(20).await;
        assert_eq!(used(&t, "number"), json!({"pods": "32"}));
        assert_eq!(used(&t, "size"), json!({"memory": "16Gi"}));
    });
}

#[test]
fn a_charge_for_a_failed_create_is_corrected_when_any_pod_goes() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        create_pods(&t, 0..40);
        t.create(QUOTAS, &quota("cpu", json!({"limits.cpu": "9"})));
        pass(10).await;
        let charged = json!({"limits.cpu": "2"});
        t.patch(QUOTAS, "cpu/status", &json!({"status": {"used": charged}}));
        pass(10).await;
        assert_eq!(used(&t, "cpu"), charged, "its pod may be on its way");

        t.delete("pods", "web-0");

        pass(1).await;
        assert_eq!(used(&t, "cpu"), json!({"limits.cpu": "0"}));
    });
}

#[test]
fn a_charge_that_a_count_gave_away_is_restored_when_any_pod_goes() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        create_pods(&t, 0..40);
        let hard = json!({"limits.cpu": "9", "count/secrets": "9"});
        t.create(QUOTAS, &quota("mixed", hard));
        pass(10).await;
        t.connection()
            .lag_watches("secrets", Duration::from_secs(8));
        t.create("secrets", &json!({"metadata": {"name": "late"}}));
        pass(1).await;
        t.delete("pods", "web-0");
        pass(10).await;
        assert_eq!(used(&t, "mixed")["count/secrets"], "0", "it came too late");

        t.delete("pods", "web-1");

        pass(1).await;
        assert_eq!(used(&t, "mixed")["count/secrets"], "1");
    });
}
