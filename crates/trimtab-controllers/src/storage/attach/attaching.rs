//! Attaches the volume to the nodes whose pods want it.

use std::time::Duration;

use trimtab_api::{NewMeta, Str, wire::Wire};
use trimtab_runtime::{
    Error,
    client::Verb,
    internal::PlanExt,
    plan::{Create, Plan, Step, Write},
    record::Notice,
    view::Ref,
};

use super::{Memory, Snapshot, location::VolumeLocation, takeover};
use crate::{
    options::AttachDetach,
    storage::{REQUEST_TIMEOUT, attachable::Attachable, names, volume_id::VolumeId},
    views::{
        pod::Pod,
        storage::{Attachment, AttachmentSpec},
    },
};

const FAILED: &str = "FailedAttachVolume";
/// How long an attacher may stay silent before the pods get a warning.
const ATTACH_TIMEOUT: Duration = Duration::from_secs(120);

pub fn attach(
    snapshot: &Snapshot,
    wanted: &[&VolumeLocation],
    options: &AttachDetach,
    memory: &Memory,
    plan: &mut Plan,
) {
    let Snapshot { id, locations, .. } = snapshot;
    let now = plan.now();
    let holding = locations
        .iter()
        .filter(|location| location.holds(id))
        .map(|location| &location.name);
    let mut holders: Vec<&Str> = holding.chain(memory.uncertain_until.keys()).collect();

    for location in wanted {
        let Some(volume) = &location.volume else {
            continue;
        };
        let is_attached = |it: &Ref<Attachment>| !it.meta.is_deleting() && it.status.attached;
        if location.node.is_none() {
            plan.wait(
                format!("the node {} to exist", location.name),
                [location.node_key()],
            );
        } else if location.attachment.as_ref().is_some_and(is_attached) {
            report_attached(id, location, volume, plan);
        } else if location.is_listed(id) && (options.disable_reconcile_sync || !id.is_csi()) {
            continue;
        } else if let Some(attachment) = &location.attachment {
            if let Some(write) = location.unlist(id, "its VolumeAttachment is not attached") {
                plan.write(write);
            }
            wait_for_attacher(id, location, volume, attachment, plan);
        } else if volume.is_exclusive
            && let Some(holder) = holders.iter().find(|holder| ***holder != location.name)
        {
            report_multi_attach(locations, location, volume, holder, plan);
        } else if volume.is_exclusive
            && let Some(deadline) = plan.predecessor_deadline()
            && deadline > now
            && let Some(other_node) =
                takeover::possible_holders(snapshot, deadline).find(|node| **node != location.name)
        {
            plan.wait(
                format!(
                    "an earlier leader's last writes, which may attach {} to {other_node}",
                    volume.name
                ),
                [],
            );
            plan.wake_at(deadline);
        } else {
            holders.push(&location.name);
            match create(location, volume) {
                Some(create) => {
                    let unlist = location.unlist(id, "its VolumeAttachment is gone");
                    plan.write(Step::sequence(unlist.into_iter().chain([create])));
                }
                None => report_attached(id, location, volume, plan),
            }
        }
    }
}

/// An attach of unknown outcome may yet take effect. Until that is settled, its node counts as
/// having the volume.
pub fn note_uncertain_writes(snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
    let Snapshot { id, locations, .. } = snapshot;
    let now = plan.now();
    for outcome in plan.outcomes() {
        let node = match outcome.verb {
            Verb::Create => &outcome.slot,
            Verb::Patch
                if !id.is_csi() && !memory.unwanted_since.contains_key(&outcome.key.name) =>
            {
                &outcome.key.name
            }
            _ => continue,
        };
        if outcome
            .result
            .as_ref()
            .is_err_and(Error::is_outcome_unknown)
        {
            memory
                .uncertain_until
                .insert(node.clone(), now + REQUEST_TIMEOUT);
        }
    }
    let has_landed = |location: &VolumeLocation| {
        location.attachment.is_some() || (!id.is_csi() && location.is_listed(id))
    };
    memory.uncertain_until.retain(|node, until| {
        *until > now
            && !locations
                .iter()
                .any(|it| it.name == *node && has_landed(it))
    });
    for until in memory.uncertain_until.values() {
        plan.wake_at(*until);
    }
}

/// Lists the volume in the node's status, which lets the kubelet mount it, and tells the pods.
fn report_attached(id: &VolumeId, location: &VolumeLocation, volume: &Attachable, plan: &mut Plan) {
    let name = volume.name.as_str();
    let Some(mut write) = location.list(id, &format!("{name} is attached")) else {
        return;
    };
    let message = format!("AttachVolume.Attach succeeded for volume {name:?} ");
    for pod in &location.users {
        write = write.on_success(Notice::normal(pod, "SuccessfulAttachVolume", &message));
    }
    plan.write(write);
}

/// The warnings for the pods, if the volume cannot be attached.
fn failures(location: &VolumeLocation, volume: &Attachable, cause: &str) -> Vec<Notice> {
    let message = format!(
        "AttachVolume.Attach failed for volume {:?} : {cause}",
        volume.name.as_str()
    );
    location
        .users
        .iter()
        .map(|pod| Notice::warning(pod, FAILED, &message))
        .collect()
}

/// The VolumeAttachment, for a volume that has a driver to act on one.
fn create(location: &VolumeLocation, volume: &Attachable) -> Option<Write> {
    let spec = AttachmentSpec {
        attacher: volume.id.driver()?,
        source: volume.source.clone(),
        node: location.name.clone(),
    };
    let mut fields = Vec::new();
    spec.put(2, &mut fields);
    let meta = NewMeta {
        name: volume.id.attachment(&location.name)?.name,
        ..NewMeta::default()
    };
    let reason = format!(
        "{} on {} uses {}",
        names(location.users.first(), ""),
        location.name,
        volume.name
    );
    let mut write = Create::protobuf(Attachment::KIND, meta, fields)
        .slot(&location.name)
        .because(reason);
    for notice in failures(location, volume, "") {
        write = write.on_failure(notice);
    }
    Some(write)
}

fn wait_for_attacher(
    id: &VolumeId,
    location: &VolumeLocation,
    volume: &Attachable,
    attachment: &Ref<Attachment>,
    plan: &mut Plan,
) {
    let (driver, handle) = id.driver_and_handle().unwrap_or_default();
    let error = &attachment.status.attach_error.message;
    let overdue = attachment.meta.created() + ATTACH_TIMEOUT;
    let problem = if attachment.meta.is_deleting() {
        Some("volume attachment is being deleted".into())
    } else if !error.is_empty() {
        Some(error.to_string())
    } else if plan.now() >= overdue {
        Some(format!(
            "timed out waiting for external-attacher of {driver} CSI driver to attach volume \
             {handle}"
        ))
    } else {
        plan.wake_at(overdue);
        None
    };
    if let Some(cause) = &problem {
        for notice in failures(location, volume, cause) {
            plan.notice(notice);
        }
    }
    let problem = problem
        .map(|cause| format!(" ({cause})"))
        .unwrap_or_default();
    let reason = format!(
        "the attacher of {driver} to attach {} to {}{problem}",
        volume.name, location.name
    );
    plan.wait(reason, [(Attachment::KIND, attachment.meta.key())]);
}

/// Warns the pods that another node has the volume. A pod is told the names of the pods there only
/// if they are in its own namespace.
fn report_multi_attach(
    locations: &[VolumeLocation],
    location: &VolumeLocation,
    volume: &Attachable,
    holder: &Str,
    plan: &mut Plan,
) {
    let holding_pods = locations
        .iter()
        .filter(|other| other.name == *holder)
        .flat_map(|other| &other.users);
    let name = volume.name.as_str();
    for pod in &location.users {
        let (same_namespace, elsewhere): (Vec<_>, Vec<_>) = holding_pods
            .clone()
            .partition(|it| it.meta.namespace() == pod.meta.namespace());
        let state = match (names(same_namespace, ", ").as_str(), elsewhere.len()) {
            ("", 0) => "exclusively attached to one node and can't be attached to another".into(),
            ("", elsewhere) => format!("used by {elsewhere} pod(s) in different namespaces"),
            (same_namespace, 0) => format!("used by pod(s) {same_namespace}"),
            (same_namespace, elsewhere) => {
                format!(
                    "used by pod(s) {same_namespace} and {elsewhere} pod(s) in different namespaces"
                )
            }
        };
        plan.notice(Notice::warning(
            pod,
            FAILED,
            format!("Multi-Attach error for volume {name:?} Volume is already {state}"),
        ));
    }
    let reason = format!(
        "{name} to be detached from {holder} before it goes to {}: it allows one node",
        location.name
    );
    plan.wait(reason, holding_pods.map(|pod| (Pod::KIND, pod.meta.key())));
}
