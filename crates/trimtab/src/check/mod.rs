//! `trimtab check`: whether trimtab can run in place of the manager of a static pod.

mod cluster;
mod environment;
mod files;
mod rights;
mod verdict;

use std::{net::Ipv4Addr, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use trimtab_controllers::features::{Release, ServerVersion};
use trimtab_runtime::{Cluster, Manager, internal::with_causes};

use self::verdict::Verdict;
use crate::{
    container::Container,
    flags::{self, Parsed, Settings},
    json::{items, text},
    manager, manifest, migration,
    peers::{Peers, Role},
    plan::{self, Planning},
    port, release,
    text::{counted, parse_duration, print},
};

/// Say go or no go for running trimtab as a static pod, and change nothing
///
/// Run it on the pod's node, as root. Exit status: 0 go, 2 no go, 1 it could not check.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The pod's manifest, such as /etc/kubernetes/manifests/kube-controller-manager.yaml, or -
    /// for standard input
    manifest: PathBuf,
    /// How long the running manager gets to make a pending delete or rollout
    #[arg(long, default_value = "30s", value_parser = parse_duration)]
    settle: Duration,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let manifests = manifest::read_all(std::slice::from_ref(&args.manifest))?;
    let pods = manifests.iter().filter(|it| it.object["kind"] == "Pod");
    let found: Vec<_> = pods.filter_map(|it| Container::find(&it.object)).collect();
    let name = args.manifest.display();
    let container = match &found[..] {
        [container] => container,
        [] => bail!(
            "{name} holds no Pod whose command is kube-controller-manager or trimtab; for any \
             other way to run it, give its flags to `trimtab plan`"
        ),
        _ => bail!("{name} holds {} managers; name one pod's file", found.len()),
    };
    if !environment::is_the_pods(container) {
        return environment::check_within(container, args.settle);
    }
    let mut verdict = Verdict::default();
    check(container, args.settle, &mut verdict).await?;
    print(&verdict.text());
    Ok(verdict.exit_code())
}

/// Stops at the first step that the later ones cannot do without.
async fn check(container: &Container<'_>, settle: Duration, verdict: &mut Verdict) -> Result<()> {
    let Some(mut settings) = check_flags(container, verdict) else {
        return Ok(());
    };
    let connection = &settings.connection;
    ensure!(
        connection.kubeconfig.is_some() || connection.master.is_some(),
        "the pod has no --kubeconfig, so its credentials cannot be checked from here; give its \
         flags to `trimtab plan`"
    );
    let problems = verdict.problems();
    let _copies = files::locate(container, &mut settings, verdict)?;
    if verdict.problems() > problems {
        return Ok(());
    }
    if let Err(error) = migration::join(&mut settings) {
        verdict.fail("files", with_causes(error.as_ref()), "correct that file");
        return Ok(());
    }
    let (cluster, server) = match connect(&settings).await {
        Ok(connected) => connected,
        Err(error) => {
            let next_step = "try the pod's kubeconfig with kubectl, and its proxy variables";
            verdict.fail("credentials", with_causes(error.as_ref()), next_step);
            return Ok(());
        }
    };
    let address = cluster.config().server();
    verdict.ok("credentials", format!("{address} accepts them"));
    check_version(&settings, &server, verdict);
    let role = Role::new(&settings, server.release);
    if role.controllers.is_empty() {
        let next_step = "begin the list with * to get the default ones";
        verdict.fail("flags", "--controllers selects none that runs", next_step);
        return Ok(());
    }
    rights::check(
        &cluster.client("check"),
        &settings,
        &role.controllers,
        verdict,
    )
    .await;
    check_peers(container, &cluster, &settings, server.release, verdict).await?;
    match start(&cluster, &settings, server.release).await {
        Ok(planning) => cluster::check(planning, settle, verdict).await,
        Err(error) => verdict.fail(
            "start",
            with_causes(error.as_ref()),
            "correct that file or flag",
        ),
    }
    Ok(())
}

fn check_flags(container: &Container<'_>, verdict: &mut Verdict) -> Option<Settings> {
    let next_step = "correct the pod's command; `trimtab --help` lists the flags";
    let settings = match flags::parse(&container.args) {
        Ok(Parsed::Run(settings)) => *settings,
        Ok(_) => {
            verdict.fail("flags", "it would print a text and end", next_step);
            return None;
        }
        Err(error) => {
            verdict.fail("flags", error.to_string(), next_step);
            return None;
        }
    };
    verdict.ok("flags", "trimtab takes them all");
    for note in &settings.notes {
        verdict.note("flags", note);
    }
    if let Some(wrapper) = &container.wrapper {
        let problem = format!("the pod starts {wrapper}, which trimtab's image lacks");
        let next_step = "begin the command with kube-controller-manager, followed by its flags";
        verdict.fail("flags", problem, next_step);
    }
    let served = settings.serving.as_ref().map(|it| it.address.port());
    if let Some(probed) = probed_ports(container.spec).find(|it| Some(*it) != served.map(u64::from))
    {
        let problem = format!("a probe asks port {probed}, which is not the --secure-port");
        verdict.fail("flags", problem, "give both the same number");
    }
    Some(settings)
}

fn probed_ports(container: &Value) -> impl Iterator<Item = u64> {
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"];
    probes.into_iter().filter_map(|probe| {
        let port = container[probe]["httpGet"].get("port")?;
        let mut declared = items(container, "/ports").iter();
        let named = declared.find(|it| it["name"] == *port);
        named.map_or(port, |it| &it["containerPort"]).as_u64()
    })
}

async fn connect(settings: &Settings) -> Result<(Cluster, ServerVersion)> {
    let config = manager::config(&settings.connection).await?;
    let cluster = Cluster::new(config, plan::options(settings).cluster)?;
    let server = release::reach(&cluster).await?;
    Ok((cluster, server))
}

fn check_version(settings: &Settings, server: &ServerVersion, verdict: &mut Verdict) {
    let release = settings.features.release_on(server.release);
    let version = &server.git_version;
    if !server.release.is_supported() {
        let known = format!("{} to {}", Release::OLDEST, Release::NEWEST);
        let problem = format!("the API server is {version}, and trimtab knows {known}");
        let next_step = "upgrade whichever of the two is behind";
        verdict.fail("version", problem, next_step);
    } else if release.minor > server.release.minor {
        let problem = format!("--emulated-version is newer than the API server's {version}");
        verdict.fail("version", problem, "leave that flag out");
    } else {
        let text = format!("the API server is {version}, and trimtab behaves as {release}");
        verdict.ok("version", text);
        for warning in settings.features.warnings_on(server.release) {
            verdict.note("version", warning);
        }
    }
}

async fn check_peers(
    container: &Container<'_>,
    cluster: &Cluster,
    settings: &Settings,
    server: Release,
    verdict: &mut Verdict,
) -> Result<()> {
    if !settings.yields_to_others {
        verdict.note("managers", "--yield-to-other-managers is off");
        return Ok(());
    }
    let mut peers = Peers::watch(cluster, settings).await?;
    let mut sighting = peers.look(server);
    // The pod that this manifest replaces is no peer. With an election, its Lease decides.
    let name = text(container.pod, "/metadata/name");
    let pods = &mut sighting.pods;
    pods.retain(|pod| pod.role.lease.is_some() || pod.name != format!("{name}-{}", pod.node));
    let division = peers.divide(server, &sighting);
    for peer in &division.peers {
        if peer.left.is_empty() {
            verdict.note("managers", peer.describe());
        } else {
            verdict.fail("managers", peer.overlap(), peer.remedy());
        }
    }
    if let Some(error) = peers.failure() {
        verdict.note("managers", format!("others may go unseen: {error}"));
    } else if division.peers.is_empty() {
        let count = counted(division.own.len(), "controller");
        let text = format!("{count}, of which none is seen to run under another Lease");
        verdict.ok("managers", text);
    }
    Ok(())
}

/// Does what the start of the manager does, so that every key and certificate is read.
async fn start(cluster: &Cluster, settings: &Settings, server: Release) -> Result<Planning> {
    let manager = Manager::new(cluster.config().clone(), plan::options(settings))?;
    if let Some(serving) = &settings.serving {
        // The pod's own port is taken while it runs.
        let mut serving = serving.clone();
        serving.address = (Ipv4Addr::LOCALHOST, 0).into();
        let release = settings.features.release_on(server);
        let mut port = port::SecurePort::default();
        let monitor = manager.monitor();
        let opened = port.serve(settings, &serving, &monitor, release).await;
        opened.context("the secure port")?;
    }
    Planning::start(manager, settings, server).await
}
