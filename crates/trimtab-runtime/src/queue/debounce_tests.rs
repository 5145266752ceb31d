//! When a controller that debounces reconciles.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;
use trimtab_world::{Server, simulate};

use crate::{
    Action, Config, Manager, kind,
    test_cluster::{Log, MAPS, named, pass},
};

const QUIET: Duration = Duration::from_secs(3);
const AT_MOST: Duration = Duration::from_secs(10);

/// The seconds at which a key is reconciled, if it changes at these and its first reconcile ends
/// with `first`.
fn reconciles(changes: impl IntoIterator<Item = u64>, first: Action) -> Vec<u64> {
    simulate(1, async {
        let server = Server::new();
        server.create(MAPS, &named("a")).unwrap();
        let config = Config::from_transport(server.connect("test"));
        let mut manager = Manager::new(config, Default::default()).unwrap();
        let start = Instant::now();
        let times = Log::default();
        let log = times.clone();
        manager
            .controller("calm")
            .for_(kind::<ConfigMap>())
            .debounce(QUIET, AT_MOST)
            .reconcile(move |_, _| {
                let second = start.elapsed().as_secs();
                log.push(second);
                std::future::ready(Ok(if second == 0 { first } else { Action::Done }))
            });
        let story = async {
            for second in changes {
                tokio::time::sleep_until(start + Duration::from_secs(second)).await;
                let change = serde_json::json!({"data": {"at": second.to_string()}});
                server.patch(&format!("{MAPS}/a"), &change).unwrap();
            }
            pass(60).await;
        };
        let running = tokio::spawn(manager.run_until(std::future::pending()));
        story.await;
        running.abort();
        times.take()
    })
}

#[test]
fn a_burst_costs_one_reconcile_and_start_up_is_not_delayed() {
    assert_eq!(reconciles([5, 6, 8, 20], Action::Done), [0, 11, 23]);
}

#[test]
fn constant_events_do_not_starve_a_key() {
    let changes = [5, 7, 9, 11, 13, 14, 16, 17];
    assert_eq!(reconciles(changes, Action::Done), [0, 15, 20]);
}

#[test]
fn a_requeue_is_not_delayed_and_covers_the_events_before_it() {
    let requeue = Action::RequeueAfter(Duration::from_secs(7));
    assert_eq!(reconciles([5, 6], requeue), [0, 7]);
}

#[test]
fn times_in_the_wrong_order_stop_the_start() {
    simulate(1, async {
        let config = Config::from_transport(Server::new().connect("test"));
        let mut manager = Manager::new(config, Default::default()).unwrap();
        let _ = manager.controller("calm").debounce(AT_MOST, QUIET);
        let error = manager.run_until(pass(1)).await.unwrap_err();
        assert!(error.to_string().contains("the shorter time first"));
    });
}
