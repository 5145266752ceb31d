//! What reaches the server when notices come faster than it takes them.

use std::{iter::repeat, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::Value;
use trimtab_api::Uid;
use trimtab_world::{Fault, RequestInfo, simulate};

use super::{Notice, Subject};
use crate::{
    test_cluster::{TestCluster, key, pass},
    view::Typed,
};

fn about(name: &str) -> Subject {
    Subject::named(&ConfigMap::kind(), key(name), Uid::default())
}

/// A slow server, for which many events about other objects wait already.
async fn congested() -> TestCluster {
    let t = TestCluster::start(&[]).await;
    let slow = Fault::Delay(Duration::from_millis(100));
    t.intercept(RequestInfo::is_write, repeat(slow));
    for number in 0..50 {
        let other = about(&format!("other-{number}"));
        t.client.record(Notice::normal(other, "Made", "Made it"));
    }
    t
}

/// The events about the object `web`, as their reason, count and message, in order.
async fn stored(t: &TestCluster) -> Vec<String> {
    pass(60).await;
    let events = t.server.list("/api/v1/namespaces/default/events");
    let events = events.expect("a list");
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let mut lines: Vec<_> = events
        .iter()
        .filter(|event| event["involvedObject"]["name"] == "web")
        .map(|it| {
            format!(
                "{} x{} {}",
                text(&it["reason"]),
                it["count"],
                text(&it["message"])
            )
        })
        .collect();
    lines.sort();
    lines
}

#[test]
fn a_short_burst_is_one_event_for_each_notice() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        for message in ["a", "b", "c"] {
            t.client
                .record(Notice::normal(about("web"), "Made", message));
        }
        assert_eq!(stored(&t).await, ["Made x1 a", "Made x1 b", "Made x1 c"]);
    });
}

#[test]
fn behind_a_long_queue_the_normal_notices_of_one_reason_share_an_event() {
    simulate(1, async {
        let t = congested().await;
        for message in ["a", "b"] {
            t.client
                .record(Notice::normal(about("web"), "Made", message));
            t.client
                .record(Notice::normal(about("web"), "Removed", message));
            t.client
                .record(Notice::warning(about("web"), "Failed", message));
        }
        assert_eq!(
            stored(&t).await,
            [
                "Failed x1 a",
                "Failed x1 b",
                "Made x1 a; b",
                "Removed x1 a; b"
            ]
        );
    });
}

#[test]
fn behind_a_long_queue_a_repeat_still_raises_a_count() {
    simulate(1, async {
        let t = congested().await;
        for _ in 0..3 {
            t.client.record(Notice::normal(about("web"), "Made", "a"));
        }
        assert_eq!(stored(&t).await, ["Made x3 a"]);
    });
}

#[test]
fn a_later_flood_does_not_cost_a_waiting_notice_its_event() {
    simulate(1, async {
        let t = congested().await;
        t.client.record(Notice::normal(about("web"), "Made", "a"));
        for _ in 0..40 {
            t.client.record(Notice::normal(about("web"), "Seen", "b"));
        }
        assert_eq!(stored(&t).await, ["Made x1 a", "Seen x40 b"]);
    });
}

#[test]
fn a_shared_event_stays_short_and_loses_no_message() {
    simulate(1, async {
        let t = congested().await;
        let messages = ["a", "b", "c", "d"].map(|letter| letter.repeat(400));
        for message in &messages {
            t.client
                .record(Notice::normal(about("web"), "Made", message));
        }
        let [a, b, c, d] = messages;
        let expected = [format!("Made x1 {a}; {b}"), format!("Made x1 {c}; {d}")];
        assert_eq!(stored(&t).await, expected);
    });
}
