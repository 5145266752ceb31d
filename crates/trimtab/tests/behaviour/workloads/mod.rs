//! What holds for every kind of workload.

mod gates;
#[cfg(target_os = "linux")]
mod large_templates;
mod many_pods;
mod names;

use crate::support::*;

/// How many times the manager has asked for a pod in this namespace, dry runs and refusals
/// included.
fn pod_creates(t: &Test) -> usize {
    t.writes()
        .iter()
        .filter(|write| write.verb == "create" && write.resource == "pods")
        .count()
}
