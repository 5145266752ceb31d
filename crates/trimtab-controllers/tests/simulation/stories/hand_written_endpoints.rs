//! A user takes over the Endpoints of a Service that had a selector.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_world::{Fault, simulate};

use super::{manifests::*, scenario::*};
use crate::support::text;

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
fn an_edited_address_stays_though_it_still_names_its_pod() {
    simulate(1, async {
        let t = start(2).await;
        let mut subsets = t.get("endpoints", "web")["subsets"].clone();
        subsets[0]["addresses"][0]["ip"] = "192.0.2.1".into();

        t.patch("endpoints", "web", &json!({"subsets": subsets}));
        pass(2).await;
        remove_selector(&t);

        pass(60).await;
        assert_eq!(addresses(&t)[0]["ip"], "192.0.2.1");
    });
}

#[test]
fn a_pod_leaves_though_the_service_cannot_be_read() {
    simulate(1, async {
        let t = start(2).await;
        t.connection().script(|request| {
            let is_hit = request.resource == "services" && request.verb != "watch";
            is_hit.then_some(Fault::Refuse(500))
        });
        let mut subsets = t.get("endpoints", "web")["subsets"].clone();
        let listed = subsets[0]["addresses"].as_array_mut().unwrap();
        listed.push(by_hand()[0].clone());
        t.patch("endpoints", "web", &json!({"subsets": subsets}));
        pass(10).await;
        assert_eq!(addresses(&t).as_array().map(Vec::len), Some(3));

        t.delete("pods", "web-0");

        pass(1).await;
        assert_eq!(addresses(&t).as_array().map(Vec::len), Some(1));
    });
}

#[test]
fn a_slice_that_is_deleted_as_the_selector_goes_is_not_made_again() {
    const SLICES: &str = "endpointslices.discovery.k8s.io";
    simulate(1, async {
        let t = start(2).await;
        let ours = |t: &Scenario| {
            let all = t.list(SLICES).into_iter();
            let names = all.map(|slice| text(&slice["metadata"]["name"]).to_owned());
            let mut ours = names.filter(|name| name.starts_with("web-"));
            ours.next()
        };
        t.delete(SLICES, &ours(&t).unwrap());
        pass(2).await;
        let made_again = ours(&t).unwrap();

        t.delete(SLICES, &made_again);
        tokio::time::sleep(Duration::from_millis(500)).await;
        t.patch("services", "web", &json!({"spec": {"selector": null}}));
        t.delete("endpoints", "web");

        pass(60).await;
        assert_eq!(ours(&t), None);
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
