//! Attaches volumes to the nodes of their pods, and detaches them afterwards.
//!
//! A CSI volume, migrated or not, is attached by its driver through a VolumeAttachment. A kubelet
//! connects to an iSCSI or Fibre Channel volume itself, so that is attached once its node lists it.
//!
//! A kubelet first lists a volume in `volumesInUse`, and mounts it only if it then finds it in
//! `volumesAttached`. So a volume is safe to detach once one version of the node has it in neither
//! list. The state is all in the objects, and a restart only starts the time-outs anew.

mod attaching;
mod caches;
mod detaching;
mod location;
mod portworx;
mod takeover;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use trimtab_api::{Str, Time};
use trimtab_runtime::{
    Result, handler,
    plan::{Outcome, Plan, Planner},
    predicate,
    queue::{Backoff, Queue},
    source::Event,
    view::Object,
};

use self::{caches::AttachCaches, location::VolumeLocation, takeover::Departures};
use super::{
    attachable::id_of,
    flex_volume::{self, Unattachable},
    has_stopped,
    volume_id::VolumeId,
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
/// Upstream tries a failed attach or detach again within two minutes, and a failed read of the node
/// with each pass.
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
/// A pod cannot start until its node lists the volume, and upstream's loop tries that write several
/// times a second.
const NODE_RETRY: Duration = Duration::from_millis(250);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let caches = AttachCaches::new(setup);
    let client = setup.client(NAMES)?;
    let options = setup.options.attach_detach.clone();
    let moved = predicate::on_update(|old: &Object<Pod>, new| {
        new.claims.is_some() && (old.node != new.node || has_stopped(old) != has_stopped(new))
    });
    let for_nodes = caches.clone();
    let on_node = move |event: &Event<Node>, queue: &Queue<VolumeId>| {
        for id in for_nodes.touched_by(event) {
            queue.add(id);
        }
    };
    // One worker, since all volumes of a node write to its one `volumesAttached` list.
    let mut controller = setup
        .manager
        .controller_of(NAMES.queue)
        .client(client.clone())
        .rate_limiter(Backoff::up_to(LONGEST_BACKOFF))
        .watches(
            caches.pods.when(moved),
            caches.handler(AttachCaches::of_pod),
        )
        .watches(&caches.claims, caches.handler(AttachCaches::of_claim))
        .watches(&caches.volumes, handler::map(id_of))
        .watches(
            &caches.attachments,
            caches.handler(AttachCaches::of_attachment),
        )
        .watches(&caches.drivers, caches.handler(AttachCaches::of_driver))
        .watches(&caches.nodes, handler::from_fn(on_node));
    if let Some(csi_nodes) = &caches.csi_nodes {
        let migrated = predicate::on_update(|old, new| {
            portworx::is_migrated(old) != portworx::is_migrated(new)
        });
        let on_csi_node = caches.handler(|caches, node| caches.wanted_on(node.meta.name()));
        controller = controller.watches(csi_nodes.when(migrated), on_csi_node);
    }
    controller.plan(Attacher {
        departures: Departures::follow(&caches),
        caches: caches.clone(),
        options,
    });

    let controller = setup
        .manager
        .controller("attachdetach_in_tree_volumes")
        .client(client.clone());
    Unattachable::start(controller, &caches.volumes, flex_volume::is_flex);
    let controller = setup
        .manager
        .controller("attachdetach_in_tree_pods")
        .client(client);
    Unattachable::start(controller, &caches.pods, flex_volume::is_in_pod);
    Ok(())
}

struct Attacher {
    caches: Arc<AttachCaches>,
    departures: Departures,
    options: AttachDetach,
}

pub struct Snapshot {
    id: VolumeId,
    /// Sorted by the age of their oldest pod, so that the first to ask is the first served.
    locations: Vec<VolumeLocation>,
    /// The nodes of pods that went before the volume was attached there, and when those pods were
    /// created.
    departed: Vec<(Str, Time)>,
}

/// What the objects do not show, by node.
#[derive(Debug, Default, PartialEq)]
pub struct Memory {
    unwanted_since: BTreeMap<Str, Time>,
    /// The nodes that had the volume mounted when they were last seen.
    mounted: Vec<Str>,
    /// Until when an attach of unknown outcome may still take effect.
    uncertain_until: BTreeMap<Str, Time>,
    /// The nodes that use an iSCSI or Fibre Channel volume, which only their own objects show.
    connected: Vec<Str>,
    /// The nodes whose attachment of a volume inside a pod was seen with that pod, or listed.
    accounted_for: Vec<Str>,
}

impl Planner for Attacher {
    type Key = VolumeId;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, id: &VolumeId) -> Option<Snapshot> {
        Some(Snapshot {
            id: id.clone(),
            locations: self.caches.locations(id)?,
            departed: self.departures.of(id),
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, &self.options, memory, plan);
    }
}

fn decide(snapshot: &Snapshot, options: &AttachDetach, memory: &mut Memory, plan: &mut Plan) {
    let Snapshot { id, locations, .. } = snapshot;
    let mounted = |location: &&VolumeLocation| {
        location
            .is_mounted(id)
            .unwrap_or_else(|| memory.mounted.contains(&location.name))
    };
    memory.mounted = locations
        .iter()
        .filter(mounted)
        .map(|location| location.name.clone())
        .collect();

    if !id.is_csi() {
        detaching::hold_for_deleted_nodes(snapshot, options, memory, plan);
    }
    attaching::note_uncertain_writes(snapshot, memory, plan);
    note_inline_attachments(snapshot, memory);

    let (wanted, unwanted): (Vec<_>, Vec<_>) = locations
        .iter()
        .filter(|location| location.is_ours())
        .partition(|location| !location.users.is_empty());
    memory
        .unwanted_since
        .retain(|node, _| unwanted.iter().any(|location| location.name == *node));
    for location in unwanted.into_iter().filter(|location| location.holds(id)) {
        if !location.is_inline() || memory.accounted_for.contains(&location.name) {
            detaching::detach(id, location, options, memory, plan);
        }
    }
    attaching::attach(snapshot, &wanted, options, memory, plan);
    let is_failed_node_write = |it: &Outcome| it.kind == Node::KIND && it.failure().is_some();
    if plan.outcomes().iter().any(is_failed_node_write) {
        plan.wake_in(NODE_RETRY);
    }
    if !plan.waits().is_empty() && !options.disable_reconcile_sync {
        plan.wake_in(options.reconcile_sync_period);
    }
}

/// An inline attachment that no pod or node accounts for may be somebody else's, and stays.
fn note_inline_attachments(Snapshot { id, locations, .. }: &Snapshot, memory: &mut Memory) {
    let is_accounted_for = |location: &&VolumeLocation| {
        !location.users.is_empty()
            || location.is_listed(id)
            || memory.accounted_for.contains(&location.name)
    };
    // One that we are about to create, or may have created, is ours even if its pod goes at once.
    let may_be_inline =
        |location: &&VolumeLocation| location.is_inline() || location.attachment.is_none();
    let known = locations
        .iter()
        .filter(may_be_inline)
        .filter(is_accounted_for);
    let nodes = known
        .map(|it| &it.name)
        .chain(memory.uncertain_until.keys());
    memory.accounted_for = nodes.cloned().collect();
}
