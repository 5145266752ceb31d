//! What the executor makes of a plan when writes fail.

use std::{iter::repeat, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use trimtab_api::{Key, NewMeta};
use trimtab_world::{Fault, RequestInfo, simulate};

use super::{Create, Delete, Executor, Patch, Plan, Planner, Step, Write};
use crate::{
    cache::{AnyInformer, Informer},
    reconcile::{ReconcileContext, ReconcileResult},
    test_cluster::{Log, TestCluster, key, pass},
    view::Typed,
};

type Maps = Informer<ConfigMap>;
type Decision = Box<dyn Fn(&Maps, &mut u32, &mut Plan) + Send + Sync>;

/// A planner whose decision is a closure over the cache, its memory and the plan.
struct ClosurePlanner(Maps, Decision);

impl Planner for ClosurePlanner {
    type Key = Key;
    type Snapshot = Maps;
    type Memory = u32;

    fn observe(&self, _: &Key) -> Option<Maps> {
        Some(self.0.clone())
    }

    fn plan(&self, maps: &Maps, memory: &mut u32, plan: &mut Plan) {
        (self.1)(maps, memory, plan);
    }
}

/// An executor for one key, which is reconciled only when the test says so.
struct ManualExecutor(Executor<ClosurePlanner>, ReconcileContext);

impl ManualExecutor {
    fn new(
        t: &TestCluster,
        decide: impl Fn(&Maps, &mut u32, &mut Plan) + Send + Sync + 'static,
    ) -> Self {
        let planner = ClosurePlanner(t.maps.clone(), Box::new(decide));
        let context = ReconcileContext {
            name: "test".into(),
            client: t.client.clone(),
            informers: [AnyInformer::clone(&t.maps)].into(),
            stop: CancellationToken::new(),
        };
        Self(Executor::new(planner), context)
    }

    async fn reconcile(&self) -> ReconcileResult {
        self.0.reconcile(key("owner"), &self.1).await
    }
}

/// With an empty name, the executor generates one.
fn create(name: &str) -> Write {
    let meta = NewMeta {
        namespace: "default".into(),
        name: name.into(),
        generate_name: "child-".into(),
        ..NewMeta::default()
    };
    Create::json(ConfigMap::kind(), meta, json!({})).because("it is wanted")
}

fn delete_if_cached(maps: &Maps, name: &str, plan: &mut Plan) {
    if let Some(meta) = maps.meta(&key(name)) {
        plan.write(Delete::of(ConfigMap::kind(), &meta).because("it is unwanted"));
    }
}

#[test]
fn a_create_of_unknown_outcome_keeps_its_name() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let executor = ManualExecutor::new(&t, |maps, _, plan| {
            if maps.is_empty() {
                plan.write(create(""));
            }
        });
        let lands_late = Fault::LandLate(Duration::from_secs(20));
        let attempts = t.intercept(RequestInfo::is_write, [lands_late]);

        assert!(executor.reconcile().await.requeue.retry);
        assert_eq!(executor.reconcile().await.error, None);

        pass(60).await;
        assert_eq!(attempts.take().len(), 2);
        assert_eq!(t.stored_names().len(), 1);
    });
}

#[test]
fn a_failed_write_stops_only_what_depends_on_it_and_the_status_reports_it() {
    simulate(1, async {
        let t = TestCluster::start(&["old", "owner"]).await;
        let executor = ManualExecutor::new(&t, |maps, _, plan| {
            let kind = ConfigMap::kind();
            let old = maps.meta(&key("old")).unwrap();
            let delete = Delete::of(kind.clone(), &old).because("it is replaced");
            plan.write(Step::sequence([delete, create("dependent")]));
            plan.write(create("independent"));

            let outcomes = plan.outcomes().iter();
            let failures = outcomes.filter(|it| it.failure().is_some()).count();
            let status = json!({"data": {"failures": failures.to_string()}});
            let owner = maps.meta(&key("owner")).unwrap();
            plan.status(Patch::merge(kind, &owner, status).because("it reports"));
        });
        t.intercept(|request| request.verb == "delete", [Fault::Refuse(403)]);

        let result = executor.reconcile().await;

        assert_eq!(t.stored_names(), ["independent", "old", "owner"]);
        assert_eq!(t.cached("owner").data.as_ref().unwrap()["failures"], "1");
        assert!(result.requeue.retry && result.error.is_some());
    });
}

#[test]
fn a_slow_start_ends_with_the_first_batch_that_has_a_failure() {
    simulate(1, async {
        let t = TestCluster::start(&[]).await;
        let executor = ManualExecutor::new(&t, |_, _, plan| {
            plan.write(Step::slow_start(vec![create(""); 20]));
        });
        let mut faults = vec![Fault::Delay(Duration::ZERO); 3];
        faults.push(Fault::Refuse(403));
        let attempts = t.intercept(RequestInfo::is_write, faults);

        executor.reconcile().await;

        assert_eq!(attempts.take().len(), 1 + 2 + 4);
        assert_eq!(t.stored_names().len(), 6);
    });
}

#[test]
fn a_delete_waits_for_a_cache_that_cannot_be_read_and_a_create_does_not() {
    simulate(1, async {
        let t = TestCluster::start(&["old"]).await;
        let executor = ManualExecutor::new(&t, |maps, _, plan| {
            delete_if_cached(maps, "old", plan);
            if maps.meta(&key("new")).is_none() {
                plan.write(create("new"));
            }
        });
        t.intercept(|request| !request.is_write(), repeat(Fault::Refuse(503)));
        t.connection.cut_watches();
        pass(1).await;

        executor.reconcile().await;
        let result = executor.reconcile().await;

        assert_eq!(t.stored_names(), ["new", "old"]);
        assert_eq!(result.requeue.after, Some(Duration::from_secs(1)));
        t.connection.heal();
        executor.reconcile().await;
        assert_eq!(t.stored_names(), ["new"]);
    });
}

#[test]
fn a_delete_of_unknown_outcome_holds_back_another_in_its_place_until_it_cannot_land() {
    simulate(1, async {
        let t = TestCluster::start(&["a", "b"]).await;
        let executor = ManualExecutor::new(&t, |maps, reconciles, plan| {
            if !plan.is_follow_up() {
                *reconciles += 1;
                delete_if_cached(maps, if *reconciles == 1 { "a" } else { "b" }, plan);
            }
        });
        t.intercept(RequestInfo::is_write, [Fault::Refuse(504)]);
        executor.reconcile().await;

        pass(33).await;
        executor.reconcile().await;
        assert_eq!(t.stored_names(), ["a", "b"]);

        pass(1).await;
        executor.reconcile().await;
        assert_eq!(t.stored_names(), ["a"]);
    });
}

#[test]
fn memory_lasts_from_one_reconcile_to_the_next_but_not_past_a_restore() {
    simulate(1, async {
        let t = TestCluster::start(&["a"]).await;
        let snapshot = t.server.snapshot();
        t.change_on_server("a");
        let remembered = Log::default();
        let log = remembered.clone();
        let executor = ManualExecutor::new(&t, move |_, plans, _| {
            log.push(*plans);
            *plans += 1;
        });
        executor.reconcile().await;
        executor.reconcile().await;
        pass(1).await;

        t.server.restore(&snapshot);
        pass(2).await;
        executor.reconcile().await;

        assert_eq!(remembered.take(), [0, 1, 0]);
    });
}
