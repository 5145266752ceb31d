//! How workers share their thread, and when they stop.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::Notify;
use trimtab_world::{Server, simulate};

use crate::{
    Action, Config, Manager, kind,
    test_cluster::{MAPS, named},
};

#[test]
fn a_long_queue_of_reconciles_that_never_wait_lets_other_tasks_run_and_stop_it() {
    simulate(1, async {
        let server = Server::new();
        for number in 0..300 {
            let map = named(&format!("map-{number}"));
            server.create(MAPS, &map).unwrap();
        }
        let reconciles = Arc::new(AtomicUsize::new(0));
        let began = Arc::new(Notify::new());
        let config = Config::from_transport(server.connect("test"));
        let mut manager = Manager::new(config, Default::default()).unwrap();
        let counter = reconciles.clone();
        let notifier = began.clone();
        manager
            .controller("busy")
            .for_(kind::<ConfigMap>())
            .workers(1)
            .reconcile(move |_, _| {
                counter.fetch_add(1, Ordering::Relaxed);
                notifier.notify_one();
                std::future::ready(Ok(Action::Done))
            });

        let run = manager.run_until(async move { began.notified().await });
        tokio::spawn(run).await.unwrap().unwrap();

        let reconciles = reconciles.load(Ordering::Relaxed);
        assert!((1..10).contains(&reconciles), "{reconciles} reconciles");
    });
}
