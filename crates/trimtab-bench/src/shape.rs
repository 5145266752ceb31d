//! The cluster that is measured, and its objects.

use std::{fmt, ops::Range};

use serde_json::{Value, json};

pub const REPLICAS: usize = 10;
const PER_NAMESPACE: usize = 20;
/// After this many, Deployments repeat in all but their names.
pub const ORIGINALS: usize = 20;
pub const NAME_LABEL: &str = "app.kubernetes.io/name";
/// Marks the Deployments that the rollout changes.
pub const ROLLED: &str = "rolled";
/// The namespace of the objects that are not part of the shape.
pub const PROBE: &str = "probe";

/// How many old ReplicaSets each Deployment has in the `History` layout.
const OLD_SETS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Layout {
    /// Twenty Deployments to a namespace
    Spread,
    /// As spread, with ten old ReplicaSets for each Deployment
    History,
    /// Everything in one namespace
    OneNamespace,
    /// As one-namespace, with one more Service that selects half of all pods
    BigService,
}

pub struct Shape {
    pub deployments: usize,
    pub nodes: usize,
    pub layout: Layout,
}

impl Shape {
    pub fn of(pods: usize, layout: Layout) -> Self {
        // Beyond 10,000 pods nodes get fuller, or their heartbeats alone would saturate a small
        // machine's server.
        let nodes = (pods.min(10_000) / 30).max(pods / 100).max(1);
        Self {
            deployments: pods / REPLICAS,
            nodes,
            layout,
        }
    }

    fn per_namespace(&self) -> usize {
        if matches!(self.layout, Layout::Spread | Layout::History) {
            PER_NAMESPACE
        } else {
            self.deployments
        }
    }

    pub fn namespace(&self, index: usize) -> String {
        format!("team-{:04}", index / self.per_namespace())
    }

    /// The path of the collection that holds the Deployment `index`.
    pub fn deployments_path(&self, index: usize) -> String {
        let namespace = self.namespace(index);
        format!("/apis/apps/v1/namespaces/{namespace}/deployments")
    }

    pub fn deployment_path(&self, index: usize) -> String {
        format!("{}/{}", self.deployments_path(index), name(index))
    }

    /// The Deployments that a manager rolls out. The others are copies of them.
    pub fn originals(&self) -> Range<usize> {
        0..ORIGINALS.min(self.deployments)
    }

    /// The name of its kept cluster. The big Service is simply added to that of one namespace.
    pub fn folder(&self) -> String {
        let history = if self.layout == Layout::History {
            "-with-history"
        } else {
            ""
        };
        format!(
            "{}-pods-in-{}-namespaces{history}",
            self.pods(),
            self.namespaces().count()
        )
    }

    pub fn pods(&self) -> usize {
        self.deployments * REPLICAS
    }

    pub fn namespaces(&self) -> impl Iterator<Item = String> {
        (0..self.deployments)
            .step_by(self.per_namespace())
            .map(|index| self.namespace(index))
    }

    pub fn rolled(&self) -> impl Iterator<Item = usize> {
        (0..self.deployments).filter(|index| is_rolled(*index))
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pods = self.pods();
        let Self {
            deployments,
            nodes,
            layout,
        } = self;
        let rolled = self.rolled().count();
        write!(
            f,
            "{pods} pods in {deployments} Deployments with a Service each, on {nodes} nodes; \
             {rolled} are rolled"
        )?;
        f.write_str(match layout {
            Layout::Spread => "",
            Layout::History => "; ten old ReplicaSets each",
            Layout::OneNamespace => "; all in one namespace",
            Layout::BigService => "; all in one namespace, and half in one more Service",
        })
    }
}

pub fn is_rolled(index: usize) -> bool {
    index.is_multiple_of(10)
}

pub fn team(index: usize) -> String {
    format!("team-{:04}", index / PER_NAMESPACE)
}

pub fn name(index: usize) -> String {
    format!("service-{index:05}")
}

pub fn image(index: usize, tag: &str) -> String {
    format!("registry.example.com/{}/{}:{tag}", team(index), name(index))
}

/// The uid that takes the place of an original's in the Deployment `index`. It is as long.
pub fn uid_of_copy(original: &str, index: usize) -> String {
    format!("{index:08x}{}", &original[8..])
}

/// Whether a Deployment has only current, available pods.
pub fn is_rolled_out(deployment: &Value) -> bool {
    let status = &deployment["status"];
    let counts = ["replicas", "updatedReplicas", "availableReplicas"];
    status["observedGeneration"] == deployment["metadata"]["generation"]
        && counts.iter().all(|count| status[count] == REPLICAS)
}

pub const PROBE_SETS: &str = "/apis/apps/v1/namespaces/probe/replicasets";

/// A ReplicaSet whose one pod, with the label `probe: ID`, shows when a manager is at work.
pub fn probe_set(id: &str) -> Value {
    let labels = json!({"probe": id});
    let template = json!({
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "app", "image": "probe"}]},
    });
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    json!({"metadata": {"generateName": "probe-"}, "spec": spec})
}

fn selector(index: usize) -> Value {
    json!({NAME_LABEL: name(index)})
}

pub fn service(index: usize) -> Value {
    let ports = json!([{"name": "http", "port": 80, "targetPort": "http"}]);
    json!({
        "metadata": {"name": name(index)},
        "spec": {"selector": selector(index), "ports": ports},
    })
}

/// Its pods take about 6 kB each as protobuf, with a kubelet's status and the managed fields.
pub fn deployment(index: usize) -> Value {
    let name = name(index);
    let team = team(index);
    let from_field =
        |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
    let probe = |path| json!({"httpGet": {"path": path, "port": "http"}, "periodSeconds": 5});
    let resources = |cpu, memory| {
        json!({
            "requests": {"cpu": cpu, "memory": memory},
            "limits": {"memory": memory},
        })
    };
    let app = json!({
        "name": "app",
        "image": image(index, "1.0.0"),
        "ports": [{"name": "http", "containerPort": 8080}],
        "env": [
            {"name": "SERVICE_NAME", "value": name},
            {"name": "LOG_LEVEL", "value": "info"},
            {
                "name": "DATABASE_URL",
                "value": format!("postgres://db.{team}.svc.cluster.local:5432/{name}"),
            },
            from_field("POD_NAME", "metadata.name"),
        ],
        "resources": resources("100m", "256Mi"),
        "readinessProbe": probe("/readyz"),
        "livenessProbe": probe("/livez"),
        "volumeMounts": [
            {"name": "config", "mountPath": "/etc/app"},
            {"name": "tmp", "mountPath": "/tmp"},
        ],
    });
    let sidecar = json!({
        "name": "proxy",
        "image": "registry.example.com/platform/proxy:2.14.1",
        "env": [from_field("POD_IP", "status.podIP")],
        "resources": resources("10m", "64Mi"),
    });
    let tier = if (index / 10).is_multiple_of(2) {
        "backend"
    } else {
        "frontend"
    };
    let labels = json!({NAME_LABEL: name, "app.kubernetes.io/part-of": team, "tier": tier});
    json!({
        "metadata": {"name": name, "labels": {ROLLED: is_rolled(index).to_string()}},
        "spec": {
            "replicas": REPLICAS,
            "selector": {"matchLabels": selector(index)},
            "template": {
                "metadata": {"labels": labels, "annotations": {"prometheus.io/scrape": "true"}},
                "spec": {
                    "containers": [app, sidecar],
                    "volumes": [
                        {"name": "config", "configMap": {"name": name}},
                        {"name": "tmp", "emptyDir": {}},
                    ],
                },
            },
        },
    })
}

/// It selects half of all pods, and so half of those that are rolled.
pub fn big_service() -> Value {
    let mut service = service(0);
    service["metadata"]["name"] = "big".into();
    service["spec"]["selector"] = json!({"tier": "backend"});
    service
}

/// What ten earlier rollouts of a stored Deployment would have left.
pub fn old_sets(deployment: &Value) -> impl Iterator<Item = Value> {
    let metadata = &deployment["metadata"];
    let owner = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": true,
    });
    (1..=OLD_SETS).map(move |number| {
        let mut selector = deployment["spec"]["selector"].clone();
        let mut template = deployment["spec"]["template"].clone();
        let hash = format!("old{number}");
        selector["matchLabels"]["pod-template-hash"] = hash.as_str().into();
        template["metadata"]["labels"]["pod-template-hash"] = hash.as_str().into();
        template["spec"]["containers"][0]["image"] =
            format!("registry.example.com/old:{number}").into();
        json!({
            "metadata": {
                "name": format!("{}-{hash}", metadata["name"].as_str().unwrap_or_default()),
                "labels": template["metadata"]["labels"],
                "annotations": {"deployment.kubernetes.io/revision": number.to_string()},
                "ownerReferences": [owner],
            },
            "spec": {"replicas": 0, "selector": selector, "template": template},
        })
    })
}

/// How many ConfigMaps and Secrets make 200 MB.
pub const PAYLOADS: usize = 2000;

/// A ConfigMap or a Secret of 100 kB, and its resource. Half of it is the copy that `kubectl apply`
/// keeps.
pub fn payload(index: usize) -> (&'static str, Value) {
    let (resource, field) = if index.is_multiple_of(2) {
        ("configmaps", "data")
    } else {
        ("secrets", "stringData")
    };
    let text = format!("{index:010}").repeat(5000);
    let annotations = json!({"kubectl.kubernetes.io/last-applied-configuration": text});
    (
        resource,
        json!({
            "metadata": {"name": format!("payload-{index}"), "annotations": annotations},
            field: {"file": text},
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_full_size_is_the_published_one() {
        let shape = Shape::of(10_000, Layout::Spread);
        assert_eq!(
            (
                shape.deployments,
                shape.nodes,
                shape.namespaces().count(),
                shape.rolled().count()
            ),
            (1000, 333, 50, 100)
        );
    }
}
