//! The process's Prometheus metrics, under the names that client-go and controller-runtime use.
//!
//! ```
//! use std::sync::LazyLock;
//!
//! use trimtab_runtime::metrics::Counters;
//!
//! static BACKUPS: LazyLock<Counters<1>> =
//!     LazyLock::new(|| Counters::new("backups_total", "Backups that were made.", ["result"]));
//!
//! BACKUPS.add(["ok"], 1);
//! ```
//!
//! # Mistakes
//!
//! One bad name would make Prometheus refuse the whole page. So a metric is left off it if its
//! name, a label's name or its buckets are invalid, or if another metric has its name. That is
//! logged, and each use of it panics with the name and the cause. To make the very same metric
//! again is no mistake: both handles then share their series.
//!
//! # Several clusters
//!
//! In the tasks of a [member cluster](crate::multicluster), a metric has series of its own with
//! the label `cluster`, which go when the member does. A metric that declares that label itself is
//! left as it is.

mod definition;
mod family;
pub(crate) mod filter;
mod page;
mod process;
pub(crate) mod slis;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use trimtab_api::Str;

use self::{
    definition::{Definition, Type},
    family::{Family, Value},
    page::{Maker, Page},
};

static PAGE: Page = Page::new();

/// Every metric in Prometheus' text format, which every scraper reads.
pub(crate) fn render() -> String {
    process::render(|_| true) + PAGE.render().as_str()
}

/// The names of the metrics that have been made so far, in that order.
pub(crate) fn names() -> Vec<String> {
    PAGE.names()
}

/// Drops the series of a member cluster, whose scope has been closed.
pub(crate) fn forget_member(name: &Str) {
    PAGE.forget_member(name);
}

/// A family of counters with `N` labels. Keep it in a `static` `LazyLock`: making it registers it.
/// Each use of one with a [mistake](self#mistakes) panics.
pub struct Counters<const N: usize>(Arc<Family>);

impl<const N: usize> Counters<N> {
    /// Registers the family. It is exposed with the suffix `_total`, which `name` may have or lack.
    pub fn new(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let definition = Definition::new(name, help, &labels, Type::Counter);
        Self(PAGE.add(definition, Maker::Program))
    }

    /// One of the framework's, whose name no program can take.
    pub(crate) fn reserved(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let definition = Definition::new(name, help, &labels, Type::Counter);
        Self(PAGE.add(definition, Maker::Framework))
    }

    /// Adds to the counter with these label values.
    pub fn add(&self, mut values: [&str; N], amount: u64) {
        self.0.update(&mut values, &|value| {
            if let Value::Counter(count) = value {
                *count = count.wrapping_add(amount);
            }
        });
    }

    pub(crate) fn clear(&self) {
        self.0.clear();
    }
}

/// A family of gauges with `N` labels. Keep it in a `static` `LazyLock`: making it registers it.
/// Each use of one with a [mistake](self#mistakes) panics.
pub struct Gauges<const N: usize>(Arc<Family>);

impl<const N: usize> Gauges<N> {
    /// Registers the family.
    pub fn new(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let definition = Definition::new(name, help, &labels, Type::Gauge);
        Self(PAGE.add(definition, Maker::Program))
    }

    /// One of the framework's, whose name no program can take.
    pub(crate) fn reserved(name: &str, help: &str, labels: [&'static str; N]) -> Self {
        let definition = Definition::new(name, help, &labels, Type::Gauge);
        Self(PAGE.add(definition, Maker::Framework))
    }

    /// Sets the gauge with these label values.
    pub fn set(&self, mut values: [&str; N], value: f64) {
        self.0.update(&mut values, &|it| *it = Value::Gauge(value));
    }

    /// Stops exposing the gauge with these label values.
    pub fn remove(&self, mut values: [&str; N]) {
        self.0.remove(&mut values);
    }

    /// Stops exposing every gauge of the family, but for those of other clusters.
    pub fn clear(&self) {
        self.0.clear();
    }
}

/// A family of histograms with `N` labels. Keep it in a `static` `LazyLock`: making it registers
/// it. Each use of one with a [mistake](self#mistakes) panics.
pub struct Histograms<const N: usize>(Arc<Family>);

impl<const N: usize> Histograms<N> {
    /// Registers the family, with these upper bounds, which must rise.
    pub fn new(name: &str, help: &str, labels: [&'static str; N], buckets: &[f64]) -> Self {
        let definition = Definition::new(name, help, &labels, Type::Histogram(buckets.into()));
        Self(PAGE.add(definition, Maker::Program))
    }

    /// One of the framework's, whose name no program can take.
    pub(crate) fn reserved(
        name: &str,
        help: &str,
        labels: [&'static str; N],
        buckets: &[f64],
    ) -> Self {
        let definition = Definition::new(name, help, &labels, Type::Histogram(buckets.into()));
        Self(PAGE.add(definition, Maker::Framework))
    }

    /// Counts `value` in the histogram with these label values.
    pub fn observe(&self, mut values: [&str; N], value: f64) {
        self.0.update(&mut values, &|it| {
            if let Value::Histogram(histogram) = it {
                histogram.observe(value);
            }
        });
    }
}
