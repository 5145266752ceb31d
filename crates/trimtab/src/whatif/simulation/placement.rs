//! The rules for placing a pod that the scheduler's stand-in lacks.

use serde_json::Value;
use trimtab_controllers::views::pod::Pod;
use trimtab_runtime::view::Ref;

use super::volumes::Demand;
use crate::{
    json::{items, text},
    whatif::{
        kinds::{self, DAEMON_SET},
        objects,
    },
};

/// What could keep a pod from the node that was found for it.
pub fn doubts(pod: &Value) -> Vec<String> {
    let spec = &pod["spec"];
    let requires = |rule: &str| {
        spec["affinity"][rule]["requiredDuringSchedulingIgnoredDuringExecution"].is_array()
    };
    let mut spread = items(spec, "/topologySpreadConstraints").iter();
    let mut ports = items(spec, "/containers")
        .iter()
        .flat_map(|it| items(it, "/ports"));
    // A DaemonSet's pod has its node to itself.
    let is_daemon = objects::controller(pod).is_some_and(|it| kinds::is(it, &DAEMON_SET));
    let rules = [
        ("pod affinity", requires("podAffinity")),
        ("pod anti-affinity", requires("podAntiAffinity")),
        (
            "topology spread",
            spread.any(|it| it["whenUnsatisfiable"] == "DoNotSchedule"),
        ),
        (
            "host ports",
            !is_daemon && ports.any(|it| it["hostPort"].is_number()),
        ),
        ("resource claims", spec["resourceClaims"].is_array()),
        (
            "a scheduler of their own",
            spec["schedulerName"] != "default-scheduler",
        ),
    ];
    let stated = rules.into_iter().filter(|(_, is_stated)| *is_stated);
    stated
        .map(|(rule, _)| format!("its pods have {rule}, which may leave them without a node"))
        .collect()
}

/// The claims of this access mode that another pod uses too, each with one such pod.
pub fn shared_claims<'a>(
    demands: &'a [Demand],
    mode: &str,
    others: &'a [Ref<Pod>],
) -> Vec<(&'a Demand, &'a Ref<Pod>)> {
    let sharer = |demand: &'a Demand| {
        let (Demand::Bound { claim, .. } | Demand::Late { claim, .. }) = demand;
        let modes = items(claim, "/spec/accessModes");
        if !modes.iter().all(|it| text(it, "") == mode) {
            return None;
        }
        let uses_it = |pod: &&Ref<Pod>| {
            let mut used = pod.volumes().iter().filter_map(|it| it.claim(&pod.meta));
            used.any(|it| it.name == claim.name() && it.namespace == claim.namespace())
        };
        Some((demand, others.iter().find(uses_it)?))
    };
    demands.iter().filter_map(sharer).collect()
}

/// A disk that one node has attached can go to no other until that node lets go of it.
pub fn attachment_doubts(demands: &[Demand], holders: &[Ref<Pod>]) -> Vec<String> {
    let shared = shared_claims(demands, "ReadWriteOnce", holders).into_iter();
    let doubt = |(demand, holder): (&Demand, &Ref<Pod>)| match demand {
        Demand::Bound { claim, volume } if volume["spec"]["csi"].is_object() => Some(format!(
            "its claim {} allows one node, and is in use on {}, so a pod elsewhere may not start",
            claim.name(),
            holder.node
        )),
        _ => None,
    };
    shared.filter_map(doubt).collect()
}
