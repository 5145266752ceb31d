//! Runs trimtab and Go's kube-controller-manager in turn on one real control plane, and prints the ratios.

mod cluster;
mod manager;
mod report;
mod scenarios;
mod shape;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use cluster::Cluster;
use manager::{Contender, Which};
use report::Report;
use shape::Shape;

/// Compare trimtab with Go's kube-controller-manager on one real control plane
#[derive(Debug, Parser)]
#[command(name = "trimtab-bench", version)]
struct Args {
    /// The cluster's size: ten pods to a Deployment and thirty to a node [default: 10000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(10..))]
    pods: Option<u32>,
    /// 200 pods unless --pods says otherwise, and 3 s of observation after a start instead of 20
    #[arg(long)]
    quick: bool,
    /// What to measure [default: everything]
    #[arg(long = "scenario", value_enum, value_delimiter = ',', value_name = "NAMES")]
    scenarios: Vec<Scenario>,
    /// Measure only this manager
    #[arg(long, value_enum)]
    only: Option<Which>,
    /// The controllers that both run. The Deployment and ReplicaSet controllers must be among them
    #[arg(long, value_name = "LIST", allow_hyphen_values = true)]
    controllers: Option<String>,
    /// Leave both at their default request rate, instead of one so high that it decides nothing
    #[arg(long)]
    default_rate: bool,
    /// The trimtab program [default: built from this workspace with --release]
    #[arg(long, value_name = "PATH")]
    trimtab: Option<PathBuf>,
    /// Keep the filled cluster in this folder, and reuse it on later runs of the same size
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,
    /// Further flags for both managers, after --
    #[arg(last = true, value_name = "MANAGER_FLAG")]
    manager_flags: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// Memory on an empty cluster
    Empty,
    /// What 200 MB of ConfigMaps and Secrets add to peak memory, as they arrive and at a start
    Payload,
    /// Time to the first pod, CPU and peak memory on the filled cluster
    Startup,
    /// A new image for a tenth of the Deployments at once, after a start-up
    Rollout,
    /// From the leader's SIGTERM, and SIGKILL, to the next pod
    Failover,
}

impl Args {
    fn wants(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() || self.scenarios.contains(&scenario)
    }

    fn common_flags(&self) -> Vec<String> {
        let rate = ["--kube-api-qps=5000", "--kube-api-burst=5000"].map(String::from);
        let controllers = self.controllers.iter().map(|list| format!("--controllers={list}"));
        rate.into_iter().filter(|_| !self.default_rate).chain(controllers).chain(self.manager_flags.clone()).collect()
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let mut report = Report::default();
    let outcome = tokio::select! {
        outcome = measure(&args, &mut report) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    // What was measured before a failure took long to get.
    print!("{report}");
    outcome
}

async fn measure(args: &Args, report: &mut Report) -> Result<()> {
    let shape = Shape::of(args.pods.unwrap_or(if args.quick { 200 } else { 10_000 }) as usize);
    let window = Duration::from_secs(if args.quick { 3 } else { 20 });
    let mut contenders = Vec::new();
    for which in [Which::Go, Which::Trimtab].into_iter().filter(|which| args.only.is_none_or(|only| only == *which)) {
        contenders.push(Contender::new(which, args.trimtab.clone(), args.common_flags())?);
    }
    report.note(format!(
        "{} cores; both with: {}",
        std::thread::available_parallelism()?,
        args.common_flags().join(" ")
    ));
    report.note(format!("A start-up is observed until {window:?} after the first pod."));

    if args.wants(Scenario::Empty) {
        let cluster = Cluster::start(0, None).await?;
        for contender in &contenders {
            scenarios::empty(&cluster, contender, window, report).await?;
        }
    }
    for contender in contenders.iter().filter(|_| args.wants(Scenario::Payload)) {
        scenarios::payload(&Cluster::start(0, None).await?, contender, window, report).await?;
    }
    if ![Scenario::Startup, Scenario::Rollout, Scenario::Failover].into_iter().any(|scenario| args.wants(scenario)) {
        return Ok(());
    }
    let data = args.keep.as_ref().map(|dir| dir.join(format!("{}-pods", shape.pods())));
    let cluster = Cluster::start(shape.nodes, data).await?;
    cluster.fill(&shape, &contenders[0]).await?;
    report.note(format!("{shape}; {}.", cluster.describe().await?));
    for contender in &contenders {
        if args.wants(Scenario::Startup) || args.wants(Scenario::Rollout) {
            let manager = scenarios::startup(&cluster, contender, window, report).await?;
            if args.wants(Scenario::Rollout) {
                scenarios::rollout(&cluster, &shape, &manager, report).await?;
            }
        }
        if args.wants(Scenario::Failover) {
            scenarios::failover(&cluster, contender, report).await?;
        }
    }
    Ok(())
}

/// Announces a step, with a bar under it on a terminal if it has `units` to count.
fn step(what: impl std::fmt::Display, units: usize) -> ProgressBar {
    eprintln!("{what} ...");
    let template = if units == 0 { "  {elapsed}" } else { "  {bar:40} {pos}/{len} {elapsed}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(units as u64).with_style(style).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}
