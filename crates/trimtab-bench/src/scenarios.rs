//! What is measured, and how.

use std::collections::HashMap;
use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use futures::future::try_join_all;
use serde_json::{Value, json};
use trimtab_testenv::{AuditEntry, Patch, Signal};

use crate::cluster::{Cluster, unique, until_pods_are_listed, watches_pods, writes_until_quiet};
use crate::manager::{Contender, Manager};
use crate::report::{Measure, Report};
use crate::shape::{self, Shape};
use crate::step;

/// How a manager's start went.
pub struct Start {
    first_pod: Duration,
    /// The time until its last watch opened.
    lists: Duration,
    /// All that it sent while it was observed.
    pub requests: Vec<AuditEntry>,
}

/// Starts a manager with one pod waiting to be made. Returns it `window` after that pod, or after
/// the end of its list of all pods if that comes later.
async fn start(
    cluster: &Cluster,
    contender: &Contender,
    flags: &[&str],
    window: Duration,
) -> Result<(Manager, Start)> {
    let probe = cluster.ask_for_pod().await?;
    let mut audit = cluster.audit_from_now()?;
    let began = Instant::now();
    let began_by_clock = SystemTime::now();
    let since_start = |it: &AuditEntry| it.time.duration_since(began_by_clock).unwrap_or_default();
    let manager = contender.start(&cluster.plane, flags).await?;
    let first_pod = manager.achieve(probe.created()).await? - began;
    let mut requests = manager.achieve(until_pods_are_listed(&mut audit)).await?;
    let pod_watch = requests.iter().find(|it| watches_pods(it));
    let pods_listed = pod_watch.map(since_start).unwrap_or_default();
    tokio::time::sleep_until((began + first_pod.max(pods_listed) + window).into()).await;
    requests.extend(audit.read_with_open_watches()?);
    let watches = requests.iter().filter(|it| it.verb == "watch");
    let start = Start {
        first_pod,
        lists: watches.map(since_start).max().unwrap_or_default(),
        requests,
    };
    Ok((manager, start))
}

pub async fn empty(
    cluster: &Cluster,
    contender: &Contender,
    window: Duration,
    report: &mut Report,
) -> Result<Start> {
    let which = contender.which;
    let _step = step(format_args!("{which}: empty cluster"), 0);
    let (manager, start) = start(cluster, contender, &[], window).await?;
    let usage = manager.usage()?;
    report.set(which, Measure::EmptyMemory, usage.memory);
    report.set(which, Measure::EmptyPrivateMemory, usage.private_memory);
    Ok(start)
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
) -> Result<(Manager, Start)> {
    let which = contender.which;
    let _step = step(format_args!("{which}: start-up"), 0);
    let (manager, start) = start(cluster, contender, &[], window).await?;
    let usage = manager.usage()?;
    report.set(which, Measure::FirstPod, start.first_pod.as_secs_f64());
    report.set(which, Measure::Lists, start.lists.as_secs_f64());
    report.set(which, Measure::StartupCpu, usage.cpu);
    report.set(which, Measure::StartupMemory, usage.peak_memory);
    report.set(which, Measure::StartupPrivateMemory, usage.private_memory);
    Ok((manager, start))
}

/// Gives the rolled Deployments a new image.
pub async fn release(cluster: &Cluster, shape: &Shape) -> Result<()> {
    let tag = unique();
    let release = async |index| {
        let path = shape.deployment_path(index);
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
    let mut audit = manager.achieve(cluster.wait_quiet()).await?;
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
    let events = writes.len() - besides_events().count();
    report.set(which, Measure::RolloutEvents, events as f64);
    let user_share = after.user_percent_since(&before);
    report.set(which, Measure::RolloutUserShare, user_share);
    report.set(which, Measure::PeakMemory, after.peak_memory);
    report.set(which, Measure::PrivateMemory, after.private_memory);
    for write in &writes {
        let target = format!("{}/{}", write.resource, write.subresource);
        report.count_write(
            which,
            format!("{}: {}", target.trim_end_matches('/'), write.verb),
        );
    }
    for reason in event_reasons(cluster, &writes).await? {
        report.count_event(which, reason);
    }
    cluster.forget_history(shape).await
}

/// For each write to an event, the kind of object that it is about and its reason.
async fn event_reasons(cluster: &Cluster, writes: &[AuditEntry]) -> Result<Vec<String>> {
    let mut reasons = HashMap::new();
    for event in cluster.client().list("/api/v1/events").await? {
        let text = |pointer| {
            let value = event.pointer(pointer).and_then(Value::as_str);
            value.unwrap_or_default().to_owned()
        };
        let reason = format!("{}: {}", text("/involvedObject/kind"), text("/reason"));
        reasons.insert(
            (text("/metadata/namespace"), text("/metadata/name")),
            reason,
        );
    }
    let reason = |write: &AuditEntry| {
        let known = reasons.get(&(write.namespace.clone(), write.name.clone()));
        known.map_or_else(|| "not stored".to_owned(), String::clone)
    };
    let events = writes.iter().filter(|write| write.resource == "events");
    Ok(events.map(reason).collect())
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
    let mut audit = cluster.audit_from_now()?;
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

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";

pub async fn failover(cluster: &Cluster, contender: &Contender, report: &mut Report) -> Result<()> {
    let _step = step(format_args!("{}: failover", contender.which), 0);
    // An earlier holder would have to be waited out.
    cluster.ensure_gone(LEASE).await?;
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
    // The next manager would take its holder for a live peer, and leave the controllers to it.
    drop(leader);
    cluster.ensure_gone(LEASE).await
}
