//! The results of the health checks, which Kubernetes serves apart from the other metrics.

use std::sync::LazyLock;

use super::{Counters, Families, Gauges, process};

static FAMILIES: LazyLock<Families> = LazyLock::new(Families::default);

static LATEST: LazyLock<Gauges<2>> = LazyLock::new(|| {
    let help = "1 if the check passed when it was last made.";
    Gauges::among(&FAMILIES, "kubernetes_healthcheck", help, ["name", "type"])
});
static RESULTS: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::among(
        &FAMILIES,
        "kubernetes_healthchecks_total",
        "Checks that were made, by result.",
        ["name", "status", "type"],
    )
});

/// Counts one check of a probe such as `healthz`.
pub(crate) fn checked(probe: &str, check: &str, passed: bool) {
    LATEST.set([check, probe], passed.into());
    RESULTS.add([check, if passed { "success" } else { "error" }, probe], 1);
}

pub(crate) fn render() -> String {
    let mut text = FAMILIES.render();
    // It tells a scraper when the counters began.
    text += &process::render(|name| name == "process_start_time_seconds");
    text
}
