//! Reads and writes.

use k8s_openapi::api::{apps::v1::ReplicaSet, core::v1::Secret};
use kube::api::{Api, Patch};
use trimtab_runtime::{
    client::{Query, Upserted},
    election::Election,
    view::MetadataOf,
};

use crate::support::*;

/// A client whose cache holds ConfigMaps.
async fn client(t: &Test, options: Options) -> (Client, Running) {
    let manager = t.manager_with(options).await;
    manager.cluster().cache().informer::<ConfigMap>();
    (
        manager.cluster().client("tester"),
        Running::manager(manager),
    )
}

async fn value(client: &Client, key: &Key) -> Option<String> {
    Some(
        client
            .get::<ConfigMap>(key)
            .await
            .unwrap()?
            .data
            .as_ref()
            .unwrap()["value"]
            .clone(),
    )
}

#[test]
fn a_cached_read_sees_each_write_at_once() {
    test(async |t| {
        let (client, _manager) = client(&t, t.options()).await;
        let key = t.key("a");
        assert_eq!(value(&client, &key).await, None);
        let created = client.create(&t.map("a", "created")).await.unwrap();
        assert_eq!(value(&client, &key).await.unwrap(), "created");

        let edited = ConfigMap {
            data: t.map("a", "updated").data,
            ..created.view().clone()
        };
        client.update(&edited).await.unwrap();
        assert_eq!(value(&client, &key).await.unwrap(), "updated");
        assert!(client.update(&edited).await.unwrap_err().is_conflict());
        assert!(
            client
                .modify(&created, |map| map.data = None)
                .await
                .unwrap_err()
                .is_conflict()
        );

        client.apply(&t.map("a", "applied")).await.unwrap();
        assert_eq!(value(&client, &key).await.unwrap(), "applied");
        let patch = Patch::Merge(json!({"data": {"value": "through kube"}}));
        Api::<ConfigMap>::namespaced(client.kube(), &t.namespace)
            .patch("a", &Default::default(), &patch)
            .await
            .unwrap();
        assert_eq!(value(&client, &key).await.unwrap(), "through kube");

        client.delete(&created).await.unwrap();
        assert_eq!(value(&client, &key).await, None);
        let successor = client.create(&t.map("a", "successor")).await.unwrap();
        client.delete(&created).await.unwrap();
        assert_eq!(
            t.get("cm/a").await.unwrap()["metadata"]["uid"],
            successor.meta.uid().to_string()
        );
    });
}

#[test]
fn a_read_never_starts_a_watch() {
    test(async |t| {
        let mut options = t.options();
        options.cluster.cache = options.cluster.cache.read_directly(Secret::kind());
        let (client, _manager) = client(&t, options).await;
        t.apply(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}}))
            .await;

        assert!(matches!(
            client.get::<ReplicaSet>(&t.key("a")).await,
            Err(Error::NotCached(_))
        ));
        assert!(matches!(
            client.get::<ConfigMap>(&Key::new("default", "a")).await,
            Err(Error::NotCached(_))
        ));
        assert!(client.get::<Secret>(&t.key("s")).await.unwrap().is_some());
        let listed = client
            .direct()
            .list::<MetadataOf<Secret>>(&Query::namespace(&*t.namespace))
            .await
            .unwrap();
        assert_eq!((listed.len(), client.cache().informers().len()), (1, 1));
    });
}

#[test]
fn helpers_send_nothing_when_nothing_changes() {
    test(async |t| {
        let manager = t.manager().await;
        manager.cluster().cache().informer::<ConfigMap>();
        let client = manager.cluster().client("tester");
        let journal = manager.cluster().journal().clone();
        let _manager = Running::manager(manager);

        for (value, expected) in [
            ("1", Upserted::Created),
            ("1", Upserted::Unchanged),
            ("2", Upserted::Patched),
        ] {
            let edit = |map: &mut ConfigMap| {
                map.data = t.map("a", value).data;
                Ok(())
            };
            assert_eq!(
                client
                    .create_or_patch(t.map("a", ""), edit)
                    .await
                    .unwrap()
                    .1,
                expected
            );
        }
        let mut map = client.get::<ConfigMap>(&t.key("a")).await.unwrap().unwrap();
        for _ in 0..2 {
            map = client
                .add_finalizer(&map, "example.com/hold")
                .await
                .unwrap();
        }
        client.delete(&map).await.unwrap();
        let map = client.get::<ConfigMap>(&t.key("a")).await.unwrap().unwrap();
        assert!(map.meta.is_deleting());
        client
            .remove_finalizer(&map, "example.com/hold")
            .await
            .unwrap();
        assert!(
            client
                .get::<ConfigMap>(&t.key("a"))
                .await
                .unwrap()
                .is_none()
        );

        let verbs: Vec<_> = journal
            .entries_about(&t.key("a"))
            .iter()
            .map(|entry| entry.verb.to_string())
            .collect();
        assert_eq!(verbs, ["create", "patch", "patch", "delete", "patch"]);
    });
}

#[test]
fn scale_status_and_other_subresources_are_written() {
    test(async |t| {
        let (client, _manager) = client(&t, t.options()).await;
        let labels = json!({"app": "a"});
        let template = json!({
            "metadata": {"labels": labels},
            "spec": {"containers": [{"name": "a", "image": "a"}]},
        });
        let spec =
            json!({"replicas": 0, "selector": {"matchLabels": labels}, "template": template});
        t.apply(json!({
            "apiVersion": "apps/v1",
            "kind": "ReplicaSet",
            "metadata": {"name": "a"},
            "spec": spec,
        }))
        .await;

        client.scale::<ReplicaSet>(&t.key("a"), 1).await.unwrap();
        assert_eq!(
            client
                .subresource::<ReplicaSet>(&t.key("a"), "scale")
                .get()
                .await
                .unwrap()["spec"]["replicas"],
            1
        );
        let conditions = json!({"status": {"conditions": [{"type": "Tested", "status": "True"}]}});
        let set = client
            .patch_status::<ReplicaSet>(&t.key("a"), &Patch::Merge(conditions))
            .await
            .unwrap();
        assert_eq!(json!(set.status)["conditions"][0]["type"], "Tested");

        t.wait("sa/default", |_| true).await;
        let token = client
            .subresource::<k8s_openapi::api::core::v1::ServiceAccount>(&t.key("default"), "token");
        assert!(token.create(&json!({"spec": {}})).await.unwrap()["status"]["token"].is_string());
    });
}

#[test]
fn the_gate_stops_a_standby_and_a_dry_run_even_through_kube() {
    test(async |t| {
        let mut dry = t.options();
        let mut standby = t.options();
        dry.cluster.dry_run = true;
        standby.election = Some(Election::new(t.key("lease")));
        let through_kube = async |client: &Client| {
            Api::namespaced(client.kube(), &t.namespace)
                .create(&Default::default(), &t.map("a", "1"))
                .await
        };

        let (client, _manager) = client(&t, dry).await;
        client.create(&t.map("a", "1")).await.unwrap();
        through_kube(&client).await.unwrap();
        assert_eq!(value(&client, &t.key("a")).await, None);

        let client = t.manager_with(standby).await.cluster().client("standby");
        assert!(matches!(
            client.create(&t.map("a", "1")).await,
            Err(Error::NotLeader)
        ));
        assert!(
            through_kube(&client)
                .await
                .unwrap_err()
                .to_string()
                .contains("not the leader")
        );
        assert_eq!(t.get("cm/a").await.unwrap_err().code(), Some(404));
    });
}
