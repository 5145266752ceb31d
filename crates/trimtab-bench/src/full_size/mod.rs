//! Kubernetes' largest supported cluster, which no real API server holds on a small machine.

mod family;
mod phase;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Write,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use serde_json::json;

use self::{family::Family, phase::Phase};
use crate::{
    Args,
    cluster::QUIET,
    manager::Manager,
    served::{CLIENTS, Entry, Program, World, timed, until},
    shape::{self, Layout, ORIGINALS, PROBE, PROBE_SETS, REPLICAS, Shape},
};

const PODS: usize = 150_000;
const QUICK_PODS: usize = 600;
const PODS_PER_NODE: usize = 30;
const ROLLED_PODS: usize = 1000;
/// The share of a core below which trimtab is at rest. The nodes' heartbeats never end.
const RESTING_CPU: f64 = 0.25;
const LARGE_RESOURCES: [&str; 7] = [
    "deployments",
    "endpoints",
    "endpointslices",
    "nodes",
    "pods",
    "replicasets",
    "services",
];

pub async fn measure(args: &Args) -> Result<String> {
    let program = Program::of(args)?;
    let usual = if args.quick { QUICK_PODS } else { PODS };
    let pods = args.pods.map_or(usual, |pods| pods as usize);
    let shape = Shape {
        nodes: pods.div_ceil(PODS_PER_NODE),
        ..Shape::of(pods, Layout::Spread)
    };
    let world = &timed("Registering the nodes", World::start(shape.nodes)).await?;
    timed("Making the originals", settle(world, &shape, &program)).await?;
    let pod_bytes = timed("Copying them", async { multiply(world, &shape) }).await?;
    world
        .server
        .create(PROBE_SETS, &shape::probe_set("first"))?;

    world.take_longest_stall();
    let start = Instant::now();
    let manager = &world.run(&program, true)?;
    let starting = async {
        let is_made = || Ok(world.last_request(is_first_pod).is_some());
        until("the first pod is made", is_made).await?;
        synced(world, manager, start).await
    };
    let startup = timed("Start", Phase::observe(world, manager, start, starting)).await?;

    let rolled: Vec<_> = shape.rolled().take(ROLLED_PODS / REPLICAS).collect();
    let rolling = async {
        let done = roll_out(world, &shape, &rolled).await?;
        rest(world, manager).await?;
        Ok(done)
    };
    let rollout = Phase::observe(world, manager, Instant::now(), rolling);
    let rollout = timed("Rollout", rollout).await?;

    world.force_relist()?;
    let start = Instant::now();
    let relist = Phase::observe(world, manager, start, synced(world, manager, start));
    let relist = timed("Re-list", relist).await?;
    let own = crate::usage::of(std::process::id())?;
    eprintln!("The world's peak memory: {:.0} MiB", own.peak_memory);

    let heading = format!(
        "trimtab with leader election on an in-memory server: {} pods of {pod_bytes} bytes on {} \
         nodes. The rollout replaces {} pods.",
        shape.pods(),
        shape.nodes,
        rolled.len() * REPLICAS
    );
    table(&heading, [startup, rollout, relist])
}

/// Lets trimtab roll out the first Deployments, and give each node and namespace what it is due.
async fn settle(world: &World, shape: &Shape, program: &Program) -> Result<()> {
    let server = &world.server;
    for author in ["admin", CLIENTS] {
        server.track_fields_of(author);
    }
    for namespace in shape.namespaces().chain([PROBE.into()]) {
        world.create_namespace(&namespace)?;
    }
    for index in shape.originals() {
        let services = format!("/api/v1/namespaces/{}/services", shape.namespace(index));
        server.create(&services, &shape::service(index))?;
        server.create(&shape.deployments_path(index), &shape::deployment(index))?;
    }
    let settled = async {
        rolled_out(world, shape, shape.originals().collect()).await?;
        // Each node gets an Event, which is not worth the wait.
        let start = Instant::now();
        until("the originals are settled", || {
            let last = world.last_request(Entry::is_change).unwrap_or(start);
            Ok(last.elapsed() >= QUIET)
        })
        .await
    };
    world.run(program, false)?.achieve(settled).await
}

/// Gives the size of a pod. The nodes learn of a copy only when it changes.
fn multiply(world: &World, shape: &Shape) -> Result<usize> {
    let originals = shape.originals();
    let originals = originals.map(|index| Family::read(&world.server, index));
    let originals = originals.collect::<Result<Vec<_>>>()?;
    for index in ORIGINALS..shape.deployments {
        originals[index % ORIGINALS].copy(&world.server, index, shape.nodes)?;
    }
    Ok(originals.first().map_or(0, Family::pod_bytes))
}

fn is_first_pod(entry: &Entry) -> bool {
    let info = &entry.info;
    entry.took_effect
        && (&*info.verb, &*info.resource, &*info.namespace) == ("create", "pods", PROBE)
}

/// When each resource was last watched after a list, which is when all its caches were full.
fn sync_times(requests: &[Entry]) -> BTreeMap<&str, Instant> {
    let mut listed = BTreeSet::new();
    let mut times = BTreeMap::new();
    for Entry { info, arrived, .. } in requests {
        let scope = (&info.resource, &info.namespace);
        if info.verb == "list" {
            listed.insert(scope);
        } else if info.verb == "watch" && listed.remove(&scope) {
            times.insert(&*info.resource, *arrived);
        }
    }
    times
}

/// Waits until trimtab has listed everything and is at rest. Gives the end of the last list.
async fn synced(world: &World, manager: &Manager, start: Instant) -> Result<Instant> {
    until("the caches are filled", || {
        let requests = world.requests_since(start);
        let times = sync_times(&requests);
        Ok(LARGE_RESOURCES.iter().all(|it| times.contains_key(it)))
    })
    .await?;
    rest(world, manager).await?;
    let last = sync_times(&world.requests_since(start)).into_values().max();
    last.context("nothing was listed")
}

/// Waits for a pause in the writes during which trimtab does not work either.
async fn rest(world: &World, manager: &Manager) -> Result<()> {
    let cpu = || manager.usage().map(|usage| usage.cpu);
    let second = Duration::from_secs(1);
    for _ in 0..30 {
        world.quiet(QUIET - second).await?;
        let before = cpu()?;
        world.quiet(second).await?;
        if cpu()? - before < RESTING_CPU {
            return Ok(());
        }
    }
    anyhow::bail!("trimtab does not come to rest")
}

async fn roll_out(world: &World, shape: &Shape, rolled: &[usize]) -> Result<Instant> {
    for &index in rolled {
        let path = shape.deployment_path(index);
        let mut containers =
            world.server.get(&path)?["spec"]["template"]["spec"]["containers"].take();
        containers[0]["image"] = shape::image(index, "2.0.0").into();
        let patch = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        world.server.patch(&path, &patch)?;
    }
    rolled_out(world, shape, rolled.to_vec()).await?;
    Ok(Instant::now())
}

/// Waits until these Deployments have only current, available pods.
async fn rolled_out(world: &World, shape: &Shape, mut waiting: Vec<usize>) -> Result<()> {
    until("the Deployments are rolled out", || {
        while let Some(&index) = waiting.last() {
            let deployment = world.server.get(&shape.deployment_path(index))?;
            if !shape::is_rolled_out(&deployment) {
                return Ok(false);
            }
            waiting.pop();
        }
        Ok(true)
    })
    .await
}

fn table(heading: &str, phases: [Phase; 3]) -> Result<String> {
    let seconds = |time: Duration| format!("{:.2} s", time.as_secs_f64());
    let count = |phase: &Phase, is_counted: fn(&Entry) -> bool| {
        let counted = phase.requests.iter().filter(|it| is_counted(it));
        counted.count().to_string()
    };
    let lists_pods = |Entry { info, .. }: &Entry| {
        (&*info.verb, &*info.resource, &*info.namespace) == ("list", "pods", "")
    };
    let first_pod = |phase: &Phase| {
        let create = phase.requests.iter().find(|it| is_first_pod(it));
        create.map_or("-".into(), |it| seconds(it.arrived - phase.start))
    };

    let mut text = format!("\n{heading}\n\n| Full size | Start | Rollout | Re-list | Target |\n");
    text += "| --- | ---: | ---: | ---: | ---: |\n";
    let mut row = |name: &str, target: &str, cell: &dyn Fn(&Phase) -> String| {
        let cells = phases.each_ref().map(cell).join(" | ");
        writeln!(text, "| {name} | {cells} | {target} |")
    };
    row("Time to the first pod", "", &first_pod)?;
    row("Time until synced, or rolled out", "", &|it| {
        seconds(it.time)
    })?;
    row("Time observed, until at rest", "", &|it| {
        seconds(it.observed)
    })?;
    row("CPU", "", &|it| format!("{:.2} s", it.cpu))?;
    row("Peak memory (RSS) so far", "256 MiB", &|it| {
        format!("{:.1} MiB", it.peak_memory)
    })?;
    row("Peak private memory", "", &|it| {
        format!("{:.1} MiB", it.peak_private)
    })?;
    row("Writes besides events", "", &|it| {
        count(it, Entry::is_change)
    })?;
    row("Events", "", &|it| {
        count(it, |it| it.is_write() && !it.is_change())
    })?;
    row("Lists of all pods", "", &|it| count(it, lists_pods))?;
    row("Longest gap between the Lease's renewals", "3 s", &|it| {
        seconds(it.longest_gap)
    })?;
    row("The server's longest stall", "", &|it| {
        seconds(it.longest_stall)
    })?;
    writeln!(
        text,
        "\nThe start's writes: {}.",
        phases[0].writes_by_kind()
    )?;
    Ok(text)
}
