//! Turns the settings of a command line into a manager, and runs it.

use std::time::Duration;

use anyhow::bail;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::Instant,
};
use trimtab_controllers::registry::Selection;
use trimtab_runtime::{
    Cluster, Config, Error, Key, Manager,
    client::RateLimit,
    election::Election,
    manager::{Options, Runnable, Stop},
};

use crate::{
    flags::{self, Connection, Settings},
    port, version,
};

/// In a static pod the API server starts at the same moment, and takes a few seconds to answer.
const SERVER_START_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn run(settings: &Settings) -> anyhow::Result<()> {
    let selection = Selection::parse(&settings.controllers)?;
    let mut manager = Manager::new(config(&settings.connection).await?, options(settings))?;
    selection.install(
        &mut manager,
        &settings.options,
        settings.use_service_account_credentials,
    )?;
    let mut stop = std::pin::pin!(stop_signal()?);
    let (server, _port) = tokio::select! {
        started = start(settings, &manager) => started?,
        () = &mut stop => return Ok(()),
    };

    for note in &settings.notes {
        tracing::info!("{note}");
    }
    tracing::info!(
        version = version::TRIMTAB,
        server,
        controllers = selection.enabled.len(),
        "Starting"
    );
    Ok(manager.run().await?)
}

/// Opens the secure port and waits for the API server. The port comes first, since probes must pass
/// meanwhile.
async fn start(settings: &Settings, manager: &Manager) -> anyhow::Result<(String, JoinSet<()>)> {
    let mut port = JoinSet::new();
    if let Some(serving) = &settings.serving {
        let server = port::server(settings, serving, &manager.monitor()).await?;
        tracing::info!(address = %server.address(), "Serving securely");
        port.spawn(async move {
            if let Err(failure) = server.run(Stop::default()).await {
                tracing::error!(err = %failure, "The secure port has closed");
            }
        });
    }
    let started = Instant::now();
    let mut has_logged = false;
    loop {
        let error = match reach(manager.cluster()).await {
            Ok(version) => return Ok((version, port)),
            Err(error) => error,
        };
        // With leader election there is no time limit, as upstream has none.
        if settings.leader_election.is_none() {
            if started.elapsed() > SERVER_START_TIMEOUT {
                return Err(error);
            }
        } else if !has_logged {
            tracing::error!("Waiting, since {error:#}");
            has_logged = true;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// The server's version, or why it cannot be had.
pub async fn reach(cluster: &Cluster) -> anyhow::Result<String> {
    match cluster.server_version().await {
        Err(error @ Error::Api(_)) => bail!(
            "the API server at {} refuses us: {error}",
            cluster.config().server()
        ),
        other => Ok(other?),
    }
}

/// Ends on SIGINT or SIGTERM, which are caught from this call on.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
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
    let Connection {
        qps,
        burst,
        adaptive,
        ..
    } = settings.connection;
    options.cluster.rate_limit = match qps {
        _ if adaptive => RateLimit::Adaptive,
        Some(qps) => RateLimit::Fixed {
            qps: qps.into(),
            burst,
        },
        None => RateLimit::None,
    };
    options.cluster.user_agent = Some(version::user_agent());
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
