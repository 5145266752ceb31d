//! Whether the cluster is as its user asked.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use trimtab_world::Object;

use super::{
    storage,
    workload::{Shape, Workload},
};
use crate::{
    invariants::{Check, require},
    support::{
        Cluster, condition, has_ended, image, int, is_available, is_observed, is_ready, items,
        node_of, ordinal, owner, text,
    },
};

/// The error says what is not settled yet.
pub fn check(cluster: &Cluster, workloads: &[Workload]) -> Check {
    let nodes = cluster.server.objects("nodes");
    for node in &nodes {
        let name = node.name();
        require(node["spec"]["podCIDR"].is_string(), || {
            format!("{name} has no pod range")
        })?;
        require(node["spec"]["taints"].is_null(), || {
            format!("{name} is tainted")
        })?;
    }
    storage::check_settled(&cluster.server)?;
    check_attachments(cluster)?;
    for workload in workloads {
        let namespace = &workload.namespace;
        let pods = cluster.objects("pods", namespace);
        check_workload(cluster, workload, &pods)
            .and_then(|()| check_companions(cluster, namespace, &pods))
            .map_err(|cause| format!("in {namespace}, {cause}"))?;
    }
    Ok(())
}

fn count(pods: &[Arc<Object>], counts: impl Fn(&Object) -> bool) -> i64 {
    pods.iter().map(|pod| i64::from(counts(pod))).sum()
}

fn check_workload(cluster: &Cluster, workload: &Workload, pods: &[Arc<Object>]) -> Check {
    let stored = cluster
        .server
        .get(&workload.path())
        .map_err(|error| error.to_string())?;
    require(!workload.is_deleted, || {
        "the workload is still being deleted".into()
    })?;
    let is_leaving = |pod: &Object| pod.is_deleting() || !pod["metadata"]["finalizers"].is_null();
    require(count(pods, is_leaving) == 0, || {
        "a pod is being deleted or has a finalizer".into()
    })?;
    if !workload.keeps_pods() {
        let jobs = cluster.objects("jobs.batch", &workload.namespace);
        let are_complete = jobs.iter().all(|job| condition(job, "Complete").is_some());
        return require(
            are_complete && count(pods, |pod| !has_ended(pod)) == 0,
            || "a Job is not complete".into(),
        );
    }

    let wanted = workload.wanted_pods(cluster.node_count());
    let is_right = |pod: &Object| {
        is_available(pod, workload.min_ready_seconds)
            && !owner(pod).is_empty()
            && (!workload.rolls() || image(pod) == workload.image)
            && (!matches!(workload.shape, Shape::StatefulSet { .. }) || ordinal(pod) < Some(wanted))
    };
    let running = count(pods, |pod| !has_ended(pod));
    let right = count(pods, is_right);
    require(running == wanted && right == wanted, || {
        format!("{right} of {running} pods are right, and {wanted} are wanted")
    })?;

    let status = &stored["status"];
    let available = int(&status["availableReplicas"]) + int(&status["numberAvailable"]);
    let terminating = int(&status["terminatingReplicas"]);
    require(
        is_observed(&stored) && available == wanted && terminating == 0,
        || format!("the status is {status}"),
    )?;
    let sets = cluster.objects("replicasets.apps", &workload.namespace);
    let size: i64 = sets.iter().map(|set| int(&set["spec"]["replicas"])).sum();
    let are_right = size == wanted && sets.iter().all(|set| is_observed(set));
    require(sets.is_empty() || are_right, || {
        format!("the ReplicaSets ask for {size} pods")
    })
}

fn check_companions(cluster: &Cluster, namespace: &str, pods: &[Arc<Object>]) -> Check {
    let ready = pods.iter().filter(|pod| is_ready(pod));
    let mut wanted: Vec<_> = ready.map(|pod| pod.uid()).collect();
    wanted.sort();
    let shows_ready_pods = |endpoints: Vec<&Value>| {
        let mut shown: Vec<_> = endpoints
            .iter()
            .map(|it| text(&it["targetRef"]["uid"]))
            .collect();
        shown.sort();
        shown == wanted
    };
    if !cluster.objects("services", namespace).is_empty() {
        let slices = cluster.objects("endpointslices.discovery.k8s.io", namespace);
        let in_slices = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
        let in_slices = in_slices.filter(|it| it["conditions"]["ready"] == true);
        require(shows_ready_pods(in_slices.collect()), || {
            "the EndpointSlices are not the ready pods".into()
        })?;
        let endpoints = cluster.objects("endpoints", namespace);
        let subsets = endpoints.iter().flat_map(|it| items(&it["subsets"]));
        let addresses = subsets.flat_map(|subset| items(&subset["addresses"]));
        require(shows_ready_pods(addresses.collect()), || {
            "the Endpoints are not the ready pods".into()
        })?;
    }
    for budget in cluster.objects("poddisruptionbudgets.policy", namespace) {
        let status = &budget["status"];
        let is_right = is_observed(&budget)
            && status["currentHealthy"] == wanted.len()
            && status["disruptedPods"].is_null();
        require(is_right, || format!("the budget's status is {status}"))?;
    }
    for quota in cluster.objects("resourcequotas", namespace) {
        let status = &quota["status"];
        let used = count(pods, |pod| !has_ended(pod)).to_string();
        let is_right = status["hard"] == quota["spec"]["hard"] && status["used"]["pods"] == used;
        require(is_right, || format!("the quota's status is {status}"))?;
    }
    Ok(())
}

/// Each volume is attached to the node of its pod, and to no other.
fn check_attachments(cluster: &Cluster) -> Check {
    let mut wanted = BTreeSet::new();
    for pod in cluster
        .server
        .objects("pods")
        .iter()
        .filter(|pod| !has_ended(pod))
    {
        for claim in cluster.objects("persistentvolumeclaims", pod.namespace()) {
            let mounts =
                |volume: &Value| volume["persistentVolumeClaim"]["claimName"] == claim.name();
            if items(&pod["spec"]["volumes"]).iter().any(mounts) {
                wanted.insert(format!(
                    "{} on {}",
                    text(&claim["spec"]["volumeName"]),
                    node_of(pod)
                ));
            }
        }
    }
    let attachments = cluster.server.objects("volumeattachments.storage.k8s.io");
    let describe = |it: &Arc<Object>| {
        format!(
            "{} on {}",
            text(&it["spec"]["source"]["persistentVolumeName"]),
            node_of(it)
        )
    };
    let attached: BTreeSet<_> = attachments.iter().map(describe).collect();
    require(attached == wanted, || {
        format!("{attached:?} are attached, and not {wanted:?}")
    })
}
