//! Finds the release of Kubernetes to behave as, and makes it known.

use std::sync::LazyLock;

use anyhow::anyhow;
use trimtab_controllers::features::{Release, ServerVersion, Wanted};
use trimtab_runtime::{Cluster, Error, metrics::Gauges};

static RELEASE: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::new(
        "trimtab_emulated_version_info",
        "The release of Kubernetes that the controllers behave as.",
        ["version"],
    )
});

/// The version of the oldest server behind the cluster's address, or why it cannot be had.
pub async fn reach(cluster: &Cluster) -> anyhow::Result<ServerVersion> {
    with_cause(ServerVersion::oldest_of(cluster).await, cluster)
}

/// As [`reach`], but with one request. That will do for a command that writes nothing.
pub async fn ask(cluster: &Cluster) -> anyhow::Result<ServerVersion> {
    with_cause(ServerVersion::of(cluster).await, cluster)
}

fn with_cause(
    answer: Result<ServerVersion, Error>,
    cluster: &Cluster,
) -> anyhow::Result<ServerVersion> {
    match answer {
        Err(error @ Error::Api(_)) => Err(anyhow!(
            "the API server at {} refuses us: {error}",
            cluster.config().server()
        )),
        other => Ok(other?),
    }
}

/// Fails if the server's release has an alpha gate that is on, and that trimtab lacks.
pub fn refuse_lacking_gates(wanted: &Wanted, server: Release) -> anyhow::Result<()> {
    match wanted.lacking_gates_on(server) {
        Some(reason) => Err(anyhow!(
            "--feature-gates asks for something that trimtab lacks: {reason}"
        )),
        None => Ok(()),
    }
}

/// Shows the release in force in its metric, and logs what is amiss with it.
pub fn announce(wanted: &Wanted, server: &ServerVersion) {
    RELEASE.clear();
    RELEASE.set([&wanted.release_on(server.release).to_string()], 1.0);
    for warning in wanted.warnings_on(server.release) {
        tracing::warn!("{warning}");
    }
}
