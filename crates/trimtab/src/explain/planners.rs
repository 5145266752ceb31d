//! Asks the manager's own planners what an object waits for. They know more than its status says:
//! which budget of a rollout is used up, or which user keeps a finalizer in place.
//!
//! No verdict depends on them, so a role that may not fill their caches loses only these words.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use trimtab_controllers::{features::Features, options::Options, registry};
use trimtab_runtime::{
    Cluster, Manager,
    cache::{self, Selection},
    client::RateLimit,
    internal::{ManagerExt, Preview},
    manager,
};

use crate::{
    diagnosis::{Diagnosis, Finding, Scope, Verdict},
    text::excerpt,
};

const TIME_LIMIT: Duration = Duration::from_secs(3);
const MAX_OBJECTS: usize = 20;
const MAX_WAITS: usize = 3;

/// The controller of each kind of `apps` that replaces pods in an order of its own.
const ROLLOUTS: &[(&str, &str)] = &[
    ("DaemonSet", "daemonset-controller"),
    ("Deployment", "deployment-controller"),
    ("StatefulSet", "statefulset-controller"),
];

/// The controller that removes each finalizer.
const FINALIZERS: &[(&str, &str)] = &[
    ("foregroundDeletion", "garbage-collector-controller"),
    ("orphan", "garbage-collector-controller"),
    (
        "kubernetes.io/pv-protection",
        "persistentvolume-protection-controller",
    ),
    (
        "kubernetes.io/pvc-protection",
        "persistentvolumeclaim-protection-controller",
    ),
    (
        "kubernetes.io/vac-protection",
        "volumeattributesclass-protection-controller",
    ),
    (
        "networking.k8s.io/service-cidr-finalizer",
        "service-cidr-controller",
    ),
    (
        "resource.kubernetes.io/delete-protection",
        "resourceclaim-controller",
    ),
];

/// The controllers that may know more of this object.
fn controllers(finding: &Finding, is_named: bool) -> Vec<&'static str> {
    let object = &finding.object;
    let mut controllers = Vec::new();
    if !matches!(finding.verdict, Verdict::Stuck | Verdict::Moving) {
        return controllers;
    }
    if !finding.is_deleting {
        let rollout = ROLLOUTS.iter().find(|(kind, _)| object.kind == *kind);
        let rollout = rollout.filter(|_| is_named && object.group == "apps");
        controllers.extend(rollout.map(|(_, controller)| controller));
    } else if finding.causes.iter().all(|cause| cause.object == *object) {
        // The rules found nothing deeper.
        let has = |finalizer: &str| finding.finalizers.iter().any(|it| it == finalizer);
        let removers = FINALIZERS.iter().filter(|(finalizer, _)| has(finalizer));
        controllers.extend(removers.map(|(_, controller)| controller));
        if object.kind == "Namespace" && is_named {
            controllers.push("namespace-controller");
        }
    }
    controllers
}

/// Fills in the findings' waits, with one manager for all of them.
pub async fn add_waits(
    cluster: &Cluster,
    features: Features,
    scope: &Scope,
    diagnosis: &mut Diagnosis,
) {
    let is_named = scope.targets.iter().any(|target| target.name.is_some());
    let findings = diagnosis.findings.iter_mut();
    let findings = findings.filter(|finding| !controllers(finding, is_named).is_empty());
    let findings: Vec<_> = findings.take(MAX_OBJECTS).collect();
    if findings.is_empty() {
        return;
    }
    let asking = ask(cluster, features, findings, is_named);
    let _ = tokio::time::timeout(TIME_LIMIT, asking).await;
}

async fn ask(
    cluster: &Cluster,
    features: Features,
    findings: Vec<&mut Finding>,
    is_named: bool,
) -> Result<()> {
    let wanted = findings.iter().flat_map(|it| controllers(it, is_named));
    let wanted: BTreeSet<_> = wanted.collect();
    let namespace = &findings[0].object.namespace;
    let is_shared = findings.iter().all(|it| it.object.namespace == *namespace);
    let only_namespace = Some(namespace.clone()).filter(|it| is_shared && !it.is_empty());
    let selection = Selection::all().namespaces(only_namespace);
    let mut preview = preview(cluster, features, &Vec::from_iter(wanted), selection).await?;
    for finding in findings {
        let object = &finding.object;
        let discovery = cluster.discovery();
        let kind = discovery
            .resolve_kind(&object.group, &object.kind)
            .await?
            .kind;
        let answers = preview.plan_for(&kind, &object.key()).await;
        let plans = answers
            .iter()
            .filter_map(|answer| answer.plan.as_ref().ok());
        let waits = plans.flat_map(|plan| plan.waits());
        finding.waits = waits.map(|wait| excerpt(&wait.reason)).collect();
        finding.waits.dedup();
        finding.waits.truncate(MAX_WAITS);
    }
    Ok(())
}

async fn preview(
    cluster: &Cluster,
    features: Features,
    controllers: &[&str],
    selection: Selection,
) -> Result<Preview> {
    let mut options = manager::Options::default();
    options.cluster.rate_limit = RateLimit::Adaptive;
    options.cluster.cache = cache::Options::default().select_by_default(selection);
    let mut manager = Manager::new(cluster.config().clone(), options)?;
    let controllers = registry::Selection::parse(controllers)?;
    controllers.install(&mut manager, &Options::default(), features, false)?;
    Ok(manager.preview().await?)
}
