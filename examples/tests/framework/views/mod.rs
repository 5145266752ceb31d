//! Views that name their fields.

mod encodings;
mod heap;
mod objects;

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::{Deployment, ReplicaSet, StatefulSet},
    core::v1::{Pod, Probe},
};
use kube::{CustomResource, CustomResourceExt};
use serde::{Deserialize, Serialize};
use trimtab_runtime::{
    Config, Kind,
    api::{List, Str, quantity::Quantity},
    client::Query,
    handler, impl_view, predicate,
};

use self::objects::{object, workload};
use crate::support::*;

#[derive(Debug, Deserialize)]
struct InSpec<T> {
    spec: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    node_name: Str,
    containers: Vec<Container>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    liveness_probe: Option<Probe>,
    resources: Resources,
}

#[derive(Deserialize)]
struct Resources {
    requests: BTreeMap<Str, Quantity>,
}

#[derive(Deserialize)]
struct Replicas {
    replicas: i32,
    paused: bool,
}

type PodView = InSpec<PodSpec>;
type Scaled = InSpec<Replicas>;
impl_view!(PodView, of = Pod);
impl_view!(Scaled, of = Deployment);

#[derive(Deserialize)]
struct Child {}

impl_view!(Child, of = ReplicaSet);

#[test]
fn a_view_serves_wherever_a_kind_does() {
    test(async |t| {
        let log = Log::default();
        let mut manager = t.manager().await;
        let client = manager.cluster().client("reader");
        let pods = manager.cluster().cache().informer::<PodView>();
        let by_node = pods.index(|pod| [pod.spec.node_name.clone()]);
        let named = |_: &trimtab_runtime::view::Object<PodView>| [Key::cluster("a pod")];
        let controller = manager.controller("views").for_(kind::<Scaled>());
        let controller = controller.watches(&pods, handler::map(named));
        controller.reconcile(log.reconciler());
        let owners = Log::default();
        let silent = kind::<Scaled>().when(predicate::from_fn(|_| false));
        let owner = manager.controller("owner").for_(silent);
        owner.owns(kind::<Child>()).reconcile(owners.reconciler());
        let _running = Running::manager(manager);

        t.apply(workload("Deployment", json!({"replicas": 1})))
            .await;
        log.wait("web", 1).await;
        log.wait("a pod", 1).await;
        owners.wait("web", 1).await;
        let nodes = || {
            pods.all()
                .iter()
                .map(|it| it.spec.node_name.clone())
                .collect()
        };
        let is_bound = |nodes: &Vec<Str>| nodes.iter().any(|it| !it.is_empty());
        let nodes = until("the pod is bound", nodes, is_bound).await;
        let pod = by_node.get(&nodes[0]).remove(0);
        let listed = client
            .list::<PodView>(&Query::namespace(&t.namespace))
            .await;
        assert_eq!(listed.unwrap().len(), 1);
        let whole = client.direct().get::<Pod>(&pod.meta.key()).await;
        let whole = whole.unwrap().unwrap().spec.clone().unwrap();
        let container = &pod.spec.containers[0];
        assert_eq!(container.liveness_probe, whole.containers[0].liveness_probe);
        assert_eq!(container.resources.requests["memory"].to_string(), "1Gi");

        let patch = kube::api::Patch::Merge(json!({"spec": {"replicas": 0, "paused": true}}));
        client.patch::<Scaled>(&t.key("web"), &patch).await.unwrap();
        let scaled = client.get::<Scaled>(&t.key("web")).await.unwrap().unwrap();
        assert_eq!((scaled.spec.replicas, scaled.spec.paused), (0, true));
        let stored = t.get("deployment/web").await.unwrap();
        assert_eq!(
            stored["spec"]["template"]["spec"]["volumes"][1]["name"],
            "b"
        );

        client.delete(&scaled).await.unwrap();
        assert!(client.get::<Scaled>(&t.key("web")).await.unwrap().is_none());
    });
}

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(
    group = "views.example.com",
    version = "v1",
    kind = "Gizmo",
    namespaced
)]
struct GizmoSpec {
    size: Option<i32>,
    parts: Vec<String>,
}

const GIZMO: Kind = Kind::namespaced("views.example.com/v1", "Gizmo", "gizmos");

#[derive(Deserialize)]
struct Parts {
    size: i32,
    parts: List<Str>,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "it is refused")]
struct Misspelled {
    sise: i32,
}

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "it is refused")]
struct OfType(InSpec<Misspelled>);

#[derive(Debug, Deserialize)]
#[expect(dead_code, reason = "it is refused")]
struct OfPod(InSpec<Misspelled>);

impl_view!(InSpec<Parts>, kind = GIZMO);
impl_view!(InSpec<Misspelled>, kind = GIZMO);
impl_view!(OfType, of = Gizmo);
impl_view!(OfPod, of = Pod);

/// A manager whose user may do nothing but list and watch gizmos and pods in the test's namespace.
async fn manager_with_few_rights(t: &Test) -> Manager {
    let rule = json!({
        "apiGroups": ["", "views.example.com"],
        "resources": ["pods", "gizmos"],
        "verbs": ["list", "watch"],
    });
    let binding = json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "web"},
        "subjects": [{"kind": "User", "name": "viewer"}],
    });
    let rbac = "rbac.authorization.k8s.io/v1";
    t.apply(object(rbac, "Role", json!({"rules": [rule]})))
        .await;
    t.apply(object(rbac, "RoleBinding", binding)).await;
    let kubeconfig = t.plane.kubeconfig_for("viewer", &[]).unwrap();
    let config = Config::from_kubeconfig(&kubeconfig).await.unwrap();
    Manager::new(config, t.options()).unwrap()
}

async fn failure_at_start<V: Typed>(t: &Test) -> String {
    let mut manager = manager_with_few_rights(t).await;
    let log = Log::default();
    let controller = manager.controller("reader").for_(kind::<V>());
    controller.reconcile(log.reconciler());
    let result = manager.run_until(log.wait("web", 1)).await;
    result.unwrap_err().to_string()
}

#[test]
fn names_are_checked_against_the_servers_schema_without_a_right_to_it() {
    test(async |t| {
        t.plane.install_crd(&Gizmo::crd()).await.unwrap();
        t.apply(object(
            GIZMO.api_version(),
            "Gizmo",
            json!({"spec": {"parts": ["a"]}}),
        ))
        .await;

        let manager = manager_with_few_rights(&t).await;
        let gizmos = manager.cluster().cache().informer::<InSpec<Parts>>();
        let _running = Running::manager(manager);
        until("the cache has the gizmo", || gizmos.len(), |it| *it == 1).await;
        let gizmo = gizmos.get(&t.key("web")).unwrap();
        assert_eq!((gizmo.spec.size, gizmo.spec.parts[0].as_str()), (0, "a"));

        let (by_server, by_type, of_pod) = tokio::join!(
            failure_at_start::<InSpec<Misspelled>>(&t),
            failure_at_start::<OfType>(&t),
            failure_at_start::<OfPod>(&t),
        );
        let mistake = "does not fit gizmos.views.example.com: spec.sise does not exist: \
            spec has parts, size";
        assert!(by_server.ends_with(mistake), "{by_server}");
        assert!(by_type.ends_with(mistake), "{by_type}");
        let mistake = "spec.sise does not exist: spec has activeDeadlineSeconds, affinity";
        assert!(of_pod.contains(mistake), "{of_pod}");
    });
}

/// A claim template's `kind` is in the server's schema and JSON, but not in protobuf. To a view
/// that is the same as a field of a later release.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Templates {
    volume_claim_templates: Vec<Template>,
    template: k8s_openapi::api::core::v1::PodTemplateSpec,
}

#[derive(Deserialize)]
struct Template {
    kind: Str,
}

impl_view!(InSpec<Templates>, of = StatefulSet);

#[test]
fn a_field_that_only_the_server_knows_is_read_from_json() {
    test(async |t| {
        let claim =
            json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}});
        let claims = json!([{"metadata": {"name": "data"}, "spec": claim}]);
        let spec = json!({"replicas": 0, "volumeClaimTemplates": claims});
        let stored = t.apply(workload("StatefulSet", spec)).await;

        let client = t.manager().await.cluster().client("reader");
        let set = client
            .direct()
            .get::<InSpec<Templates>>(&t.key("web"))
            .await;
        let set = set.unwrap().unwrap();

        assert_eq!(
            set.spec.volume_claim_templates[0].kind,
            "PersistentVolumeClaim"
        );
        assert_eq!(
            json!(set.spec.template.spec),
            stored["spec"]["template"]["spec"]
        );
    });
}
