//! Responses and watch events meet in a shard, in either order.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::Patch;
use serde_json::json;
use trimtab_api::{Meta, Raw};
use trimtab_world::simulate;

use super::Selection;
use crate::{
    test_cluster::{TestCluster, config_map, key, pass},
    view::Typed,
};

#[test]
fn a_response_is_read_back_before_the_watch_shows_it_and_handlers_hear_of_it_once() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let (heard, _subscription) = t.subscribe();
        t.connection.lag_watches("", Duration::MAX);

        let made = t.client.create(&config_map("a")).await.unwrap();
        let seal = |map: &mut ConfigMap| map.immutable = Some(true);
        t.client.modify(&made, seal).await.unwrap();

        assert_eq!(t.cached("a").immutable, Some(true));
        assert_eq!(heard.take(), ["create a", "update a"]);
        t.connection.heal();
        pass(1).await;
        assert_eq!(t.cached("a").immutable, Some(true));
        assert_eq!(heard.take(), [""; 0]);
    });
}

#[test]
fn a_late_response_cannot_revive_a_deleted_object() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let response = t.change_on_server("a").to_string();
        t.delete_on_server("a");
        pass(1).await;
        let (heard, _subscription) = t.subscribe();

        let object = Raw::Json(response.as_bytes());
        let meta = Meta::decode(object, |_| false).unwrap();
        t.maps.shards()[0].respond(object, &meta, true);

        assert!(t.maps.is_empty());
        assert_eq!(heard.take(), [""; 0]);
    });
}

#[test]
fn a_late_watch_event_cannot_revive_an_object_that_we_deleted() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let (heard, _subscription) = t.subscribe();
        t.connection.lag_watches("", Duration::MAX);
        t.change_on_server("a");

        t.client.delete(&t.cached("a")).await.unwrap();

        assert!(t.maps.is_empty());
        t.connection.heal();
        pass(1).await;
        assert_eq!(heard.take(), ["delete a"]);
    });
}

#[test]
fn a_write_enters_and_leaves_a_selection_before_the_watch_shows_it() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let selection = Selection::all().labels("app=web".parse().unwrap());
        let cache = t.cluster.cache();
        let selected = cache.informer_with::<ConfigMap>(&ConfigMap::kind(), selection);
        selected.synced().await;
        t.connection.lag_watches("", Duration::MAX);

        for (app, count) in [("web", 1), ("db", 0)] {
            let patch = Patch::Merge(json!({"metadata": {"labels": {"app": app}}}));
            let patched = t.client.patch::<ConfigMap>(&key("a"), &patch).await;
            patched.unwrap();
            assert_eq!(selected.len(), count, "with app={app}");
        }
    });
}

#[test]
fn a_handler_that_panics_stops_neither_the_others_nor_the_watch() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let _faulty = t.maps.subscribe(|_| panic!("a handler's bug"));
        let (heard, _subscription) = t.subscribe();

        t.change_on_server("a");
        t.delete_on_server("a");

        pass(1).await;
        assert_eq!(heard.take(), ["update a", "delete a"]);
    });
}
