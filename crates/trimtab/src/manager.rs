//! Turns the settings of a command line into a manager, and runs it.

use std::time::Duration;

use futures::FutureExt;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, timeout},
};
use trimtab_controllers::features::{Release, ServerVersion};
use trimtab_runtime::{
    Cluster, Config, Key, Manager,
    client::RateLimit,
    election::{Election, Versions},
    internal::{ManagerExt, with_causes},
    manager::Options,
};

use crate::{
    flags::{self, Connection, Settings},
    metrics, migration,
    peers::{self, Controllers, Division, Peers, Role},
    port::SecurePort,
    release, version,
};

/// In a static pod the API server starts at the same moment, and takes a few seconds to answer.
const SERVER_START_TIMEOUT: Duration = Duration::from_secs(10);

pub(crate) const NOTHING_SELECTED: &str = "--controllers selects none that has work with these \
    flags; begin the list with * to get the default ones";

/// Runs until a signal. Leader migration may call for a second manager beside the first.
pub async fn run(mut settings: Settings) -> anyhow::Result<()> {
    metrics::restrict(&settings.metrics).await;
    match migration::split(&mut settings)? {
        Some(second) => tokio::try_join!(run_in_turn(&settings), run_in_turn(&second)).map(drop),
        None => run_in_turn(&settings).await,
    }
}

/// Runs one manager after another. Each has the features of one release, and one set of
/// controllers, for its whole life.
async fn run_in_turn(settings: &Settings) -> anyhow::Result<()> {
    let config = config(&settings.connection).await?;
    let cluster = Cluster::new(config.clone(), options(settings).cluster)?;
    let stop = stop_signal()?.shared();
    let mut port = SecurePort::default();
    let first_look = async {
        let server = wait_for_server(settings, &cluster, &mut port).await?;
        anyhow::Ok((server, Peers::watch(&cluster, settings).await?))
    };
    let (mut server, mut peers) = tokio::select! {
        seen = first_look => seen?,
        () = stop.clone() => return Ok(()),
    };
    for note in &settings.notes {
        tracing::info!("{note}");
    }
    loop {
        release::refuse_lacking_gates(&settings.features, server.release)?;
        let division = peers.division(server.release);
        let manager = build(settings, &division.own, config.clone(), server.release)?;
        tokio::select! {
            served = serve(&mut port, settings, &manager, server.release, &division.own) => served?,
            () = stop.clone() => return Ok(()),
        }
        release::announce(&settings.features, &server);
        tracing::info!(
            version = version::TRIMTAB,
            server = server.git_version,
            behavesAs = %settings.features.release_on(server.release),
            controllers = division.own.len(),
            "Starting"
        );

        let mut next = None;
        let change = async {
            next = tokio::select! {
                changed = server.next(&cluster, &settings.features) => {
                    tracing::info!(
                        server = changed.git_version,
                        "Restarting the controllers, since the API server's release has changed"
                    );
                    Some(changed)
                }
                () = follow(&mut peers, server.release, division) => {
                    tracing::info!(
                        "Restarting the controllers, since another manager's share has changed"
                    );
                    Some(server.clone())
                }
                () = stop.clone() => None,
            };
        };
        manager.run_until_signal_or(change).await?;
        match next {
            Some(next) if stop.clone().now_or_never().is_none() => server = next,
            _ => return Ok(()),
        }
    }
}

/// Logs each peer once, and returns when this manager is to run other controllers.
async fn follow(peers: &mut Peers<'_>, server: Release, mut division: Division) {
    if division.own.is_empty() {
        let cause = if division.peers.iter().all(|peer| peer.left.is_empty()) {
            NOTHING_SELECTED
        } else {
            "other managers run all that --controllers selects"
        };
        tracing::error!("Running no controller and taking no Lease: {cause}");
    }
    let mut logged = Vec::new();
    loop {
        for peer in division.peers.iter().filter(|it| !logged.contains(*it)) {
            tracing::warn!("{}", peer.describe());
        }
        let next = peers.next(server, &division).await;
        if next.own != division.own {
            return;
        }
        logged = std::mem::replace(&mut division, next).peers;
    }
}

fn build(
    settings: &Settings,
    controllers: &Controllers,
    config: Config,
    server: Release,
) -> anyhow::Result<Manager> {
    let features = settings.features.features_on(server);
    let mut options = options(settings);
    // A leader without controllers would keep out the replicas that have some.
    options.election.take_if(|_| controllers.is_empty());
    if let Some(election) = &mut options.election {
        let announcement = peers::announcement(&election.identity, controllers);
        election.annotations = vec![(peers::ANNOTATION.to_owned(), announcement)];
        election.coordinated = features.coordinated_election.then(|| Versions {
            binary: version::binary().into(),
            emulation: format!("{}.0", settings.features.release_on(server)),
        });
    }
    let mut manager = Manager::new(config, options)?;
    let mut selection = settings.selection.clone();
    selection.enabled.retain(|name| controllers.contains(name));
    let mut controller_options = settings.options.clone();
    controller_options.volume_binder.uses_host_files = settings.manages_host_folders;
    selection.install(
        &mut manager,
        &controller_options,
        features,
        settings.use_service_account_credentials,
    )?;
    Ok(manager)
}

/// Lets the secure port, if there is one, answer for this manager.
async fn serve(
    port: &mut SecurePort,
    settings: &Settings,
    manager: &Manager,
    server: Release,
    controllers: &Controllers,
) -> anyhow::Result<()> {
    if let Some(serving) = &settings.serving {
        let monitor = manager.monitor();
        let release = settings.features.release_on(server);
        metrics::Description {
            release,
            switches: settings.features.switches.clone(),
            controllers: controllers.iter().copied().collect(),
        }
        .show_in(&monitor);
        let address = port.serve(settings, serving, &monitor, release).await?;
        tracing::info!(%address, "Serving securely");
    }
    Ok(())
}

async fn wait_for_server(
    settings: &Settings,
    cluster: &Cluster,
    port: &mut SecurePort,
) -> anyhow::Result<ServerVersion> {
    let started = Instant::now();
    if let Ok(Ok(server)) = timeout(Duration::from_secs(1), release::reach(cluster)).await {
        return Ok(server);
    }
    // Meanwhile probes must pass, and a bad file must not go unreported. A manager that never runs
    // sees to both.
    let controllers = Role::new(settings, Release::NEWEST).controllers;
    let idle = build(
        settings,
        &controllers,
        cluster.config().clone(),
        Release::NEWEST,
    )?;
    serve(port, settings, &idle, Release::NEWEST, &controllers).await?;
    let mut has_logged = false;
    loop {
        let error = match release::reach(cluster).await {
            Ok(server) => return Ok(server),
            Err(error) => error,
        };
        // With leader election there is no time limit, as upstream has none.
        if settings.leader_election.is_none() {
            if started.elapsed() > SERVER_START_TIMEOUT {
                return Err(error);
            }
        } else if !has_logged {
            tracing::error!("Waiting, since {}", with_causes(error.as_ref()));
            has_logged = true;
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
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
        (Some(path), Some(master)) => {
            trimtab_runtime::internal::kubeconfig_with_server(path, master)
        }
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
    // As upstream does: the garbage collector has to watch deprecated kinds too.
    options.cluster.suppress_warnings = true;
    // A kind that cannot be listed holds up its own controllers, and not the process.
    options.sync_timeout = None;
    options.grace_period = settings.shutdown_timeout;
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
