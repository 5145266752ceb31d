//! Results, filters and workers.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Secret;
use trimtab_runtime::{
    handler, predicate,
    view::{MetadataOf, Object},
};

use crate::support::*;

#[test]
fn every_ending_but_done_and_terminal_brings_the_key_back() {
    test(async |t| {
        let mut manager = t.manager().await;
        let log = Log::default();
        let seen = log.clone();
        let reconcile = move |request: Request, _| {
            let times = seen.add(&request.name);
            async move {
                match &*request.name {
                    "terminal" => Err(Failure::terminal("for good")),
                    _ if times > 2 => Ok(Action::Done),
                    "failure" => Err("for now".into()),
                    "requeue" => Ok(Action::Requeue),
                    "later" => Ok(Action::RequeueAfter(Duration::from_millis(50))),
                    "panic" => panic!("on purpose"),
                    "hang" => std::future::pending().await,
                    _ => Ok(Action::Done),
                }
            }
        };
        manager
            .controller("endings")
            .for_(kind::<ConfigMap>())
            .timeout(Duration::from_millis(100))
            .reconcile(reconcile);
        let monitor = manager.monitor();
        trimtab_testenv::allow_failure("for good");
        trimtab_testenv::allow_failure("on purpose");
        let _manager = Running::manager(manager);

        let names = [
            "done", "terminal", "failure", "requeue", "later", "panic", "hang",
        ];
        for name in names {
            t.apply(t.map(name, "")).await;
        }
        for name in &names[2..] {
            log.wait(name, 3).await;
        }
        assert_eq!(names.map(|name| log.count(name)), [1, 1, 3, 3, 3, 3, 3]);
        let metrics = monitor.metrics();
        for (name, count) in [
            ("reconcile_panics", 2),
            ("reconcile_timeouts", 2),
            ("terminal_reconcile_errors", 1),
        ] {
            let line =
                format!("controller_runtime_{name}_total{{controller=\"endings\"}} {count}\n");
            assert!(metrics.contains(&line), "{line}{metrics}");
        }
    });
}

#[test]
fn predicates_filter_each_watch_and_the_whole_controller() {
    test(async |t| {
        let mut manager = t.manager().await;
        let log = Log::default();
        let user = |secret: &Object<MetadataOf<Secret>>| {
            secret
                .meta
                .labels()
                .get("used-by")
                .map(|name| Key::new(secret.meta.namespace(), name))
        };
        manager
            .controller("picky")
            .for_(
                kind::<ConfigMap>()
                    .when(predicate::labels_changed().or(predicate::annotations_changed())),
            )
            .watches(kind::<MetadataOf<Secret>>(), handler::map(user))
            .when(!predicate::on_object(|object| {
                object.meta.name() == "ignored"
            }))
            .reconcile(log.reconciler());
        let _manager = Running::manager(manager);

        t.apply(t.map("a", "1")).await;
        log.wait("a", 1).await;
        t.apply(t.map("a", "2")).await;
        t.apply(t.map("ignored", "1")).await;
        t.apply(t.map("barrier", "1")).await;
        log.wait("barrier", 1).await;
        assert_eq!((log.count("a"), log.count("ignored")), (1, 0));

        t.patch("cm/a", json!({"metadata": {"annotations": {"a": "b"}}}))
            .await;
        log.wait("a", 2).await;
        t.apply(json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": "s", "labels": {"used-by": "a"}},
        }))
        .await;
        log.wait("a", 3).await;
    });
}

#[test]
fn a_func_source_feeds_keys_of_its_own_to_several_workers() {
    test(async |t| {
        let mut manager = t.manager().await;
        let log = Log::default();
        let seen = log.clone();
        let together = Arc::new(tokio::sync::Barrier::new(3));
        manager
            .controller_of::<String>("trio")
            .feeds(|queue| async move {
                for key in ["a", "b", "c"] {
                    queue.add(key.into());
                }
            })
            .workers(3)
            .reconcile(move |_: String, _| {
                let seen = seen.clone();
                let together = together.clone();
                async move {
                    together.wait().await;
                    seen.add("met");
                    Ok(Action::Done)
                }
            });
        let _manager = Running::manager(manager);
        log.wait("met", 3).await;
    });
}
