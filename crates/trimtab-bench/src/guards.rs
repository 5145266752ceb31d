//! Guards those figures of the benchmark that are counts, and so vary little with the machine.

use indicatif::ProgressBar;
use trimtab_controllers::{options::Options, registry::Selection};
use trimtab_runtime::{Config, Manager, client::RateLimit, internal::ManagerExt, manager};
use trimtab_testenv::{AuditEntry, Running};

use crate::{
    cluster::{Cluster, writes_until_quiet},
    copies::Etcd,
    scenarios,
    shape::{self, Layout, Shape},
};

async fn manager(cluster: &Cluster) -> Manager {
    let mut options = manager::Options::default();
    options.cluster.rate_limit = RateLimit::None;
    let config = Config::from_kubeconfig(cluster.plane.manager_kubeconfig())
        .await
        .unwrap();
    let mut manager = Manager::new(config, options).unwrap();
    Selection::parse(&["*"])
        .unwrap()
        .install(&mut manager, &Options::default(), Default::default(), true)
        .unwrap();
    manager
}

/// The heap that every default controller's caches and indexes hold. Allocations are counted by
/// thread.
fn cached_bytes(cluster: &Cluster) -> i64 {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let mut preview = None;
    let counted = allocation_counter::measure(|| {
        preview = Some(runtime.block_on(async { manager(cluster).await.preview().await.unwrap() }));
    });
    counted.bytes_current
}

#[test]
#[ignore = "slow: starts a control plane, and waits three times for 6 s of silence"]
fn slow_a_pod_costs_few_bytes_and_a_rollout_few_writes() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let shape = Shape::of(400, Layout::Spread);
    let cluster = runtime.block_on(Cluster::start(shape.nodes, None)).unwrap();
    // The first time also pays for what a process sets up once.
    cached_bytes(&cluster);
    let empty = cached_bytes(&cluster);

    let writes = runtime.block_on(async {
        let mut audit = cluster.plane.audit_log().unwrap();
        let first = Running::manager(manager(&cluster).await);
        cluster.create_originals(&shape).await.unwrap();
        cluster
            .rolled_out(shape::ROLLED, &ProgressBar::hidden())
            .await;
        writes_until_quiet(&mut audit).await.unwrap();
        first.stop().await.unwrap();

        Etcd::of(&cluster.plane)
            .unwrap()
            .multiply(&shape)
            .await
            .unwrap();
        let second = Running::manager(manager(&cluster).await);
        let settling = writes_until_quiet(&mut audit).await.unwrap();
        let is_of_workload = |write: &&AuditEntry| {
            matches!(&*write.resource, "pods" | "replicasets" | "deployments")
        };
        assert_eq!(
            settling.iter().find(is_of_workload),
            None,
            "copies are as settled as their originals"
        );

        scenarios::release(&cluster, &shape).await.unwrap();
        cluster
            .rolled_out(shape::ROLLED, &ProgressBar::hidden())
            .await;
        let writes = writes_until_quiet(&mut audit).await.unwrap();
        // Whatever it has interned would otherwise be shared, and not counted.
        second.stop().await.unwrap();
        writes
    });

    let rolled = shape.rolled().count() * shape::REPLICAS;
    let count = |resource: &str| {
        writes
            .iter()
            .filter(|write| write.resource == resource)
            .count()
    };
    let besides_events = writes.len() - count("events");
    let per_pod = (cached_bytes(&cluster) - empty) / shape.pods() as i64;
    eprintln!("{per_pod} bytes a pod; {besides_events} writes for {rolled} pods");
    assert_eq!(count("pods"), 2 * rolled);
    // trimtab takes about 6.5 writes a pod, and upstream 7.9.
    assert!(
        2 * besides_events <= 15 * rolled,
        "{besides_events} writes for {rolled} pods"
    );
    assert!(
        per_pod < 1500,
        "{per_pod} bytes a pod, with its share of all other objects"
    );
}
