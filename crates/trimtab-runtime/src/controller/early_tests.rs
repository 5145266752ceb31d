//! What a controller that starts early is given, and when.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use serde_json::json;
use trimtab_api::Key;
use trimtab_world::{Fault, Server, simulate};

use crate::{
    Action, Config, Manager,
    internal::EarlyStartExt,
    queue::Priority,
    test_cluster::{Log, MAPS, named, pass},
    view::Object,
};

const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const LIST_SECONDS: u64 = 20;
const READ_SECONDS: u64 = 2;

/// A controller of Deployments that also reads ConfigMaps and Secrets. Both are slow to list, and
/// one namespace's Secrets are slow to read. Each reconcile logs its Deployment's generation and
/// the number of cached ConfigMaps.
fn early_starter(server: &Server) -> (Manager, Log<(i64, usize)>) {
    let connection = server.connect("test");
    connection.script(|request| {
        let seconds = match (&*request.verb, &*request.resource, &*request.namespace) {
            ("list", "configmaps" | "secrets", "") => LIST_SECONDS,
            ("list", "secrets", _) => READ_SECONDS,
            _ => return None,
        };
        Some(Fault::Delay(Duration::from_secs(seconds)))
    });
    let config = Config::from_transport(connection);
    let mut manager = Manager::new(config, Default::default()).expect("a manager");
    let cache = manager.cluster().cache().clone();
    let deployments = cache.informer::<Deployment>();
    let maps = cache.informer::<ConfigMap>();
    let seen = Log::default();
    let log = seen.clone();
    manager
        .controller("early")
        .for_(&deployments)
        .reads(&maps)
        .reads(&cache.informer::<Secret>())
        .starts_early(|_: &Object<Deployment>| Some(Priority::Normal))
        .reconcile(move |key: Key, _| {
            let deployment = deployments.get(&key).expect("it is cached");
            log.push((deployment.meta.generation(), maps.metas().len()));
            std::future::ready(Ok(Action::Done))
        });
    (manager, seen)
}

fn create_deployment(server: &Server) {
    let labels = json!({"app": "web"});
    let pod = json!({"containers": [{"name": "app", "image": "app:1"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let mut deployment = named("web");
    deployment["spec"] = json!({"selector": {"matchLabels": labels}, "template": template});
    let created = server.create(DEPLOYMENTS, &deployment);
    created.expect("it is created");
}

#[test]
fn a_spec_that_changes_during_the_reads_is_reconciled_only_after_new_ones() {
    simulate(1, async {
        let server = Server::new();
        create_deployment(&server);
        let (manager, seen) = early_starter(&server);

        let story = async {
            // The ConfigMaps have been read by now, and the Secrets have not.
            pass(1).await;
            server.create(MAPS, &named("new")).unwrap();
            let scale = json!({"spec": {"replicas": 2}});
            server.patch(&format!("{DEPLOYMENTS}/web"), &scale).unwrap();

            pass(3 * READ_SECONDS).await;
            assert_eq!(seen.take(), [(2, 1)]);
        };
        manager.run_until(story).await.unwrap();
    });
}

#[test]
fn a_change_is_reconciled_while_the_controller_waits_for_its_turn_to_replay() {
    simulate(1, async {
        let server = Server::new();
        let (manager, seen) = early_starter(&server);
        let cache = manager.cluster().cache().clone();
        let _others_turn = cache.replay_turn().await;

        let story = async {
            pass(LIST_SECONDS + 5).await;
            assert!(cache.informer::<Secret>().has_synced());
            create_deployment(&server);

            pass(1).await;
            assert_eq!(seen.take(), [(1, 0)]);
        };
        manager.run_until(story).await.unwrap();
    });
}
