//! One member's life, and what the others notice of it.

use std::{
    future::pending,
    sync::{LazyLock, Weak},
    time::Duration,
};

use tokio::time::Instant;
use trimtab_api::transport::{self, Exchange, Transport};
use trimtab_world::{Fault, simulate};

use super::*;
use crate::{
    Error, handler,
    metrics::Counters,
    progress::{ProgressObserver, Stage},
    test_cluster::{Log, config_map},
};

fn stamper(member: &mut Manager) -> Result<(), Failure> {
    add_stamper(member);
    Ok(())
}

fn is_not_ready(state: &MemberState, cause: &str) -> bool {
    matches!(state, MemberState::NotReady(text) if text.contains(cause))
}

#[test]
fn a_dead_a_hanging_and_a_slow_cluster_delay_no_other_and_recover() {
    simulate(1, async {
        let world = World::new("mixed", 4);
        let replica = world.start(Some("only"), stamper).await;
        let connections = world.members.keys();
        let connections: Vec<_> = connections
            .map(|it| world.insert(&replica, it, 1))
            .collect();
        world.members["mixed-0"].set_down(true);
        connections[1].script(|_| Some(Fault::Delay(Duration::from_secs(50))));
        connections[2].script(|it| {
            it.is_write()
                .then_some(Fault::Delay(Duration::from_secs(20)))
        });
        pass(5).await;

        assert_eq!(world.unstamped("a"), ["mixed-0", "mixed-1", "mixed-2"]);
        let states = replica.states();
        assert!(is_not_ready(&states[0], "cannot reach"), "{states:?}");
        assert!(is_not_ready(&states[1], "waiting"), "{states:?}");
        assert_eq!(states[3], MemberState::Ready);
        assert!(replica.is_well());

        pass(125).await;
        assert_eq!(replica.monitor.members()[0].restarts, 1);
        assert!(replica.is_well());
        world.members["mixed-0"].set_down(false);
        connections[1].heal();
        pass(50).await;
        assert_eq!(world.unstamped("a"), NONE);
        assert_eq!(replica.states()[0], MemberState::Ready);
    });
}

#[test]
fn a_member_that_fails_in_any_way_is_restarted_with_backoff_and_the_others_run_on() {
    simulate(1, async {
        let world = World::new("failing", 7);
        let starts = Log::default();
        let log = starts.clone();
        let set_up = move |member: &mut Manager| {
            let name = member.cluster().name().to_owned();
            log.push((name.clone(), Instant::now()));
            match name.as_str() {
                "failing-0" => return Err("a mistake".into()),
                "failing-1" => panic!("in the set-up"),
                "failing-2" => member.add("task", |_: Stop| async { Err("a failure".into()) }),
                "failing-3" => member.add("task", |_: Stop| async { panic!("in a runnable") }),
                "failing-4" => member
                    .cluster()
                    .supervise("task", async { panic!("in a task") }),
                "failing-5" => member.add_health_check("check", || Err("it is stuck".into())),
                _ => {}
            }
            stamper(member)
        };
        let replica = world.start(None, set_up).await;
        world.insert_all(&replica);
        pass(40).await;

        let members = replica.monitor.members();
        let restarts: Vec<_> = members.iter().map(|it| it.restarts).collect();
        assert_eq!(restarts, [6, 6, 6, 6, 6, 1, 0]);
        let causes = [
            "a mistake",
            "panicked",
            "a failure",
            "panicked",
            "panicked",
            "stuck",
        ];
        for (member, cause) in members.iter().zip(causes) {
            assert!(is_not_ready(&member.state, cause), "{member:?}");
        }
        assert_eq!(members[6].state, MemberState::Ready);
        assert!(replica.is_well());
        let starts = starts.take().into_iter().filter(|it| it.0 == "failing-0");
        let times: Vec<_> = starts.map(|(_, time)| time).collect();
        let pauses = times.windows(2).map(|pair| pair[1] - pair[0]);
        assert!(pauses.is_sorted(), "{times:?}");
        let counted = "trimtab_cluster_restarts_total{cluster=\"failing-0\"} 6".to_owned();
        assert!(replica.series("failing").contains(&counted));
    });
}

#[test]
fn new_credentials_restart_one_member_and_bad_ones_none() {
    simulate(1, async {
        let world = World::new("rotated", 2);
        let replica = world.join("only").await;
        pass(5).await;
        world.take_starts();
        let authors = Log::default();
        let log = authors.clone();
        world.members["rotated-0"].observe(move |commit| log.push(commit.author.to_string()));

        world.insert_all(&replica);
        let error = Error::Config("it is damaged".into());
        replica.clusters.insert("rotated-1", 2, Err(error));
        world.insert(&replica, "rotated-0", 2);
        pass(2).await;
        world.create_everywhere("b");
        pass(1).await;

        assert_eq!((world.shares(), world.take_starts()), (vec![2], 1));
        assert_eq!(world.unstamped("b"), NONE);
        assert_eq!(authors.take().last().unwrap(), "version 2");
        let members = replica.monitor.members();
        assert_eq!(members[1].config_error.as_deref(), Some("it is damaged"));
        let shown = "trimtab_cluster_config_invalid{cluster=\"rotated-1\"} 1.0".to_owned();
        assert!(replica.series("rotated").contains(&shown));
    });
}

#[test]
fn a_reconciler_watches_and_writes_the_management_cluster_under_its_members_lease() {
    async fn report(request: Request, client: Client) -> Result<Action, Failure> {
        let management = client.management();
        let name = format!("{}-saw-{}", client.cluster_name(), request.name);
        let is_reported = management.get::<ConfigMap>(&key(&name)).await?.is_some();
        if request.name == "order" && !is_reported {
            management.create(&config_map(&name)).await?;
        }
        Ok(Action::Done)
    }

    simulate(1, async {
        let world = World::new("managed", 2);
        let clients = Log::default();
        let mut replicas = Vec::new();
        for identity in ["first", "second"] {
            let clients = clients.clone();
            let set_up = move |member: &mut Manager| {
                clients.push(member.cluster().client("kept"));
                let orders = member
                    .cluster()
                    .management()
                    .cache()
                    .informer::<ConfigMap>();
                let controller = member.controller("reporter");
                controller
                    .watches(&orders, handler::object())
                    .reconcile(report);
                Ok(())
            };
            let replica = world.start(Some(identity), set_up).await;
            world.insert_all(&replica);
            replicas.push(replica);
        }
        pass(5).await;
        world.management.create(MAPS, &named("order")).unwrap();
        pass(1).await;

        assert_eq!(world.management.objects("configmaps").len(), 3);
        assert!(replicas.iter().any(|it| !it.monitor.is_leading()));
        for replica in &replicas {
            replica.clusters.retain(|_| false);
        }
        pass(1).await;
        let clients = clients.take();
        assert_eq!(clients.len(), 2);
        for client in clients.into_iter().flat_map(|it| [it.management(), it]) {
            let refusal = client.create(&config_map("late")).await.unwrap_err();
            assert!(matches!(refusal, Error::NotLeader), "{refusal}");
        }
    });
}

#[test]
fn a_test_hears_of_a_members_failures() {
    simulate(1, async {
        let world = World::new("observed", 2);
        let set_up = |member: &mut Manager| match member.cluster().name() {
            "observed-0" => Err("a mistake".into()),
            _ => stamper(member),
        };
        let replica = world.start(None, set_up).await;
        let heard = Log::default();
        let log = heard.clone();
        let observer: ProgressObserver = Arc::new(move |progress| {
            if let Stage::Ended(_, ending) = &progress.stage
                && ending.error.is_some()
            {
                log.push(progress.controller.clone());
            }
        });
        let gate = replica.monitor.cluster().gate();
        gate.observer.get_or_init(|| observer);
        world.insert(&replica, "observed-0", 1);
        let refusing = world.insert(&replica, "observed-1", 1);
        refusing.script(|it| it.is_write().then_some(Fault::Refuse(403)));
        pass(1).await;

        let mut heard = heard.take();
        heard.sort();
        heard.dedup();
        let expected = [
            "stamper in the cluster observed-1",
            "the manager in the cluster observed-0",
        ];
        assert_eq!(heard, expected);
    });
}

/// A connection that counts in `_token`.
struct Counted {
    connection: Connection,
    _token: Arc<()>,
}

impl Transport for Counted {
    fn send<'a>(
        &'a self,
        request: transport::Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        self.connection.send(request, may_send)
    }
}

#[test]
fn a_removed_cluster_leaves_no_task_connection_series_or_object_behind() {
    static OWN: LazyLock<Counters<0>> = LazyLock::new(|| Counters::new("own", "Help.", []));

    simulate(1, async {
        let world = World::new("removed", 4);
        let objects = Log::<Weak<_>>::default();
        let log = objects.clone();
        let set_up = move |member: &mut Manager| {
            let cluster = member.cluster().clone();
            cluster.discovery().follow();
            member
                .cluster()
                .supervise("keeps its cluster alive", async move {
                    let _cluster = cluster;
                    pending().await
                });
            let log = log.clone();
            let reconcile = move |request: Request, client: Client| {
                OWN.add([], 1);
                let map = client
                    .cache()
                    .informer::<ConfigMap>()
                    .get(&request)
                    .unwrap();
                log.push(Arc::downgrade(&map));
                client.record(crate::record::Notice::normal(&map, "Seen", "It was seen"));
                stamp(request, client)
            };
            let controller = member.controller("stamper").for_(kind::<ConfigMap>());
            controller.reconcile(reconcile);
            Ok(())
        };
        let replica = world.start(Some("only"), set_up).await;
        pass(5).await;
        let tasks = alive_tasks();

        let token = Arc::new(());
        for (name, server) in &world.members {
            let connection = server.connect("operator");
            match name.as_str() {
                "removed-0" => server.set_down(true),
                // Its event is tried again and again.
                "removed-1" => connection.script(|it| it.is_write().then_some(Fault::LoseReply)),
                // Its reconcile outlasts the grace period.
                "removed-2" => connection.script(|it| {
                    it.is_write()
                        .then_some(Fault::Delay(Duration::from_secs(99)))
                }),
                _ => {}
            }
            let _token = token.clone();
            let config = Config::from_transport(Counted { connection, _token });
            replica.clusters.insert(name, 1, Ok(config));
        }
        pass(2).await;
        let series = replica.series("removed");
        for expected in [
            "own_total{cluster=\"removed-3\"}",
            "workqueue_depth{cluster=\"removed-3\",name=\"stamper\"}",
            "rest_client_requests_total{cluster=\"removed-0\",code=\"<error>\"",
            "trimtab_cache_lists_total{cluster=\"removed-3\",resource=\"configmaps\"} 1",
            "trimtab_cache_failing{cluster=\"removed-0\",resource=\"configmaps\"} 1",
            "trimtab_cache_failing{cluster=\"removed-3\",resource=\"configmaps\"} 0",
            "trimtab_cluster_state{cluster=\"removed-3\",state=\"ready\"} 1",
        ] {
            let is_there = series.iter().any(|line| line.starts_with(expected));
            assert!(is_there, "{expected} in {series:#?}");
        }
        assert!(alive_tasks() > tasks + 4 * 3);

        replica.clusters.retain(|_| false);
        pass(31).await;

        assert_eq!(alive_tasks(), tasks);
        assert_eq!(Arc::strong_count(&token), 1);
        assert_eq!(replica.series("removed"), NONE);
        let objects = objects.take();
        assert!(objects.len() > 2 && objects.iter().all(|it| it.strong_count() == 0));
        replica.leave().await;
        pass(1).await;
        assert_eq!(alive_tasks(), 0);
    });
}

#[test]
fn a_members_log_lines_name_it() {
    #[derive(Clone, Default)]
    struct Lines(Arc<Mutex<Vec<u8>>>);

    impl std::io::Write for Lines {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            self.0.lock().write(bytes)
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }

    let lines = Lines::default();
    let writer = lines.clone();
    let subscriber = tracing_subscriber::fmt().with_writer(move || writer.clone());
    // With a single subscriber, tracing lets the first thread to pass a line decide for all.
    let _second = tracing::Dispatch::new(tracing_subscriber::registry());
    let _logging = tracing::subscriber::set_default(subscriber.finish());
    simulate(1, async {
        let world = World::new("logged", 2);
        let replica = world.start(None, stamper).await;
        let refusing = world.insert(&replica, "logged-0", 1);
        refusing.script(|it| it.is_write().then_some(Fault::Refuse(403)));
        let forbidding = world.insert(&replica, "logged-1", 1);
        forbidding.script(|_| Some(Fault::Refuse(403)));
        pass(10).await;
    });

    let text = String::from_utf8(lines.0.lock().clone()).unwrap();
    for (cluster, message) in [
        ("logged-0", "Reconcile failed"),
        ("logged-1", "Cannot list"),
    ] {
        let span = format!("{{cluster=\"{cluster}\"");
        let mut lines = text.lines();
        let is_named = lines.any(|line| line.contains(&span) && line.contains(message));
        assert!(is_named, "{text}");
    }
}
