//! What a view reads from a real server's protobuf is what that server's JSON has.

use trimtab_api::{
    reader::{Decoder, Node},
    schema::Message,
};
use trimtab_runtime::{
    Kind,
    api::{DecodeError, Raw},
    client::Query,
    view::{Format, View},
};

use super::objects::{object, workload};
use crate::support::*;

/// Objects with inlined structs, zeros, times, quantities, bytes and ports of both forms.
fn varied_objects() -> Vec<Value> {
    let ports = json!([{"name": "a", "port": 1, "targetPort": "http"}, {"name": "b", "port": 2}]);
    let service = json!({"ports": ports, "selector": {"app": "Deployment"}});
    let backend = json!({"service": {"name": "web", "port": {"number": 1}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    let lease = json!({"renewTime": "2024-01-01T00:00:00.120000Z", "leaseTransitions": 0});
    let policy = json!({"podSelector": {}, "ingress": [{}]});
    vec![
        workload("Deployment", json!({"replicas": 1})),
        workload("DaemonSet", json!({"revisionHistoryLimit": 0})),
        object("v1", "Secret", json!({"data": {"a": "/wA=", "empty": ""}})),
        object(
            "v1",
            "ConfigMap",
            json!({"data": {"a": ""}, "immutable": false}),
        ),
        object("v1", "Service", json!({"spec": service})),
        object("coordination.k8s.io/v1", "Lease", json!({"spec": lease})),
        object(
            "policy/v1",
            "PodDisruptionBudget",
            json!({"spec": {"minAvailable": 0}}),
        ),
        object("rbac.authorization.k8s.io/v1", "Role", json!({})),
        object(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            json!({"spec": policy}),
        ),
        object(
            "networking.k8s.io/v1",
            "Ingress",
            json!({"spec": {"rules": [{"http": {"paths": paths}}]}}),
        ),
    ]
}

/// An object as the server encoded it.
struct Encoded(Vec<u8>);

impl View for Encoded {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self(object.protobuf()?.into()))
    }
}

#[test]
fn protobuf_reads_as_the_servers_json() {
    const KINDS: &str = "v1 Pod pods, v1 Secret secrets, v1 ConfigMap configmaps, \
        v1 Service services, v1 Endpoints endpoints, v1 Event events, v1 Node nodes, \
        v1 Namespace namespaces, v1 ServiceAccount serviceaccounts, \
        apps/v1 Deployment deployments, apps/v1 ReplicaSet replicasets, \
        apps/v1 DaemonSet daemonsets, apps/v1 ControllerRevision controllerrevisions, \
        coordination.k8s.io/v1 Lease leases, discovery.k8s.io/v1 EndpointSlice endpointslices, \
        events.k8s.io/v1 Event events, flowcontrol.apiserver.k8s.io/v1 FlowSchema flowschemas, \
        networking.k8s.io/v1 Ingress ingresses, \
        networking.k8s.io/v1 NetworkPolicy networkpolicies, \
        policy/v1 PodDisruptionBudget poddisruptionbudgets, \
        rbac.authorization.k8s.io/v1 Role roles, \
        rbac.authorization.k8s.io/v1 ClusterRole clusterroles, \
        rbac.authorization.k8s.io/v1 ClusterRoleBinding clusterrolebindings, \
        scheduling.k8s.io/v1 PriorityClass priorityclasses";
    test(async |t| {
        for object in varied_objects() {
            t.apply(object).await;
        }
        t.wait("deployment/web", |it| it["status"]["readyReplicas"] == 1)
            .await;
        let client = t.manager().await.cluster().client("reader");
        let mut wrong = Vec::new();
        for row in KINDS.split(", ") {
            let words: Vec<_> = row.split(' ').collect();
            let kind = Kind::cluster(words[0], words[1], words[2]);
            let message = Message::of(words[0], words[1]).unwrap();
            // An object may change between the two lists.
            let pairs = || async {
                let direct = client.direct();
                let encoded = direct.list_of::<Encoded>(&kind, &Query::all()).await?;
                let json = direct.list_of::<AsSent>(&kind, &Query::all()).await?;
                let pairs = encoded.iter().filter_map(|encoded| {
                    let json = json.iter().find(|it| it.meta == encoded.meta)?;
                    let node = Node::protobuf(message, &encoded.0);
                    let read: Value = Decoder::default().decode(&node).unwrap();
                    Some((read, json.0.clone()))
                });
                Ok::<Vec<_>, Error>(pairs.collect())
            };
            let pairs = eventually(row).until(pairs, |it| !it.is_empty()).await;
            let different = pairs.into_iter().find(|(read, json)| read != json);
            wrong.extend(different.map(|(read, json)| format!("{row}:\n{read}\n{json}")));
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    });
}

/// An object's JSON, managed fields included.
struct AsSent(Value);

impl View for AsSent {
    const FORMAT: Format = Format::Json;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self(serde_json::from_slice(object.json()?)?))
    }
}
