//! Runs trimtab and the upstream kube-controller-manager in turn on one real control plane, and
//! prints the ratios.

mod chart;
mod cluster;
mod copies;
mod floor;
mod frameworks;
mod full_size;
#[cfg(test)]
mod guards;
mod latency;
mod manager;
mod pod_view;
mod report;
mod rest;
mod scaling;
mod scenarios;
mod served;
mod shape;
mod soak;
mod usage;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use cluster::Cluster;
use floor::{Floor, Formats};
use manager::{Contender, Which};
use report::Report;
use shape::{Layout, Shape};

/// Compare trimtab with the upstream kube-controller-manager on one real control plane
#[derive(Debug, Parser)]
#[command(name = "trimtab-bench", version)]
struct Args {
    #[command(subcommand)]
    soak: Option<soak::Command>,
    /// The cluster's size: ten pods to a Deployment and thirty to a node; more from 10000 on
    /// [default: 10000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(20..))]
    pods: Option<u32>,
    /// 200 pods unless --pods says otherwise, and 3 s of observation after a start instead of 20
    #[arg(long)]
    quick: bool,
    /// What to measure [default: everything]
    #[arg(
        long = "scenario",
        value_enum,
        value_delimiter = ',',
        value_name = "NAMES"
    )]
    scenarios: Vec<Scenario>,
    /// How the cluster is arranged
    #[arg(long, value_enum, default_value = "spread")]
    layout: Layout,
    /// Measure this often, and give the median and the range
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Draw the main ratios into this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Be one contender of the frameworks scenario, on the cluster of KUBECONFIG
    #[arg(long, value_enum, hide = true)]
    framework: Option<frameworks::Framework>,
    /// Be the floor, with orders from this socket, on the cluster of KUBECONFIG
    #[arg(long, hide = true)]
    floor: Option<PathBuf>,
    /// How often the latency at rest is probed, four times a second [default: 300, or 20 if quick]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    probes: Option<u32>,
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
    /// CPU and requests while nothing changes, after a start-up
    Rest,
    /// A new image for a tenth of the Deployments at once, after a start-up
    Rollout,
    /// From a pod's deletion to its replacement, and from its turning unready to the EndpointSlice,
    /// at rest
    Latency,
    /// The same during a rollout of its own
    BusyLatency,
    /// The floor of the other scenarios: a client that makes trimtab's requests with no logic, and
    /// the API server without a manager
    Floor,
    /// Memory before and after the API server restarts, which makes both list everything again
    Relist,
    /// One pod controller, written with kube-rs and with trimtab-runtime
    Frameworks,
    /// From the leader's SIGTERM, and SIGKILL, to the next pod
    Failover,
    /// Only if named: trimtab alone with 150000 pods, or --pods, on an in-memory server
    FullSize,
    /// Only if named: trimtab's CPU for one event at two sizes, on an in-memory server
    Scaling,
}

impl Args {
    fn wants(&self, scenario: Scenario) -> bool {
        self.scenarios.is_empty() || self.scenarios.contains(&scenario)
    }

    fn common_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        if !self.default_rate {
            flags.extend(["--kube-api-qps=5000", "--kube-api-burst=5000"].map(String::from));
        }
        if let Some(list) = &self.controllers {
            flags.push(format!("--controllers={list}"));
        }
        flags.extend(self.manager_flags.iter().cloned());
        flags
    }
}

fn main() -> Result<()> {
    let args = Args::parse();
    match &args.floor {
        Some(socket) => floor::client::run(socket),
        None => run(args),
    }
}

#[tokio::main]
async fn run(args: Args) -> Result<()> {
    if let Some(framework) = args.framework {
        return frameworks::contend(framework).await;
    }
    if let Some(soak) = &args.soak {
        return soak.run().await;
    }
    let mut report = Report::default();
    let outcome = tokio::select! {
        outcome = measure(&args, &mut report) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    // What was measured before a failure took long to get.
    print!("{report}");
    if outcome.is_ok()
        && let Some(path) = &args.chart
    {
        std::fs::write(path, chart::draw(&report))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    outcome?;
    ensure!(report.failures.is_empty(), report.failures.join("\n"));
    Ok(())
}

async fn measure(args: &Args, report: &mut Report) -> Result<()> {
    let shape = Shape::of(
        args.pods.unwrap_or(if args.quick { 200 } else { 10_000 }) as usize,
        args.layout,
    );
    let window = Duration::from_secs(if args.quick { 3 } else { 20 });
    let mut contenders = Vec::new();
    for which in [Which::Upstream, Which::Trimtab]
        .into_iter()
        .filter(|which| args.only.is_none_or(|only| only == *which))
    {
        contenders.push(Contender::new(
            which,
            args.trimtab.clone(),
            args.common_flags(),
        )?);
    }
    let mut flags = args.common_flags().join(" ");
    if flags.is_empty() {
        flags = "their default flags".into();
    }
    report.note(format!(
        "{} cores; both with {flags}.",
        std::thread::available_parallelism()?
    ));
    report.note(format!(
        "A start-up is observed until {window:?} after the first pod and the list of all pods."
    ));

    let trimtab = contenders.iter().find(|it| it.which == Which::Trimtab);
    let mut formats = None;
    if let Some(trimtab) = trimtab.filter(|_| args.wants(Scenario::Floor)) {
        formats = Some(Formats::rehearse(trimtab).await?);
    }
    let floor_of = |it: &Contender| formats.as_ref().filter(|_| it.which == Which::Trimtab);

    if args.wants(Scenario::Empty) {
        let cluster = Cluster::start(0, None).await?;
        for contender in (0..args.runs).flat_map(|_| &contenders) {
            let start = scenarios::empty(&cluster, contender, window, report).await?;
            if let Some(formats) = floor_of(contender) {
                let outcome = Floor::empty(&cluster, formats, &start, report).await;
                report.check_floor(outcome);
            }
        }
    }
    if args.wants(Scenario::Payload) {
        for contender in &contenders {
            let cluster = Cluster::start(0, None).await?;
            scenarios::payload(&cluster, contender, window, report).await?;
        }
    }
    if args.scenarios.contains(&Scenario::FullSize) {
        report.append(full_size::measure(args).await?);
    }
    if args.scenarios.contains(&Scenario::Scaling) {
        report.append(scaling::measure(args).await?);
    }
    let is_small = |scenario: &Scenario| {
        use Scenario::{Empty, FullSize, Payload, Scaling};
        matches!(scenario, Empty | Payload | FullSize | Scaling)
    };
    let mut named = args.scenarios.iter().filter(|it| **it != Scenario::Floor);
    if named.clone().next().is_some() && named.all(is_small) {
        return Ok(());
    }
    let cluster = Cluster::start(
        shape.nodes,
        args.keep.as_ref().map(|dir| dir.join(shape.folder())),
    )
    .await?;
    cluster
        .fill(&shape, &contenders[contenders.len() - 1])
        .await?;
    report.note(format!("{shape}; {}.", cluster.describe(&shape).await?));
    if args.wants(Scenario::Floor) && args.wants(Scenario::Rest) {
        rest::without_manager(&cluster, window, report).await?;
    }
    for contender in (0..args.runs).flat_map(|_| &contenders) {
        let floor = floor_of(contender);
        measure_contender(args, &cluster, &shape, contender, floor, window, report).await?;
    }
    if args.wants(Scenario::Frameworks) {
        report.append(frameworks::compare(&cluster).await?);
    }
    Ok(())
}

async fn measure_contender(
    args: &Args,
    cluster: &Cluster,
    shape: &Shape,
    contender: &Contender,
    floor: Option<&Formats>,
    window: Duration,
    report: &mut Report,
) -> Result<()> {
    use Scenario::{BusyLatency, Failover, Latency, Relist, Rest, Rollout, Startup};
    if [Startup, Rest, Rollout, Latency, BusyLatency, Relist]
        .into_iter()
        .any(|scenario| args.wants(scenario))
        || floor.is_some()
    {
        let (manager, start) = scenarios::startup(cluster, contender, window, report).await?;
        if args.wants(Rest) {
            rest::with_manager(cluster, &manager, window, report).await?;
        }
        if args.wants(Rollout) {
            scenarios::rollout(cluster, shape, &manager, report).await?;
        }
        if args.wants(Latency) {
            let probes = args.probes.unwrap_or(if args.quick { 20 } else { 300 }) as usize;
            manager
                .achieve(latency::at_rest(cluster, shape, &manager, probes, report))
                .await?;
        }
        if args.wants(BusyLatency) {
            manager
                .achieve(latency::in_a_rollout(cluster, shape, &manager, report))
                .await?;
        }
        if let Some(formats) = floor {
            let measured = async {
                manager.achieve(cluster.wait_quiet()).await?;
                let mut floor =
                    Floor::start(cluster, shape, formats, &start, window, report).await?;
                if args.wants(Rollout) {
                    floor.rollout(&manager, report).await?;
                }
                Ok(())
            };
            let outcome = measured.await;
            report.check_floor(outcome);
        }
        if args.wants(Relist) {
            scenarios::relist(cluster, &manager, window, report).await?;
        }
    }
    if args.wants(Failover) {
        scenarios::failover(cluster, contender, report).await?;
    }
    Ok(())
}

/// Announces a step, with a bar under it on a terminal if it has `units` to count.
fn step(what: impl std::fmt::Display, units: usize) -> ProgressBar {
    eprintln!("{what} ...");
    let template = if units == 0 {
        "  {elapsed}"
    } else {
        "  {bar:40} {pos}/{len} {elapsed}"
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(units as u64)
        .with_style(style)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(500));
    bar
}
