//! The admission plugins that are on by default, apart from [quota](super::quota).

use serde_json::{Value, json};
use trimtab_api::Kind;

use super::random_suffix;
use crate::{
    Error, Result,
    json::{items, push, set_default, text},
    resources::Resource,
    store::Store,
};

const NOT_READY: &str = "node.kubernetes.io/not-ready";
const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
const TOKEN_PATH: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";

/// Rules for new objects that the server cannot know, as when it holds only a part of a cluster.
/// See [`Server::set_admission`](crate::Server::set_admission). Neither method may call back.
pub trait Admission: Send + 'static {
    /// Changes or refuses an object. It may have no name yet.
    fn admit(&mut self, kind: &Kind, object: &mut Value) -> Result<()>;

    /// Has the last word, on the object as it would be stored. This is the place for quotas.
    fn confirm(&mut self, kind: &Kind, object: &Value) -> Result<()>;
}

/// How a refusal names an object that may have no name yet.
pub fn label(object: &Value) -> &str {
    let metadata = &object["metadata"];
    metadata["name"]
        .as_str()
        .unwrap_or(text(&metadata["generateName"]))
}

/// Changes or refuses an object that is to be made.
pub fn admit(
    resource: &Resource,
    object: &mut Value,
    store: &Store,
    external: Option<&mut Box<dyn Admission>>,
) -> Result<()> {
    if resource.kind.is_namespaced() && !resource.is_permissive {
        require_active_namespace(resource, object, store)?;
    }
    match external {
        Some(external) => external.admit(&resource.kind, object)?,
        None if resource.rules() == "pods" => {
            add_service_account(resource, object, store)?;
            add_priority(resource, object)?;
        }
        None => {}
    }
    match resource.rules() {
        "pods" => add_default_tolerations(&mut object["spec"]),
        "nodes" => {
            let taint = json!({"key": NOT_READY, "effect": "NoSchedule"});
            add_once(&mut object["spec"]["taints"], taint);
        }
        "persistentvolumes" => {
            add_once(
                &mut object["metadata"]["finalizers"],
                json!("kubernetes.io/pv-protection"),
            );
        }
        "persistentvolumeclaims" => {
            add_once(
                &mut object["metadata"]["finalizers"],
                json!("kubernetes.io/pvc-protection"),
            );
            let newest_default = store
                .all("storageclasses.storage.k8s.io", "")
                .filter(|class| class["metadata"]["annotations"][DEFAULT_CLASS] == "true")
                .min_by_key(|class| {
                    std::cmp::Reverse(text(&class["metadata"]["creationTimestamp"]))
                });
            if let Some(class) = newest_default {
                set_default(&mut object["spec"]["storageClassName"], class.name());
            }
        }
        _ => {}
    }
    Ok(())
}

fn add_once(list: &mut Value, item: Value) {
    if !items(list).contains(&item) {
        push(list, item);
    }
}

fn require_active_namespace(resource: &Resource, object: &Value, store: &Store) -> Result<()> {
    let name = text(&object["metadata"]["namespace"]);
    let Some(namespace) = store.get("namespaces", "", name) else {
        let kind = Kind::cluster("v1", "Namespace", "namespaces");
        return Err(Error::not_found(&kind, name));
    };
    if namespace["status"]["phase"] != "Terminating" {
        return Ok(());
    }
    let cause =
        format!("unable to create new content in namespace {name} because it is being terminated");
    Err(
        Error::forbidden(&resource.kind, label(object), cause).with_cause(json!({
            "reason": "NamespaceTerminating",
            "message": format!("namespace {name} is being terminated"),
            "field": "metadata.namespace",
        })),
    )
}

fn add_service_account(resource: &Resource, pod: &mut Value, store: &Store) -> Result<()> {
    set_default(&mut pod["spec"]["serviceAccountName"], "default");
    let namespace = text(&pod["metadata"]["namespace"]);
    let name = text(&pod["spec"]["serviceAccountName"]);
    let Some(account) = store.get("serviceaccounts", namespace, name) else {
        let cause = format!(
            "error looking up service account {namespace}/{name}: serviceaccount {name:?} not found"
        );
        return Err(Error::forbidden(&resource.kind, label(pod), cause));
    };
    let spec = &mut pod["spec"];
    set_default(
        &mut spec["imagePullSecrets"],
        account["imagePullSecrets"].clone(),
    );
    let mounts = "automountServiceAccountToken";
    if spec[mounts].as_bool().or(account[mounts].as_bool()) != Some(false) {
        mount_token(spec);
    }
    Ok(())
}

fn mount_token(spec: &mut Value) {
    let name = format!("kube-api-access-{}", random_suffix());
    let mut is_mounted = false;
    for list in ["containers", "initContainers"] {
        for container in spec[list].as_array_mut().into_iter().flatten() {
            let mounts = &mut container["volumeMounts"];
            if !items(mounts)
                .iter()
                .any(|mount| mount["mountPath"] == TOKEN_PATH)
            {
                push(
                    mounts,
                    json!({"name": name, "readOnly": true, "mountPath": TOKEN_PATH}),
                );
                is_mounted = true;
            }
        }
    }
    if is_mounted {
        let namespace =
            json!({"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}});
        let sources = json!([
            {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
            {
                "configMap": {
                    "name": "kube-root-ca.crt",
                    "items": [{"key": "ca.crt", "path": "ca.crt"}],
                },
            },
            {"downwardAPI": {"items": [namespace]}},
        ]);
        push(
            &mut spec["volumes"],
            json!({"name": name, "projected": {"sources": sources}}),
        );
    }
}

/// This server has only the two classes that every cluster begins with.
fn add_priority(resource: &Resource, pod: &mut Value) -> Result<()> {
    pod["spec"]["priority"] = match text(&pod["spec"]["priorityClassName"]) {
        "" => 0.into(),
        "system-cluster-critical" => 2_000_000_000.into(),
        "system-node-critical" => 2_000_001_000.into(),
        name => {
            let cause = format!("no PriorityClass with name {name} was found");
            return Err(Error::forbidden(&resource.kind, label(pod), cause));
        }
    };
    set_default(&mut pod["spec"]["preemptionPolicy"], "PreemptLowerPriority");
    Ok(())
}

fn add_default_tolerations(spec: &mut Value) {
    for key in [NOT_READY, UNREACHABLE] {
        let covers = |toleration: &Value| {
            ["", key].contains(&text(&toleration["key"]))
                && ["", "NoExecute"].contains(&text(&toleration["effect"]))
        };
        if !items(&spec["tolerations"]).iter().any(covers) {
            let toleration = json!({
                "key": key,
                "operator": "Exists",
                "effect": "NoExecute",
                "tolerationSeconds": 300,
            });
            push(&mut spec["tolerations"], toleration);
        }
    }
}
