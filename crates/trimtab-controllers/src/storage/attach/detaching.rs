//! A node that has the volume, and no pod for it.

use std::{sync::LazyLock, time::Duration};

use trimtab_api::Key;
use trimtab_runtime::{
    metrics::Counters,
    plan::{Delete, Plan, Step},
    view::Object,
};

use super::{Memory, Site, VolumeId};
use crate::{
    options::AttachDetach,
    storage::is_confirmed,
    views::{
        node::{Node, OUT_OF_SERVICE},
        pod::Truth,
        storage::Attachment,
        volume::Volume,
    },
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

/// The taint alone counts here, even while the node still looks ready.
pub fn is_out_of_service(node: &Object<Node>) -> bool {
    node.taints.iter().any(|taint| taint.key == OUT_OF_SERVICE)
}

pub fn detach(
    id: &VolumeId,
    site: &Site,
    options: &AttachDetach,
    memory: &mut Memory,
    plan: &mut Plan,
) {
    let node = &site.name;
    if let Some(attachment) = site
        .attachment
        .as_ref()
        .filter(|it| it.meta.is_deleting() && !site.is_listed(id))
    {
        let error = &attachment.status.detach_error.message;
        let trouble = if error.is_empty() {
            String::new()
        } else {
            format!(" ({error})")
        };
        let reason = format!(
            "the attacher of {} to detach it from {node}{trouble}",
            attachment.spec.attacher
        );
        return plan.wait(reason, [(Attachment::KIND, attachment.meta.key())]);
    }
    let deadline = *memory
        .unwanted_since
        .entry(node.clone())
        .or_insert(plan.now())
        + UNMOUNT_TIMEOUT;
    let may_time_out = !options.disable_force_detach_on_timeout
        && site
            .node
            .as_ref()
            .is_none_or(|node| node.ready() != Truth::True);
    let (forced, reason) = if !memory.mounted.contains(node) {
        (None, format!("no pod on {node} uses the volume"))
    } else if site
        .node
        .as_ref()
        .is_some_and(|node| is_out_of_service(node))
    {
        (Some("out-of-service"), format!("{node} is out of service"))
    } else if may_time_out && plan.now() >= deadline {
        (
            Some("timeout"),
            format!("{node} is not ready, and has not unmounted the volume in 6 minutes"),
        )
    } else {
        let mut reason = format!("the kubelet of {node} to unmount it");
        if may_time_out {
            plan.wake_at(deadline);
            plan.undecided(format!(
                "it takes time to see whether {node} unmounts the volume"
            ));
            reason += &format!(", until {} at most", deadline.truncated());
        }
        return plan.wait(reason, [site.node_key()]);
    };
    // A node that the cache lacks or has given up may be alive, and a volume that it lacks may be an in-tree one.
    let unseen = site.attachment.as_ref().filter(|_| site.source.is_none());
    if ((forced.is_some() || site.node.is_none())
        && !is_confirmed(plan, Node::KIND, Key::cluster(node)))
        || unseen.is_some_and(|it| {
            !is_confirmed(plan, Volume::KIND, Key::cluster(&it.spec.source.volume))
        })
    {
        return;
    }
    let delete = site
        .attachment
        .as_ref()
        .filter(|attachment| !attachment.meta.is_deleting())
        .map(|attachment| {
            Delete::of(Attachment::KIND, &attachment.meta)
                .because(&reason)
                .report(move |outcome| {
                    FORCED.add([forced?], outcome.result.is_ok().into());
                    None
                })
        });
    plan.write(Step::sequence(
        site.list(id, false, &reason).into_iter().chain(delete),
    ));
}
