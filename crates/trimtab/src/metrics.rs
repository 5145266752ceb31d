//! The metrics that describe the program itself, under upstream's names.

use std::{
    collections::BTreeMap,
    path::Path,
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Result, ensure};
use trimtab_controllers::features::{GATES, LACKING_GATES, Release, Stage, Switches};
use trimtab_runtime::{
    internal::{MonitorExt, registered_metrics},
    manager::Monitor,
    metrics::{Counters, Gauges},
};

use crate::{flags, version};

/// The metrics that are stable in the newest release. Any that is in neither list counts as alpha.
const STABLE: &str = "\
    cronjob_controller_job_creation_skew_duration_seconds job_controller_job_pods_finished_total \
    job_controller_job_sync_duration_seconds job_controller_job_syncs_total \
    job_controller_jobs_finished_total node_collector_evictions_total";
/// How the names of those that are beta begin.
const BETA: &str = "\
    disabled_metrics_ endpoint_slice_controller_ hidden_metrics_ \
    horizontal_pod_autoscaler_controller_metric_ horizontal_pod_autoscaler_controller_reconcil \
    job_controller_pod_failures_ job_controller_terminated_pods_ kubernetes_build_info \
    kubernetes_feature_enabled registered_metrics_ running_managed_controllers storage_operation_ \
    volume_operation_ workqueue_";

static BUILD: LazyLock<Gauges<9>> = LazyLock::new(|| {
    let labels = [
        "build_date",
        "compiler",
        "git_commit",
        "git_tree_state",
        "git_version",
        "go_version",
        "major",
        "minor",
        "platform",
    ];
    let help = "The release of Kubernetes that this program stands in for.";
    Gauges::new("kubernetes_build_info", help, labels)
});
static FEATURES: LazyLock<Gauges<2>> = LazyLock::new(|| {
    let help = "1 if the feature gate is on.";
    Gauges::new("kubernetes_feature_enabled", help, ["name", "stage"])
});
static RUNNING: LazyLock<Gauges<2>> = LazyLock::new(|| {
    let help = "1 for each controller that runs in this process.";
    Gauges::new("running_managed_controllers", help, ["manager", "name"])
});
static REGISTERED: LazyLock<Counters<2>> = LazyLock::new(|| {
    let labels = ["deprecated_version", "stability_level"];
    Counters::new("registered_metrics", "Metrics in use so far.", labels)
});
/// How many metrics [`REGISTERED`] has counted.
static COUNTED: AtomicUsize = AtomicUsize::new(0);

/// Applies the flags. It has to come before any metric is used.
pub async fn restrict(flags: &flags::Metrics) {
    let mut flags = flags.clone();
    // As with upstream, a bad file does not keep the cluster from its controllers.
    if let Some(path) = flags.manifest.take()
        && let Err(error) = read_manifest(&path, &mut flags).await
    {
        let path = path.display();
        tracing::error!("Cannot use all of --allow-metric-labels-manifest={path}: {error:#}");
    }
    let disabled = flags.filter.disabled.len() as u64;
    flags.filter.install();
    let help = "Metrics that --disabled-metrics names.";
    Counters::new("disabled_metrics", help, []).add([], disabled);
    let help = "Deprecated metrics that are hidden. There are none.";
    Counters::new("hidden_metrics", help, []).add([], 0);
}

async fn read_manifest(path: &Path, flags: &mut flags::Metrics) -> Result<()> {
    let bytes = tokio::fs::read(path).await?;
    let entries: BTreeMap<String, String> = serde_saphyr::from_reader(&bytes[..])?;
    let mut refused = Vec::new();
    for (key, values) in &entries {
        if !flags.allow(key, values) {
            refused.push(key);
        }
    }
    ensure!(refused.is_empty(), "keys must be METRIC,LABEL: {refused:?}");
    Ok(())
}

/// What a manager runs as.
pub struct Description {
    pub release: Release,
    pub switches: Switches,
    pub controllers: Vec<&'static str>,
}

impl Description {
    /// The metrics are worked out for each scrape, and take no memory until the first.
    pub fn show_in(self, monitor: &Monitor) {
        monitor.before_metrics(move |is_leading| self.sample(is_leading));
    }

    fn sample(&self, is_leading: bool) {
        self.sample_build();
        self.sample_gates();
        RUNNING.clear();
        for controller in self.controllers.iter().filter(|_| is_leading) {
            RUNNING.set([version::COMPONENT, controller], 1.0);
        }
        LazyLock::force(&REGISTERED);
        let names = registered_metrics();
        let counted = COUNTED.fetch_max(names.len(), Ordering::Relaxed);
        for name in names.iter().skip(counted) {
            REGISTERED.add(["", stability(name)], 1);
        }
    }

    /// It names the release in force, since common alerts fire when components' releases differ.
    fn sample_build(&self) {
        use std::env::consts::{ARCH, OS};
        let git_version = format!("v{}.0+trimtab.{}", self.release, version::TRIMTAB);
        let minor = self.release.minor.to_string();
        let platform = match ARCH {
            "x86_64" => format!("{OS}/amd64"),
            "aarch64" => format!("{OS}/arm64"),
            _ => format!("{OS}/{ARCH}"),
        };
        BUILD.clear();
        let labels = [
            "",
            "rustc",
            "",
            "",
            &git_version,
            "",
            "1",
            &minor,
            &platform,
        ];
        BUILD.set(labels, 1.0);
    }

    fn sample_gates(&self) {
        FEATURES.clear();
        let lacking = LACKING_GATES.iter().map(|(gate, _)| gate);
        for gate in GATES.iter().chain(lacking) {
            let Some(period) = gate.period_in(self.release) else {
                continue;
            };
            let stage = match period.stage {
                Stage::Alpha => "ALPHA",
                Stage::Beta => "BETA",
                Stage::Unlocked | Stage::Locked => "",
            };
            let is_on = self.switches.is_on(gate, self.release);
            FEATURES.set([gate.name, stage], is_on.into());
        }
    }
}

fn stability(metric: &str) -> &'static str {
    if STABLE.split(' ').any(|name| name == metric) {
        "STABLE"
    } else if BETA.split(' ').any(|start| metric.starts_with(start)) {
        "BETA"
    } else {
        "ALPHA"
    }
}
