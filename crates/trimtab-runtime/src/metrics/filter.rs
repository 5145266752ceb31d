//! Which metrics are left out, and which values their labels may have.

use std::{collections::BTreeMap, sync::OnceLock};

static INSTALLED: OnceLock<MetricFilter> = OnceLock::new();

/// Stands for each value that a label may not have.
const UNEXPECTED: &str = "unexpected";

/// Limits on the metrics of this process. Metrics go by the names that they are exposed under.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct MetricFilter {
    /// The metrics that are neither kept nor exposed.
    pub disabled: Vec<String>,
    /// The values that a label may have, by metric and label.
    pub allowed: BTreeMap<String, BTreeMap<String, Vec<String>>>,
}

impl MetricFilter {
    /// Applies to every metric that is made from now on. Only the first filter counts.
    pub fn install(self) {
        let _ = INSTALLED.set(self);
    }
}

pub(super) fn is_disabled(metric: &str) -> bool {
    let filter = INSTALLED.get();
    filter.is_some_and(|filter| filter.disabled.iter().any(|name| name == metric))
}

/// What the filter says of one metric.
pub(super) struct Limits {
    allowed: Option<&'static BTreeMap<String, Vec<String>>>,
    pub is_disabled: bool,
}

impl Limits {
    pub fn of(metric: &str) -> Self {
        Self {
            allowed: INSTALLED.get().and_then(|it| it.allowed.get(metric)),
            is_disabled: is_disabled(metric),
        }
    }

    /// Replaces the values that the labels of these names may not have.
    pub fn restrict(&self, names: &[&str], values: &mut [&str]) {
        let Some(allowed) = self.allowed else { return };
        for (name, value) in names.iter().zip(values) {
            let allowed = allowed.get(*name);
            if allowed.is_some_and(|allowed| !allowed.iter().any(|it| it == value)) {
                *value = UNEXPECTED;
            }
        }
    }
}
