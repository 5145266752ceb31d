//! The nodes whose pods want the volume.

use std::time::Duration;

use trimtab_api::{NewMeta, Str, wire::Wire};
use trimtab_runtime::{
    client::Verb,
    plan::{Create, Plan, Step, Write},
    record::Notice,
    view::Ref,
};

use super::{Memory, Site, Snapshot, VolumeId, takeover};
use crate::{
    options::AttachDetach,
    storage::names,
    views::{
        storage::{Attachment, AttachmentSource, AttachmentSpec},
        volume::Volume,
    },
};

const FAILED: &str = "FailedAttachVolume";
/// How long an attacher may stay silent before the pods are told.
const PATIENCE: Duration = Duration::from_secs(120);
/// By then the server has given up on a request.
const REQUEST_LIFE: Duration = Duration::from_secs(35);

pub fn attach(
    snapshot: &Snapshot,
    wanted: &[&Site],
    options: &AttachDetach,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    let Snapshot { id, sites, .. } = snapshot;
    let now = plan.now();
    for outcome in plan
        .outcomes()
        .iter()
        .filter(|outcome| outcome.verb == Verb::Create)
    {
        if outcome
            .result
            .as_ref()
            .is_err_and(|error| error.is_outcome_unknown())
        {
            memory
                .uncertain_until
                .insert(outcome.slot.clone(), now + REQUEST_LIFE);
        }
    }
    let turned_up = |node: &Str| {
        sites
            .iter()
            .any(|site| site.name == *node && site.attachment.is_some())
    };
    memory
        .uncertain_until
        .retain(|node, until| *until > now && !turned_up(node));
    for until in memory.uncertain_until.values() {
        plan.wake_at(*until);
    }
    let holding = sites
        .iter()
        .filter(|site| site.holds(id))
        .map(|site| &site.name);
    let mut holders: Vec<&Str> = holding.chain(memory.uncertain_until.keys()).collect();

    for site in wanted {
        let Some(volume) = &site.volume else { continue };
        let live = site
            .attachment
            .as_ref()
            .filter(|attachment| !attachment.meta.is_deleting());
        if site.node.is_none() {
            plan.wait(
                format!("the node {} to exist", site.name),
                [site.node_key()],
            );
        } else if live.is_some_and(|attachment| attachment.status.attached) {
            let message = format!(
                "AttachVolume.Attach succeeded for volume {:?} ",
                volume.meta.name().as_str()
            );
            let notices = site
                .users
                .iter()
                .map(|pod| Notice::normal(pod, "SuccessfulAttachVolume", &message));
            let write = site.list(id, true, &format!("{} is attached", volume.meta.name()));
            plan.write(Step::all(
                write.map(|write| notices.fold(write, Write::on_success)),
            ));
        } else if site.is_listed(id) && options.disable_reconcile_sync {
            continue;
        } else if let Some(attachment) = &site.attachment {
            plan.write(Step::all(site.list(
                id,
                false,
                "its VolumeAttachment is not attached",
            )));
            wait_for_attacher(id, site, volume, attachment, plan);
        } else if let Some(holder) = holders
            .iter()
            .find(|holder| ***holder != site.name && is_exclusive(volume))
        {
            refuse(sites, site, volume, holder, plan);
        } else if let Some(deadline) = plan
            .predecessor_deadline()
            .filter(|deadline| *deadline > now && is_exclusive(volume))
            && let Some(rival) =
                takeover::possible_holders(snapshot, deadline).find(|node| **node != site.name)
        {
            plan.wait(
                format!(
                    "an earlier leader's last writes, which may attach {} to {rival}",
                    volume.meta.name()
                ),
                [],
            );
            plan.wake_at(deadline);
        } else {
            holders.push(&site.name);
            let unlist = site.list(id, false, "its VolumeAttachment is gone");
            plan.write(Step::sequence(
                unlist.into_iter().chain([create(id, site, volume)]),
            ));
        }
    }
}

fn is_exclusive(volume: &Ref<Volume>) -> bool {
    !volume
        .spec
        .access_modes
        .iter()
        .any(|mode| mode == "ReadWriteMany" || mode == "ReadOnlyMany")
}

fn failures(site: &Site, volume: &Ref<Volume>, cause: &str) -> Vec<Notice> {
    let message = format!(
        "AttachVolume.Attach failed for volume {:?} : {cause}",
        volume.meta.name().as_str()
    );
    site.users
        .iter()
        .map(|pod| Notice::warning(pod, FAILED, &message))
        .collect()
}

fn create(id: &VolumeId, site: &Site, volume: &Ref<Volume>) -> Write {
    let source = AttachmentSource {
        volume: volume.meta.name().clone(),
    };
    let mut fields = Vec::new();
    AttachmentSpec {
        attacher: id.driver_and_handle().0.into(),
        source,
        node: site.name.clone(),
    }
    .put(2, &mut fields);
    let meta = NewMeta {
        name: id.attachment(&site.name).name,
        ..NewMeta::default()
    };
    let reason = format!(
        "{} on {} uses {}",
        names(site.users.first(), ""),
        site.name,
        volume.meta.name()
    );
    let write = Create::protobuf(Attachment::KIND, meta, fields)
        .slot(&site.name)
        .because(reason);
    failures(site, volume, "")
        .into_iter()
        .fold(write, Write::on_failure)
}

fn wait_for_attacher(
    id: &VolumeId,
    site: &Site,
    volume: &Ref<Volume>,
    attachment: &Ref<Attachment>,
    plan: &mut Plan,
) {
    let (driver, handle) = id.driver_and_handle();
    let error = &attachment.status.attach_error.message;
    let overdue = attachment.meta.created() + PATIENCE;
    let trouble = if attachment.meta.is_deleting() {
        Some("volume attachment is being deleted".into())
    } else if !error.is_empty() {
        Some(error.to_string())
    } else if plan.now() >= overdue {
        Some(format!(
            "timed out waiting for external-attacher of {driver} CSI driver to attach volume {handle}"
        ))
    } else {
        plan.wake_at(overdue);
        None
    };
    for notice in trouble
        .iter()
        .flat_map(|cause| failures(site, volume, cause))
    {
        plan.notice(notice);
    }
    let trouble = trouble
        .map(|cause| format!(" ({cause})"))
        .unwrap_or_default();
    let reason = format!(
        "the attacher of {driver} to attach {} to {}{trouble}",
        volume.meta.name(),
        site.name
    );
    plan.wait(reason, [(Attachment::KIND, attachment.meta.key())]);
}

/// A pod is told the names of its rivals only within its own namespace.
fn refuse(sites: &[Site], site: &Site, volume: &Ref<Volume>, holder: &Str, plan: &mut Plan) {
    let there = sites
        .iter()
        .filter(|other| other.name == *holder)
        .flat_map(|other| &other.users);
    let name = volume.meta.name().as_str();
    for pod in &site.users {
        let (near, far): (Vec<_>, Vec<_>) = there
            .clone()
            .partition(|it| it.meta.namespace() == pod.meta.namespace());
        let state = match (names(near, ", ").as_str(), far.len()) {
            ("", 0) => "exclusively attached to one node and can't be attached to another".into(),
            ("", far) => format!("used by {far} pod(s) in different namespaces"),
            (near, 0) => format!("used by pod(s) {near}"),
            (near, far) => {
                format!("used by pod(s) {near} and {far} pod(s) in different namespaces")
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
        site.name
    );
    plan.wait(
        reason,
        there.map(|pod| (crate::views::pod::Pod::KIND, pod.meta.key())),
    );
}
