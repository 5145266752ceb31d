//! Each wait is tried on the cache, and on the server.

use std::{error::Error as _, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use tokio::time::Instant;
use trimtab_world::{Fault, simulate};

use crate::{
    Error, Result,
    test_cluster::{MAPS, TestCluster, key, named, pass},
    testing::Fake,
    view::{Object, Ref},
};

const MINUTE: Duration = Duration::from_secs(60);

fn in_both_ways(story: impl AsyncFn(TestCluster)) {
    for is_watched in [true, false] {
        simulate(1, async {
            let t = TestCluster::start(&["a"]).await;
            if !is_watched {
                t.cluster.cache().remove(&t.maps);
            }
            story(t).await;
        });
    }
}

fn has_data(map: &Object<ConfigMap>) -> bool {
    map.data.is_some()
}

/// Waits for data in a ConfigMap, while `act` is done after 10 s.
async fn wait_while(t: &TestCluster, name: &str, act: impl FnOnce()) -> Result<Ref<ConfigMap>> {
    let later = async {
        pass(10).await;
        act();
    };
    let key = key(name);
    futures::join!(t.client.wait_until(&key, MINUTE, has_data), later).0
}

#[test]
fn a_wait_ends_when_the_object_has_appeared_and_fits() {
    in_both_ways(async |t| {
        let start = Instant::now();
        let appear = || {
            t.server.create(MAPS, &named("b")).unwrap();
            t.change_on_server("b");
        };
        assert!(has_data(&wait_while(&t, "b", appear).await.unwrap()));
        assert!((10..=12).contains(&start.elapsed().as_secs()));
    });
}

#[test]
fn a_deletion_ends_a_wait_even_if_a_successor_fits() {
    in_both_ways(async |t| {
        let replace = || {
            t.delete_on_server("a");
            t.server.create(MAPS, &named("a")).unwrap();
            t.change_on_server("a");
        };
        let result = wait_while(&t, "a", replace).await;
        assert!(matches!(result, Err(Error::Deleted { .. })), "{result:?}");
    });
}

#[test]
fn a_state_that_a_deletion_follows_at_once_is_seen_in_the_cache() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let finish = || {
            t.change_on_server("a");
            t.delete_on_server("a");
        };
        wait_while(&t, "a", finish).await.unwrap();
    });
}

#[test]
fn a_time_out_tells_why_the_object_could_not_be_read() {
    in_both_ways(async |t| {
        let start = Instant::now();
        let fail = || {
            t.connection.script(|_| Some(Fault::Refuse(503)));
            t.connection.cut_watches();
        };
        let error = wait_while(&t, "a", fail).await.unwrap_err();
        assert!(matches!(error, Error::TimedOut { .. }), "{error}");
        let cause = error.source().and_then(|it| it.downcast_ref::<Error>());
        assert_eq!(cause.and_then(Error::code), Some(503));
        assert_eq!(start.elapsed().as_secs(), 60);
    });
}

#[test]
fn an_object_that_the_cache_has_not_heard_of_is_not_taken_for_deleted() {
    in_both_ways(async |t| {
        let start = Instant::now();
        t.connection
            .lag_watches("configmaps", Duration::from_secs(5));
        let stored = t.server.create(MAPS, &named("b")).unwrap().to_string();
        let map = Object::<ConfigMap>::decode(trimtab_api::Raw::Json(stored.as_bytes())).unwrap();
        let replace = async {
            pass(10).await;
            t.delete_on_server("b");
            t.server.create(MAPS, &named("b")).unwrap();
        };
        let wait = async {
            t.client.wait_until_deleted(&map, MINUTE).await.unwrap();
            start.elapsed().as_secs()
        };
        let (waited, ()) = futures::join!(wait, replace);
        assert!((10..=16).contains(&waited), "{waited}");
    });
}

#[tokio::test(start_paused = true)]
async fn a_fake_can_be_waited_on() {
    let fake = Fake::new();
    let client = fake.client();
    let key = key("a");
    let mut map = crate::test_cluster::config_map("a");
    map.data = Some([("a".into(), "b".into())].into());
    let seed = async {
        pass(1).await;
        fake.seed(&map);
    };
    let (found, ()) = futures::join!(client.wait_until(&key, MINUTE, has_data), seed);
    assert_eq!(found.unwrap().data, map.data);
}
