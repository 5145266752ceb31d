//! What a cluster costs while nothing changes but its nodes' Leases.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::Instant;

use crate::cluster::Cluster;
use crate::manager::Manager;
use crate::report::{Measure, Report, Sample};
use crate::step;

pub async fn with_manager(
    cluster: &Cluster,
    manager: &Manager,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    let _step = step(format_args!("{}: at rest", manager.which), 0);
    let mut audit = manager.achieve(cluster.wait_quiet()).await?;
    let heap = collect_garbage(cluster).await?;
    audit.read()?;
    let before = manager.usage()?;
    let server_cpu = server_cpu(cluster, window).await?;
    let cpu = manager.usage()?.cpu - before.cpu;
    let requests = audit.read()?.len() as f64;
    let mut figures = vec![
        (Measure::RestCpu, per_minute(cpu, window)),
        (Measure::RestRequests, per_minute(requests, window)),
    ];
    figures.extend(server_cpu);
    figures.extend(Heap::of(cluster).await?.since(&heap, window));
    for (measure, figure) in figures {
        report.set(manager.which, measure, figure);
    }
    Ok(())
}

/// The floor of the API server's figures.
pub async fn without_manager(
    cluster: &Cluster,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    let _step = step("floor: the API server without a manager", 0);
    let heap = collect_garbage(cluster).await?;
    let cpu = server_cpu(cluster, window).await?;
    let heap = Heap::of(cluster).await?.since(&heap, window);
    for (measure, figure) in cpu.into_iter().chain(heap) {
        report.set_floor(measure, figure);
    }
    Ok(())
}

fn per_minute(amount: f64, window: Duration) -> f64 {
    amount * 60.0 / window.as_secs_f64()
}

/// Waits for `window`. The median second shows what is left without the server's own periodic
/// work, of which a window holds all or nothing.
async fn server_cpu(cluster: &Cluster, window: Duration) -> Result<[(Measure, f64); 2]> {
    let began = Instant::now();
    let first = cluster.server_usage()?.cpu;
    let mut last = first;
    let mut seconds = Sample::default();
    for second in 1..=window.as_secs() {
        tokio::time::sleep_until(began + Duration::from_secs(second)).await;
        let now = cluster.server_usage()?.cpu;
        seconds.add(now - last);
        last = now;
    }
    let median = seconds.median().unwrap_or_default();
    Ok([
        (Measure::RestServerCpu, per_minute(last - first, window)),
        (Measure::RestServerMedianCpu, median * 60.0),
    ])
}

/// One collection of a large heap costs seconds, and falls into a window or not by what came
/// before. So each window begins just after one.
async fn collect_garbage(cluster: &Cluster) -> Result<Heap> {
    cluster.get_bytes("/debug/pprof/heap?gc=1", "*/*").await?;
    Heap::of(cluster).await
}

/// What the API server's heap has seen so far.
struct Heap {
    collections: f64,
    allocated_bytes: f64,
}

impl Heap {
    async fn of(cluster: &Cluster) -> Result<Self> {
        let page = String::from_utf8(cluster.get_bytes("/metrics", "text/plain").await?)?;
        let metric = |name: &str| {
            let mut lines = page.lines();
            let value = lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
            let value = value.and_then(|value| value.parse::<f64>().ok());
            value.with_context(|| format!("the API server has no metric {name}"))
        };
        Ok(Self {
            collections: metric("go_gc_duration_seconds_count")?,
            allocated_bytes: metric("go_memstats_alloc_bytes_total")?,
        })
    }

    /// The allocations stand for the collections to come.
    fn since(&self, before: &Self, window: Duration) -> [(Measure, f64); 2] {
        let collections = self.collections - before.collections;
        let mebibytes = (self.allocated_bytes - before.allocated_bytes) / f64::from(1 << 20);
        [
            (Measure::RestServerAllocation, per_minute(mebibytes, window)),
            (Measure::RestServerCollections, collections),
        ]
    }
}
