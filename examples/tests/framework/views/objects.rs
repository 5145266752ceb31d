//! Objects for the tests of views. Each is named `web`.

use serde_json::{Value, json};

pub fn object(api_version: &str, kind: &str, mut rest: Value) -> Value {
    rest["apiVersion"] = api_version.into();
    rest["kind"] = kind.into();
    rest["metadata"] = json!({"name": "web", "annotations": {"empty": "", "odd": "<é\u{2028}>"}});
    rest
}

pub fn workload(kind: &str, mut spec: Value) -> Value {
    let container = json!({
        "name": "app",
        "image": "app:1",
        "envFrom": [{"configMapRef": {"name": "web", "optional": false}}],
        "resources": {"requests": {"cpu": "0.1", "memory": "1024Mi"}},
        "livenessProbe": {"httpGet": {"port": "http"}},
        "readinessProbe": {"tcpSocket": {"port": 80}, "initialDelaySeconds": 0},
    });
    let volumes =
        json!([{"name": "a", "emptyDir": {}}, {"name": "b", "secret": {"secretName": "web"}}]);
    spec["selector"] = json!({"matchLabels": {"app": kind}});
    spec["template"] = json!({
        "metadata": {"labels": {"app": kind}},
        "spec": {"containers": [container], "volumes": volumes},
    });
    object("apps/v1", kind, json!({"spec": spec}))
}
