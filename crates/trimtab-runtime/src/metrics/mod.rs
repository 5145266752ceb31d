//! The process's Prometheus metrics, under the names that client-go and controller-runtime use.

mod process;

use std::sync::LazyLock;

use parking_lot::RwLock;
use prometheus_client::{
    metrics::{self, family::Family, histogram},
    registry::{Metric, Registry},
};

static REGISTRY: LazyLock<RwLock<Registry>> = LazyLock::new(Default::default);

type Labels = Vec<(&'static str, String)>;

/// Every metric in Prometheus' text format, which every scraper reads.
pub(crate) fn render() -> String {
    let mut open_metrics = String::new();
    // Writing to a string does not fail.
    let _ = prometheus_client::encoding::text::encode_registry(&mut open_metrics, &REGISTRY.read());
    let mut text = process::render();
    let mut lines = open_metrics.lines().peekable();
    while let Some(line) = lines.next() {
        // OpenMetrics declares a counter without the suffix that its samples have.
        let declaration = lines
            .peek()
            .filter(|_| line.starts_with("# HELP "))
            .unwrap_or(&line);
        match declaration
            .strip_prefix("# TYPE ")
            .and_then(|rest| rest.strip_suffix(" counter"))
        {
            Some(name) => text += &line.replacen(name, &format!("{name}_total"), 1),
            None => text += &line.replacen("{} ", " ", 1),
        }
        text.push('\n');
    }
    text
}

fn register<M: Metric + Clone>(name: &str, help: &str, metric: M) -> M {
    REGISTRY
        .write()
        .register(name, help.trim_end_matches('.'), metric.clone());
    metric
}

fn pair<const N: usize>(names: [&'static str; N], values: [&str; N]) -> Labels {
    names.into_iter().zip(values.map(String::from)).collect()
}

/// A family of counters with `N` labels. Keep it in a `static` `LazyLock`: making it registers it.
pub struct Counters<const N: usize>([&'static str; N], Family<Labels, metrics::counter::Counter>);

impl<const N: usize> Counters<N> {
    /// Registers the family. It is exposed with the suffix `_total`, which `name` may have or lack.
    pub fn new(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        Self(
            labels,
            register(name.trim_end_matches("_total"), help, Family::default()),
        )
    }

    /// Adds to the counter with these label values.
    pub fn add(&self, values: [&str; N], amount: u64) {
        self.1.get_or_create(&pair(self.0, values)).inc_by(amount);
    }
}

/// A family of gauges with `N` labels. Keep it in a `static` `LazyLock`: making it registers it.
pub struct Gauges<const N: usize>(
    [&'static str; N],
    Family<Labels, metrics::gauge::Gauge<f64, std::sync::atomic::AtomicU64>>,
);

impl<const N: usize> Gauges<N> {
    /// Registers the family.
    pub fn new(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        Self(labels, register(name, help, Family::default()))
    }

    /// Sets the gauge with these label values.
    pub fn set(&self, values: [&str; N], value: f64) {
        self.1.get_or_create(&pair(self.0, values)).set(value);
    }

    /// Stops exposing the gauge with these label values.
    pub fn remove(&self, values: [&str; N]) {
        self.1.remove(&pair(self.0, values));
    }

    /// Stops exposing every gauge of the family.
    pub fn clear(&self) {
        self.1.clear();
    }
}

#[derive(Clone)]
struct Buckets(Vec<f64>);

impl metrics::family::MetricConstructor<histogram::Histogram> for Buckets {
    fn new_metric(&self) -> histogram::Histogram {
        histogram::Histogram::new(self.0.iter().copied())
    }
}

/// A family of histograms with `N` labels. Keep it in a `static` `LazyLock`: making it registers
/// it.
pub struct Histograms<const N: usize>(
    [&'static str; N],
    Family<Labels, histogram::Histogram, Buckets>,
);

impl<const N: usize> Histograms<N> {
    /// Registers the family, with these upper bounds.
    pub fn new(name: &str, help: &str, labels: [&'static str; N], buckets: &[f64]) -> Self {
        Self(
            labels,
            register(
                name,
                help,
                Family::new_with_constructor(Buckets(buckets.to_vec())),
            ),
        )
    }

    /// Counts `value` in the histogram with these label values.
    pub fn observe(&self, values: [&str; N], value: f64) {
        self.1.get_or_create(&pair(self.0, values)).observe(value);
    }
}
