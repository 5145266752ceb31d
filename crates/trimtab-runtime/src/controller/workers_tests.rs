//! How workers share their thread, and when they stop.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::Notify;
use trimtab_api::Key;
use trimtab_world::{Server, simulate};

use crate::{
    Action, Config, Manager, handler,
    internal::BuilderExt,
    kind,
    queue::{Priority, Queue, QueueKey},
    source::Event,
    test_cluster::{Log, MAPS, named, pass},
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

/// A manager on a server with ConfigMaps of these names.
fn manager_of(server: &Server, names: &[&str]) -> Manager {
    for name in names {
        server.create(MAPS, &named(name)).expect("it is created");
    }
    let config = Config::from_transport(server.connect("test"));
    Manager::new(config, Default::default()).expect("a manager")
}

#[test]
fn only_urgent_keys_get_a_spare_worker_and_only_as_many_as_there_are() {
    simulate(1, async {
        let server = Server::new();
        let mut manager = manager_of(&server, &["first", "second"]);
        let began = Log::default();
        let log = began.clone();
        let by_name = handler::from_fn(|event: &Event<ConfigMap>, queue| {
            let key = event.object().meta.key();
            match key.name.starts_with("urgent") {
                true => queue.add_with(key, Priority::High),
                false => queue.add(key),
            }
        });
        manager
            .controller("slow")
            .watches(kind::<ConfigMap>(), by_name)
            .workers(1)
            .spare_workers(2)
            .reconcile(move |key: Key, _| {
                log.push(key.name.to_string());
                async {
                    pass(10).await;
                    Ok(Action::Done)
                }
            });

        let story = async {
            pass(1).await;
            for name in ["urgent-1", "urgent-2", "urgent-3"] {
                server.create(MAPS, &named(name)).unwrap();
            }
            pass(1).await;
            assert_eq!(began.take(), ["first", "urgent-1", "urgent-2"]);
            pass(60).await;
            assert_eq!(began.take(), ["urgent-3", "second"]);
        };
        manager.run_until(story).await.unwrap();
    });
}

#[test]
fn spare_workers_count_among_the_reconciles_that_may_run() {
    simulate(1, async {
        let mut manager = manager_of(&Server::new(), &[]);
        manager
            .controller("with-spares")
            .for_(kind::<ConfigMap>())
            .workers(1)
            .spare_workers(2)
            .reconcile(|_, _| std::future::ready(Ok(Action::Done)));
        let monitor = manager.monitor();

        let story = async {
            pass(1).await;
            let metrics = monitor.metrics();
            let series = r#"max_concurrent_reconciles{controller="with-spares"} "#;
            let value = metrics.lines().find_map(|line| line.split_once(series));
            assert_eq!(value.unwrap().1.parse(), Ok(3.0));
        };
        manager.run_until(story).await.unwrap();
    });
}

/// A key whose copies can be counted.
impl QueueKey for Arc<usize> {}

#[test]
fn a_lasting_overload_of_urgent_keys_piles_up_no_copies() {
    simulate(1, async {
        let mut manager = manager_of(&Server::new(), &[]);
        let keys: Arc<Vec<_>> = Arc::new((0..8).map(Arc::new).collect());
        let fed = keys.clone();
        let overload = move |queue: Queue<Arc<usize>>| {
            let keys = fed.clone();
            async move {
                loop {
                    for key in keys.iter() {
                        queue.add_with(key.clone(), Priority::High);
                    }
                    pass(1).await;
                }
            }
        };
        let reconciled = Log::default();
        let log = reconciled.clone();
        manager
            .controller_of("overloaded")
            .feeds(overload)
            .workers(1)
            .spare_workers(1)
            .reconcile(move |key: Arc<usize>, _| {
                log.push(*key);
                // The second key goes to the spare worker, and keeps it busy throughout.
                let seconds = if *key == 1 { 110 } else { 1 };
                async move {
                    pass(seconds).await;
                    Ok(Action::Done)
                }
            });

        let story = async {
            pass(100).await;
            assert!(reconciled.take().len() > 90);
            let copies: usize = keys.iter().map(Arc::strong_count).sum();
            assert!(copies < 6 * keys.len(), "{copies} copies");
        };
        manager.run_until(story).await.unwrap();
    });
}

#[test]
fn a_source_of_changes_only_tells_of_no_object_that_was_there_at_the_start() {
    simulate(1, async {
        let server = Server::new();
        let mut manager = manager_of(&server, &["old"]);
        let maps = manager.cluster().cache().informer::<ConfigMap>();
        let reconciled = Log::default();
        let log = reconciled.clone();
        manager
            .controller("late")
            .watches(&maps, handler::object())
            .changes_only(&maps)
            .reconcile(move |key: Key, _| {
                log.push(key.name.to_string());
                std::future::ready(Ok(Action::Done))
            });

        let story = async {
            pass(1).await;
            server.create(MAPS, &named("new")).unwrap();
            pass(1).await;
            assert_eq!(reconciled.take(), ["new"]);
        };
        manager.run_until(story).await.unwrap();
    });
}
