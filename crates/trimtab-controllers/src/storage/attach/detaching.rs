//! Detaches the volume from a node that has it, and no pod for it.

use std::{sync::LazyLock, time::Duration};

use trimtab_api::Key;
use trimtab_runtime::{
    client::Verb,
    internal::PlanExt,
    metrics::Counters,
    plan::{Delete, Plan, Step, Write},
    view::Ref,
};

use super::{
    Memory, Snapshot,
    location::{VolumeLocation, is_out_of_service},
};
use crate::{
    conditions::ConditionStatus,
    live,
    options::AttachDetach,
    storage::volume_id::VolumeId,
    views::{node::Node, storage::Attachment, volume::Volume},
};

/// How long a node that is not ready may keep a volume mounted.
pub const UNMOUNT_TIMEOUT: Duration = Duration::from_secs(360);

static FORCED: LazyLock<Counters<1>> = LazyLock::new(|| {
    let name = "attach_detach_controller_attachdetach_controller_forced_detaches";
    Counters::new(
        name,
        "Volumes that were detached without being unmounted",
        ["reason"],
    )
});

/// Why the volume may be detached.
struct Justification {
    /// Set if the volume is still mounted. It is the label of the metric for forced detaches.
    forced: Option<&'static str>,
    reason: String,
}

pub fn detach(
    id: &VolumeId,
    location: &VolumeLocation,
    options: &AttachDetach,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    if let Some(attachment) = &location.attachment
        && attachment.meta.is_deleting()
        && !location.is_listed(id)
    {
        wait_for_attacher(attachment, &location.name, plan);
        return;
    }
    let Some(Justification { forced, reason }) = justify(location, options, memory, plan) else {
        return;
    };
    // A node that the cache lacks, or shows as failed, may be alive.
    if (forced.is_some() || location.node.is_none())
        && !live::has_caught_up(Node::KIND, Key::cluster(&location.name), plan)
    {
        return;
    }
    // A volume that the cache lacks may have pods that are not known to use it.
    if let Some(attachment) = &location.attachment
        && attachment.spec.source.inline.is_none()
        && location.source.is_none()
        && !live::has_caught_up(
            Volume::KIND,
            Key::cluster(&attachment.spec.source.volume),
            plan,
        )
    {
        return;
    }
    memory.connected.retain(|node| *node != location.name);
    let mut writes = Vec::from_iter(location.unlist(id, &reason));
    if let Some(attachment) = &location.attachment
        && !attachment.meta.is_deleting()
    {
        writes.push(Delete::of(Attachment::KIND, &attachment.meta).because(&reason));
    }
    // Without an attacher, it is the node's list that lets the volume go to another node.
    let is_detach = |write: &mut Write| !id.is_csi() || write.verb() == Verb::Delete;
    if let Some(detach) = writes.pop_if(is_detach) {
        writes.push(detach.destructive_if(true).report(move |outcome| {
            if let Some(forced) = forced {
                FORCED.add([forced], outcome.result.is_ok().into());
            }
            None
        }));
    }
    plan.write(Step::sequence(writes));
}

/// A machine may go on using an iSCSI or Fibre Channel volume after its Node is deleted. So it
/// counts as holding the volume until the time-out has passed since its last pod went.
pub fn hold_for_deleted_nodes(
    snapshot: &Snapshot,
    options: &AttachDetach,
    memory: &mut Memory,
    plan: &Plan,
) {
    let Snapshot { id, locations, .. } = snapshot;
    for node in std::mem::take(&mut memory.connected) {
        match locations.iter().find(|location| location.name == node) {
            Some(location) if location.node.is_some() => continue,
            Some(_with_a_pod) => memory.connected.push(node.clone()),
            None if options.disable_force_detach_on_timeout => memory.connected.push(node.clone()),
            None => {}
        }
        memory
            .uncertain_until
            .insert(node, plan.now() + UNMOUNT_TIMEOUT);
    }
    let in_use = locations
        .iter()
        .filter(|it| it.is_listed(id) && it.is_mounted(id) == Some(true));
    memory.connected.extend(in_use.map(|it| it.name.clone()));
}

/// Returns `None` if the volume has to stay for now, and then says what it waits for.
fn justify(
    location: &VolumeLocation,
    options: &AttachDetach,
    memory: &mut Memory,
    plan: &mut Plan,
) -> Option<Justification> {
    let node = &location.name;
    let unwanted_since = memory
        .unwanted_since
        .entry(node.clone())
        .or_insert(plan.now());
    let deadline = *unwanted_since + UNMOUNT_TIMEOUT;
    if !memory.mounted.contains(node) {
        return Some(Justification {
            forced: None,
            reason: format!("no pod on {node} uses the volume"),
        });
    }
    if location
        .node
        .as_ref()
        .is_some_and(|it| is_out_of_service(it))
    {
        return Some(Justification {
            forced: Some("out-of-service"),
            reason: format!("{node} is out of service"),
        });
    }
    let is_ready = location
        .node
        .as_ref()
        .is_some_and(|node| node.ready() == ConditionStatus::True);
    let may_time_out = !options.disable_force_detach_on_timeout && !is_ready;
    if may_time_out && plan.now() >= deadline {
        return Some(Justification {
            forced: Some("timeout"),
            reason: format!("{node} is not ready, and has not unmounted the volume in 6 minutes"),
        });
    }
    let mut reason = format!("the kubelet of {node} to unmount it");
    if may_time_out {
        plan.wake_at(deadline);
        plan.undecided(format!(
            "it takes time to see whether {node} unmounts the volume"
        ));
        reason += &format!(", until {} at most", deadline.truncated());
    }
    plan.wait(reason, [location.node_key()]);
    None
}

fn wait_for_attacher(attachment: &Ref<Attachment>, node: &str, plan: &mut Plan) {
    let error = &attachment.status.detach_error.message;
    let problem = if error.is_empty() {
        String::new()
    } else {
        format!(" ({error})")
    };
    let reason = format!(
        "the attacher of {} to detach it from {node}{problem}",
        attachment.spec.attacher
    );
    plan.wait(reason, [(Attachment::KIND, attachment.meta.key())]);
}
