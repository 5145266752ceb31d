//! Which metrics are left out, and which values their labels may have.

use std::{collections::BTreeMap, sync::OnceLock};

static INSTALLED: OnceLock<MetricFilter> = OnceLock::new();

/// Stands for each value that a label may not have.
const UNEXPECTED: &str = "unexpected";

pub(super) type Labels = Vec<(&'static str, String)>;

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

/// The labels of one metric, with what the filter says of it.
pub(super) struct LabelNames<const N: usize> {
    names: [&'static str; N],
    allowed: Option<&'static BTreeMap<String, Vec<String>>>,
    is_disabled: bool,
}

impl<const N: usize> LabelNames<N> {
    pub fn new(metric: &str, names: [&'static str; N]) -> Self {
        Self {
            names,
            allowed: INSTALLED.get().and_then(|it| it.allowed.get(metric)),
            is_disabled: is_disabled(metric),
        }
    }

    /// The labels of one series, unless the metric is disabled.
    pub fn with(&self, values: [&str; N]) -> Option<Labels> {
        if self.is_disabled {
            return None;
        }
        let label = |(name, value): (&'static str, &str)| {
            let allowed = self.allowed.and_then(|labels| labels.get(name));
            let is_allowed = allowed.is_none_or(|values| values.iter().any(|it| it == value));
            (name, if is_allowed { value } else { UNEXPECTED }.to_owned())
        };
        Some(self.names.into_iter().zip(values).map(label).collect())
    }
}
