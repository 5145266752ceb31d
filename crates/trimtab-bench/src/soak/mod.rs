//! Churn, faults and failovers for as long as one likes, with the invariants checked after every
//! change.

mod churn;
mod faults;
mod fields;
mod objects;
mod observer;
mod replicas;
mod rules;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use futures::FutureExt;
use tokio::time::sleep;
use trimtab_testenv::{ControlPlane, Nodes};

use crate::manager::{Contender, Which};
use churn::Churn;
use observer::Observer;
use replicas::{Memory, Replicas};

const NODES: usize = 3;
/// Longer than the longest backoff that the faults can cause.
const TIME_TO_CONVERGE: Duration = Duration::from_secs(600);
const SILENCE: Duration = Duration::from_secs(30);
/// Memory counts as flat if its own part grows by at most this many MiB after the warm-up.
const FLAT: f64 = 2.0;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run two replicas of trimtab under churn, faults and failovers, and check the invariants at
    /// every moment
    Soak(Args),
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// How long the churn and the faults last
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..1_000_000))]
    minutes: u64,
    /// Decides the order of edits and faults, though not their timing [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// The trimtab program [default: built from this workspace with --release]
    #[arg(long, value_name = "PATH")]
    trimtab: Option<PathBuf>,
    /// Keep the replicas' logs in this folder
    #[arg(long, value_name = "DIR")]
    logs: Option<PathBuf>,
}

fn log(line: impl std::fmt::Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    let seconds = START.elapsed().as_secs();
    eprintln!("{:3}:{:02} {line}", seconds / 60, seconds % 60);
}

impl Command {
    pub async fn run(&self) -> Result<()> {
        let Self::Soak(args) = self;
        let contender = Contender::new(Which::Trimtab, args.trimtab.clone(), Vec::new())?;
        let plane = ControlPlane::builder().start().await?;
        let outcome = soak(args, &plane, &contender).await;
        if let Some(dir) = &args.logs {
            std::fs::create_dir_all(dir)?;
            for file in std::fs::read_dir(plane.dir())?.flatten() {
                if file.file_name().to_string_lossy().starts_with("manager-") {
                    std::fs::copy(file.path(), dir.join(file.file_name()))?;
                }
            }
        }
        outcome
    }
}

async fn soak(args: &Args, plane: &ControlPlane, contender: &Contender) -> Result<()> {
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..));
    let length = Duration::from_secs(args.minutes * 60);
    log(format_args!(
        "Seed {seed}, {} minutes, files in {}",
        args.minutes,
        plane.dir().display()
    ));
    let mut rng = Rng::with_seed(seed);
    let nodes = Nodes::builder().count(NODES).start(plane.client()).await?;
    nodes.script("", objects::pod_state);
    let observer = Observer::start(plane.client()).await;
    let replicas = Replicas::start(plane, contender).await?;
    let mut churn = Churn::start(plane.client(), &nodes, &observer, rng.fork()).await?;

    let warm_up = length / 4;
    let mut warm = Memory::default();
    let clock = async {
        sleep(warm_up).await;
        warm = replicas.memory()?;
        sleep(length - warm_up).await;
        anyhow::Ok(())
    };
    tokio::select! {
        outcome = clock => outcome?,
        outcome = churn.run() => outcome?,
        outcome = replicas.fail_over(rng.fork()) => outcome?,
        outcome = progress(&replicas, &observer) => outcome?,
        () = faults::inject(&replicas.links, rng.fork()) => {}
    }

    log("The faults stop");
    for link in &replicas.links {
        link.heal();
    }
    churn.stop().await?;
    let converged = converge(&replicas, &observer, &mut churn).await;
    let end = replicas.memory()?;
    let writes = replicas.writes();
    replicas.links[0].force_relist().await;
    sleep(SILENCE).await;
    let after = replicas.memory()?;
    let usage = replicas.long_lived.usage()?;
    let writes = replicas.writes() - writes;

    println!("{} minutes with seed {seed}", args.minutes);
    println!("Churn: {} edits; {}", churn.edits, observer.summary());
    println!("Faults: {}", faults::summary(&replicas.links));
    println!("Failovers: {}", replicas.summary().await?);
    println!(
        "Memory of the replica that ran throughout: {warm} after {warm_up:?}, {end} at the end, \
         {after} after a forced re-list, {:.1} MiB at the peak; {:.0} s of CPU",
        usage.peak_memory, usage.cpu
    );
    let broken = observer.broken();
    println!("Invariants broken: {}", broken.len());
    println!(
        "Converged and silent {:.0?} after the last fault",
        converged?
    );
    ensure!(
        broken.is_empty(),
        "invariants were broken:\n{}",
        broken.join("\n")
    );
    ensure!(
        writes == 0,
        "a re-list of the settled cluster caused {writes} writes"
    );
    ensure!(
        end.own.max(after.own) <= warm.own + FLAT,
        "memory grew by more than {FLAT} MiB"
    );
    Ok(())
}

async fn progress(replicas: &Replicas<'_>, observer: &Observer) -> Result<()> {
    loop {
        replicas
            .long_lived
            .achieve(sleep(Duration::from_secs(60)).map(Ok))
            .await?;
        let memory = replicas.memory()?;
        log(format_args!(
            "{memory}; {} broken; {}",
            observer.broken().len(),
            observer.summary()
        ));
    }
}

/// How long it took until everything was as asked for and the last write was made.
async fn converge(
    replicas: &Replicas<'_>,
    observer: &Observer,
    churn: &mut Churn<'_>,
) -> Result<Duration> {
    let start = Instant::now();
    let mut writes = replicas.writes();
    let mut last_write = start;
    loop {
        sleep(Duration::from_secs(1)).await;
        churn.supply_volumes().await?;
        if replicas.writes() != writes {
            writes = replicas.writes();
            last_write = Instant::now();
        }
        let pending = observer.pending();
        if pending.is_empty() && last_write.elapsed() > SILENCE {
            return Ok(last_write - start);
        }
        if start.elapsed() > TIME_TO_CONVERGE {
            bail!(
                "no convergence: the last write was {:.0?} ago, and these remain: {pending:?}",
                last_write.elapsed()
            );
        }
    }
}
