//! What the situations are made of.

use crate::support::*;

/// What the simulated kubelets make of a pod. For the image `by-hand`, the test is the kubelet.
pub fn by_image(pod: &PodInfo) -> PodState {
    match pod.image() {
        "crash" => PodState::Crashing(4),
        "crash-once" => PodState::Crashing(1),
        "pending" => PodState::Pending,
        "unready" => PodState::Unready,
        "fail" => PodState::Exited(7),
        "succeed" => PodState::Exited(0),
        "by-hand" => PodState::Untouched,
        _ => PodState::Ready,
    }
}

/// A workload or a pod, with this merged into the pod's spec.
pub fn with_pod(object: Value, spec: Value) -> Value {
    let template = json!({"template": {"spec": spec}});
    let patch = match object.text("/kind") {
        "Pod" => spec,
        "CronJob" => json!({"jobTemplate": {"spec": template}}),
        _ => template,
    };
    with_spec(object, patch)
}

pub fn with_spec(object: Value, spec: Value) -> Value {
    object.with(json!({"spec": spec}))
}

pub fn running(object: Value, image: &str) -> Value {
    with_pod(
        object,
        json!({"containers": [{"name": "app", "image": image}]}),
    )
}

pub fn requesting(object: Value, cpu: &str) -> Value {
    let container =
        json!({"name": "app", "image": "app:1", "resources": {"requests": {"cpu": cpu}}});
    with_pod(object, json!({"containers": [container]}))
}

pub fn web() -> Value {
    deployment("web", 2)
}

/// Creates a workload of two pods, and waits for them.
pub fn ready(t: &Test, workload: Value) {
    let target = t.create(workload).target();
    t.wait_status(&target, json!({"readyReplicas": 2}));
}

/// Adds a node that is named as the namespace, and gives a pod's spec that only it takes.
pub fn own_node(t: &Test) -> Value {
    let pool = json!({"pool": t.namespace});
    let taint = json!({"key": "pool", "effect": "NoSchedule"});
    let node = json!({"metadata": {"labels": pool}, "spec": {"taints": [taint]}});
    block_on(t.nodes().add(&t.namespace, node)).expect("the node joins");
    json!({"nodeSelector": pool, "tolerations": [{"key": "pool", "operator": "Exists"}]})
}

pub fn cordon(t: &Test) {
    let patch = json!({"spec": {"unschedulable": true}});
    t.patch(&format!("node/{}", t.namespace), patch);
}

/// Creates the pod `web`, and reports this status as its kubelet would.
pub fn reported(t: &Test, status: Value) -> Value {
    let pod = running(pod("web", "web"), "by-hand");
    t.create(with_pod(pod, json!({"nodeName": "node-0"})));
    t.patch("pod/web/status", json!({"status": status}))
}

pub fn container(state: Value, last_state: Value, restarts: i64) -> Value {
    json!([{
        "name": "app", "image": "app:1", "imageID": "", "ready": false,
        "state": state, "lastState": last_state, "restartCount": restarts,
    }])
}

pub fn waiting(t: &Test, reason: &str, message: &str) -> Value {
    let state = json!({"waiting": {"reason": reason, "message": message}});
    reported(
        t,
        json!({"containerStatuses": container(state, json!({}), 0)}),
    )
}

/// A Warning that came nine times in the ten minutes up to this many seconds ago.
pub fn warn(t: &Test, about: &Value, reason: &str, message: &str, seconds_ago: i64) {
    t.create(object("v1", "Event", about.name()).with(json!({
        "involvedObject": {
            "kind": about["kind"], "namespace": t.namespace,
            "name": about.name(), "uid": about.uid(),
        },
        "type": "Warning", "reason": reason, "message": message, "count": 9,
        "firstTimestamp": ago(seconds_ago + 600), "lastTimestamp": ago(seconds_ago),
    })));
}

pub fn quota(t: &Test, hard: Value) {
    t.enforce_quota("team", hard);
}

pub fn budget(name: &str, min_available: i64) -> Value {
    let spec = json!({"minAvailable": min_available, "selector": {"matchLabels": {"app": "web"}}});
    with_spec(object("policy/v1", "PodDisruptionBudget", name), spec)
}

pub fn autoscaler() -> Value {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let autoscaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "web");
    with_spec(
        autoscaler,
        json!({"scaleTargetRef": target, "maxReplicas": 5}),
    )
}

pub fn ingress() -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let ingress = object("networking.k8s.io/v1", "Ingress", "web");
    with_spec(ingress, json!({"defaultBackend": backend}))
}

/// The claim `data`, of the class that is named as the namespace.
pub fn claim(t: &Test) -> Value {
    object("v1", "PersistentVolumeClaim", "data").with(json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": t.namespace,
        "resources": {"requests": {"storage": "1Gi"}},
    }}))
}

pub fn class(t: &Test) -> Value {
    let class = object("storage.k8s.io/v1", "StorageClass", &t.namespace);
    class.with(json!({"provisioner": "csi.example.com"}))
}

/// It is named as the namespace, and so is its class.
pub fn volume(t: &Test) -> Value {
    object("v1", "PersistentVolume", &t.namespace).with(json!({"spec": {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": t.namespace,
        "nfs": {"server": "nfs.invalid", "path": "/"},
    }}))
}

pub fn bind(t: &Test, volume: Value) {
    t.create(volume);
    t.create(claim(t));
    t.wait_status("pvc/data", json!({"phase": "Bound"}));
}

pub fn using_claim(object: Value) -> Value {
    let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": "data"}});
    with_pod(object, json!({"volumes": [volume]}))
}

/// Creates the pod `web`, whose volume needs attaching, and gives the attachment's target.
pub fn attaching(t: &Test) -> String {
    let csi = json!({"driver": "csi.example.com", "volumeHandle": t.namespace});
    bind(t, with_spec(volume(t), json!({"nfs": null, "csi": csi})));
    t.create(using_claim(running(pod("web", "web"), "pending")));
    let is_ours = |it: &Value| it.text("/spec/source/persistentVolumeName") == t.namespace;
    let all = t.wait_list("volumeattachments", "ours", |all| all.iter().any(is_ours));
    all.into_iter().find(is_ours).expect("ours").target()
}

pub fn device_claim(class: &str) -> Value {
    let request = json!({"name": "gpu", "exactly": {"deviceClassName": class}});
    let claim = object("resource.k8s.io/v1", "ResourceClaim", "gpu");
    with_spec(claim, json!({"devices": {"requests": [request]}}))
}

pub fn widget(status: Value) -> Value {
    object("example.com/v1", "Widget", "web").with(json!({"status": status}))
}

pub fn condition(name: &str, status: &str, reason: &str) -> Value {
    json!({"conditions": [{"type": name, "status": status, "reason": reason}]})
}

pub fn owned_by(object: Value, owner: &Value) -> Value {
    object.with(json!({"metadata": {"ownerReferences": [owner.owner_reference()]}}))
}

pub fn held(object: Value) -> Value {
    object.with(json!({"metadata": {"finalizers": ["example.com/hold"]}}))
}

/// Creates a request that is named as the namespace, and gives it this condition, if any.
pub fn certificate_request(t: &Test, signer: &str, decision: Option<&str>) {
    use base64::Engine;

    let key = rcgen::KeyPair::generate().expect("a key");
    let request = rcgen::CertificateParams::default().serialize_request(&key);
    let pem = request.and_then(|it| it.pem()).expect("a request");
    let spec = json!({
        "request": base64::engine::general_purpose::STANDARD.encode(pem),
        "signerName": signer,
        "usages": ["client auth"],
    });
    let kind = "CertificateSigningRequest";
    t.create(with_spec(
        object("certificates.k8s.io/v1", kind, &t.namespace),
        spec,
    ));
    if let Some(decision) = decision {
        let status = json!({"status": condition(decision, "True", "ByTheTest")});
        t.patch(&format!("csr/{}/approval", t.namespace), status);
    }
}
