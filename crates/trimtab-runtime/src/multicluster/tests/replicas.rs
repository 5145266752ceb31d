//! How replicas share clusters out.

use std::{ops::RangeInclusive, time::Duration};

use serde_json::Value;
use trimtab_world::{Fault, simulate};

use super::*;
use crate::{Error, manager::Runnable};

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases";

#[test]
fn a_hundred_clusters_are_shared_evenly_as_replicas_come_die_and_leave() {
    simulate(1, async {
        let world = World::new("hundred", 100);
        let first = world.join("first").await;
        let second = world.join("second").await;
        pass(5).await;
        assert_eq!((world.shares(), world.take_starts()), (vec![50, 50], 100));
        assert_eq!(world.unstamped("a"), NONE);

        let third = world.join("third").await;
        pass(6).await;
        assert_eq!(world.shares(), [33, 33, 34]);
        assert_eq!(world.take_starts(), 33, "only the newcomer's share moves");
        let is_cached = |line: &&String| line.starts_with("trimtab_cache_objects");
        let ready = third.states().into_iter();
        assert_eq!(ready.filter(|it| *it == MemberState::Ready).count(), 33);
        third.series("hundred");
        first.series("hundred");
        let series = second.series("hundred");
        assert_eq!(series.iter().filter(is_cached).count(), 100);

        first.connection.kill();
        pass(16).await;
        assert_eq!(world.shares(), [50, 50], "one Lease's time after a death");

        second.leave().await;
        pass(1).await;
        assert_eq!(world.shares(), [100], "at once after a stop");
        world.create_everywhere("b");
        pass(1).await;
        assert_eq!(world.unstamped("b"), NONE);
    });
}

#[test]
#[ignore = "slow: simulates ten minutes of three replicas"]
fn slow_under_faults_no_cluster_runs_twice_and_afterwards_the_shares_are_even_and_stay() {
    share_under_faults(1..=4);
}

#[test]
#[ignore = "long: as the slow test, under more seeds"]
fn long_under_faults_no_cluster_runs_twice_and_afterwards_the_shares_are_even_and_stay() {
    share_under_faults(5..=40);
}

fn share_under_faults(seeds: RangeInclusive<u64>) {
    for seed in seeds {
        simulate(seed, async {
            let world = World::new("faulty", 6);
            let mut replicas = Vec::new();
            for identity in ["first", "second", "third"] {
                replicas.push(world.join(identity).await);
            }
            for _ in 0..10 {
                let connection = &fastrand::choice(&replicas).unwrap().connection;
                let delay = Duration::from_secs(fastrand::u64(1..20));
                let faults = [Fault::LoseReply, Fault::LandLate(delay), Fault::Refuse(503)];
                match fastrand::usize(..7) {
                    0 => connection.lag_watches("leases", delay),
                    1 => connection.silence_connections(),
                    2 | 3 => connection.heal(),
                    other => connection.script(move |it| {
                        (it.is_write() && fastrand::u8(..4) > 0).then(|| faults[other - 4].clone())
                    }),
                }
                pass(fastrand::u64(1..15)).await;
            }
            for replica in &replicas {
                replica.connection.heal();
            }
            pass(60).await;
            assert_eq!(world.shares(), [2, 2, 2], "seed {seed}");
            world.take_starts();
            pass(20).await;
            assert_eq!(world.take_starts(), 0, "seed {seed}");
        });
    }
}

#[test]
fn no_cluster_is_given_up_for_a_replica_that_does_not_know_it() {
    simulate(1, async {
        let world = World::new("lagging", 4);
        let _first = world.join("first").await;
        let second = world.join("second").await;
        second.clusters.retain(|_| false);
        pass(30).await;
        assert_eq!((world.shares(), world.take_starts()), (vec![4], 4));

        world.insert_all(&second);
        pass(3).await;
        assert_eq!(world.shares(), [2, 2]);
    });
}

#[test]
fn a_cluster_that_runs_on_its_last_good_configuration_stays_and_the_others_move() {
    simulate(1, async {
        let world = World::new("pinned", 5);
        let first = world.join("first").await;
        pass(5).await;
        let second = world.join("second").await;
        second.clusters.remove("pinned-0");
        for replica in [&first, &second] {
            let error = Error::Config("it is damaged".into());
            replica.clusters.insert("pinned-0", 2, Err(error));
        }
        pass(10).await;

        assert_eq!(world.shares(), [2, 3]);
        assert_eq!(first.states()[0], MemberState::Ready);
        assert_eq!(second.states()[0], MemberState::Invalid);
    });
}

#[test]
fn a_replica_whose_watch_shows_nothing_still_takes_over() {
    simulate(1, async {
        let world = World::new("blind", 2);
        let first = world.join("first").await;
        let second = world.join("second").await;
        pass(5).await;
        second.connection.lag_watches("leases", Duration::MAX);
        first.connection.kill();
        pass(45).await;
        assert_eq!(world.shares(), [2]);
    });
}

#[test]
fn a_lease_that_is_deleted_under_its_holder_moves_no_cluster() {
    simulate(1, async {
        let world = World::new("deleted", 4);
        let _replicas = [world.join("first").await, world.join("second").await];
        pass(5).await;
        world.take_starts();
        for name in world.lease_names() {
            let path = format!("{LEASES}/{name}");
            world.management.delete(&path, &Value::Null).unwrap();
        }
        pass(20).await;
        assert_eq!((world.shares(), world.take_starts()), (vec![2, 2], 0));
    });
}

#[test]
fn a_cluster_with_a_write_of_unknown_outcome_waits_for_its_lease_to_expire() {
    simulate(1, async {
        let world = World::new("unsettled", 1);
        let first = world.join("first").await;
        let connection = world.insert(&first, "unsettled-0", 2);
        connection.script(|it| it.is_write().then_some(Fault::Refuse(504)));
        pass(5).await;
        let _second = world.join("second").await;
        pass(5).await;

        first.leave().await;
        pass(10).await;
        assert_eq!(world.shares(), [0; 0]);
        pass(6).await;
        assert_eq!(world.shares(), [1]);
    });
}

#[test]
fn a_stop_takes_one_grace_period_in_all_and_holds_up_only_the_member_that_is_slow() {
    simulate(1, async {
        let world = World::new("slow", 2);
        let endless = |_: Stop| std::future::pending::<Result<(), Failure>>();
        let set_up = move |member: &mut Manager| {
            if member.cluster().name() == "slow-0" {
                member.add("endless", endless);
                member.add("endless-on-standby", EndlessOnStandby);
            }
            Ok(())
        };
        let set_up_own = |manager: &mut Manager| {
            manager.add("endless", endless);
        };
        let first = world.start_with(Some("first"), set_up_own, set_up).await;
        world.insert_all(&first);
        pass(5).await;
        let second = world.join("second").await;
        // Replicas that know different clusters leave their shares as they are.
        second.clusters.insert("slow-2", 1, Ok(Config::offline()));
        pass(5).await;
        let is_taken = |name| world.usage.lock().running.contains_key(name);
        assert_eq!(["slow-0", "slow-1"].map(is_taken), [false, false]);

        first.stop.cancel();
        pass(5).await;
        assert_eq!(["slow-0", "slow-1"].map(is_taken), [false, true]);
        pass(26).await;
        assert!(first.task.is_finished());
        pass(10).await;
        assert!(!is_taken("slow-0"), "its Lease has to expire");
        pass(10).await;
        assert!(is_taken("slow-0"));
    });
}

struct EndlessOnStandby;

impl Runnable for EndlessOnStandby {
    async fn run(&self, _: Stop) -> Result<(), Failure> {
        std::future::pending().await
    }

    fn needs_leadership(&self) -> bool {
        false
    }
}

#[test]
fn the_leases_of_what_is_gone_are_deleted() {
    simulate(1, async {
        let world = World::new("swept", 2);
        let first = world.join("first").await;
        let second = world.join("second").await;
        pass(5).await;
        first.clusters.remove("swept-1");
        second.connection.kill();
        pass(110).await;

        let expected = [
            "operator",
            "operator.cluster.swept-0",
            "operator.replica.first",
        ];
        assert_eq!(world.lease_names(), expected);
    });
}

#[test]
fn the_role_has_the_leases_and_the_providers_rules() {
    let options = Options {
        election: Some(Election::new(key("operator"))),
        ..Options::default()
    };
    let mut manager = Manager::offline(options).unwrap();
    let secrets = crate::multicluster::Secrets::new("fleet");
    manager.add_provider(secrets.clone(), Default::default(), |_| Ok(()));
    let roles = crate::rbac::roles(&manager.permissions().unwrap(), &key("operator"));
    let roles = Value::from(roles).to_string();
    for word in ["\"fleet\"", "secrets", "leases", "delete"] {
        assert!(roles.contains(word), "{word}: {roles}");
    }
    assert!(!roles.contains("ClusterRole"), "{roles}");

    manager.add_provider(secrets, Default::default(), |_| Ok(()));
    let mistake = manager.permissions().unwrap_err().to_string();
    assert_eq!(mistake, "a manager can have only one provider");
}
