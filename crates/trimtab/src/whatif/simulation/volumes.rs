//! What a pod's claims ask of its node.

use std::{collections::HashMap, sync::Arc};

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_api::{Key, Selector, quantity::Quantity};
use trimtab_controllers::views::{
    pod::Pod,
    volume_claim::{BOUND_BY_CONTROLLER, SELECTED_NODE},
};
use trimtab_runtime::view::Ref;
use trimtab_world::{Object, Server, nodes::Node};

use super::{drivers::class_name, loading::path_of};
use crate::{
    json::{items, text},
    whatif::{
        kinds::{CLAIM, CLASS, VOLUME},
        objects,
    },
};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// The claims, volumes and classes at one moment.
pub struct Storage {
    claims: HashMap<Key, Arc<Object>>,
    volumes: HashMap<Key, Arc<Object>>,
    classes: HashMap<Key, Arc<Object>>,
    /// The volumes that no claim has, the smallest first.
    free: Vec<Arc<Object>>,
}

pub enum Demand {
    Bound {
        claim: Arc<Object>,
        volume: Arc<Object>,
    },
    /// Its class waits for the first pod.
    Late {
        claim: Arc<Object>,
        class: Arc<Object>,
    },
}

fn size(amounts: &Value) -> Quantity {
    text(amounts, "/storage").parse().unwrap_or_default()
}

impl Storage {
    pub fn read(server: &Server) -> Self {
        let by_key = |resource: String| -> HashMap<_, _> {
            let all = server.objects(&resource).into_iter();
            all.map(|it| (Key::new(it.namespace(), it.name()), it))
                .collect()
        };
        let mut free = server.objects(&VOLUME.to_string());
        free.retain(|it| it["spec"]["claimRef"].is_null() && !it.is_deleting());
        free.sort_by_cached_key(|it| size(&it["spec"]["capacity"]));
        Self {
            claims: by_key(CLAIM.to_string()),
            volumes: by_key(VOLUME.to_string()),
            classes: by_key(CLASS.to_string()),
            free,
        }
    }

    /// The error says why no node will do, in the scheduler's words.
    pub fn demands(&self, pod: &Ref<Pod>) -> Result<Vec<Demand>, String> {
        let keys = pod.volumes().iter().filter_map(|it| it.claim(&pod.meta));
        keys.map(|key| self.demand(&key)).collect()
    }

    fn demand(&self, key: &Key) -> Result<Demand, String> {
        let name = key.name.as_str();
        let claim = self.claims.get(key).cloned();
        let claim = claim.ok_or_else(|| format!("persistentvolumeclaim {name:?} not found"))?;
        if claim.is_deleting() {
            return Err(format!("persistentvolumeclaim {name:?} is being deleted"));
        }
        let volume = self
            .volumes
            .get(&Key::cluster(text(&claim, "/spec/volumeName")));
        if let Some(volume) = volume.filter(|_| claim["status"]["phase"] == "Bound") {
            return Ok(Demand::Bound {
                claim,
                volume: volume.clone(),
            });
        }
        match self.classes.get(&Key::cluster(class_name(&claim))) {
            Some(class)
                if class["volumeBindingMode"] == "WaitForFirstConsumer"
                    && claim["spec"]["volumeName"].is_null() =>
            {
                Ok(Demand::Late {
                    claim,
                    class: class.clone(),
                })
            }
            _ => Err("pod has unbound immediate PersistentVolumeClaims".into()),
        }
    }

    pub fn objection(&self, demands: &[Demand], node: &Node) -> Option<&'static str> {
        let mut taken = Vec::new();
        demands.iter().find_map(|demand| match demand {
            Demand::Bound { volume, .. } => {
                (!is_reachable(volume, node)).then_some("node(s) had volume node affinity conflict")
            }
            Demand::Late { claim, class } => {
                let volume = self.free_volume(claim, node, &taken);
                taken.extend(volume.map(|it| it.name()));
                let is_served = volume.is_some() || can_provision(class, claim, node);
                (!is_served).then_some("node(s) didn't find available persistent volumes to bind")
            }
        })
    }

    /// Gives each claim that waited a volume on this node, or asks its provisioner for one.
    pub fn reserve(&mut self, server: &Server, demands: &[Demand], node: &Node) -> Result<()> {
        for demand in demands {
            let Demand::Late { claim, .. } = demand else {
                continue;
            };
            let Some(volume) = self.free_volume(claim, node, &[]).cloned() else {
                let patch = json!({"metadata": {"annotations": {SELECTED_NODE: node.name()}}});
                server.patch(&path_of(&CLAIM, claim), &patch)?;
                continue;
            };
            let reference =
                json!({"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()});
            let patch = json!({
                "metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}},
                "spec": {"claimRef": reference},
            });
            server.patch(&path_of(&VOLUME, &volume), &patch)?;
            self.free.retain(|it| it.name() != volume.name());
        }
        Ok(())
    }

    fn free_volume(&self, claim: &Value, node: &Node, taken: &[&str]) -> Option<&Arc<Object>> {
        let wanted = &claim["spec"];
        let selector: Selector = objects::selector(claim).unwrap_or_default();
        self.free.iter().find(|volume| {
            let modes = items(volume, "/spec/accessModes");
            class_name(volume) == class_name(claim)
                && !taken.contains(&volume.name())
                && size(&volume["spec"]["capacity"]) >= size(&wanted["resources"]["requests"])
                && volume["spec"]["volumeMode"] == wanted["volumeMode"]
                && items(wanted, "/accessModes")
                    .iter()
                    .all(|it| modes.contains(it))
                && selector.matches(&objects::labels(volume))
                && is_reachable(volume, node)
        })
    }
}

fn is_reachable(volume: &Value, node: &Node) -> bool {
    node.is_selected_by(&volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"])
}

fn can_provision(class: &Value, claim: &Value, node: &Node) -> bool {
    let as_term = |topology: &Value| {
        let rules = items(topology, "/matchLabelExpressions").iter();
        let rules =
            rules.map(|it| json!({"key": it["key"], "operator": "In", "values": it["values"]}));
        json!({"matchExpressions": Value::from_iter(rules)})
    };
    let allowed = class["allowedTopologies"].as_array();
    let terms = allowed.map_or(Value::Null, |all| all.iter().map(as_term).collect());
    let chosen = claim["metadata"]["annotations"][SELECTED_NODE].as_str();
    class["provisioner"] != NO_PROVISIONER
        && node.is_selected_by(&terms)
        && chosen.is_none_or(|name| name == node.name())
}
