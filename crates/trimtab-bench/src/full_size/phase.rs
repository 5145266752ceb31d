//! What one phase of the scenario costs trimtab, and what the server saw of it.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    manager::Manager,
    served::{Entry, World},
};

/// The kernel keeps no peak of private memory, so it is sampled.
const SAMPLING: Duration = Duration::from_millis(20);

pub struct Phase {
    pub start: Instant,
    /// Until its work was done.
    pub time: Duration,
    /// Until trimtab was at rest again. The other figures cover all of this.
    pub observed: Duration,
    pub cpu: f64,
    /// In MiB, since trimtab began.
    pub peak_memory: f64,
    /// In MiB, within the phase.
    pub peak_private: f64,
    pub requests: Vec<Entry>,
    pub longest_gap: Duration,
    pub longest_stall: Duration,
}

impl Phase {
    /// `work` gives the moment at which the phase's work was done.
    pub async fn observe(
        world: &World,
        manager: &Manager,
        start: Instant,
        work: impl Future<Output = Result<Instant>>,
    ) -> Result<Self> {
        let last_renewal = world.last_request(|it| it.is_renewal() && it.arrived < start);
        let cpu_before = manager.usage()?.cpu;
        let mut peak_private = 0.0_f64;
        let mut work = std::pin::pin!(manager.achieve(work));
        let done = loop {
            tokio::select! {
                done = &mut work => break done?,
                () = tokio::time::sleep(SAMPLING) => {
                    // If the process has ended, `achieve` says why.
                    let private = manager.usage().map(|usage| usage.private_memory);
                    peak_private = peak_private.max(private.unwrap_or_default());
                }
            }
        };
        let end = Instant::now();
        let usage = manager.usage()?;
        let requests = world.requests_since(start);
        let renewals = requests.iter().filter(|it| it.is_renewal());
        let renewals = last_renewal
            .into_iter()
            .chain(renewals.map(|it| it.arrived));
        Ok(Self {
            start,
            time: done - start,
            observed: end - start,
            cpu: usage.cpu - cpu_before,
            peak_memory: usage.peak_memory,
            peak_private,
            longest_gap: longest_gap(renewals, end).context("trimtab never took the Lease")?,
            longest_stall: world.take_longest_stall(),
            requests,
        })
    }

    /// Such as `create pods: 3, patch replicasets: 1`.
    pub fn writes_by_kind(&self) -> String {
        let mut counts = BTreeMap::<_, usize>::new();
        for Entry { info, .. } in self.requests.iter().filter(|it| it.is_write()) {
            *counts.entry((&info.resource, &info.verb)).or_default() += 1;
        }
        let each = counts
            .iter()
            .map(|((resource, verb), count)| format!("{verb} {resource}: {count}"));
        each.collect::<Vec<_>>().join(", ")
    }
}

/// The time after the last renewal counts too, or a manager that stopped renewing would pass.
fn longest_gap(renewals: impl Iterator<Item = Instant>, end: Instant) -> Option<Duration> {
    let moments: Vec<_> = renewals.chain([end]).collect();
    moments.windows(2).map(|pair| pair[1] - pair[0]).max()
}
