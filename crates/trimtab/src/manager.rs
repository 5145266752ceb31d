//! Turns the settings of a command line into a manager, and runs it.

use std::time::Duration;

use anyhow::Context;
use tokio::time::Instant;
use trimtab_controllers::registry::Selection;
use trimtab_runtime::{Cluster, Config, Error, Key, Manager, client::RateLimit, election::Election, manager::Options};

use crate::flags::{self, Connection, Settings};

/// In a static pod the API server starts at the same moment, and takes a few seconds to answer.
const SERVER_PATIENCE: Duration = Duration::from_secs(10);

pub async fn run(settings: &Settings) -> anyhow::Result<()> {
    let selection = Selection::parse(&settings.controllers)?;
    let mut manager = Manager::new(config(&settings.connection).await?, options(settings))?;
    selection.install(&mut manager, &settings.options, settings.use_service_account_credentials)?;
    let server = wait_for_server(manager.cluster()).await?;

    settings.notes.iter().for_each(|note| tracing::info!("{note}"));
    if !selection.missing.is_empty() {
        tracing::warn!(
            "This release lacks these controllers, so another manager must run them: {}",
            selection.missing.join(", ")
        );
    }
    tracing::info!(version = env!("CARGO_PKG_VERSION"), server, controllers = selection.enabled.len(), "Starting");
    Ok(manager.run().await?)
}

pub async fn config(connection: &Connection) -> trimtab_runtime::Result<Config> {
    match (&connection.kubeconfig, &connection.master) {
        (Some(path), Some(master)) => Config::from_kubeconfig(path).await?.with_server(master),
        (Some(path), None) => Config::from_kubeconfig(path).await,
        (None, Some(master)) => Config::from_server(master),
        (None, None) => Config::in_cluster(),
    }
}

pub fn options(settings: &Settings) -> Options {
    let mut options = Options::default();
    let Connection { qps, burst, adaptive, .. } = settings.connection;
    options.cluster.rate_limit = match qps {
        _ if adaptive => RateLimit::Adaptive,
        Some(qps) => RateLimit::Fixed { qps: qps.into(), burst },
        None => RateLimit::None,
    };
    // The server names the field manager after the first part. Go's name keeps the ownership of fields where it is.
    let (os, version) = (std::env::consts::OS, env!("CARGO_PKG_VERSION"));
    options.cluster.user_agent = Some(format!("kube-controller-manager/v1.34.3 ({os}) trimtab/{version}"));
    // A kind that cannot be listed holds up its own controllers, and not the process.
    options.sync_timeout = None;
    options.election = settings.leader_election.as_ref().map(election);
    options
}

fn election(flags: &flags::LeaderElection) -> Election {
    let mut election = Election::new(Key::new(&flags.namespace, &flags.name));
    election.lease_duration = flags.lease_duration;
    election.renew_deadline = flags.renew_deadline;
    election.retry_period = flags.retry_period;
    election.campaign_again = true;
    election
}

async fn wait_for_server(cluster: &Cluster) -> anyhow::Result<String> {
    let deadline = Instant::now() + SERVER_PATIENCE;
    loop {
        match cluster.server_version().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(250)).await,
            Err(error @ Error::Api(_)) => {
                return Err(error)
                    .with_context(|| format!("the API server at {} refuses us", cluster.config().server()));
            }
            other => return Ok(other?),
        }
    }
}
