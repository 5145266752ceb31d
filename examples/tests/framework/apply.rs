//! Server-side apply: when it is sent, and what it may take.

use std::time::Duration;

use k8s_openapi::api::core::v1::Service;
use trimtab_runtime::{
    Cluster, Config,
    api::{Map, Selector},
    cache::Selection,
    owners,
    view::{MetadataOf, Ref},
};
use trimtab_testenv::FaultProxy;

use crate::support::*;

/// A client whose cache holds the view `V`.
struct Operator {
    client: Client,
    cluster: Cluster,
    _manager: Running,
}

impl Operator {
    async fn watching<V: Typed>(manager: Manager) -> Self {
        let cluster = manager.cluster().clone();
        let informer = cluster.cache().informer::<V>();
        let running = Running::manager(manager);
        until("the cache is current", || informer.is_current(), |it| *it).await;
        Self {
            client: cluster.client("operator"),
            cluster,
            _manager: running,
        }
    }

    fn writes_to(&self, key: &Key) -> usize {
        self.cluster.journal().entries_about(key).len()
    }

    /// Waits until the cache has this version of an object.
    async fn catch_up<V: Typed>(&self, key: &Key, stored: &Value) {
        let version = stored["metadata"]["resourceVersion"].as_str().unwrap();
        let has_it = |object: &trimtab_runtime::view::Object<V>| {
            object.meta.resource_version().to_string() == version
        };
        let limit = Duration::from_secs(60);
        self.client.wait_until(key, limit, has_it).await.unwrap();
    }

    async fn owner(&self, t: &Test, name: &str) -> Ref<ConfigMap> {
        self.client.create(&t.map(name, "")).await.unwrap()
    }
}

fn service(t: &Test, selector: Value) -> Service {
    serde_json::from_value(json!({
        "metadata": {"namespace": t.namespace, "name": "web"},
        "spec": {"clusterIP": "None", "selector": selector},
    }))
    .unwrap()
}

fn child_of(owner: &Ref<ConfigMap>, mut child: ConfigMap) -> ConfigMap {
    owners::set_controller(&mut child, owner).unwrap();
    child
}

#[track_caller]
fn assert_not_owned(result: Result<Ref<ConfigMap>, Error>, why: &str) {
    let is_it =
        |error: &Error| matches!(error, Error::NotOwned { .. }) && error.to_string().contains(why);
    assert!(result.as_ref().is_err_and(is_it), "{why}: {result:?}");
}

#[test]
fn an_apply_is_sent_only_to_heal_drift_or_to_change_something() {
    async fn story<V: Typed>(t: Test) {
        let operator = Operator::watching::<V>(t.manager().await).await;
        let key = t.key("web");
        let owner = operator.owner(&t, "owner").await;
        let apply = async |selector: Value| {
            let service = service(&t, selector);
            let applied = operator.client.apply_child(&owner, &service).await;
            let selector = json!(applied.unwrap().spec)["selector"].clone();
            (selector, operator.writes_to(&key))
        };
        let both = json!({"a": "1", "b": "2"});
        assert_eq!(apply(both.clone()).await, (both.clone(), 1));
        assert_eq!(apply(both.clone()).await, (both.clone(), 1));

        let condition = json!({
            "type": "Tested",
            "status": "True",
            "reason": "Tested",
            "message": "",
            "lastTransitionTime": "2020-01-01T00:00:00Z",
        });
        let status = json!({"status": {"conditions": [condition]}});
        let path = format!("{}/status", t.path("svc/web").await);
        let stored = t.plane.client().patch(&path, Patch::Merge, &status).await;
        operator.catch_up::<V>(&key, &stored.unwrap()).await;
        assert_eq!(apply(both.clone()).await, (both.clone(), 1));

        let drift = json!({"spec": {"selector": {"c": "3"}}});
        let stored = t.patch("svc/web", drift).await;
        operator.catch_up::<V>(&key, &stored).await;
        assert_eq!(apply(both.clone()).await, (both, 2));

        assert_eq!(apply(Value::Null).await, (Value::Null, 3));

        let stored = operator.client.direct().get::<Service>(&key).await;
        operator
            .client
            .delete(&stored.unwrap().unwrap())
            .await
            .unwrap();
        assert_eq!(apply(Value::Null).await, (Value::Null, 5));
    }
    test(story::<Service>);
    test(story::<MetadataOf<Service>>);
}

#[test]
fn without_force_another_managers_field_is_a_conflict() {
    test(async |t| {
        let operator = Operator::watching::<ConfigMap>(t.manager().await).await;
        let ours = operator.client.with_field_manager("example.com/ours");
        let owner = operator.owner(&t, "owner").await;
        ours.apply_child(&owner, &t.map("a", "ours")).await.unwrap();
        let stored = t.patch("cm/a", json!({"data": {"value": "theirs"}})).await;
        operator.catch_up::<ConfigMap>(&t.key("a"), &stored).await;

        let gentle = ours.without_force();
        let error = gentle.apply_child(&owner, &t.map("a", "ours")).await;
        let error = error.unwrap_err();
        assert!(error.is_field_conflict() && !error.is_conflict(), "{error}");
        assert_eq!(t.get("cm/a").await.unwrap(), stored);

        ours.apply_child(&owner, &t.map("a", "ours")).await.unwrap();
        ours.create(&t.map("b", "ours")).await.unwrap();
        for target in ["cm/a", "cm/b"] {
            let stored = t.get(target).await.unwrap();
            let manager = &stored["metadata"]["managedFields"][0]["manager"];
            assert_eq!(stored["data"]["value"], "ours");
            assert_eq!(manager, "example.com/ours");
        }
    });
}

#[test]
fn a_child_never_takes_an_object_of_somebody_else_whatever_the_cache_shows() {
    test(async |t| {
        let proxy = FaultProxy::start(t.plane).await.unwrap();
        let kubeconfig = proxy.kubeconfig(t.plane.kubeconfig()).unwrap();
        let config = Config::from_kubeconfig(&kubeconfig).await.unwrap();
        let stale = Operator::watching::<ConfigMap>(Manager::new(config, t.options()).unwrap());
        let stale = stale.await;
        proxy.lag_watches("configmaps", Duration::from_secs(600));
        let mut options = t.options();
        let ours = Selector::from(Map::from_iter([("ours", "yes")]));
        let selection = Selection::all().namespaces([&*t.namespace]).labels(ours);
        options.cluster.cache = options.cluster.cache.select_by_default(selection);
        let filtered = Operator::watching::<ConfigMap>(t.manager_with(options).await).await;
        let current = Operator::watching::<ConfigMap>(t.manager().await).await;
        let unwatched = Operator::watching::<Service>(t.manager().await).await;

        let owner = current.owner(&t, "owner").await;
        let rival = current.owner(&t, "rival").await;
        for (number, operator) in [stale, filtered, current, unwatched].iter().enumerate() {
            let client = &operator.client;
            let free = t.map(&format!("free-{number}"), "theirs");
            let taken = child_of(&rival, t.map(&format!("taken-{number}"), "theirs"));
            for (theirs, why) in [(free, "no controller"), (taken, "\"rival\" does")] {
                let before = t.apply(&theirs).await;
                let name = theirs.metadata.name.unwrap();
                let ours = t.map(&name, "ours");
                assert_not_owned(client.apply_child(&owner, &ours).await, why);
                assert_not_owned(client.apply(&child_of(&owner, ours)).await, why);
                assert_eq!(t.get(&format!("cm/{name}")).await.unwrap(), before);
            }

            let name = format!("ours-{number}");
            let target = format!("cm/{name}");
            client
                .apply_child(&owner, &t.map(&name, "1"))
                .await
                .unwrap();
            t.patch(&target, json!({"data": {"value": "drift"}})).await;
            client
                .apply_child(&owner, &t.map(&name, "2"))
                .await
                .unwrap();
            t.delete(&target).await;
            client
                .apply_child(&owner, &t.map(&name, "3"))
                .await
                .unwrap();
            let release = json!({"metadata": {"ownerReferences": null}});
            let orphan = t.patch(&target, release).await;
            assert_eq!(orphan["data"]["value"], "3");
            let result = client.apply_child(&owner, &t.map(&name, "4")).await;
            assert_not_owned(result, "no controller");
        }
    });
}

#[test]
fn only_a_plain_apply_takes_back_what_it_applied_before() {
    test(async |t| {
        let operator = Operator::watching::<ConfigMap>(t.manager().await).await;
        let client = &operator.client;
        let earlier = operator.owner(&t, "owner").await;
        // The finalizer keeps the child from the garbage collector.
        let mut left = t.map("left", "1");
        left.metadata.finalizers = Some(vec!["example.com/hold".into()]);
        client.apply_child(&earlier, &left).await.unwrap();
        client.apply(&t.map("unowned", "1")).await.unwrap();
        client.delete(&earlier).await.unwrap();
        let owner = operator.owner(&t, "owner").await;

        for (child, why) in [
            (left, "earlier owner"),
            (t.map("unowned", "1"), "no controller"),
        ] {
            assert_not_owned(client.apply_child(&owner, &child).await, why);
            let child = child_of(&owner, child);
            let stranger = client.with_field_manager("stranger");
            assert_not_owned(stranger.apply(&child).await, why);
            let applied = client.apply(&child).await.unwrap();
            assert!(applied.meta.is_controlled_by(&owner.meta));
        }
    });
}
