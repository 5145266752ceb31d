//! A user takes over the Endpoints of a Service that had a selector.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_world::simulate;

use super::{manifests::*, scenario::*};

/// A Service that is planned whole, and one that has a ledger.
const SIZES: [usize; 2] = [2, 66];

async fn start(pods: usize) -> Scenario {
    let t = Scenario::start(1).await;
    let spec = json!({"selector": {"app": "web"}, "ports": [{"port": 80}]});
    let service = json!({"metadata": {"name": "web"}, "spec": spec});
    t.create("services", &service);
    for name in 0..pods {
        let mut pod = template("web");
        pod["metadata"]["name"] = format!("web-{name}").into();
        t.create("pods", &pod);
    }
    pass(10).await;
    assert_eq!(addresses(&t).as_array().map(Vec::len), Some(pods));
    t
}

fn by_hand() -> Value {
    json!([{"ip": "192.0.2.1"}])
}

fn write_by_hand(t: &Scenario) {
    let subset = json!({"addresses": by_hand(), "ports": [{"port": 80, "protocol": "TCP"}]});
    t.patch("endpoints", "web", &json!({"subsets": [subset]}));
}

fn remove_selector(t: &Scenario) {
    t.patch("services", "web", &json!({"spec": {"selector": null}}));
}

fn addresses(t: &Scenario) -> Value {
    t.get("endpoints", "web")["subsets"][0]["addresses"].clone()
}

#[test]
fn addresses_stay_though_the_removal_of_the_selector_is_seen_late() {
    for pods in SIZES {
        simulate(1, async {
            let t = start(pods).await;
            let lag = Duration::from_secs(20);
            t.connection().lag_watches("services", lag);

            remove_selector(&t);
            write_by_hand(&t);

            pass(60).await;
            assert_eq!(addresses(&t), by_hand(), "of {pods} pods");
        });
    }
}

#[test]
fn addresses_stay_if_they_come_just_before_the_removal_of_the_selector() {
    simulate(1, async {
        let t = start(2).await;

        write_by_hand(&t);
        pass(2).await;
        remove_selector(&t);

        pass(60).await;
        assert_eq!(addresses(&t), by_hand());
    });
}

#[test]
fn addresses_are_replaced_if_the_selector_stays() {
    for pods in SIZES {
        simulate(1, async {
            let t = start(pods).await;

            write_by_hand(&t);

            pass(6).await;
            assert_eq!(addresses(&t).as_array().map(Vec::len), Some(pods));
        });
    }
}
