//! Guards those figures of the benchmark that are counts, on the in-memory server in paused time.
//!
//! A limit is at most 1.15 times the measured value, so that a loss of a fifth fails. To see the
//! values, run `cargo test --workspace --bin trimtab-bench guards -- --nocapture`.

mod link;
mod world;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use allocation_counter::measure;
use k8s_openapi::api::core::v1::Pod;
use trimtab_api::Raw;
use trimtab_runtime::{Action, Client, Config, Manager, Request, kind, view::Object};

use self::{
    link::Link,
    world::{Run, World, built_in_controllers},
};
use crate::shape;

const DEPLOYMENTS: usize = 8;
const PODS: usize = DEPLOYMENTS * shape::REPLICAS;
const ROLLED_DEPLOYMENTS: usize = 2;
const ROLLED_PODS: usize = ROLLED_DEPLOYMENTS * shape::REPLICAS;
/// In this time a manager has listed every kind and has looked at every key.
const START: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Figures {
    table: String,
    any_too_high: bool,
}

impl Figures {
    fn add(&mut self, name: &str, value: f64, limit: f64) {
        assert!(value > 0.0, "nothing was counted of: {name}");
        let is_too_high = value > limit;
        let mark = if is_too_high { "  TOO HIGH" } else { "" };
        self.table += &format!("{name}: {value:.2}, of at most {limit}{mark}\n");
        self.any_too_high |= is_too_high;
    }
}

/// One test, since filling the cluster takes most of the time, and since managers that ran side by
/// side would share their interned values.
#[test]
fn requests_allocations_and_bytes_stay_within_their_limits() {
    let mut world = World::new();
    let empty = Start::measure(&mut world);
    world.fill(DEPLOYMENTS);
    let full = Start::measure(&mut world);

    let mut figures = Figures::default();
    let listing = (full.allocations - empty.allocations) / PODS as f64;
    let cached = (full.heap - empty.heap) / PODS as f64;
    figures.add("requests at a start", full.requests, 127.0);
    figures.add("allocations for a listed pod", listing, 79.0);
    figures.add("bytes of heap for a cached pod", cached, 1720.0);
    rollout(&mut world, &mut figures);
    empty_reconcile(&mut world, &mut figures);
    whole_pod(&world, &mut figures);

    assert!(!figures.any_too_high, "\n{}", figures.table);
    eprintln!("{}", figures.table);
}

/// What the default controllers take to start on a settled cluster.
struct Start {
    requests: f64,
    allocations: f64,
    heap: f64,
}

impl Start {
    fn measure(world: &mut World) -> Self {
        let start = |run: &Run, config| {
            measure(|| {
                run.start(|| built_in_controllers(config));
                run.pass(START);
            })
        };
        // This also pays for what the process and the server set up once.
        start(&world.run(), world.config());

        let link = Link::to(&world.server);
        let run = world.run();
        let allocations = start(&run, Config::from_transport(link.clone())).count_total;
        // What its end frees is the manager's, whereas its start also fills the server's buffers.
        let heap = -measure(|| drop(run)).bytes_current;
        Self {
            requests: link.take_requests().len() as f64,
            allocations: allocations as f64,
            heap: heap as f64,
        }
    }
}

fn rollout(world: &mut World, figures: &mut Figures) {
    let link = Link::to(&world.server);
    let run = world.run();
    run.start(|| built_in_controllers(Config::from_transport(link.clone())));
    run.pass(START);
    link.take_requests();

    let mut allocations = 0;
    world.roll(&run, ROLLED_DEPLOYMENTS, |time| {
        allocations += measure(|| run.pass(time)).count_total;
    });

    let mut writes = link.take_requests();
    writes.retain(|request| request.is_write());
    let count = |resource: &str| writes.iter().filter(|it| it.resource == resource).count();
    assert_eq!(count("pods"), 2 * ROLLED_PODS);
    let events = count("events");
    let each = |total: usize| total as f64 / ROLLED_PODS as f64;
    let others = each(writes.len() - events);
    let allocations = each(allocations as usize);
    figures.add("writes besides events for a rolled pod", others, 4.7);
    figures.add("events for a rolled pod", each(events), 2.9);
    figures.add("allocations for a rolled pod", allocations, 1295.0);
}

/// A reconcile that reads its object from the cache and asks to come back.
fn empty_reconcile(world: &mut World, figures: &mut Figures) {
    type View = trimtab_controllers::views::pod::Pod;

    let reconciles = Arc::new(AtomicUsize::new(0));
    let counter = reconciles.clone();
    let reconcile = move |request: Request, client: Client| {
        counter.fetch_add(1, Ordering::Relaxed);
        async move {
            client.get::<View>(&request).await?;
            Ok(Action::RequeueAfter(Duration::from_secs(1)))
        }
    };
    let run = world.run();
    run.start(|| {
        let mut manager = Manager::new(world.config(), Default::default()).expect("a manager");
        let controller = manager.controller("empty").for_(kind::<View>());
        controller.reconcile(reconcile);
        manager
    });
    run.pass(START);
    reconciles.store(0, Ordering::Relaxed);

    let allocations = measure(|| run.pass(Duration::from_secs(5))).count_total;

    let reconciles = reconciles.load(Ordering::Relaxed);
    assert!(reconciles >= 4 * PODS, "only {reconciles} reconciles");
    let each = allocations as f64 / reconciles as f64;
    figures.add("allocations for an empty reconcile", each, 3.6);
}

fn whole_pod(world: &World, figures: &mut Figures) {
    let pods = world.server.objects("pods");
    let documents: Vec<_> = pods.iter().map(|pod| pod.to_string()).collect();
    let ours = heap_of_each(&documents, |json| {
        Object::<Pod>::decode(Raw::Json(json.as_bytes())).expect("a pod")
    });
    // kube-rs caches a clone, which has no spare capacity.
    let cloned = heap_of_each(&documents, |json| {
        let pod: Pod = serde_json::from_str(json).expect("a pod");
        Arc::new(Pod::clone(&pod))
    });
    figures.add("bytes of heap for a whole `Pod`", ours, 35000.0);
    figures.add("that, as a share of a clone's", ours / cloned, 1.05);
}

fn heap_of_each<T>(documents: &[String], decode: impl Fn(&String) -> T) -> f64 {
    let mut kept = Vec::with_capacity(documents.len());
    let heap = measure(|| kept.extend(documents.iter().map(decode))).bytes_current;
    heap as f64 / kept.len() as f64
}
