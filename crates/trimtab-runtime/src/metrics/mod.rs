//! The process's Prometheus metrics, under the names that client-go and controller-runtime use.

pub(crate) mod filter;
mod process;
pub(crate) mod slis;

use std::sync::LazyLock;

use parking_lot::RwLock;
use prometheus_client::{
    metrics::{self, family::Family, histogram},
    registry::{Metric, Registry},
};

use self::filter::{LabelNames, Labels};

static FAMILIES: LazyLock<Families> = LazyLock::new(Families::default);

/// Every metric in Prometheus' text format, which every scraper reads.
pub(crate) fn render() -> String {
    process::render(|_| true) + FAMILIES.render().as_str()
}

/// The names of the metrics that have been made so far, in that order.
pub(crate) fn names() -> Vec<String> {
    FAMILIES.names.read().clone()
}

/// The metrics of one route.
#[derive(Default)]
struct Families {
    registry: RwLock<Registry>,
    names: RwLock<Vec<String>>,
}

impl Families {
    /// The registry adds the `suffix` of a counter's name itself.
    fn add<M: Metric + Clone>(&self, name: &str, suffix: &str, help: &str, metric: M) -> M {
        let exposed = format!("{name}{suffix}");
        if !filter::is_disabled(&exposed) {
            let help = help.trim_end_matches('.');
            self.registry.write().register(name, help, metric.clone());
            self.names.write().push(exposed);
        }
        metric
    }

    fn render(&self) -> String {
        let mut open_metrics = String::new();
        // Writing to a string does not fail.
        let _ = prometheus_client::encoding::text::encode_registry(
            &mut open_metrics,
            &self.registry.read(),
        );
        let mut text = String::new();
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
}

/// A family of counters with `N` labels. Keep it in a `static` `LazyLock`: making it registers it.
pub struct Counters<const N: usize>(LabelNames<N>, Family<Labels, metrics::counter::Counter>);

impl<const N: usize> Counters<N> {
    /// Registers the family. It is exposed with the suffix `_total`, which `name` may have or lack.
    pub fn new(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        Self::among(&FAMILIES, name, help, labels)
    }

    fn among(families: &Families, name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let name = name.trim_end_matches("_total");
        Self(
            LabelNames::new(&format!("{name}_total"), labels),
            families.add(name, "_total", help, Family::default()),
        )
    }

    /// Adds to the counter with these label values.
    pub fn add(&self, values: [&str; N], amount: u64) {
        if let Some(labels) = self.0.with(values) {
            self.1.get_or_create(&labels).inc_by(amount);
        }
    }
}

/// A family of gauges with `N` labels. Keep it in a `static` `LazyLock`: making it registers it.
pub struct Gauges<const N: usize>(
    LabelNames<N>,
    Family<Labels, metrics::gauge::Gauge<f64, std::sync::atomic::AtomicU64>>,
);

impl<const N: usize> Gauges<N> {
    /// Registers the family.
    pub fn new(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        Self::among(&FAMILIES, name, help, labels)
    }

    fn among(families: &Families, name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let family = families.add(name, "", help, Family::default());
        Self(LabelNames::new(name, labels), family)
    }

    /// Sets the gauge with these label values.
    pub fn set(&self, values: [&str; N], value: f64) {
        if let Some(labels) = self.0.with(values) {
            self.1.get_or_create(&labels).set(value);
        }
    }

    /// Stops exposing the gauge with these label values.
    pub fn remove(&self, values: [&str; N]) {
        if let Some(labels) = self.0.with(values) {
            self.1.remove(&labels);
        }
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
pub struct Histograms<const N: usize>(LabelNames<N>, Family<Labels, histogram::Histogram, Buckets>);

impl<const N: usize> Histograms<N> {
    /// Registers the family, with these upper bounds.
    pub fn new(name: &str, help: &str, labels: [&'static str; N], buckets: &[f64]) -> Self {
        let family = Family::new_with_constructor(Buckets(buckets.to_vec()));
        let family = FAMILIES.add(name, "", help, family);
        Self(LabelNames::new(name, labels), family)
    }

    /// Counts `value` in the histogram with these label values.
    pub fn observe(&self, values: [&str; N], value: f64) {
        if let Some(labels) = self.0.with(values) {
            self.1.get_or_create(&labels).observe(value);
        }
    }
}
