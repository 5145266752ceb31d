//! A DaemonSet's status. It counts nodes, each by its oldest pod.

use trimtab_api::Key;
use trimtab_runtime::plan::{Plan, Update};

use super::{State, placement::Fit};
use crate::{
    views::{
        daemonset::{STATUS, Status},
        node::Node,
    },
    workloads::{self, pods},
};

pub(super) fn report(plan: &mut Plan, state: &State<'_>) {
    let set = state.set;
    let collision_count = state.latest.collision_count.max(set.status.collision_count);
    let mut status = Status {
        observed_generation: set.meta.generation(),
        collision_count,
        ..Status::default()
    };
    let mut lacking = Vec::new();
    for node in state.nodes.iter().filter(|node| node.fit != Fit::NoNode) {
        let present = node
            .pods
            .iter()
            .filter(|pod| !(pod.has_ended() && pod.meta.is_deleting()));
        let oldest =
            present.min_by_key(|pod| (pod.node.is_empty(), pod.meta.created(), pod.meta.name()));
        let nodes_if = |holds: bool| if holds { node.weight } else { 0 };
        if node.fit != Fit::Run {
            status.misscheduled += nodes_if(oldest.is_some());
            continue;
        }
        let available = oldest.is_some_and(|pod| state.is_available(plan, pod));
        status.desired += node.weight;
        status.scheduled += nodes_if(oldest.is_some());
        status.ready += nodes_if(oldest.is_some_and(|pod| pod.is_ready()));
        status.updated += nodes_if(oldest.is_some_and(|pod| state.is_updated(pod)));
        status.available += nodes_if(available);
        if !available {
            lacking.push(match oldest {
                Some(pod) => pods::reference(pod),
                None => (Node::KIND, Key::cluster(&node.name)),
            });
        }
    }
    status.unavailable = status.desired - status.available;
    if !lacking.is_empty() {
        let count = lacking.len();
        let reason = format!(
            "an available pod on {count} of its {} nodes",
            status.desired
        );
        plan.wait(reason, lacking);
    }
    if status != set.status {
        let complete = status.unavailable == 0 && status.updated == status.desired;
        let update = Update::of(set).subresource("status").merge(STATUS, status);
        workloads::report(plan, update.because("its pods or nodes changed"), complete);
    }
}
