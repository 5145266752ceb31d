//! Makes the change in a copy of the cluster, under the real controllers and in paused time.
//!
//! The controllers first come to rest without the change. So what the cluster was doing or was
//! stuck on anyway is not put down to it.

mod admission;
mod bridge;
mod drain;
mod drivers;
mod endpoints;
mod history;
mod inventory;
mod loading;
mod placement;
mod quota;
mod records;
mod rest;
mod room;
mod scheduler;
mod shortfall;
mod steps;
mod stuck;
mod volumes;
mod world;

use anyhow::{Context, Result};
use trimtab_api::Time;
use trimtab_controllers::features::Features;

use self::{bridge::Bridge, world::World};
pub use self::{
    history::{History, LONGEST_CHAIN},
    loading::{RECYCLED, UNKNOWN_FIELD},
    records::Findings,
};
use super::{change::Step, copy::Excerpt, forecast::Endpoints, remote::Remote};

/// Any seed will do. A fixed one gives the same names to the same question.
const SEED: u64 = 1;
/// The manager's futures are large in a debug build.
const STACK: usize = 16 << 20;

/// What happened in a simulation.
pub struct Run {
    pub steps: Vec<Step>,
    pub history: History,
    pub endpoints: Vec<Endpoints>,
    pub findings: Findings,
}

/// The simulation has a thread of its own, so that this one can go on talking to the real server.
pub async fn run(
    remote: &Remote,
    excerpt: Excerpt,
    steps: Vec<Step>,
    features: Features,
) -> Result<Run> {
    let bridge = Bridge::new(remote);
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let now = Time::now();
    std::thread::Builder::new()
        .name("simulation".into())
        .stack_size(STACK)
        .spawn(move || {
            trimtab_world::simulate_from(now, SEED, async {
                let _ = sender.send(play(bridge, excerpt, steps, features).await);
            });
        })?;
    receiver.await.context("the simulation failed")?
}

async fn play(
    bridge: Bridge,
    excerpt: Excerpt,
    steps: Vec<Step>,
    features: Features,
) -> Result<Run> {
    let mut world = World::start(bridge, &excerpt, &steps, features).await?;
    world.come_to_rest().await?;
    let earlier = shortfall::all(&world.records.lock().history);

    world.begin_change();
    let mut findings = steps::perform(&mut world, &steps).await?;
    world.come_to_rest().await?;
    if let Some(limit) = world.limit_reached() {
        for id in steps.iter().map(|it| it.subject().id()) {
            let why = format!(
                "the controllers were not at rest after {limit}, so the forecast is incomplete"
            );
            findings.not_evaluated.add(id, why);
        }
    } else {
        stuck::find(&world, &steps, &earlier, &mut findings).await?;
    }

    let mut records = world.records.lock();
    findings
        .not_evaluated
        .append(std::mem::take(&mut records.doubts));
    findings.not_evaluated.append(excerpt.gaps);
    if records.history.created().any(|it| it["kind"] == "Pod") {
        findings.not_evaluated.append(excerpt.node_gap);
    }
    Ok(Run {
        history: std::mem::take(&mut records.history),
        endpoints: records.endpoints.touched(),
        steps,
        findings,
    })
}
