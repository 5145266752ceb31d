//! Requests that would do nothing, or find nothing, without a word.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Namespace},
};
use kube::api::Patch;
use serde_json::json;
use trimtab_api::Key;
use trimtab_world::simulate;

use crate::{
    Error, Result,
    client::Query,
    test_cluster::{TestCluster, config_map, key, named},
    testing::Fake,
};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, way_out: &str) {
    assert!(
        matches!(&result, Err(Error::Invalid(text)) if text.contains(way_out)),
        "{result:?} does not say {way_out}"
    );
}

fn edit_status(deployment: &mut Deployment) {
    deployment.status.get_or_insert_default().replicas = Some(1);
}

fn edit_spec(deployment: &mut Deployment) {
    deployment.spec.get_or_insert_default().paused = Some(true);
}

fn edit_both(deployment: &mut Deployment) {
    edit_status(deployment);
    edit_spec(deployment);
}

#[tokio::test]
async fn an_edit_that_the_server_would_drop_is_not_sent() {
    let fake = Fake::new();
    let client = fake.client();
    let blank = |name| serde_json::from_value::<Deployment>(named(name)).unwrap();
    let web = fake.seed(&blank("web"));
    let label = |it: &mut Deployment| it.metadata.labels = Some([("a".into(), "b".into())].into());

    assert_refused(client.modify(&web, edit_status).await, "`modify_status`");
    assert_refused(client.modify(&web, edit_both).await, "`modify_status`");
    assert_refused(client.modify_status(&web, edit_spec).await, "`modify`");
    assert_refused(client.modify_status(&web, edit_both).await, "`modify`");
    assert_refused(client.modify_status(&web, label).await, "`modify`");
    for name in ["web", "new"] {
        let edit = |deployment: &mut Deployment| {
            edit_both(deployment);
            Ok(())
        };
        let result = client.create_or_patch(blank(name), edit).await;
        assert_refused(result, "`modify_status`");
    }
    assert_eq!(fake.take_writes(), []);
}

#[tokio::test]
async fn an_update_or_a_patch_is_refused_only_if_all_of_it_would_be_dropped() {
    let fake = Fake::new();
    let client = fake.client();
    let web = fake.seed(&serde_json::from_value::<Deployment>(named("web")).unwrap());
    let key = key("web");
    let edited = |edit: fn(&mut Deployment)| {
        let mut copy = web.view().clone();
        edit(&mut copy);
        copy
    };
    let status = Patch::Merge(json!({"metadata": {"name": "web"}, "status": {"replicas": 1}}));
    let spec = Patch::Merge(json!({"spec": {"paused": true}}));
    let operations = json!([{"op": "add", "path": "/status", "value": {}}]);
    let operations = Patch::<()>::Json(serde_json::from_value(operations).unwrap());

    assert_refused(client.update(&edited(edit_status)).await, "`update_status`");
    assert_refused(client.update_status(&edited(edit_spec)).await, "`update`");
    let result = client.patch::<Deployment>(&key, &status).await;
    assert_refused(result, "`patch_status`");
    let result = client.patch::<Deployment>(&key, &operations).await;
    assert_refused(result, "`patch_status`");
    let result = client.patch_status::<Deployment>(&key, &spec).await;
    assert_refused(result, "`patch`");
    assert_eq!(fake.take_writes(), []);

    let both = edited(edit_both);
    client.update(&both).await.unwrap();
    let both = Patch::Merge(json!({"spec": both.spec, "status": both.status}));
    client.patch::<Deployment>(&key, &both).await.unwrap();
    client
        .patch_status::<Deployment>(&key, &both)
        .await
        .unwrap();
}

#[test]
fn every_verb_asks_for_the_namespace_of_a_namespaced_kind() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let client = &t.client;
        let key = Key::cluster("a");
        let mut map = config_map("a");
        map.metadata.namespace = None;
        map.metadata.resource_version = Some("1".into());
        let patch = Patch::Merge(json!({"data": {}}));
        let second = std::time::Duration::from_secs(1);

        for result in [
            client.get::<ConfigMap>(&key).await.map(drop),
            client.direct().get::<ConfigMap>(&key).await.map(drop),
            client.create(&map).await.map(drop),
            client.update(&map).await.map(drop),
            client.apply(&map).await.map(drop),
            client.apply_status(&map).await.map(drop),
            client.patch::<ConfigMap>(&key, &patch).await.map(drop),
            client.scale::<ConfigMap>(&key, 1).await,
            client.create_or_patch(map, |_| Ok(())).await.map(drop),
            client
                .wait_until::<ConfigMap>(&key, second, |_| true)
                .await
                .map(drop),
        ] {
            assert_refused(result, "Key::new(namespace, name)");
        }
    });
}

#[test]
fn a_cluster_scoped_object_is_found_whatever_the_namespace_of_the_key() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        t.cluster.cache().informer::<Namespace>();
        let found = t.client.get::<Namespace>(&key("kube-system")).await;
        assert!(found.unwrap().is_some());
        let listed = t.client.list::<Namespace>(&Query::namespace("a")).await;
        assert_refused(listed, "Query::all()");
    });
}
