//! What is measured, and how.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::json;
use trimtab_testenv::{AuditEntry, Patch, Signal};

use crate::cluster::{Cluster, unique, writes_until_quiet};
use crate::manager::{Contender, Manager};
use crate::report::{Measure, Report};
use crate::shape::{self, Shape};
use crate::step;

/// Starts a manager with one pod waiting to be made. Returns it `window` after that pod, with the
/// time to the pod.
async fn start(
    cluster: &Cluster,
    contender: &Contender,
    flags: &[&str],
    window: Duration,
) -> Result<(Manager, Duration)> {
    let probe = cluster.ask_for_pod().await?;
    let start = Instant::now();
    let manager = contender.start(&cluster.plane, flags).await?;
    let first_pod = manager.achieve(probe.created()).await?;
    tokio::time::sleep_until((first_pod + window).into()).await;
    Ok((manager, first_pod - start))
}

pub async fn empty(
    cluster: &Cluster,
    contender: &Contender,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    let _step = step(format_args!("{}: empty cluster", contender.which), 0);
    let (manager, _) = start(cluster, contender, &[], window).await?;
    report.set(manager.which, Measure::EmptyMemory, manager.usage()?.memory);
    Ok(())
}

pub async fn payload(
    cluster: &Cluster,
    contender: &Contender,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    let bar = step(
        format_args!("{}: ConfigMaps and Secrets", contender.which),
        shape::PAYLOADS,
    );
    let (manager, _) = start(cluster, contender, &[], window).await?;
    let empty = manager.usage()?.peak_memory;
    cluster.add_payloads(&bar).await?;
    manager.idle().await?;
    report.set(
        manager.which,
        Measure::PayloadWatched,
        manager.usage()?.peak_memory - empty,
    );
    drop(manager);

    let (manager, _) = start(cluster, contender, &[], window).await?;
    manager.idle().await?;
    report.set(
        manager.which,
        Measure::PayloadListed,
        manager.usage()?.peak_memory - empty,
    );
    Ok(())
}

pub async fn startup(
    cluster: &Cluster,
    contender: &Contender,
    window: Duration,
    report: &mut Report,
) -> Result<Manager> {
    let _step = step(format_args!("{}: start-up", contender.which), 0);
    let (manager, first_pod) = start(cluster, contender, &[], window).await?;
    let usage = manager.usage()?;
    report.set(manager.which, Measure::FirstPod, first_pod.as_secs_f64());
    report.set(manager.which, Measure::StartupCpu, usage.cpu);
    report.set(manager.which, Measure::StartupMemory, usage.peak_memory);
    Ok(manager)
}

pub async fn rest(
    cluster: &Cluster,
    manager: &Manager,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    let _step = step(format_args!("{}: at rest", manager.which), 0);
    let mut audit = cluster.plane.audit_log()?;
    manager.achieve(writes_until_quiet(&mut audit)).await?;
    let before = manager.usage()?;
    let server_before = cluster.server_usage()?;
    tokio::time::sleep(window).await;
    let per_minute = |amount: f64| amount * 60.0 / window.as_secs_f64();
    report.set(
        manager.which,
        Measure::RestCpu,
        per_minute(manager.usage()?.cpu - before.cpu),
    );
    report.set(
        manager.which,
        Measure::RestServerCpu,
        per_minute(cluster.server_usage()?.cpu - server_before.cpu),
    );
    report.set(
        manager.which,
        Measure::RestRequests,
        per_minute(audit.read()?.len() as f64),
    );
    Ok(())
}

/// Gives the rolled Deployments a new image.
pub async fn release(cluster: &Cluster, shape: &Shape) -> Result<()> {
    let tag = unique();
    let release = async |index| {
        let path = format!(
            "/apis/apps/v1/namespaces/{}/deployments/{}",
            shape.namespace(index),
            shape::name(index)
        );
        let patch = json!([{
            "op": "replace",
            "path": "/spec/template/spec/containers/0/image",
            "value": shape::image(index, &tag),
        }]);
        cluster.client().patch(&path, Patch::Json, &patch).await
    };
    Ok(try_join_all(shape.rolled().map(&release)).await.map(drop)?)
}

pub async fn rollout(
    cluster: &Cluster,
    shape: &Shape,
    manager: &Manager,
    report: &mut Report,
) -> Result<()> {
    let which = manager.which;
    let bar = step(
        format_args!("{which}: rollout"),
        shape.rolled().count() * shape::REPLICAS,
    );
    let mut audit = cluster.plane.audit_log()?;
    manager.achieve(writes_until_quiet(&mut audit)).await?;
    let before = manager.usage()?;
    let server_before = cluster.server_usage()?;
    let start = Instant::now();
    release(cluster, shape).await?;
    let (time, writes) = manager
        .achieve(async {
            cluster
                .rolled_out(&format!("{}=true", shape::ROLLED), &bar)
                .await;
            // Work that a manager puts off until after the finish still counts as its cost.
            Ok((start.elapsed(), writes_until_quiet(&mut audit).await?))
        })
        .await?;

    let after = manager.usage()?;
    let besides_events = || writes.iter().filter(|write| write.resource != "events");
    report.set(which, Measure::RolloutTime, time.as_secs_f64());
    report.set(which, Measure::RolloutCpu, after.cpu - before.cpu);
    report.set(
        which,
        Measure::RolloutServerCpu,
        cluster.server_usage()?.cpu - server_before.cpu,
    );
    report.set(
        which,
        Measure::RolloutWrites,
        besides_events().count() as f64,
    );
    report.set(
        which,
        Measure::RolloutConflicts,
        besides_events().filter(|write| write.code == 409).count() as f64,
    );
    report.set(which, Measure::PeakMemory, after.peak_memory);
    for write in &writes {
        let target = format!("{}/{}", write.resource, write.subresource);
        report.count_write(
            which,
            format!("{}: {}", target.trim_end_matches('/'), write.verb),
        );
    }
    cluster.forget_history(shape).await
}

pub async fn relist(
    cluster: &Cluster,
    manager: &Manager,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    let _step = step(format_args!("{}: re-list", manager.which), 0);
    report.set(
        manager.which,
        Measure::BeforeRelist,
        manager.usage()?.memory,
    );
    let mut audit = cluster.plane.audit_log()?;
    audit.read()?;
    // A server that has just started knows no history, so it refuses to resume a watch.
    cluster.plane.restart_api_server().await?;
    let lists_pods = |it: &AuditEntry| {
        (&*it.verb, &*it.resource, &*it.namespace, it.code) == ("list", "pods", "", 200)
    };
    let listed = async {
        while !audit.read()?.iter().any(lists_pods) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        cluster.ask_for_pod().await?.created().await
    };
    manager.achieve(listed).await?;
    tokio::time::sleep(window).await;
    report.set(manager.which, Measure::AfterRelist, manager.usage()?.memory);
    Ok(())
}

pub async fn failover(cluster: &Cluster, contender: &Contender, report: &mut Report) -> Result<()> {
    let _step = step(format_args!("{}: failover", contender.which), 0);
    // An earlier holder would have to be waited out.
    cluster
        .ensure_gone(
            "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager",
        )
        .await?;
    let elect = ["--leader-elect=true"];
    let (mut leader, _) = start(cluster, contender, &elect, Duration::ZERO).await?;
    for (signal, measure) in [
        (Signal::Terminate, Measure::TermFailover),
        (Signal::Kill, Measure::KillFailover),
    ] {
        let standby = contender.start(&cluster.plane, &elect).await?;
        // Twice, since a process that has barely started may be idle for want of an answer.
        standby.idle().await?;
        standby.idle().await?;
        let start = Instant::now();
        leader.process.signal(signal);
        // Only once the leader is gone, so that the pod cannot be its last deed.
        leader.process.wait(Duration::from_secs(120)).await?;
        let created = standby
            .achieve(cluster.ask_for_pod().await?.created())
            .await?;
        report.set(contender.which, measure, (created - start).as_secs_f64());
        leader = standby;
    }
    Ok(())
}
