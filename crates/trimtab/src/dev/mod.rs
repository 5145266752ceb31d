//! `trimtab dev`: a throw-away cluster on this machine, with trimtab's controllers and simulated
//! nodes.

mod apply;
mod progress;
mod screen;
mod volumes;
mod workloads;

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;
use trimtab_testenv::{Binaries, Client, ControlPlane, Nodes, PodState, Process, Program};

use crate::manifest::{self, Manifest};
use crate::text::{parse_duration, printable_lines};
use screen::Screen;
use workloads::Workloads;

const ZONES: [&str; 3] = ["zone-a", "zone-b", "zone-c"];

/// Try manifests on a local control plane with simulated nodes
#[derive(Debug, clap::Args)]
pub struct Args {
    /// A manifest to apply: a YAML or JSON file, a folder of them, or - for standard input. Without
    /// any, a built-in rolling update is shown
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// How many nodes to simulate
    #[arg(long, default_value_t = 3, value_name = "N")]
    nodes: u16,
    /// Exit once the workloads are ready, or fail after the time-out and say what is stuck
    #[arg(long)]
    once: bool,
    /// How long --once waits for the workloads, once they are applied
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = parse_duration)]
    #[arg(requires = "once")]
    timeout: Duration,
    /// The Kubernetes release to run, such as 1.33.4
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<String>,
    /// Whose controllers to run
    #[arg(long, value_enum, default_value = "trimtab")]
    manager: Manager,
    /// Further flags for the manager, after --
    #[arg(last = true, value_name = "MANAGER_FLAG")]
    manager_flags: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
enum Manager {
    Trimtab,
    /// Kubernetes' own kube-controller-manager, for comparison
    #[value(name = "go")]
    Upstream,
}

/// Runs until Ctrl-C or, with `--once`, until the outcome is known.
pub async fn run(args: Args) -> Result<ExitCode> {
    // The files are read first, so that a typing mistake does not cost the wait for a control
    // plane.
    let manifests = manifest::read_all(&args.files)?;
    let stop = crate::manager::stop_signal()?;
    // Dropping the session ends its processes and removes its files.
    tokio::select! {
        outcome = session(&args, manifests) => return outcome,
        () = stop => {}
    }
    Ok(if args.once {
        ExitCode::from(130)
    } else {
        ExitCode::SUCCESS
    })
}

async fn session(args: &Args, manifests: Vec<Manifest>) -> Result<ExitCode> {
    let mut screen = Screen::new();
    let binaries = args
        .kubernetes_version
        .as_deref()
        .map_or_else(Binaries::default, Binaries::version);
    let kubectl = binaries.path(Program::Kubectl).await?;
    screen.say("Starting etcd and kube-apiserver ...");
    let plane = ControlPlane::builder()
        .binaries(binaries)
        .loopback_only()
        .start()
        .await?;
    let program = std::env::current_exe().context("cannot find trimtab's own program")?;
    let mut flags: Vec<_> = args.manager_flags.iter().map(String::as_str).collect();
    if args.manager == Manager::Trimtab {
        // The paths of simulated nodes are not this machine's.
        flags.insert(0, "--manage-hostpath-folders=false");
    }
    let program = match args.manager {
        Manager::Trimtab => Some(program.as_path()),
        Manager::Upstream => None,
    };
    let manager = plane.start_manager(program, &flags).await?;
    let scheduler = plane.start_scheduler().await?;
    let nodes = Nodes::builder()
        .count(0)
        .bind(false)
        .start(plane.client())
        .await?;
    for (index, zone) in (0..args.nodes).zip(ZONES.iter().cycle()) {
        let labels = json!({
            "topology.kubernetes.io/region": "dev",
            "topology.kubernetes.io/zone": zone,
        });
        let extra = json!({"metadata": {"labels": labels}});
        nodes.add(&format!("node-{index}"), extra).await?;
    }
    volumes::add_default_class(plane.client(), &manifests).await?;
    nodes.script("", |pod| {
        if pod.runs_to_completion() {
            PodState::Exited(0)
        } else {
            PodState::Ready
        }
    });

    let node_count = args.nodes;
    let kubeconfig = quoted(&plane.kubeconfig().to_string_lossy());
    let kubectl = quoted(&kubectl.to_string_lossy());
    let log = manager.log_path().display();
    screen.say(&format!(
        "The cluster is up, with {node_count} simulated node(s). To use it from another terminal:\n"
    ));
    screen.say(&format!("  export KUBECONFIG={kubeconfig}"));
    screen.say(&format!("  {kubectl} get pods\n"));
    screen.say(&format!("The manager's log is {log}\n"));

    tokio::select! {
        outcome = show(args, plane.client(), manifests, &mut screen) => outcome,
        Err(error) = fail_on_exit("the manager", &manager) => Err(error),
        Err(error) = fail_on_exit("kube-scheduler", &scheduler) => Err(error),
        never = volumes::provision(plane.client()) => match never {},
    }
}

async fn fail_on_exit(name: &str, process: &Process) -> Result<Infallible> {
    let status = process.wait(Duration::MAX).await?;
    bail!(
        "{name} ended ({status}). Its log ends:\n{}",
        process.log_tail(15)
    )
}

async fn show(
    args: &Args,
    client: &Client,
    manifests: Vec<Manifest>,
    screen: &mut Screen,
) -> Result<ExitCode> {
    let mut update = None;
    if args.files.is_empty() {
        screen.say(
            "No file was given, so here is a Deployment that starts and then gets a new image.\n",
        );
        apply::all(client, &[example("nginx:1.28")]).await?;
        update = Some(example("nginx:1.29"));
    }
    apply::all(client, &manifests).await?;

    let start = tokio::time::Instant::now();
    let mut workloads = Workloads::follow(client).await?;
    loop {
        screen.draw(&workloads.rows());
        if workloads.unready().is_empty() {
            if let Some(update) = update.take() {
                for object in apply::all(client, &[update]).await? {
                    workloads.put("Deployment", object);
                }
                continue;
            }
            if args.once {
                screen.say(&format!(
                    "\nAll {} workload(s) are ready.",
                    workloads.roots().count()
                ));
                return Ok(ExitCode::SUCCESS);
            }
        }
        if args.once && start.elapsed() > args.timeout {
            let warnings = client
                .list("/api/v1/events?fieldSelector=type=Warning")
                .await
                .unwrap_or_default();
            let report = printable_lines(&workloads.stuck(&warnings));
            eprint!("\nNot ready after {:?}:\n{report}", args.timeout);
            return Ok(ExitCode::FAILURE);
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
        workloads.catch_up();
    }
}

fn example(image: &str) -> Manifest {
    let labels = json!({"app": "web"});
    let object = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 4,
            // Slow enough to watch.
            "minReadySeconds": 1,
            "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "web", "image": image}]},
            },
        },
    });
    Manifest {
        origin: "the built-in example".into(),
        source: manifest::Source::default(),
        object,
    }
}

/// Quotes text, if need be, so that a shell reads it as one word.
fn quoted(word: &str) -> String {
    let plain = word
        .chars()
        .all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    if plain {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
