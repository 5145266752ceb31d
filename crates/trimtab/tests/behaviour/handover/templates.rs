//! Templates on which an encoder or a hash is likely to differ from upstream's.

use crate::support::*;

pub fn awkward() -> Vec<Value> {
    let probe = |handler: Value| handler.with(json!({"periodSeconds": 7}));
    let field = json!({"resource": "limits.cpu", "containerName": "app"});
    let claim =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "100Ti"}}});
    let selector =
        json!({"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["z", "b"]}]});
    let container = |fields: Value| {
        json!({"spec": {"containers": [
            json!({"name": "app", "image": "app:1"}).with(fields),
        ]}})
    };
    let limits = |amounts: &[&str]| {
        let limits = amounts
            .iter()
            .enumerate()
            .map(|(at, amount)| (format!("r{at}.kubernetes.io/x"), json!(amount)));
        container(json!({"resources": {"limits": Value::from_iter(limits)}}))
    };
    vec![
        json!({}),
        json!({"metadata": {
            "name": "named",
            "finalizers": ["example.com/b"],
            "labels": {"Z": "", "a.b/c": "d"},
            "annotations": {"x": "<é>&\u{2028}\u{8}\u{7f}\"\\ %d\n😀", "creationTimestamp": ""},
        }}),
        container(json!({
            "command": ["sh", "-c", "a && b > c", ""],
            "env": [
                {"name": "EMPTY"},
                {"name": "CPU", "valueFrom": {"resourceFieldRef": field}},
                {
                    "name": "KEY",
                    "valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": false}},
                },
            ],
            "ports": [{"name": "http", "containerPort": 80}],
            "livenessProbe": probe(json!({"httpGet": {
                "port": "http",
                "httpHeaders": [{"name": "a", "value": ""}],
            }})),
            "readinessProbe": probe(json!({"tcpSocket": {"port": 80}})),
            "startupProbe": probe(json!({"grpc": {"port": 81}})),
            "lifecycle": {"preStop": {"sleep": {"seconds": 3}}},
            "securityContext": {"capabilities": {}, "runAsUser": 0, "privileged": false},
            "resources": {
                "requests": {"cpu": "0.1", "memory": "1.5Gi"},
                "limits": {"cpu": 2, "memory": "2147483648"},
            },
        })),
        limits(&[
            "0", "1", "1000", "1500m", "1e3", "12e6", "8Gi", "1Gi", "24Mi", "1023Ki", "1Ti",
            "100Ti", "3Pi", "7Ei", "5E",
        ]),
        limits(&[
            "9223372036854775807",
            "123456789012345678",
            "1234567890123456789m",
            "123456789012Ki",
            "1001",
            "0.5",
        ]),
        json!({"spec": {
            "volumes": [
                {"name": "a", "emptyDir": {}},
                {"name": "b", "emptyDir": {"medium": "Memory", "sizeLimit": "64Mi"}},
                {"name": "c", "ephemeral": {"volumeClaimTemplate": {"spec": claim}}},
                {
                    "name": "d",
                    "projected": {"sources": [
                        {"configMap": {"name": "m"}},
                        {"serviceAccountToken": {"path": "t"}},
                    ]},
                },
                {
                    "name": "e",
                    "downwardAPI": {"items": [{
                        "path": "p",
                        "resourceFieldRef": field.with(json!({"divisor": "1m"})),
                    }]},
                },
                {"name": "f", "hostPath": {"path": "/"}},
            ],
            "affinity": {"podAntiAffinity": {
                "preferredDuringSchedulingIgnoredDuringExecution": [{
                    "weight": 1,
                    "podAffinityTerm": {
                        "topologyKey": "zone",
                        "labelSelector": selector,
                        "namespaceSelector": {},
                    },
                }],
            }},
            "tolerations": [{
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 9_007_199_254_740_993_i64,
            }],
            "securityContext": {"supplementalGroups": [3, 1]},
            "serviceAccountName": "default",
            "automountServiceAccountToken": false,
            "initContainers": [{"name": "side", "image": "side", "restartPolicy": "Always"}],
        }}),
    ]
}
