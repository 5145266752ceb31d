//! The order in which a manager starts and stops, and what becomes of its Lease.

use std::{future::pending, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;
use trimtab_world::{Connection, Fault, Server, simulate};

use super::{Manager, Options, Runnable, Stop};
use crate::{
    Config, Error, Failure,
    election::Election,
    test_cluster::{Log, MAPS, config_map, key, named, pass},
};

fn election() -> Election {
    let mut election = Election::new(key("leader"));
    election.identity = "manager".into();
    election
}

fn manager(connection: &Connection, election: Election) -> Manager {
    let options = Options {
        election: Some(election),
        ..Options::default()
    };
    Manager::new(Config::from_transport(connection.clone()), options).unwrap()
}

fn holder(server: &Server) -> String {
    let leases = server.objects("leases.coordination.k8s.io");
    let lease = leases.first();
    let holder = lease.and_then(|lease| lease["spec"]["holderIdentity"].as_str());
    holder.unwrap_or_default().into()
}

/// Logs its start and its end, each with the holder of the Lease. It takes a second to stop.
struct Probe {
    name: &'static str,
    needs_leadership: bool,
    server: Server,
    log: Log<String>,
}

impl Probe {
    fn note(&self, what: &str) {
        let holder = holder(&self.server);
        self.log.push(format!("{} {what} [{holder}]", self.name));
    }
}

impl Runnable for Probe {
    async fn run(&self, stop: Stop) -> Result<(), Failure> {
        self.note("starts");
        stop.requested().await;
        pass(1).await;
        self.note("ends");
        Ok(())
    }

    fn needs_leadership(&self) -> bool {
        self.needs_leadership
    }
}

/// Adds a `worker`, which needs leadership, and a `server`, which does not.
fn add_probes(manager: &mut Manager, server: &Server) -> Log<String> {
    let log = Log::default();
    for (name, needs_leadership) in [("worker", true), ("server", false)] {
        let probe = Probe {
            name,
            needs_leadership,
            server: server.clone(),
            log: log.clone(),
        };
        manager.add(name, probe);
    }
    log
}

#[test]
fn what_needs_leadership_runs_within_the_lease_and_the_rest_around_it() {
    simulate(1, async {
        let server = Server::new();
        let mut manager = manager(&server.connect("manager"), election());
        let log = add_probes(&mut manager, &server);

        manager.run_until(pass(5)).await.unwrap();

        let expected = [
            "server starts []",
            "worker starts [manager]",
            "worker ends [manager]",
            "server ends []",
        ];
        assert_eq!(log.take(), expected);
    });
}

#[test]
fn the_lease_is_released_only_with_no_write_unsettled() {
    for (code, seconds_until_stop, expected) in [(403, 1, ""), (504, 33, "manager"), (504, 35, "")]
    {
        simulate(1, async {
            let server = Server::new();
            let connection = server.connect("manager");
            connection
                .script(move |it| (it.resource == "configmaps").then_some(Fault::Refuse(code)));
            let manager = manager(&connection, election());
            let client = manager.cluster().client("test");

            let writes_and_stops = async {
                pass(1).await;
                client.create(&config_map("a")).await.unwrap_err();
                pass(seconds_until_stop).await;
            };
            manager.run_until(writes_and_stops).await.unwrap();

            let case = format!("{seconds_until_stop} s after a {code}");
            assert_eq!(holder(&server), expected, "{case}");
        });
    }
}

#[test]
fn a_runnable_that_outlasts_the_grace_period_is_cancelled_and_the_lease_left_to_expire() {
    simulate(1, async {
        let server = Server::new();
        let mut manager = manager(&server.connect("manager"), election());
        manager.add("stuck", |_: Stop| pending::<Result<(), Failure>>());
        let began = Instant::now();

        manager.run_until(pass(5)).await.unwrap();

        assert_eq!(began.elapsed().as_secs(), 5 + 30);
        assert_eq!(holder(&server), "manager");
    });
}

#[test]
fn a_runnable_that_fails_stops_the_others_in_order_and_is_named() {
    simulate(1, async {
        let server = Server::new();
        let mut manager = manager(&server.connect("manager"), election());
        let log = add_probes(&mut manager, &server);
        manager.add("faulty", |_: Stop| async {
            pass(5).await;
            Err::<(), Failure>(Error::Invalid("a bug".into()).into())
        });

        let error = manager.run_until(pending()).await.unwrap_err();

        assert!(matches!(error, Error::Runnable { name, .. } if name == "faulty"));
        assert_eq!(log.take()[2..], ["worker ends [manager]", "server ends []"]);
    });
}

#[test]
fn losing_the_lease_cancels_the_leaders_work_at_once_and_ends_the_manager() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("manager");
        let mut manager = manager(&connection, election());
        let log = add_probes(&mut manager, &server);

        let is_cut_off = async {
            pass(5).await;
            connection.script(|_| Some(Fault::Refuse(503)));
            pass(60).await;
        };
        let result = manager.run_until(is_cut_off).await;

        assert!(matches!(result, Err(Error::LeadershipLost(_))));
        assert_eq!(log.take()[2..], ["server ends [manager]"]);
    });
}

#[test]
fn a_manager_that_campaigns_again_lists_anew_and_restarts_only_the_leaders_work() {
    simulate(1, async {
        let server = Server::new();
        let connection = server.connect("manager");
        let mut election = election();
        election.campaign_again = true;
        let mut manager = manager(&connection, election);
        let log = add_probes(&mut manager, &server);
        let cache = manager.cluster().cache();
        let maps = cache.informer::<ConfigMap>();
        // With its watch held back, only a list can show the new ConfigMap.
        connection.lag_watches("configmaps", Duration::MAX);

        let story = async {
            pass(5).await;
            connection.script(|it| (it.resource == "leases").then_some(Fault::Refuse(503)));
            server.create(MAPS, &named("unseen")).unwrap();
            pass(20).await;
            assert!(maps.is_empty());
            connection.script(|_| None);
            pass(5).await;
            assert_eq!(maps.len(), 1);
        };
        manager.run_until(story).await.unwrap();

        let expected = [
            "worker starts [manager]",
            "worker ends [manager]",
            "server ends []",
        ];
        assert_eq!(log.take()[2..], expected);
    });
}
