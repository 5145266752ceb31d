//! How soon a manager reacts to one pod. Both ends of each interval are seen through watches of the same server.

use std::collections::HashMap;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use trimtab_testenv::{Change, PodState, Watch};

use crate::cluster::{Cluster, writes_until_quiet};
use crate::manager::Manager;
use crate::report::{Measure, Report, Sample};
use crate::shape::{self, Shape};
use crate::{scenarios, step};

const ROUNDS_AT_REST: usize = 100;
/// A Deployment that is not rolled.
const PROBED: usize = 1;

pub async fn at_rest(cluster: &Cluster, shape: &Shape, manager: &Manager, report: &mut Report) -> Result<()> {
    let bar = step(format_args!("{}: latency at rest", manager.which), ROUNDS_AT_REST);
    let (mut prober, before) = (Prober::new(cluster, shape).await, manager.usage()?);
    for _ in bar.wrap_iter(0..ROUNDS_AT_REST) {
        prober.round().await?;
    }
    report.set(manager.which, Measure::ProbeCpu, (manager.usage()?.cpu - before.cpu) * 1000.0 / ROUNDS_AT_REST as f64);
    prober.report(manager, false, report);
    Ok(())
}

pub async fn in_a_rollout(cluster: &Cluster, shape: &Shape, manager: &Manager, report: &mut Report) -> Result<()> {
    let bar = step(format_args!("{}: latency in a rollout", manager.which), shape.rolled().count() * shape::REPLICAS);
    let (mut prober, done) = (Prober::new(cluster, shape).await, std::cell::Cell::new(false));
    scenarios::release(cluster, shape).await?;
    let rollout = async {
        cluster.rolled_out(&format!("{}=true", shape::ROLLED), &bar).await;
        done.set(true);
    };
    let rounds = async {
        while !done.get() {
            prober.round().await?;
        }
        anyhow::Ok(())
    };
    tokio::join!(rollout, rounds).1?;
    report.note(format!("{} was probed {} times in a rollout.", manager.which, prober.rounds));
    prober.report(manager, true, report);
    writes_until_quiet(&mut cluster.plane.audit_log()?).await?;
    cluster.forget_history(shape).await
}

/// Objects by name, as a watch has shown them.
struct Mirror(Watch<Value>, HashMap<String, Value>);

impl Mirror {
    /// Gives the moment at which `holds` was seen to be true.
    async fn until(&mut self, holds: impl Fn(&HashMap<String, Value>) -> bool) -> Instant {
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        while !holds(&self.1) {
            match self.0.next().await {
                Change::Put(object) => _ = self.1.insert(name(&object), object),
                Change::Gone(object) => _ = self.1.remove(&name(&object)),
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
    replacements: Sample,
    removals: Sample,
    rounds: usize,
}

fn serving(slices: &HashMap<String, Value>) -> impl Iterator<Item = &str> {
    let endpoints = slices.values().filter_map(|slice| slice["endpoints"].as_array()).flatten();
    endpoints.filter(|it| it["conditions"]["ready"] == true).filter_map(|it| it["targetRef"]["name"].as_str())
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten()
        .any(|it| it["type"] == "Ready" && it["status"] == "True")
}

impl<'a> Prober<'a> {
    async fn new(cluster: &'a Cluster, shape: &Shape) -> Self {
        let (namespace, name) = (shape.namespace(PROBED), shape::name(PROBED));
        let follow = |api, resource, label| {
            let path = format!("{api}/namespaces/{namespace}/{resource}?labelSelector={label}={name}");
            Mirror(cluster.client().watch(&path), HashMap::new())
        };
        let pods = follow("/api/v1", "pods", shape::NAME_LABEL);
        let slices = follow("/apis/discovery.k8s.io/v1", "endpointslices", "kubernetes.io/service-name");
        let (replacements, removals) = Default::default();
        let mut prober = Self { cluster, namespace, pods, slices, replacements, removals, rounds: 0 };
        prober.whole().await;
        prober
    }

    async fn whole(&mut self) {
        self.pods.until(|pods| pods.len() == shape::REPLICAS && pods.values().all(is_ready)).await;
        self.slices.until(|slices| serving(slices).count() == shape::REPLICAS).await;
    }

    /// Makes a pod unready, then deletes it, and waits until all is well again.
    async fn round(&mut self) -> Result<()> {
        let known: Vec<_> = self.pods.1.keys().cloned().collect();
        let name = known.first().context("the probed Deployment has no pod")?;
        let (set, unready, removed) = tokio::join!(
            self.cluster.nodes.set(&self.namespace, name, PodState::Unready),
            self.pods.until(|pods| !pods.get(name).is_some_and(is_ready)),
            self.slices.until(|slices| serving(slices).all(|serving| serving != name)),
        );
        set?;
        self.removals.add(removed.saturating_duration_since(unready).as_secs_f64() * 1000.0);

        let (path, options) = (format!("/api/v1/namespaces/{}/pods/{name}", self.namespace), json!({}));
        let replaced = async {
            let is_live = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_null();
            let deleted = self.pods.until(|pods| !pods.get(name).is_some_and(is_live)).await;
            self.pods.until(|pods| pods.keys().any(|name| !known.contains(name))).await - deleted
        };
        let (deleted, took) = tokio::join!(self.cluster.client().delete(&path, &options), replaced);
        deleted?;
        self.replacements.add(took.as_secs_f64() * 1000.0);
        self.rounds += 1;
        self.whole().await;
        Ok(())
    }

    fn report(&self, manager: &Manager, busy: bool, report: &mut Report) {
        for percent in [50, 99] {
            let measures = [Measure::Replacement(busy, percent), Measure::Removal(busy, percent)];
            for (measure, sample) in measures.into_iter().zip([&self.replacements, &self.removals]) {
                sample.percentile(percent).into_iter().for_each(|figure| report.set(manager.which, measure, figure));
            }
        }
    }
}
