//! The order in which a namespace is emptied, and deletes of its content that land late.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use trimtab_controllers::features::Features;
use trimtab_world::{Fault, simulate};

use super::{manifests::*, scenario::*};
use crate::support::Settings;

fn create_shop(t: &Scenario) {
    t.create("namespaces", &named("shop"));
    t.create_in("shop", "secrets", &named("content"));
}

/// Deletes the namespace `shop`, whose first delete of Secrets meets `fault`. Returns just after.
async fn delete_shop_under(t: &Scenario, fault: Fault) {
    let mut fault = Some(fault);
    t.connection().script(move |request| {
        fault.take_if(|_| request.verb == "deletecollection" && request.resource == "secrets")
    });
    t.delete("namespaces", "shop");
    pass(6).await;
}

/// Makes the namespace anew as soon as it has gone, and says how long that took.
async fn create_shop_again(t: &Scenario) -> u64 {
    let began = Instant::now();
    while t.list("namespaces").iter().any(|it| it.name() == "shop") {
        assert!(began.elapsed().as_secs() < 120, "the namespace stays");
        pass(1).await;
    }
    create_shop(t);
    seconds_between(began, Instant::now())
}

#[test]
fn a_late_delete_of_a_namespaces_content_cannot_reach_a_new_namespace() {
    let late = Fault::LandLate(Duration::from_secs(30));
    // A 500 may come from a server that is still working on the request, and a 403 cannot.
    for (fault, stays) in [
        (late, 32..=36),
        (Fault::LoseReply, 32..=36),
        (Fault::Refuse(500), 32..=36),
        (Fault::Refuse(403), 0..=2),
    ] {
        simulate(1, async {
            let t = Scenario::start(0).await;
            create_shop(&t);
            delete_shop_under(&t, fault.clone()).await;

            let took = create_shop_again(&t).await;

            assert_within(took, stays, &format!("under {fault:?} the namespace went"));
            pass(60).await;
            assert_eq!(t.list("secrets").len(), 1, "{fault:?}");
        });
    }
}

#[test]
fn a_late_delete_of_a_crashed_leader_cannot_reach_a_new_namespace() {
    simulate(1, async {
        let mut t = Scenario::start(0).await;
        t.cluster.start_replica();
        create_shop(&t);
        delete_shop_under(&t, Fault::LandLate(Duration::from_secs(33))).await;

        t.cluster.replicas.remove(0).kill();

        create_shop_again(&t).await;
        pass(60).await;
        assert_eq!(t.list("secrets").len(), 1);
    });
}

#[test]
fn a_deletion_that_begins_after_a_takeover_does_not_wait_for_the_old_leader() {
    simulate(1, async {
        let mut t = Scenario::start(0).await;
        t.cluster.start_replica();
        create_shop(&t);
        pass(5).await;
        t.cluster.replicas.remove(0).kill();
        pass(18).await;

        t.delete("namespaces", "shop");

        assert_within(create_shop_again(&t).await, 4..=8, "the namespace went");
    });
}

#[test]
fn other_content_waits_for_the_pods_only_if_deletion_is_ordered() {
    for (ordered_namespace_deletion, secrets_left) in [(true, 1), (false, 0)] {
        simulate(1, async {
            let features = Features {
                ordered_namespace_deletion,
                ..Features::of(33)
            };
            let settings = Settings {
                features,
                ..Settings::default()
            };
            let t = Scenario::start_with(0, settings).await;
            create_shop(&t);
            pass(1).await;
            let held = json!({
                "metadata": {"name": "held", "finalizers": ["example.com/hold"]},
                "spec": {"containers": [{"name": "app", "image": "app:1"}]},
            });
            t.create_in("shop", "pods", &held);

            t.delete("namespaces", "shop");

            pass(20).await;
            assert!(t.get("pods", "held").is_deleting());
            assert_eq!(t.list("secrets").len(), secrets_left);
        });
    }
}
