//! How many pods this process has evicted.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::Mutex;
use trimtab_api::{Key, collections::HashMap};
use trimtab_runtime::metrics::{Counters, Histograms};

static DELETIONS: LazyLock<Counters<0>> = LazyLock::new(|| {
    Counters::new(
        "device_taint_eviction_controller_pod_deletions_total",
        "Pods deleted for a taint of their devices.",
        [],
    )
});
static DELAY: LazyLock<Histograms<0>> = LazyLock::new(|| {
    Histograms::new(
        "device_taint_eviction_controller_pod_deletion_duration_seconds",
        "The time from when a pod was due for a device's taint until its deletion.",
        [],
        &[
            0.005, 0.025, 0.1, 0.5, 1.0, 2.5, 10.0, 30.0, 60.0, 120.0, 180.0, 240.0,
        ],
    )
});

/// The evictions by each DeviceTaintRule. Clones share them.
#[derive(Clone, Default)]
pub(super) struct Tally(Arc<Mutex<HashMap<Key, usize>>>);

impl Tally {
    pub fn add(&self, rules: &[Key], delay: Duration) {
        DELETIONS.add([], 1);
        DELAY.observe([], delay.as_secs_f64());
        let mut counts = self.0.lock();
        for rule in rules {
            *counts.entry(rule.clone()).or_default() += 1;
        }
    }

    pub fn of(&self, rule: &Key) -> usize {
        self.0.lock().get(rule).copied().unwrap_or_default()
    }

    pub fn forget(&self, rule: &Key) {
        self.0.lock().remove(rule);
    }
}
