//! What a kubelet would write about its node and its pods.

use std::net::{Ipv4Addr, Ipv6Addr};

use jiff::Timestamp;
use serde_json::{Value, json};
use trimtab_api::Time;

use super::{
    objects::{Container, PodInfo},
    script::PodState,
};

/// The addresses are data only: nothing listens on them.
pub const FIRST_POD_ADDRESS: Ipv4Addr = Ipv4Addr::new(10, 128, 0, 1);
pub const FIRST_NODE_ADDRESS: Ipv4Addr = Ipv4Addr::new(172, 16, 0, 1);

fn both_families(v4: Ipv4Addr) -> [String; 2] {
    [
        v4.to_string(),
        Ipv6Addr::from_bits(0xfd00_0001 << 96 | u128::from(v4.to_bits())).to_string(),
    ]
}

fn seconds(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn node(name: &str, address: Ipv4Addr) -> Value {
    let room = json!({"cpu": "256", "memory": "1Ti", "ephemeral-storage": "10Ti", "pods": "1000"});
    let [v4, v6] = both_families(address);
    json!({
        "metadata": {
            "name": name,
            "labels": {
                "kubernetes.io/hostname": name,
                "kubernetes.io/os": "linux",
                "kubernetes.io/arch": "amd64",
            },
            "annotations": {"volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "status": {
            "capacity": room,
            "allocatable": room,
            "addresses": [
                {"type": "InternalIP", "address": v4},
                {"type": "InternalIP", "address": v6},
            ],
            "conditions": healthy_conditions(),
            "nodeInfo": {
                "operatingSystem": "linux",
                "architecture": "amd64",
                "kubeletVersion": "v1.34.0-simulated",
            },
        },
    })
}

pub fn healthy_conditions() -> Value {
    let now = seconds(Time::now().timestamp());
    let conditions = [
        ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
        ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
        ("PIDPressure", "False", "KubeletHasSufficientPID"),
        ("Ready", "True", "KubeletReady"),
    ];
    Value::from_iter(conditions.map(|(kind, status, reason)| {
        json!({"type": kind, "status": status, "reason": reason, "message": "simulated",
               "lastHeartbeatTime": now, "lastTransitionTime": now})
    }))
}

pub fn lease(name: &str, uid: &str) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": name,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": uid}],
        },
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": 40,
            "renewTime": format!("{:.6}", Time::now().timestamp()),
        },
    })
}

/// A strategic merge patch, which leaves the conditions of other writers in place.
pub fn pod(pod: &PodInfo, state: PodState, host: Ipv4Addr, address: Ipv4Addr) -> Value {
    let now = Time::now().timestamp();
    let state = if let PodState::Exited(code) = state {
        PodState::ExitedAt(code, now)
    } else {
        state
    };
    let now = seconds(now);
    let start = pod.status.start_time.as_ref().unwrap_or(&now);
    let (phase, unready_because) = match state {
        PodState::Ready => ("Running", None),
        PodState::Unready | PodState::Crashing(_) => ("Running", Some("ContainersNotReady")),
        PodState::ExitedAt(0, _) => ("Succeeded", Some("PodCompleted")),
        PodState::ExitedAt(..) => ("Failed", Some("PodFailed")),
        _ => ("Pending", Some("ContainersNotReady")),
    };
    let condition = |kind: &str, holds: bool, reason: Option<&str>| {
        let status = if holds { "True" } else { "False" };
        let unchanged = pod
            .status
            .condition(kind)
            .filter(|old| old.status == status);
        let since = unchanged
            .and_then(|old| old.last_transition_time.as_ref())
            .unwrap_or(&now);
        json!({"type": kind, "status": status, "reason": reason, "lastTransitionTime": since})
    };
    let restarts = pod
        .status
        .container_statuses
        .first()
        .map_or(0, |status| status.restart_count);
    let status_of =
        |container: &Container, state| container_status(pod, container, state, start, restarts);
    let init = pod
        .spec
        .init_containers
        .iter()
        .map(|container| match container.restart_policy {
            None if phase != "Pending" => status_of(container, PodState::Exited(0)),
            _ => status_of(container, state),
        });
    let ips = |address| both_families(address).map(|ip| json!({"ip": ip}));
    let mut status = json!({
        "phase": phase,
        "startTime": start,
        "hostIP": host,
        "hostIPs": ips(host),
        "conditions": [
            condition("PodReadyToStartContainers", phase == "Running", None),
            condition("Initialized", true, None),
            condition("Ready", unready_because.is_none(), unready_because),
            condition("ContainersReady", unready_because.is_none(), unready_because),
            condition("PodScheduled", true, None),
        ],
        "initContainerStatuses": Value::from_iter(init),
        "containerStatuses": Value::from_iter(pod.spec.containers.iter().map(|container| status_of(container, state))),
    });
    if phase != "Pending" && pod.status.pod_ip.is_none() {
        status["podIP"] = json!(address);
        status["podIPs"] = json!(ips(address));
    }
    // The uid keeps the report off a later pod of the same name.
    json!({"metadata": {"uid": pod.metadata.uid}, "status": status})
}

fn container_status(
    pod: &PodInfo,
    container: &Container,
    state: PodState,
    start: &str,
    restarts: u32,
) -> Value {
    let digest = format!("{0}{0}", pod.metadata.uid.replace('-', ""));
    let ended = |code: i32, at: &str| {
        let reason = if code == 0 { "Completed" } else { "Error" };
        json!({
            "terminated": {
                "exitCode": code,
                "reason": reason,
                "startedAt": start.min(at),
                "finishedAt": at,
            },
        })
    };
    let running = matches!(state, PodState::Ready | PodState::Unready);
    let mounts = container
        .volume_mounts
        .iter()
        .map(|mount| json!({"name": mount.name, "mountPath": mount.mount_path}));
    let mut status = json!({
        "name": container.name,
        "image": container.image,
        "imageID": format!("{}@sha256:{digest}", container.image),
        "containerID": format!("simulated://{digest}"),
        "ready": state == PodState::Ready,
        "started": running,
        "restartCount": restarts,
        "resources": container.resources,
        "volumeMounts": Value::from_iter(mounts),
    });
    status["state"] = match state {
        _ if running => json!({"running": {"startedAt": start}}),
        PodState::Exited(code) => ended(code, start),
        PodState::ExitedAt(code, at) => ended(code, &seconds(at)),
        PodState::Crashing(restarts) => {
            status["restartCount"] = restarts.into();
            status["lastState"] = ended(1, &seconds(Time::now().timestamp()));
            json!({"waiting": {"reason": "CrashLoopBackOff"}})
        }
        _ => json!({"waiting": {"reason": "ContainerCreating"}}),
    };
    status
}
