//! Watches that are held back, requests that the server does not know, and changes of leader.

use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;
use trimtab_world::{Fault, simulate};

use super::{manifests::*, scenario::*};
use crate::support::Replica;

/// One owner of each kind that generates its pods' names: its resource and its name.
const OWNERS: [(&str, &str); 4] = [
    (REPLICA_SETS, "rs"),
    ("replicationcontrollers", "rc"),
    (DAEMON_SETS, "ds"),
    (JOBS, "job"),
];

/// Makes the [`OWNERS`]. On three nodes, each wants three pods.
fn create_owners(t: &Scenario) {
    let objects = [
        workload("rs", json!({"replicas": 3})),
        replication_controller("rc", 3),
        workload("ds", json!({})),
        job("job", json!({"parallelism": 3, "completions": 3})),
    ];
    for ((resource, _), object) in OWNERS.iter().zip(&objects) {
        t.create(resource, object);
    }
}

fn pods_made(t: &Scenario) -> [usize; 4] {
    OWNERS.map(|(_, name)| t.pod_creations(name).len())
}

/// When this replica took or renewed the Lease.
fn renewals(t: &Scenario, replica: &str) -> Vec<Instant> {
    t.times("leases.coordination.k8s.io", |commit| {
        let lease = commit.object();
        lease.name() == Replica::LEASE && lease["spec"]["holderIdentity"] == replica
    })
}

#[test]
fn a_pod_watch_held_for_over_five_minutes_makes_no_second_pod() {
    simulate(1, async {
        let t = Scenario::start(3).await;
        t.connection().lag_watches("pods", Duration::MAX);
        create_owners(&t);

        for round in 0..11 {
            pass(30).await;
            for (resource, name) in OWNERS {
                t.patch(resource, name, &touch(round));
            }
        }

        t.connection().heal();
        pass(5).await;
        assert_eq!(pods_made(&t), [3; 4]);
    });
}

#[test]
fn a_standby_leads_at_once_after_a_stop_and_its_old_cache_makes_no_duplicate() {
    simulate(1, async {
        let mut t = Scenario::start(3).await;
        let standby = t.cluster.start_replica().connection.clone();
        standby.lag_watches("pods", Duration::MAX);
        pass(5).await;
        create_owners(&t);
        pass(5).await;
        // The new leader's own list is slow, too.
        standby.script(|request| {
            let is_of_all_pods = request.verb == "list"
                && request.resource == "pods"
                && request.namespace.is_empty();
            is_of_all_pods.then_some(Fault::Delay(Duration::from_secs(3)))
        });

        let stopped = Instant::now();
        t.cluster.replicas.remove(0).stop().await.unwrap();
        t.patch(REPLICA_SETS, "rs", &json!({"spec": {"replicas": 4}}));

        pass(1).await;
        let took_over = renewals(&t, &t.cluster.replicas[0].name)[0];
        assert_eq!(seconds_between(stopped, took_over), 0);
        assert_eq!(pods_made(&t), [4, 3, 3, 3]);
        standby.heal();
        pass(10).await;
        assert_eq!(pods_made(&t), [4, 3, 3, 3]);
    });
}

#[test]
fn a_standby_writes_nothing_until_15_seconds_after_a_killed_leaders_last_renewal() {
    simulate(1, async {
        let mut t = Scenario::start(1).await;
        let standby = t.cluster.start_replica().name.clone();
        pass(5).await;
        let leader = t.cluster.replicas.remove(0);
        let name = leader.name.clone();

        leader.kill();
        t.create(REPLICA_SETS, &workload("web", json!({})));

        pass(20).await;
        let last_renewal = *renewals(&t, &name).last().unwrap();
        let took_over = renewals(&t, &standby)[0];
        let made = t.pod_creations("web");
        assert_eq!(intervals(&[last_renewal, took_over, made[0]]), [15, 0]);
        assert!(made.len() == 1 && made[0] > took_over);
    });
}

#[test]
fn a_namespace_is_emptied_one_by_one_of_a_kind_whose_server_lacks_deletecollection() {
    for code in [404, 405] {
        simulate(1, async {
            let t = Scenario::start(0).await;
            t.create("namespaces", &named("shop"));
            t.create_in("shop", "secrets", &named("content"));
            let attempts = t.refuse(code, |request| request.verb == "deletecollection");

            t.delete("namespaces", "shop");

            pass(20).await;
            assert!(!attempts.times().is_empty());
            assert!(t.list("secrets").is_empty(), "after a {code}");
            let namespaces = t.list("namespaces");
            assert!(namespaces.iter().all(|it| it.name() != "shop"));
        });
    }
}
