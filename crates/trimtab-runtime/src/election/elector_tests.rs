//! Candidates for one Lease, with the default timings: it lasts 15 s, and is renewed every 2 s.

use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout};
use trimtab_api::Time;
use trimtab_world::{Connection, Fault, Server, simulate};

use super::{Election, Elector, Versions};
use crate::{
    Cluster,
    gate::Leadership,
    test_cluster::{cluster_on, key, pass},
};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/default/leases/leader";

struct Candidate {
    connection: Connection,
    cluster: Cluster,
    elector: Elector,
}

impl Candidate {
    fn new(server: &Server, name: &str) -> Self {
        Self::with(server, name, None)
    }

    fn coordinated(server: &Server, name: &str) -> Self {
        let versions = Versions {
            binary: "1.0.0".into(),
            emulation: "1.0.0".into(),
        };
        Self::with(server, name, Some(versions))
    }

    fn with(server: &Server, name: &str, coordinated: Option<Versions>) -> Self {
        let connection = server.connect(name);
        let cluster = cluster_on(&connection);
        cluster.gate().set_leadership(Leadership::Lacking);
        let mut election = Election::new(key("leader"));
        election.identity = name.into();
        election.coordinated = coordinated;
        Self {
            elector: Elector::new(election, cluster.clone()),
            connection,
            cluster,
        }
    }

    async fn leading(server: &Server) -> Self {
        let mut leader = Self::new(server, "leader");
        assert!(leader.elector.try_acquire().await);
        leader
    }

    fn may_write(&self) -> bool {
        self.cluster.gate().check().is_ok()
    }
}

#[test]
fn of_two_candidates_that_start_together_one_wins() {
    for seed in 0..10 {
        simulate(seed, async {
            let server = Server::new();
            let mut a = Candidate::new(&server, "a");
            let mut b = Candidate::new(&server, "b");

            let won = tokio::join!(a.elector.try_acquire(), b.elector.try_acquire());

            assert_ne!(won.0, won.1, "seed {seed}");
            assert_eq!((a.may_write(), b.may_write()), won, "seed {seed}");
        });
    }
}

#[test]
fn a_leader_that_is_cut_off_stops_writing_before_its_lease_can_expire() {
    simulate(1, async {
        let server = Server::new();
        let mut leader = Candidate::leading(&server).await;
        let mut standby = Candidate::new(&server, "standby");
        leader.connection.script(|_| Some(Fault::Refuse(503)));
        let renewed = Instant::now();

        let steps_down = async {
            leader.elector.hold().await;
            renewed.elapsed().as_secs_f64().round()
        };
        let takes_over = async {
            standby.elector.acquire().await;
            renewed.elapsed().as_secs_f64().round()
        };

        assert_eq!(tokio::join!(steps_down, takes_over), (10.0, 15.0));
        assert!(!leader.may_write() && standby.may_write());
    });
}

#[test]
fn a_frozen_leader_may_not_write_after_the_renew_deadline() {
    simulate(1, async {
        let leader = Candidate::leading(&Server::new()).await;

        pass(9).await;
        assert!(leader.may_write());
        pass(1).await;
        assert!(!leader.may_write());
    });
}

#[test]
fn a_standby_waits_by_its_own_clock_and_allows_for_the_last_writes_of_a_crashed_leader() {
    for skewed in ["2001-01-01T00:00:00.000000Z", "2099-01-01T00:00:00.000000Z"] {
        simulate(1, async {
            let server = Server::new();
            Candidate::leading(&server).await;
            let renewal = json!({"spec": {"renewTime": skewed}});
            server.patch(LEASE, &renewal).unwrap();
            let mut standby = Candidate::new(&server, "standby");
            let began = Instant::now();

            standby.elector.acquire().await;

            assert_eq!(began.elapsed().as_secs(), 15, "renewed at {skewed}");
            let deadline = standby.cluster.gate().predecessor_deadline().unwrap();
            assert_eq!(deadline.since(Time::now()).as_secs_f64().round(), 34.0);
        });
    }
}

#[test]
fn a_renewed_lease_is_never_taken_and_a_released_one_at_once() {
    simulate(1, async {
        let server = Server::new();
        let mut leader = Candidate::leading(&server).await;
        let mut standby = Candidate::new(&server, "standby");

        let leads_for_a_minute = async {
            let held = timeout(Duration::from_secs(60), leader.elector.hold()).await;
            assert!(held.is_err(), "{held:?}");
            leader.elector.step_down();
            leader.elector.release().await.unwrap();
        };
        let began = Instant::now();
        tokio::join!(leads_for_a_minute, standby.elector.acquire());

        let waited = began.elapsed();
        assert!((60_000..60_050).contains(&waited.as_millis()), "{waited:?}");
        assert_eq!(standby.cluster.gate().predecessor_deadline(), None);
        assert_eq!(server.get(LEASE).unwrap()["spec"]["leaseTransitions"], 1);
    });
}

#[test]
fn a_leader_that_finds_another_holder_steps_down_and_leaves_the_lease_alone() {
    simulate(1, async {
        let server = Server::new();
        let mut leader = Candidate::leading(&server).await;
        let takeover = json!({"spec": {"holderIdentity": "other"}});
        let taken = server.patch(LEASE, &takeover).unwrap();
        let began = Instant::now();

        assert_eq!(leader.elector.hold().await, "another process holds it");

        assert_eq!(began.elapsed().as_secs(), 2);
        assert!(!leader.may_write());
        leader.elector.release().await.unwrap();
        assert_eq!(server.get(LEASE).unwrap(), taken);
    });
}

/// Does what the API server does at the end of a coordinated election.
fn give_lease(server: &Server, to: &str) {
    let spec = json!({
        "holderIdentity": to,
        "leaseDurationSeconds": 5,
        "acquireTime": null,
        "preferredHolder": null,
        "strategy": "OldestEmulationVersion",
    });
    server.patch(LEASE, &json!({"spec": spec})).unwrap();
}

#[test]
fn a_coordinated_candidate_leads_only_with_a_lease_that_it_is_given() {
    simulate(1, async {
        let server = Server::new();
        let mut chosen = Candidate::coordinated(&server, "chosen");
        assert!(!chosen.elector.try_acquire().await, "there is no Lease");
        Candidate::leading(&server).await;
        let expired = timeout(Duration::from_secs(60), chosen.elector.acquire()).await;
        assert!(expired.is_err() && !chosen.may_write());

        give_lease(&server, "chosen");

        assert!(chosen.elector.try_acquire().await && chosen.may_write());
        assert!(chosen.cluster.gate().predecessor_deadline().is_some());
        let spec = &server.get(LEASE).unwrap()["spec"];
        assert_eq!(spec["leaseDurationSeconds"], 15);
        assert_eq!(spec["strategy"], "OldestEmulationVersion");
    });
}

#[test]
fn a_lease_that_is_given_too_early_is_not_used_while_the_last_leader_may_write() {
    simulate(1, async {
        let server = Server::new();
        let mut leader = Candidate::leading(&server).await;
        let mut chosen = Candidate::coordinated(&server, "chosen");
        assert!(!chosen.elector.try_acquire().await);
        pass(2).await;
        assert!(leader.elector.try_acquire().await);
        assert!(!chosen.elector.try_acquire().await);
        give_lease(&server, "chosen");
        let began = Instant::now();

        chosen.elector.acquire().await;

        assert_eq!(began.elapsed().as_secs_f64().round(), 15.0);
        assert!(!leader.may_write());
    });
}

#[test]
fn a_coordinated_leader_makes_way_for_the_preferred_holder() {
    simulate(1, async {
        let server = Server::new();
        Candidate::leading(&server).await;
        give_lease(&server, "chosen");
        let mut chosen = Candidate::coordinated(&server, "chosen");
        chosen.elector.acquire().await;
        let end_of_term = chosen.elector.end_of_term();
        let preference = json!({"spec": {"preferredHolder": "older"}});
        server.patch(LEASE, &preference).unwrap();

        let held = timeout(Duration::from_secs(3), chosen.elector.hold()).await;

        assert!(held.is_err() && end_of_term.is_cancelled() && chosen.may_write());
        chosen.elector.step_down();
        assert!(!chosen.elector.try_acquire().await);
        let spec = &server.get(LEASE).unwrap()["spec"];
        assert_eq!(spec["holderIdentity"], "");
        assert_eq!(spec["preferredHolder"], "older");
    });
}
