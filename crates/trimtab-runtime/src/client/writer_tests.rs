//! The rules that every write obeys.

use std::{iter::repeat, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use serde_json::json;
use tokio::time::{Instant, timeout};
use trimtab_world::{Fault, RequestInfo, simulate};

use crate::{
    Error,
    clock::BootInstant,
    gate::Leadership,
    test_cluster::{TestCluster, config_map, key, pass},
};

#[test]
fn no_write_leaves_without_leadership_unless_its_client_needs_none() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        t.cluster.gate().set_leadership(Leadership::Lacking);

        let refused = t.client.create(&config_map("a")).await;
        let exempt = t.client.without_leadership();
        exempt.create(&config_map("b")).await.unwrap();

        assert!(matches!(refused, Err(Error::NotLeader)));
        assert_eq!(t.stored_names(), ["b"]);
    });
}

#[test]
fn a_write_that_was_turned_away_is_sent_again_only_while_the_leadership_lasts() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let until = BootInstant::now() + Duration::from_millis(2500);
        t.cluster.gate().set_leadership(Leadership::Until(until));
        // Each of these asks for a pause of a second.
        let attempts = t.intercept(RequestInfo::is_write, repeat(Fault::Refuse(429)));

        let result = t.client.create(&config_map("a")).await;

        assert!(matches!(result, Err(Error::NotLeader)));
        assert_eq!(attempts.take().len(), 3);
        assert!(t.cluster.gate().is_settled());
    });
}

#[test]
fn a_write_whose_reply_is_lost_is_not_sent_again_but_read_back() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        t.connection.lag_watches("", Duration::MAX);
        let attempts = t.intercept(RequestInfo::is_write, [Fault::LoseReply]);

        let error = t.client.create(&config_map("a")).await.unwrap_err();

        assert!(error.is_outcome_unknown());
        assert_eq!(attempts.take().len(), 1);
        assert_eq!(t.cached_names(), ["a"]);
    });
}

#[test]
fn a_refusal_is_settled_at_once_and_a_5xx_only_after_the_write_timeout() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let gate = t.cluster.gate();
        let faults = [Fault::Refuse(403), Fault::Refuse(504)];
        t.intercept(RequestInfo::is_write, faults);

        t.client.create(&config_map("a")).await.unwrap_err();
        assert!(gate.is_settled());

        t.client.create(&config_map("a")).await.unwrap_err();
        pass(33).await;
        assert!(!gate.is_settled());
        pass(1).await;
        assert!(gate.is_settled());
    });
}

#[test]
fn a_write_that_is_cancelled_in_flight_has_an_unknown_outcome() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let delay = Fault::Delay(Duration::from_secs(5));
        t.intercept(RequestInfo::is_write, [delay]);

        let map = config_map("a");
        let cancelled = timeout(Duration::from_secs(1), t.client.create(&map)).await;

        assert!(cancelled.is_err() && !t.cluster.gate().is_settled());
        pass(34).await;
        assert!(t.cluster.gate().is_settled());
    });
}

#[test]
fn a_write_waits_for_an_earlier_one_to_its_object_and_for_no_other() {
    simulate(1, async {
        let t = TestCluster::start(&["a", "b"]).await;
        let delay = Fault::Delay(Duration::from_secs(5));
        t.intercept(RequestInfo::is_write, [delay]);
        let began = Instant::now();
        let seconds_to_patch = async |name| {
            let patch = Patch::Merge(json!({"data": {"patched": "yes"}}));
            let patched = t.client.patch::<ConfigMap>(&key(name), &patch).await;
            patched.unwrap();
            began.elapsed().as_secs()
        };

        let seconds = futures::future::join_all(["a", "a", "b"].map(&seconds_to_patch)).await;

        assert_eq!(seconds, [5, 5, 0]);
    });
}
