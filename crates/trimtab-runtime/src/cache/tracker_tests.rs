//! A tracker's changes add up to what the cache holds.

use std::{collections::BTreeMap, sync::Arc, thread};

use k8s_openapi::api::core::v1::ConfigMap;
use trimtab_api::{Meta, Raw, Selector};
use trimtab_world::simulate;

use super::{
    Tracker,
    changes::ChangeSet,
    table::{Cached, Item, Table},
};
use crate::{
    test_cluster::{TestCluster, config_map, key, pass},
    view::{Metadata, Object, Ref},
};

/// Each object's resource version, by name.
type Versions = BTreeMap<String, String>;

fn entry(map: &Ref<ConfigMap>) -> (String, String) {
    let version = map.meta.resource_version().to_string();
    (map.meta.name().to_string(), version)
}

fn versions(maps: &[Ref<ConfigMap>]) -> Versions {
    maps.iter().map(entry).collect()
}

fn catch_up(known: &mut Versions, tracker: &Tracker<ConfigMap>) {
    for change in tracker.take() {
        if let Some((name, version)) = change.old.as_ref().map(entry) {
            assert_eq!(known.remove(&name), Some(version));
        }
        if let Some((name, version)) = change.new.as_ref().map(entry) {
            assert_eq!(known.insert(name, version), None);
        }
    }
}

async fn change_at_random(t: &TestCluster) {
    let name = fastrand::choice(["a", "b", "c", "d"]).expect("a name");
    let Some(map) = t.maps.get(&key(name)) else {
        t.client.create(&config_map(name)).await.expect("created");
        return;
    };
    if fastrand::u8(..4) == 0 {
        t.delete_on_server(name);
        return pass(1).await;
    }
    let tier = fastrand::choice(["web", "db", "cache"]).expect("a tier");
    let team = fastrand::choice(["red", "blue"]).expect("a team");
    let labels = [("tier".into(), tier.into()), ("team".into(), team.into())];
    let relabel = |map: &mut ConfigMap| map.metadata.labels = Some(labels.clone().into());
    t.client.modify(&map, relabel).await.expect("modified");
}

#[test]
fn the_first_objects_and_the_changes_add_up_to_what_an_index_finds() {
    for seed in 0..20 {
        simulate(seed, async {
            let t = TestCluster::start(&["a", "b"]).await;
            let namespace = key("a").namespace;
            let selector: Selector = "tier in (web, db), team != blue".parse().unwrap();
            let by_labels = t.maps.by_labels();
            let by_tier = t.maps.index(|map| map.meta.labels().get("tier").cloned());
            change_at_random(&t).await;

            let (selected, of_selector) = by_labels.track(&namespace, &selector);
            let (web, of_key) = by_tier.track(&"web".into());
            let mut selected = versions(&selected);
            let mut web = versions(&web);
            for _ in 0..20 {
                for _ in 0..fastrand::u8(..6) {
                    change_at_random(&t).await;
                }
                catch_up(&mut selected, &of_selector);
                catch_up(&mut web, &of_key);
                assert_eq!(selected, versions(&by_labels.select(&namespace, &selector)));
                assert_eq!(web, versions(&by_tier.get(&"web".into())));
            }
        });
    }
}

#[test]
fn an_object_that_came_and_went_is_no_change() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let (_, tracker) = t.maps.by_namespace().track(&key("a").namespace);

        t.client.create(&config_map("b")).await.unwrap();
        t.delete_on_server("b");
        t.change_on_server("a");
        pass(1).await;

        let changes = tracker.take();
        let names = changes.iter().flat_map(|it| &it.new).map(|it| entry(it).0);
        assert_eq!(names.collect::<Vec<_>>(), ["a"]);
        assert_eq!(changes.len(), 1);
        assert!(tracker.take().is_empty());
    });
}

#[test]
fn another_thread_never_takes_half_of_an_update() {
    let meta = Meta::decode(Raw::Json(br#"{"metadata":{"name":"a"}}"#), |_| false).unwrap();
    let name = meta.key();
    let item: Item = Object::new(meta, Metadata::default());
    let mut table = Table::default();
    let one_key = |_: &dyn Cached, keys: &mut Vec<u8>| keys.push(0);
    let index = table.add_index::<u8>(None, Arc::new(one_key));
    table.insert(&name, item.clone());
    let changes: Arc<ChangeSet<Item>> = Arc::default();
    table.follow(index, 0_u8, &changes);

    thread::scope(|scope| {
        let updates = scope.spawn(|| {
            for _ in 0..20_000 {
                table.insert(&name, item.clone());
            }
        });
        while !updates.is_finished() {
            for versions in changes.take().values() {
                assert!(versions.old.is_some() && versions.new.is_some());
            }
        }
    });
}
