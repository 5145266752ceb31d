//! Pods that keep failing are replaced ever more slowly.

use serde_json::json;
use trimtab_api::Time;
use trimtab_world::{nodes::PodState, simulate};

use super::{manifests::*, scenario::*};
use crate::support::{condition, is_active};

async fn where_every_pod_fails() -> Scenario {
    let t = Scenario::start(1).await;
    t.cluster.nodes.script("", |_| PodState::Exited(1));
    t
}

#[test]
fn a_replica_sets_pod_waits_twice_as_long_each_time_up_to_64_seconds() {
    simulate(1, async {
        let t = where_every_pod_fails().await;

        t.create(REPLICA_SETS, &workload("web", json!({})));

        pass(200).await;
        let waits = intervals(&t.pod_creations("web"));
        assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 64]);
        assert_eq!(t.event("FailedPodBackOff", "")["type"], "Warning");
    });
}

#[test]
fn a_stateful_sets_pod_waits_twice_as_long_each_time_up_to_64_seconds() {
    simulate(1, async {
        let t = where_every_pod_fails().await;

        t.create(STATEFUL_SETS, &workload("db", json!({})));

        pass(200).await;
        let waits = intervals(&t.pod_creations("db"));
        assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 64]);
        assert_eq!(t.event("FailedPodBackOff", "db-0")["type"], "Warning");
    });
}

#[test]
#[ignore = "slow: simulates half an hour"]
fn slow_a_daemon_sets_pod_waits_twice_as_long_each_time_up_to_15_minutes() {
    simulate(1, async {
        let t = where_every_pod_fails().await;

        t.create(DAEMON_SETS, &workload("agent", json!({})));

        pass(1930).await;
        let waits = intervals(&t.pod_creations("agent"));
        assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 900]);
    });
}

#[test]
#[ignore = "slow: simulates 20 minutes"]
fn slow_a_jobs_pod_waits_from_10_seconds_up_to_10_minutes_until_the_backoff_limit() {
    simulate(1, async {
        let t = where_every_pod_fails().await;

        t.create(JOBS, &job("work", json!({"backoffLimit": 7})));

        pass(1240).await;
        let waits = intervals(&t.pod_creations("work"));
        assert_eq!(waits, [10, 20, 40, 80, 160, 320, 600]);
        let job = t.get(JOBS, "work");
        let failed = condition(&job, "Failed").unwrap();
        assert_eq!(failed["reason"], "BackoffLimitExceeded");
    });
}

#[test]
fn a_jobs_replacement_waits_ten_seconds_from_the_end_of_the_container() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.create(JOBS, &job("work", json!({})));
        pass(20).await;
        let first = t.list("pods").remove(0);

        // The kubelet reports the end 6 s late.
        let ended = jiff::Timestamp::from_second(Time::now().unix() - 6).unwrap();
        let failure = PodState::ExitedAt(1, ended);
        let nodes = &t.cluster.nodes;
        nodes.set("default", first.name(), failure).await.unwrap();

        pass(10).await;
        assert_eq!(intervals(&t.pod_creations("work")), [20 - 6 + 10]);
        let status = &t.get(JOBS, "work")["status"];
        assert_eq!([&status["failed"], &status["active"]], [1, 1]);
    });
}

#[test]
fn a_replica_that_keeps_failing_does_not_delay_the_replacement_of_sound_ones() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        t.create(REPLICA_SETS, &workload("web", json!({"replicas": 4})));
        pass(1).await;
        let sound = t.list("pods");
        let names: Vec<_> = sound[..3].iter().map(|pod| pod.name().to_owned()).collect();
        t.cluster.nodes.script("", move |pod| {
            if names.iter().any(|name| name == pod.name()) {
                PodState::Ready
            } else {
                PodState::Exited(1)
            }
        });
        // The fifth failure in a row comes after 7 s, and is followed by a pause of 8 s.
        pass(8).await;
        let made = t.pod_creations("web").len();

        t.cluster.nodes.script("", |_| PodState::Ready);
        for pod in &sound[..3] {
            t.delete("pods", pod.name());
        }

        pass(1).await;
        assert_eq!(t.pod_creations("web").len(), made + 3, "the fourth waits");
        pass(7).await;
        assert_eq!(t.list("pods").iter().filter(|it| is_active(it)).count(), 4);
    });
}
