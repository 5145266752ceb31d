//! Attaches CSI volumes to the nodes of their pods through VolumeAttachments, and detaches them afterwards.
//!
//! A kubelet first lists a volume in `volumesInUse`, and mounts it only if it then finds it in `volumesAttached`. So a
//! volume is safe to detach once one version of the node has it in neither list. The state is all in the objects, and a
//! restart only starts the time-outs anew.

mod attaching;
mod detaching;
mod id;
mod site;
mod takeover;
#[cfg(test)]
mod tests;
mod world;

use std::{collections::BTreeMap, time::Duration};

use trimtab_api::{Str, Time};
use trimtab_runtime::{
    Result, handler,
    plan::{Plan, Planner},
    predicate,
    queue::Backoff,
    source::Event,
    view::Object,
};

use self::{id::VolumeId, site::Site, takeover::Departures, world::World};
use super::{
    in_tree::{Need, Unsupported},
    is_over,
};
use crate::{
    options::AttachDetach,
    setup::{Names, Setup},
    views::{node::Node, pod::Pod},
};

const NAMES: Names = Names {
    queue: "attachdetach",
    account: "attachdetach-controller",
    component: "attachdetach-controller",
};
/// Go tries a failed attach or detach again within two minutes, and a failed read of the node with each pass.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A pod cannot start until its node lists the volume, and Go's loop tries that write several times a second.
const NODE_RETRY: Duration = Duration::from_millis(250);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let world = World::new(setup);
    let client = setup.client(NAMES)?;
    let options = setup.options.attach_detach.clone();
    let standing = |pod: &Object<Pod>| (pod.node.clone(), is_over(pod));
    let moved = predicate::on_update(move |old: &Object<Pod>, new| {
        new.claims.is_some() && standing(old) != standing(new)
    });
    let for_nodes = world.clone();
    let on_node = move |event: &Event<Node>, queue: &trimtab_runtime::queue::Queue<VolumeId>| {
        for id in for_nodes.touched_by(event) {
            queue.add(id);
        }
    };
    // One worker, since the volumes of a node share its list.
    (setup
        .manager
        .controller_of(NAMES.queue)
        .client(client.clone()))
    .rate_limiter(Backoff::new(Duration::from_millis(5), LONGEST_BACKOFF))
    .watches(world.pods.when(moved), world.handler(World::of_pod))
    .watches(&world.claims, world.handler(World::of_claim))
    .watches(&world.volumes, handler::map(VolumeId::of))
    .watches(&world.attachments, world.handler(World::of_attachment))
    .watches(&world.drivers, world.handler(World::of_driver))
    .watches(&world.nodes, handler::from_fn(on_node))
    .plan(Attacher {
        departures: Departures::follow(&world),
        world: world.clone(),
        options,
    });

    let controller = setup
        .manager
        .controller("attachdetach_in_tree_volumes")
        .client(client.clone());
    Unsupported::start(controller, &world.volumes, Need::to_attach);
    let controller = setup
        .manager
        .controller("attachdetach_in_tree_pods")
        .client(client);
    Unsupported::start(controller, &world.pods, Need::to_attach_inline);
    Ok(())
}

struct Attacher {
    world: std::sync::Arc<World>,
    departures: Departures,
    options: AttachDetach,
}

pub struct Snapshot {
    id: VolumeId,
    /// By the age of their oldest pod, so that the first to ask is the first served.
    sites: Vec<Site>,
    /// The nodes of pods that went before the volume was attached there, and when those pods were created.
    departed: Vec<(Str, Time)>,
}

/// What the objects do not show, by node.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    unwanted_since: BTreeMap<Str, Time>,
    /// The nodes that had the volume mounted when they were last seen.
    mounted: Vec<Str>,
    /// Until when a create of unknown outcome may still take effect.
    uncertain_until: BTreeMap<Str, Time>,
}

impl Planner for Attacher {
    type Key = VolumeId;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, id: &VolumeId) -> Option<Snapshot> {
        Some(Snapshot {
            id: id.clone(),
            sites: self.world.sites(id)?,
            departed: self.departures.of(id),
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, &self.options, memory, plan);
    }
}

fn decide(snapshot: &Snapshot, options: &AttachDetach, memory: &mut Memory, plan: &mut Plan) {
    let Snapshot { id, sites, .. } = snapshot;
    let mounted = |site: &&Site| {
        site.is_mounted(id)
            .unwrap_or_else(|| memory.mounted.contains(&site.name))
    };
    memory.mounted = sites
        .iter()
        .filter(mounted)
        .map(|site| site.name.clone())
        .collect();

    let (wanted, unwanted): (Vec<_>, Vec<_>) = sites
        .iter()
        .filter(|site| site.is_ours())
        .partition(|site| !site.users.is_empty());
    memory
        .unwanted_since
        .retain(|node, _| unwanted.iter().any(|site| site.name == *node));
    for site in unwanted.into_iter().filter(|site| site.holds(id)) {
        detaching::detach(id, site, options, memory, plan);
    }
    attaching::attach(snapshot, &wanted, options, memory, plan);
    if plan
        .outcomes()
        .iter()
        .any(|outcome| outcome.kind == Node::KIND && outcome.failure().is_some())
    {
        plan.wake_in(NODE_RETRY);
    }
    if !plan.waits().is_empty() && !options.disable_reconcile_sync {
        plan.wake_in(options.reconcile_sync_period);
    }
}
