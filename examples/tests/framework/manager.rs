//! Runnables, election, checks and a second cluster.

use std::time::Duration;

use trimtab_runtime::{
    Config,
    election::Election,
    manager::{Runnable, Stop},
};
use trimtab_testenv::FaultProxy;

use crate::support::*;

/// A runnable that logs its start and its stop.
struct Logged {
    log: Log,
    name: &'static str,
    needs_leadership: bool,
}

impl Runnable for Logged {
    async fn run(&self, stop: Stop) -> Result<(), Failure> {
        self.log.add(format!("start {}", self.name));
        stop.requested().await;
        self.log.add(format!("stop {}", self.name));
        Ok(())
    }

    fn needs_leadership(&self) -> bool {
        self.needs_leadership
    }
}

async fn replica(t: &Test, log: &Log) -> Manager {
    let mut options = t.options();
    let mut election = Election::new(t.key("lease"));
    election.lease_duration = Duration::from_secs(3600);
    election.renew_deadline = Duration::from_secs(20);
    election.retry_period = Duration::from_millis(200);
    options.election = Some(election);
    let mut manager = t.manager_with(options).await;
    for (name, needs_leadership) in [("leader", true), ("server", false)] {
        let log = log.clone();
        manager.add(
            name,
            Logged {
                log,
                name,
                needs_leadership,
            },
        );
    }
    manager
}

#[test]
fn a_warm_standby_takes_over_when_the_leader_has_stopped_in_order() {
    test(async |t| {
        let first = Log::default();
        let second = Log::default();
        t.apply(t.map("a", "")).await;
        let leader = Running::manager(replica(&t, &first).await);
        first.wait("start leader", 1).await;

        let mut standby = replica(&t, &second).await;
        let maps = standby.cluster().cache().informer::<ConfigMap>();
        standby
            .controller("maps")
            .for_(&maps)
            .reconcile(second.reconciler());
        let _standby = Running::manager(standby);
        maps.synced().await;
        assert_eq!(second.lines(), ["start server"]);

        leader.stop().await.unwrap();
        assert_eq!(
            first.lines(),
            ["start server", "start leader", "stop leader", "stop server"]
        );
        second.wait("a", 1).await;
    });
}

#[test]
fn an_operator_that_loses_its_lease_ends_with_an_error() {
    test(async |t| {
        let log = Log::default();
        let running = tokio::spawn(replica(&t, &log).await.run_until(std::future::pending()));
        log.wait("start leader", 1).await;
        t.patch(
            "lease/lease",
            json!({"spec": {"holderIdentity": "somebody else"}}),
        )
        .await;
        assert!(matches!(
            running.await.unwrap(),
            Err(Error::LeadershipLost(_))
        ));
    });
}

#[test]
fn a_failing_runnable_stops_the_manager_and_checks_are_reported() {
    test(async |t| {
        let mut manager = t.manager().await;
        manager.add_health_check("disk", || Err("full".into()));
        manager.add_readiness_check("warm", || Ok(()));
        manager.add("pump", |_| async { Err("it broke".into()) });
        let monitor = manager.monitor();
        assert_eq!(monitor.health()[0].failure.as_deref(), Some("full"));
        assert!(
            monitor
                .readiness()
                .iter()
                .any(|check| check.name == "warm" && check.failure.is_none())
        );
        assert_eq!(
            manager
                .run_until(std::future::pending())
                .await
                .unwrap_err()
                .to_string(),
            "pump: it broke"
        );
    });
}

#[test]
fn a_background_task_that_dies_stops_the_manager() {
    test(async |t| {
        let mut manager = t.manager().await;
        let broken = |_| async { panic!("a bug") };
        manager
            .controller("pump")
            .feeds(broken)
            .reconcile(Log::default().reconciler());
        let error = manager.run_until(std::future::pending()).await.unwrap_err();
        assert_eq!(error.to_string(), "a source of pump: it panicked");
    });
}

#[test]
fn a_new_leader_reads_no_outdated_object_of_a_kind_that_it_did_not_declare() {
    test(async |t| {
        let first = Log::default();
        t.apply(t.map("setting", "old")).await;
        let leader = Running::manager(replica(&t, &first).await);
        first.wait("start leader", 1).await;

        let proxy = FaultProxy::start(t.plane).await.unwrap();
        proxy.lag_watches("configmaps", Duration::MAX);
        let config = Config::from_kubeconfig(proxy.kubeconfig(t.plane.kubeconfig()).unwrap())
            .await
            .unwrap();
        let mut options = t.options();
        options.election = Some(Election::new(t.key("lease")));
        let mut standby = Manager::new(config, options).unwrap();
        let maps = standby.cluster().cache().informer::<ConfigMap>();
        let client = standby.cluster().client("reader");
        let key = t.key("setting");
        let seen = Log::default();
        let log = seen.clone();
        standby.add("reader", move |_| {
            let client = client.clone();
            let key = key.clone();
            let log = log.clone();
            async move {
                let map = client.get::<ConfigMap>(&key).await?.unwrap();
                log.add(&map.data.as_ref().unwrap()["value"]);
                Ok(())
            }
        });
        let _standby = Running::manager(standby);
        maps.synced().await;

        t.apply(t.map("setting", "new")).await;
        leader.stop().await.unwrap();

        assert_eq!(
            until("it has read", || seen.lines(), |lines| !lines.is_empty()).await,
            ["new"]
        );
    });
}

#[test]
fn a_second_cluster_is_watched_and_copied_from() {
    test(async |t| {
        let far = ControlPlane::builder().start().await.unwrap();
        let mut manager = t.manager().await;
        let source = manager
            .add_cluster(far.config().await.unwrap(), Default::default())
            .unwrap();
        let maps = source.cache().informer::<ConfigMap>();
        let namespace = t.namespace.clone();
        manager.controller("copier").for_(&maps).reconcile(
            move |request: Request, client: Client| {
                let original = maps.get(&request);
                let mut copy = ConfigMap::default();
                copy.metadata.namespace = Some(namespace.clone());
                copy.metadata.name = Some(request.name.to_string());
                copy.data = original.and_then(|original| original.data.clone());
                async move { Ok(client.apply(&copy).await.map(|_| Action::Done)?) }
            },
        );
        let _manager = Running::manager(manager);

        let original = json!({"metadata": {"name": "far"}, "data": {"from": "afar"}});
        far.client()
            .create("/api/v1/namespaces/default/configmaps", &original)
            .await
            .unwrap();
        t.wait("cm/far", |map| map["data"]["from"] == "afar").await;
    });
}
