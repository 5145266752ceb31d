//! An object of each kind, as a user would write it.

use serde_json::{Value, json};

use super::side::{named, with};

pub const PODS: &str = "/api/v1/namespaces/NS/pods";
pub const MAPS: &str = "/api/v1/namespaces/NS/configmaps";
pub const SERVICES: &str = "/api/v1/namespaces/NS/services";
pub const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/NS/deployments";

pub fn pod(name: &str) -> Value {
    json!({
        "metadata": {"name": name, "labels": {"app": "web"}},
        "spec": {"containers": [{"name": "app", "image": "nginx:1"}]},
    })
}

pub fn workload(name: &str) -> Value {
    let template = with(pod(""), json!({"metadata": {"name": null}}));
    json!({
        "metadata": {"name": name},
        "spec": {"selector": {"matchLabels": {"app": "web"}}, "template": template},
    })
}

pub fn job_spec() -> Value {
    json!({"template": {"spec": with(pod("")["spec"].take(), json!({"restartPolicy": "Never"}))}})
}

/// The CustomResourceDefinition of a kind in `example.com/v1`.
pub fn definition(kind: &str, schema: Value, subresources: Value) -> Value {
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "metadata": {"name": format!("{plural}.example.com")},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"plural": plural, "kind": kind},
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
                "subresources": subresources,
            }],
        },
    })
}

/// It has each part that has defaults.
fn rich_pod_spec() -> Value {
    let name = json!({"fieldRef": {"fieldPath": "metadata.name"}});
    json!({
        "serviceAccountName": "default",
        "initContainers": [{"name": "init", "image": "example.com:5000/busybox"}],
        "containers": [{
            "name": "app",
            "image": "nginx:latest",
            "ports": [{"containerPort": 80}],
            "env": [{"name": "NAME", "valueFrom": name}, {"name": "EMPTY", "value": ""}],
            "resources": {"limits": {"cpu": 0.5, "memory": "1024Mi"}},
            "readinessProbe": {"httpGet": {"port": "http"}},
            "livenessProbe": {"grpc": {"port": 81}},
        }],
        "volumes": [
            {"name": "a"},
            {"name": "b", "configMap": {"name": "b"}},
            {"name": "c", "secret": {"secretName": "c"}},
            {"name": "d", "hostPath": {"path": "/d"}},
        ],
        "unknownField": 1,
    })
}

/// The collection and an object of each kind that the in-memory server lets be made.
pub fn every_kind() -> Vec<(String, Value)> {
    let spec = |spec: Value| json!({"spec": spec});
    let plain = workload("")["spec"].take();
    let rich = with(
        plain.clone(),
        json!({"template": {"spec": rich_pod_spec()}}),
    );
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    let claims = json!({"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}]});
    let csi = json!({"driver": "disk.example.com", "volumeHandle": "1"});
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"});
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": "sample"},
        "subjects": [
            {"kind": "User", "name": "a"},
            {"kind": "ServiceAccount", "name": "b", "namespace": "NS"},
        ],
    });
    let samples = [
        (
            "v1/NS/configmaps",
            json!({"data": {"b": "", "a": "<1>"}, "binaryData": {"c": "AAE="}}),
        ),
        (
            "v1/NS/endpoints",
            json!({"subsets": [{"addresses": [{"ip": "10.128.0.1"}], "ports": [{"port": 80}]}]}),
        ),
        (
            "v1/NS/events",
            json!({"involvedObject": {"kind": "Pod", "name": "a", "namespace": "NS"}, "count": 1}),
        ),
        ("v1/nodes", json!({"status": {"capacity": {"cpu": "2"}}})),
        (
            "v1/persistentvolumes",
            spec(json!({
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "1Gi"},
                "csi": csi,
            })),
        ),
        ("v1/NS/persistentvolumeclaims", spec(claim)),
        ("v1/NS/pods", spec(rich_pod_spec())),
        ("v1/NS/podtemplates", json!({"template": plain["template"]})),
        (
            "v1/NS/replicationcontrollers",
            spec(json!({"template": plain["template"]})),
        ),
        (
            "v1/NS/resourcequotas",
            spec(json!({"hard": {"count/widgets.example.com": "1"}})),
        ),
        ("v1/NS/secrets", json!({"stringData": {"a": "b"}})),
        (
            "v1/NS/services",
            spec(json!({"selector": {"app": "web"}, "ports": [{"port": 80}]})),
        ),
        ("v1/NS/serviceaccounts", json!({})),
        (
            "apps/v1/NS/controllerrevisions",
            json!({"revision": 1, "data": {"spec": {"$patch": "replace"}}}),
        ),
        ("apps/v1/NS/daemonsets", spec(plain.clone())),
        ("apps/v1/NS/deployments", spec(rich)),
        ("apps/v1/NS/replicasets", spec(plain.clone())),
        ("apps/v1/NS/statefulsets", spec(with(plain.clone(), claims))),
        (
            "autoscaling/v2/NS/horizontalpodautoscalers",
            spec(json!({"scaleTargetRef": target, "maxReplicas": 2})),
        ),
        (
            "batch/v1/NS/cronjobs",
            spec(json!({"schedule": "* * * * *", "jobTemplate": {"spec": job_spec()}})),
        ),
        ("batch/v1/NS/jobs", spec(job_spec())),
        (
            "coordination.k8s.io/v1/NS/leases",
            spec(json!({"renewTime": "2030-01-01T00:00:00.250000Z"})),
        ),
        (
            "discovery.k8s.io/v1/NS/endpointslices",
            json!({"addressType": "IPv4", "ports": [{"port": 80}]}),
        ),
        (
            "networking.k8s.io/v1/NS/ingresses",
            spec(json!({"defaultBackend": backend})),
        ),
        (
            "networking.k8s.io/v1/ingressclasses",
            spec(json!({"controller": "example.com/a"})),
        ),
        (
            "networking.k8s.io/v1/NS/networkpolicies",
            spec(json!({"egress": [{"ports": [{"port": 53}]}]})),
        ),
        (
            "policy/v1/NS/poddisruptionbudgets",
            spec(json!({"selector": {}, "minAvailable": "50%"})),
        ),
        ("rbac.authorization.k8s.io/v1/clusterroles", json!({})),
        (
            "rbac.authorization.k8s.io/v1/clusterrolebindings",
            binding.clone(),
        ),
        ("rbac.authorization.k8s.io/v1/NS/roles", json!({})),
        ("rbac.authorization.k8s.io/v1/NS/rolebindings", binding),
        ("storage.k8s.io/v1/csidrivers", json!({})),
        (
            "storage.k8s.io/v1/csinodes",
            spec(json!({"drivers": [{"name": "disk.example.com", "nodeID": "1"}]})),
        ),
        (
            "storage.k8s.io/v1/storageclasses",
            json!({"provisioner": "disk.example.com"}),
        ),
        (
            "storage.k8s.io/v1/volumeattachments",
            spec(json!({
                "attacher": "disk.example.com",
                "nodeName": "sample",
                "source": {"persistentVolumeName": "sample"},
            })),
        ),
    ];
    let complete = |(path, object): (&str, Value)| {
        let root = if path.starts_with("v1/") {
            "api"
        } else {
            "apis"
        };
        (
            format!("/{root}/{}", path.replace("NS", "namespaces/NS")),
            with(object, named("sample")),
        )
    };
    samples.into_iter().map(complete).collect()
}
