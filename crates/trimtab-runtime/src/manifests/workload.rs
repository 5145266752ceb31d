//! The objects that run an operator.

use serde_json::{Value, json};
use trimtab_api::Key;

#[cfg(feature = "webhooks")]
pub(super) const SERVICE_PORT: u16 = 443;
/// Longer than the manager's default grace period, so that the leader gets to release its Lease.
const GRACE_SECONDS: u32 = 45;
/// A Service goes on sending to a pod that is being deleted until each node has heard of that.
const DRAIN_SECONDS: u32 = 5;

pub(super) struct Workload<'a> {
    pub key: &'a Key,
    pub image: &'a str,
    pub args: &'a [String],
    pub replicas: u16,
    pub elects: bool,
    pub probe_port: Option<u16>,
    pub readiness_path: &'static str,
    pub has_service: bool,
}

impl Workload<'_> {
    pub fn service_account(&self) -> Value {
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": self.metadata()})
    }

    /// Its pods meet the `restricted` Pod Security Standard.
    pub fn deployment(&self) -> Value {
        let pod = json!({
            "serviceAccountName": self.key.name,
            "terminationGracePeriodSeconds": GRACE_SECONDS,
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [self.container()],
        });
        // Without an election, an old and a new pod must not run side by side. `kubectl apply` can
        // change the type only if the fields of a rolling update were spelled out.
        let strategy = if self.elects {
            json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})
        } else {
            json!({"type": "Recreate"})
        };
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": self.metadata(),
            "spec": {
                "replicas": self.replicas,
                "strategy": strategy,
                "selector": {"matchLabels": self.labels()},
                "template": {"metadata": {"labels": self.labels()}, "spec": pod},
            },
        })
    }

    #[cfg(feature = "webhooks")]
    pub fn service(&self, webhook_port: u16) -> Value {
        let port = json!({"name": "webhooks", "port": SERVICE_PORT, "targetPort": webhook_port});
        json!({
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": self.metadata(),
            "spec": {"selector": self.labels(), "ports": [port]},
        })
    }

    fn container(&self) -> Value {
        let mut container = json!({
            "name": "operator",
            "image": self.image,
            "args": self.args,
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
            "securityContext": {
                "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]},
            },
        });
        if let Some(port) = self.probe_port {
            let probe = |path| json!({"httpGet": {"path": path, "port": port}});
            container["ports"] = json!([{"name": "http", "containerPort": port}]);
            container["livenessProbe"] = probe("/healthz");
            container["readinessProbe"] = probe(self.readiness_path);
        }
        // Without an election no other pod could answer, so to wait would only delay the next.
        if self.has_service && self.elects {
            container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": DRAIN_SECONDS}}});
        }
        container
    }

    fn metadata(&self) -> Value {
        let Key { namespace, name } = self.key;
        json!({"namespace": namespace, "name": name, "labels": self.labels()})
    }

    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": self.key.name})
    }
}
