//! When an apply is sent, what is remembered of it, and how it fares in a race.

use std::time::Duration;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use serde_json::json;
use trimtab_world::{Fault, RequestInfo, simulate};

use crate::{
    Error,
    test_cluster::{MAPS, TestCluster, config_map, key, named, pass},
    testing::Fake,
};

fn map(name: &str, value: &str) -> ConfigMap {
    ConfigMap {
        data: Some([("value".into(), value.into())].into()),
        ..config_map(name)
    }
}

fn remembered(t: &TestCluster) -> usize {
    t.maps.shards()[0].applied.count()
}

#[test]
fn what_is_remembered_is_bounded_and_goes_with_the_object() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        for number in 0..20 {
            let client = t.client.with_field_manager(format!("manager-{number}"));
            client.apply(&map("a", "1")).await.unwrap();
        }
        assert_eq!(remembered(&t), 8);
        t.delete_on_server("a");
        pass(1).await;
        assert_eq!(remembered(&t), 0);
    });
}

#[test]
fn drift_is_healed_while_the_watch_is_broken() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        t.client.apply(&map("a", "1")).await.unwrap();
        let refusals = std::iter::repeat_with(|| Fault::Refuse(500));
        t.intercept(|request| request.verb == "watch", refusals);
        t.connection.cut_watches();
        pass(3).await;
        let drift = json!({"data": {"value": "drift"}});
        t.server.patch(&format!("{MAPS}/a"), &drift).unwrap();

        t.client.apply(&map("a", "1")).await.unwrap();

        assert_eq!(t.server.objects("configmaps")[0]["data"]["value"], "1");
    });
}

#[test]
fn an_apply_is_sent_again_after_another_of_unknown_outcome() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        t.client.apply(&map("a", "1")).await.unwrap();
        let sent = t.intercept(RequestInfo::is_write, [Fault::Refuse(504)]);
        t.client.apply(&map("a", "2")).await.unwrap_err();
        for _ in 0..2 {
            t.client.apply(&map("a", "1")).await.unwrap();
        }
        assert_eq!(sent.take().len(), 2);
    });
}

#[test]
fn an_object_that_appears_while_the_apply_is_on_its_way_is_left_alone() {
    simulate(1, async {
        let t = TestCluster::start(&["owner"]).await;
        let owner = t.cached("owner");
        let child = map("child", "ours");
        t.intercept(
            RequestInfo::is_write,
            [Fault::Delay(Duration::from_secs(2))],
        );
        let appear = async {
            pass(1).await;
            t.server.create(MAPS, &named("child")).unwrap()
        };

        let (result, theirs) = futures::join!(t.client.apply_child(&owner, &child), appear);

        assert!(matches!(result, Err(Error::NotOwned { .. })), "{result:?}");
        assert_eq!(t.server.get(&format!("{MAPS}/child")).unwrap(), theirs);
    });
}

#[test]
fn a_role_without_get_applies_children_and_still_takes_nothing() {
    simulate(1, async {
        let t = TestCluster::start(&["owner", "theirs"]).await;
        let owner = t.cached("owner");
        t.cluster.cache().remove(&t.maps);
        let refusals = std::iter::repeat_with(|| Fault::Refuse(403));
        t.intercept(|request| !request.is_write(), refusals);

        for value in ["1", "2"] {
            let child = map("ours", value);
            let applied = t.client.apply_child(&owner, &child).await.unwrap();
            assert_eq!(applied.data, child.data);
        }
        let result = t.client.apply_child(&owner, &map("theirs", "1")).await;
        assert!(matches!(result, Err(Error::NotOwned { .. })), "{result:?}");
    });
}

#[tokio::test]
async fn a_fake_records_only_the_applies_that_are_needed_and_allowed() {
    for is_watched in [false, true] {
        let fake = Fake::new();
        let client = fake.client().without_force().with_strict_validation();
        let owner = fake.seed(&config_map("owner"));
        fake.seed(&config_map("theirs"));
        if is_watched {
            fake.informer::<ConfigMap>();
        }
        for value in ["1", "1", "2", "2"] {
            client.apply(&map("plain", value)).await.unwrap();
            let child = map("child", value);
            let child = client.apply_child(&owner, &child).await.unwrap();
            assert!(child.meta.is_controlled_by(&owner.meta));
        }
        let result = client.apply_child(&owner, &map("theirs", "1")).await;
        assert!(matches!(result, Err(Error::NotOwned { .. })), "{result:?}");
        assert_eq!(fake.take_writes().len(), 4);

        let mut deployment: Deployment = serde_json::from_value(named("web")).unwrap();
        fake.seed(&deployment);
        deployment.status.get_or_insert_default().replicas = Some(2);
        for _ in 0..2 {
            let applied = client.apply_status(&deployment).await.unwrap();
            assert_eq!(applied.status, deployment.status);
        }
        let [write] = &fake.take_writes()[..] else {
            panic!("not one write");
        };
        assert_eq!((&write.key, &*write.subresource), (&key("web"), "status"));
    }
}
