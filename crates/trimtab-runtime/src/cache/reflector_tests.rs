//! A shard stays current through watches that break.

use std::{iter::repeat, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use tokio::time::{Instant, sleep};
use trimtab_world::{Fault, RequestInfo, simulate};

use crate::test_cluster::{MAPS, TestCluster, named, pass};

const SECRETS: &str = "/api/v1/namespaces/default/secrets";

fn is_watch(request: &RequestInfo) -> bool {
    request.verb == "watch"
}

/// A list of one namespace only asks for the server's revision.
fn is_full_list(request: &RequestInfo) -> bool {
    request.verb == "list" && request.namespace.is_empty()
}

#[test]
fn a_cut_watch_resumes_without_a_list_and_misses_nothing() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let (heard, _subscription) = t.subscribe();
        let lists = t.intercept(is_full_list, []);

        t.connection.cut_watches();
        t.change_on_server("a");
        t.delete_on_server("a");

        pass(1).await;
        assert_eq!(heard.take(), ["update a", "delete a"]);
        assert_eq!(lists.take(), []);
    });
}

#[test]
fn a_410_brings_a_list_that_emits_what_the_watch_missed_and_nothing_else() {
    simulate(1, async {
        let t = TestCluster::start(&["changed", "deleted", "kept"]).await;
        let (heard, _subscription) = t.subscribe();
        t.intercept(is_watch, [Fault::Refuse(410)]);

        t.connection.cut_watches();
        t.change_on_server("changed");
        t.change_on_server("changed");
        t.delete_on_server("deleted");
        t.server.create(MAPS, &named("new")).unwrap();

        pass(2).await;
        let expected = ["update changed", "create new", "delete deleted"];
        assert_eq!(heard.take(), expected);
        assert!(t.maps.is_current());
    });
}

#[test]
fn a_watch_that_is_cut_whenever_it_is_idle_comes_back_at_once() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let watches = t.intercept(is_watch, []);

        for cut in 1..=10 {
            let began = Instant::now();
            t.connection.cut_watches();
            sleep(Duration::from_millis(1500)).await;

            let away = watches.take()[0] - began;
            assert!(away.as_millis() < 250, "{away:?} after cut {cut}");
        }
    });
}

#[test]
fn a_cache_that_cannot_be_listed_keeps_its_objects_and_tries_again_within_15_seconds() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let attempts = t.intercept(|_| true, repeat(Fault::Refuse(503)));
        t.connection.cut_watches();
        t.delete_on_server("a");

        pass(300).await;

        assert_eq!(t.cached_names(), ["a"]);
        assert!(!t.maps.is_current());
        let attempts = attempts.take();
        let pauses = attempts.windows(2).map(|pair| pair[1] - pair[0]);
        let longest = pauses.max().unwrap();
        assert!((12..=15).contains(&longest.as_secs()), "{longest:?}");

        t.connection.heal();
        pass(16).await;
        assert!(t.maps.is_empty() && t.maps.is_current());
    });
}

#[test]
fn a_restore_that_one_cache_notices_rebuilds_every_cache() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let secrets = t.cluster.cache().informer::<Secret>();
        let snapshot = t.server.snapshot();
        t.server.create(SECRETS, &named("undone")).unwrap();
        for _ in 0..10 {
            t.change_on_server("a");
        }
        pass(2).await;
        assert_eq!(secrets.len(), 1);

        // The revision passes that of the Secrets' cache, whose watch thus resumes unawares.
        t.server.restore(&snapshot);
        for name in ["b", "c"] {
            t.server.create(MAPS, &named(name)).unwrap();
        }

        pass(2).await;
        assert_eq!(t.cached_names(), ["a", "b", "c"]);
        assert_eq!(t.cached("a").data, None);
        assert!(secrets.is_empty() && secrets.is_current());
    });
}

#[test]
fn a_restore_is_noticed_even_if_the_revision_has_passed_the_old_one() {
    simulate(1, async {
        let t = TestCluster::start(&["a", "busy"]).await;
        let snapshot = t.server.snapshot();
        t.change_on_server("a");
        pass(1).await;

        t.server.set_down(true);
        pass(5).await;
        t.server.restore(&snapshot);
        t.server.set_down(false);
        for _ in 0..10 {
            t.change_on_server("busy");
        }

        pass(5).await;
        assert_eq!(t.cluster.cache().restores(), 1);
        assert_eq!(t.cached("a").data, None);
    });
}
