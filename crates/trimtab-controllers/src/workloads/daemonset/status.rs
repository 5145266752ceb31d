use trimtab_api::Key;
use trimtab_runtime::plan::{Plan, Update};

use super::{Fit, State};
use crate::{
    views::{
        daemonset::{STATUS, Status},
        node::Node,
        pod::Pod,
    },
    workloads,
};

pub(super) fn report(plan: &mut Plan, state: &State<'_>) {
    let set = state.set;
    let collision_count = state
        .latest
        .collision_count
        .max(state.set.status.collision_count);
    let mut status = Status {
        observed_generation: set.meta.generation(),
        collision_count,
        ..Status::default()
    };
    let mut lacking = Vec::new();
    for site in state.sites.iter().filter(|site| site.fit != Fit::NoNode) {
        let present = site
            .pods
            .iter()
            .filter(|pod| !(pod.has_ended() && pod.meta.is_deleting()));
        let oldest =
            present.min_by_key(|pod| (pod.node.is_empty(), pod.meta.created(), pod.meta.name()));
        let nodes_if = |holds: bool| if holds { site.weight } else { 0 };
        if site.fit != Fit::Run {
            status.misscheduled += nodes_if(oldest.is_some());
            continue;
        }
        let available = oldest.is_some_and(|pod| state.is_available(plan, pod));
        status.desired += site.weight;
        status.scheduled += nodes_if(oldest.is_some());
        status.ready += nodes_if(oldest.is_some_and(|pod| pod.is_ready()));
        status.updated += nodes_if(oldest.is_some_and(|pod| state.is_updated(pod)));
        status.available += nodes_if(available);
        if !available {
            lacking.push(
                oldest.map_or((Node::KIND, Key::cluster(&site.node)), |pod| {
                    (Pod::KIND, pod.meta.key())
                }),
            );
        }
    }
    status.unavailable = status.desired - status.available;
    if !lacking.is_empty() {
        plan.wait(
            format!(
                "an available pod on {} of its {} nodes",
                lacking.len(),
                status.desired
            ),
            lacking,
        );
    }
    if status != set.status {
        let settled = status.unavailable == 0 && status.updated == status.desired;
        let update = Update::of(set).subresource("status").merge(STATUS, status);
        workloads::report(plan, update.because("its pods or nodes changed"), settled);
    }
}
