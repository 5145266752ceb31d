//! The floor: what it costs merely to make trimtab's requests and to read its watches.
//!
//! The audit log says what trimtab sent. The benchmark turns that into orders for a process of its
//! own, which has no logic and whose figures are measured as a manager's are.

pub mod client;
mod formats;
mod lists;
mod mirror;
mod order;

use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use trimtab_testenv::{AuditEntry, Process};

use crate::cluster::{Cluster, unique, writes_until_quiet};
use crate::manager::Manager;
use crate::report::{Measure, Report};
use crate::scenarios::{self, Start};
use crate::shape::{self, Shape};
use crate::step;
use crate::usage::{self, Usage};
pub use formats::Formats;
use mirror::Mirror;
use order::{Order, Tally};

/// Orders wake the floor, which trimtab is spared. So they go in batches.
const BATCH: Duration = Duration::from_millis(100);

pub struct Floor<'a> {
    process: Process,
    socket: BufReader<UnixStream>,
    mirror: Mirror<'a>,
    cluster: &'a Cluster,
    shape: &'a Shape,
}

impl<'a> Floor<'a> {
    /// Starts the process, and has it repeat `requests`. Returns once its watches are open, with
    /// the time that this took.
    async fn repeat(
        cluster: &'a Cluster,
        shape: &'a Shape,
        formats: &'a Formats,
        requests: &[AuditEntry],
    ) -> Result<(Self, Duration)> {
        let mut mirror = Mirror::new(cluster, shape, formats);
        let orders = mirror.orders(requests).await?;
        let address = cluster.plane.dir().join(format!("floor-{}", unique()));
        let listener = UnixListener::bind(&address)?;
        let mut command = Command::new(std::env::current_exe()?);
        // An administrator may make every controller's requests, and stays out of the audit log.
        command
            .arg("--floor")
            .arg(&address)
            .env("KUBECONFIG", cluster.plane.kubeconfig());
        let began = Instant::now();
        let process = cluster.plane.spawn("floor", &mut command)?;
        let accepted = tokio::time::timeout(Duration::from_secs(60), listener.accept()).await;
        let (socket, _) =
            accepted.with_context(|| format!("it did not start: {}", process.log_tail(15)))??;
        let mut floor = Self {
            process,
            socket: BufReader::new(socket),
            mirror,
            cluster,
            shape,
        };
        floor.order(&orders).await?;
        floor.finish().await?;
        Ok((floor, began.elapsed()))
    }

    fn usage(&self) -> Result<Usage> {
        usage::of(self.process.id())
    }

    async fn order(&mut self, orders: &[Order]) -> Result<()> {
        let mut lines = Vec::new();
        for order in orders {
            serde_json::to_writer(&mut lines, order)?;
            lines.push(b'\n');
        }
        let sent = self.socket.write_all(&lines).await;
        sent.with_context(|| self.obituary())
    }

    /// Waits for all orders so far, and fails if any request was refused.
    async fn finish(&mut self) -> Result<Tally> {
        self.order(&[Order::Report]).await?;
        let mut line = String::new();
        let read = self.socket.read_line(&mut line).await;
        read.with_context(|| self.obituary())?;
        let tally: Tally = serde_json::from_str(&line).with_context(|| self.obituary())?;
        if let Some(first) = tally.failures.first() {
            let failed = tally.failures.len();
            bail!(
                "{failed} of {} requests failed, first {first}",
                tally.requests
            );
        }
        Ok(tally)
    }

    fn obituary(&self) -> String {
        format!("it ended, and its log with:\n{}", self.process.log_tail(15))
    }

    /// The floor of the empty cluster's figures.
    pub async fn empty(
        cluster: &Cluster,
        formats: &Formats,
        start: &Start,
        report: &mut Report,
    ) -> Result<()> {
        let _step = step("floor: empty cluster", 0);
        let shape = Shape::of(0, shape::Layout::Spread);
        // Nothing there could be the sample for a write.
        let reads = start.requests.iter().filter(|it| !it.is_write());
        let reads = Vec::from_iter(reads.cloned());
        let (floor, _) = Floor::repeat(cluster, &shape, formats, &reads).await?;
        let usage = floor.usage()?;
        report.set_floor(Measure::EmptyMemory, usage.memory);
        report.set_floor(Measure::EmptyPrivateMemory, usage.private_memory);
        Ok(())
    }

    /// Repeats trimtab's start. The floor is at rest as soon as its lists end, so the `window`
    /// after them also gives the figure for that.
    pub async fn start(
        cluster: &'a Cluster,
        shape: &'a Shape,
        formats: &'a Formats,
        start: &Start,
        window: Duration,
        report: &mut Report,
    ) -> Result<Self> {
        let _step = step("floor: start-up, and at rest", 0);
        let (mut floor, lists) = Self::repeat(cluster, shape, formats, &start.requests).await?;
        let before = floor.usage()?;
        tokio::time::sleep(window).await;
        let usage = floor.usage()?;
        let tally = floor.finish().await?;
        report.set_floor(Measure::Lists, lists.as_secs_f64());
        report.set_floor(Measure::StartupCpu, usage.cpu);
        report.set_floor(Measure::StartupMemory, usage.peak_memory);
        report.set_floor(Measure::StartupPrivateMemory, usage.private_memory);
        let at_rest = (usage.cpu - before.cpu) * 60.0 / window.as_secs_f64();
        report.set_floor(Measure::RestCpu, at_rest);
        report.note(format!(
            "The floor's start: {} requests for trimtab's {}, and {:.1} MB read.",
            tally.requests,
            start.requests.len(),
            tally.bytes as f64 / 1e6
        ));
        Ok(floor)
    }

    /// A further rollout, which trimtab drives while the floor mirrors its requests.
    pub async fn rollout(&mut self, trimtab: &Manager, report: &mut Report) -> Result<()> {
        let (cluster, shape) = (self.cluster, self.shape);
        let bar = step("floor: rollout", shape.rolled().count() * shape::REPLICAS);
        let mut audit = trimtab.achieve(cluster.wait_quiet()).await?;
        let mut mirrored = cluster.audit_from_now()?;
        let tally_before = self.finish().await?;
        self.mirror.left_out = 0;
        let before = self.usage()?;
        let rollout = trimtab.achieve(async {
            scenarios::release(cluster, shape).await?;
            let rolled = format!("{}=true", shape::ROLLED);
            cluster.rolled_out(&rolled, &bar).await;
            writes_until_quiet(&mut audit).await
        });
        let has_ended = std::cell::Cell::new(false);
        let mirroring = async {
            while !has_ended.get() {
                tokio::time::sleep(BATCH).await;
                let orders = self.mirror.orders(&mirrored.read()?).await?;
                self.order(&orders).await?;
            }
            self.finish().await
        };
        // The rollout ends even if the floor fails, so that later scenarios find the cluster calm.
        let rollout = async {
            let outcome = rollout.await;
            has_ended.set(true);
            outcome
        };
        let (writes, tally) = tokio::join!(rollout, mirroring);
        let after = self.usage();
        cluster.forget_history(shape).await?;
        let (writes, tally, after) = (writes?, tally?, after?);
        report.set_floor(Measure::RolloutCpu, after.cpu - before.cpu);
        report.set_floor(Measure::RolloutUserShare, after.user_percent_since(&before));
        report.set_floor(Measure::PeakMemory, after.peak_memory);
        report.set_floor(Measure::PrivateMemory, after.private_memory);
        report.note(format!(
            "The floor's rollout: {} requests, and {:.1} MB read. trimtab made {} writes in it, of \
             which {} had no dry run.",
            tally.requests - tally_before.requests,
            (tally.bytes - tally_before.bytes) as f64 / 1e6,
            writes.len(),
            self.mirror.left_out,
        ));
        Ok(())
    }
}
