//! The results of the health checks, which Kubernetes serves apart from the other metrics.

use std::sync::LazyLock;

use super::{
    Counters, Gauges,
    definition::{Definition, Type},
    page::{Maker, Page},
    process,
};

static PAGE: Page = Page::new();

static LATEST: LazyLock<Gauges<2>> = LazyLock::new(|| {
    let help = "1 if the check passed when it was last made.";
    let labels = ["name", "type"];
    let definition = Definition::new("kubernetes_healthcheck", help, &labels, Type::Gauge);
    Gauges(PAGE.add(definition, Maker::Framework))
});
static RESULTS: LazyLock<Counters<3>> = LazyLock::new(|| {
    let help = "Checks that were made, by result.";
    let labels = ["name", "status", "type"];
    let definition = Definition::new("kubernetes_healthchecks", help, &labels, Type::Counter);
    Counters(PAGE.add(definition, Maker::Framework))
});

/// Counts one check of a probe such as `healthz`.
pub(crate) fn checked(probe: &str, check: &str, passed: bool) {
    LATEST.set([check, probe], passed.into());
    RESULTS.add([check, if passed { "success" } else { "error" }, probe], 1);
}

pub(crate) fn render() -> String {
    let mut text = PAGE.render();
    // It tells a scraper when the counters began.
    text += &process::render(|name| name == "process_start_time_seconds");
    text
}
