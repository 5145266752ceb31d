//! How soon a manager reacts to one pod. Both ends of each interval are seen through watches of the
//! same server.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::{join_all, try_join_all};
use serde_json::{Value, json};
use trimtab_testenv::{Change, PodState, Watch};

use crate::cluster::Cluster;
use crate::manager::Manager;
use crate::report::{Load, Measure, Report, Sample};
use crate::shape::{self, Shape};
use crate::{scenarios, step};

/// How many Deployments are probed: at rest in turn, and in a rollout side by side. None is rolled.
const PROBED: usize = 15;
/// From one probe's start to the next. It does not depend on how long a probe takes, so both
/// managers get the same load, and heartbeats weigh the same in their CPU.
const PERIOD_AT_REST: Duration = Duration::from_millis(250);
/// The same for each Deployment. Upstream may take seconds to replace a pod in a rollout.
const PERIOD_IN_ROLLOUT: Duration = Duration::from_secs(5);

async fn probers<'a>(cluster: &'a Cluster, shape: &Shape) -> Vec<Prober<'a>> {
    let steady = (0..shape.deployments).filter(|index| !shape::is_rolled(*index));
    let probed = steady.take(PROBED);
    join_all(probed.map(|index| Prober::new(cluster, shape, index))).await
}

pub async fn at_rest(
    cluster: &Cluster,
    shape: &Shape,
    manager: &Manager,
    rounds: usize,
    report: &mut Report,
) -> Result<()> {
    let bar = step(format_args!("{}: latency at rest", manager.which), rounds);
    let mut probers = probers(cluster, shape).await;
    let before = manager.usage()?;
    for index in bar.wrap_iter((0..probers.len()).cycle().take(rounds)) {
        let next = tokio::time::sleep(PERIOD_AT_REST);
        probers[index].round().await?;
        next.await;
    }
    report.set(
        manager.which,
        Measure::ProbeCpu,
        (manager.usage()?.cpu - before.cpu) * 1000.0 / rounds as f64,
    );
    publish(&probers, manager, Load::AtRest, report);
    Ok(())
}

pub async fn in_a_rollout(
    cluster: &Cluster,
    shape: &Shape,
    manager: &Manager,
    report: &mut Report,
) -> Result<()> {
    let bar = step(
        format_args!("{}: latency in a rollout", manager.which),
        shape.rolled().count() * shape::REPLICAS,
    );
    let mut probers = probers(cluster, shape).await;
    let done = std::cell::Cell::new(false);
    scenarios::release(cluster, shape).await?;
    let rollout = async {
        cluster
            .rolled_out(&format!("{}=true", shape::ROLLED), &bar)
            .await;
        done.set(true);
    };
    let probe = async |(place, prober): (u32, &mut Prober<'_>)| {
        // Probes that start together would measure each other.
        tokio::time::sleep(PERIOD_IN_ROLLOUT * place / PROBED as u32).await;
        while !done.get() {
            let next = tokio::time::sleep(PERIOD_IN_ROLLOUT);
            prober.round().await?;
            next.await;
        }
        anyhow::Ok(())
    };
    let probing = try_join_all((0..).zip(&mut probers).map(&probe));
    let ((), probed) = tokio::join!(rollout, probing);
    probed?;
    let rounds: usize = probers.iter().map(|prober| prober.timings.len()).sum();
    report.note(format!(
        "{} was probed {rounds} times in a rollout.",
        manager.which
    ));
    publish(&probers, manager, Load::InRollout, report);
    cluster.wait_quiet().await?;
    cluster.forget_history(shape).await
}

fn publish(probers: &[Prober<'_>], manager: &Manager, load: Load, report: &mut Report) {
    let mut replacements = Sample::default();
    let mut removals = Sample::default();
    for timing in probers.iter().flat_map(|prober| &prober.timings) {
        replacements.add(timing.replacement.as_secs_f64() * 1000.0);
        removals.add(timing.removal.as_secs_f64() * 1000.0);
    }
    for percent in [50, 90, 99] {
        let measures = [
            Measure::Replacement(load, percent),
            Measure::Removal(load, percent),
        ];
        for (measure, sample) in measures.into_iter().zip([&replacements, &removals]) {
            if let Some(figure) = sample.percentile(percent) {
                report.set(manager.which, measure, figure);
            }
        }
    }
}

/// Objects by name, as a watch has shown them.
struct Mirror {
    watch: Watch<Value>,
    objects: HashMap<String, Value>,
}

impl Mirror {
    /// Gives the moment at which `holds` was seen to be true.
    async fn until(&mut self, holds: impl Fn(&HashMap<String, Value>) -> bool) -> Instant {
        let name = |object: &Value| {
            object["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .to_owned()
        };
        while !holds(&self.objects) {
            match self.watch.next().await {
                Change::Put(object) => {
                    self.objects.insert(name(&object), object);
                }
                Change::Gone(object) => {
                    self.objects.remove(&name(&object));
                }
                _ => {}
            }
        }
        Instant::now()
    }
}

struct Prober<'a> {
    cluster: &'a Cluster,
    namespace: String,
    pods: Mirror,
    slices: Mirror,
    timings: Vec<Timing>,
}

struct Timing {
    removal: Duration,
    replacement: Duration,
}

fn serving(slices: &HashMap<String, Value>) -> impl Iterator<Item = &str> {
    let endpoints = slices
        .values()
        .filter_map(|slice| slice["endpoints"].as_array())
        .flatten();
    endpoints
        .filter(|it| it["conditions"]["ready"] == true)
        .filter_map(|it| it["targetRef"]["name"].as_str())
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|it| it["type"] == "Ready" && it["status"] == "True")
}

impl<'a> Prober<'a> {
    async fn new(cluster: &'a Cluster, shape: &Shape, index: usize) -> Self {
        let namespace = shape.namespace(index);
        let name = shape::name(index);
        let follow = |api, resource, label| {
            let path =
                format!("{api}/namespaces/{namespace}/{resource}?labelSelector={label}={name}");
            Mirror {
                watch: cluster.client().watch(&path),
                objects: HashMap::new(),
            }
        };
        let pods = follow("/api/v1", "pods", shape::NAME_LABEL);
        let slices = follow(
            "/apis/discovery.k8s.io/v1",
            "endpointslices",
            "kubernetes.io/service-name",
        );
        let mut prober = Self {
            cluster,
            namespace,
            pods,
            slices,
            timings: Vec::new(),
        };
        prober.wait_healthy().await;
        prober
    }

    async fn wait_healthy(&mut self) {
        self.pods
            .until(|pods| pods.len() == shape::REPLICAS && pods.values().all(is_ready))
            .await;
        self.slices
            .until(|slices| serving(slices).count() == shape::REPLICAS)
            .await;
    }

    /// Waits until all is well, makes a pod unready, and then deletes it.
    async fn round(&mut self) -> Result<()> {
        self.wait_healthy().await;
        let known: Vec<_> = self.pods.objects.keys().cloned().collect();
        let name = known.first().context("the probed Deployment has no pod")?;
        let (set, unready, removed) = tokio::join!(
            self.cluster
                .nodes
                .set(&self.namespace, name, PodState::Unready),
            self.pods
                .until(|pods| !pods.get(name).is_some_and(is_ready)),
            self.slices
                .until(|slices| serving(slices).all(|serving| serving != name)),
        );
        set?;

        let path = format!("/api/v1/namespaces/{}/pods/{name}", self.namespace);
        let options = json!({});
        let replaced = async {
            let is_live = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
            let deleted = self
                .pods
                .until(|pods| !pods.get(name).is_some_and(is_live))
                .await;
            let created = self
                .pods
                .until(|pods| pods.keys().any(|name| !known.contains(name)))
                .await;
            created - deleted
        };
        let (deleted, replacement) =
            tokio::join!(self.cluster.client().delete(&path, &options), replaced);
        deleted?;
        self.timings.push(Timing {
            removal: removed.saturating_duration_since(unready),
            replacement,
        });
        Ok(())
    }
}
