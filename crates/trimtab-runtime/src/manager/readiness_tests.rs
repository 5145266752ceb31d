//! A watch that loses its right makes the manager unready, for just as long.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use trimtab_world::{Connection, Fault, Server, simulate};

use super::{Manager, Monitor, Options};
use crate::{Action, Config, Failure, kind, test_cluster::pass};

struct Operator {
    server: Server,
    connection: Connection,
    monitor: Monitor,
}

impl Operator {
    /// A controller watches ConfigMaps. Secrets are cached for no controller.
    async fn start(options: Options) -> Self {
        let server = Server::new();
        let connection = server.connect("operator");
        let config = Config::from_transport(connection.clone());
        let mut manager = Manager::new(config, options).unwrap();
        manager.cluster().cache().informer::<Secret>();
        let controller = manager.controller("maps").for_(kind::<ConfigMap>());
        controller.reconcile(|_, _| async { Ok::<_, Failure>(Action::Done) });
        let monitor = manager.monitor();
        tokio::spawn(manager.run_until(std::future::pending()));
        pass(5).await;
        Self {
            server,
            connection,
            monitor,
        }
    }

    fn refuse(&self, code: u16, resource: &'static str, verbs: &'static [&str]) {
        self.connection.script(move |request| {
            let is_refused = request.resource == resource && verbs.contains(&&*request.verb);
            is_refused.then_some(Fault::Refuse(code))
        });
        self.connection.cut_watches();
    }

    fn unreadiness(&self) -> Option<String> {
        let mut checks = self.monitor.readiness().into_iter();
        checks.find_map(|check| check.failure)
    }

    /// Lets seconds pass, in each of which it is healthy, and ready or not as stated.
    async fn stays(&self, is_ready: bool, seconds: u32) {
        for second in 0..seconds {
            assert_eq!(self.unreadiness().is_none(), is_ready, "at {second} s");
            assert!(self.monitor.health().iter().all(|it| it.failure.is_none()));
            pass(1).await;
        }
    }
}

#[test]
fn a_lost_right_is_named_until_it_is_back() {
    for (resource, verbs) in [
        ("configmaps", &["list", "watch"][..]),
        ("configmaps", &["watch"]),
        ("secrets", &["list", "watch"]),
    ] {
        simulate(1, async {
            let operator = Operator::start(Options::default()).await;
            operator.refuse(403, resource, verbs);
            pass(40).await;
            let rule = format!("resources: [{resource}], verbs: [list, watch]");
            assert!(operator.unreadiness().unwrap().contains(&rule));
            operator.stays(false, 400).await;

            operator.connection.heal();
            pass(16).await;
            operator.stays(true, 60).await;
        });
    }
}

#[test]
fn an_outage_and_the_denials_after_a_restart_leave_it_ready() {
    simulate(1, async {
        let operator = Operator::start(Options::default()).await;
        for _ in 0..3 {
            operator.server.set_down(true);
            operator.stays(true, 60).await;
            operator.server.set_down(false);
            operator.refuse(403, "configmaps", &["list", "watch"]);
            operator.stays(true, 15).await;
        }
        operator.refuse(500, "configmaps", &["list", "watch"]);
        operator.stays(true, 120).await;
    });
}

#[test]
fn a_manager_that_waits_for_ever_minds_only_its_controllers_watches() {
    simulate(1, async {
        let options = Options {
            sync_timeout: None,
            ..Options::default()
        };
        let operator = Operator::start(options).await;
        operator.refuse(403, "secrets", &["list", "watch"]);
        operator.stays(true, 120).await;
        operator.refuse(403, "configmaps", &["list", "watch"]);
        pass(40).await;
        operator.stays(false, 1).await;
    });
}
