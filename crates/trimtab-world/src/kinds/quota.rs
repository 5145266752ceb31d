//! Quota admission: a new object is charged to each quota of its namespace, or refused.
//!
//! The server only ever raises a quota's usage. Lowering it is the quota controller's job.

use std::collections::BTreeMap;

use serde_json::Value;
use trimtab_api::quantity::{Format, Quantity};

use crate::{
    Error, Object, Result,
    json::{entries, items, text},
    resources::Resource,
    store::Store,
};

/// These are also counted under their bare names.
const COUNTED: [&str; 7] = [
    "configmaps",
    "persistentvolumeclaims",
    "pods",
    "replicationcontrollers",
    "resourcequotas",
    "secrets",
    "services",
];

/// Each name in a quota, and where a container states that amount.
const COMPUTE: [(&str, &str); 6] = [
    ("cpu", "/resources/requests/cpu"),
    ("limits.cpu", "/resources/limits/cpu"),
    ("limits.memory", "/resources/limits/memory"),
    ("memory", "/resources/requests/memory"),
    ("requests.cpu", "/resources/requests/cpu"),
    ("requests.memory", "/resources/requests/memory"),
];
const STORAGE: &str = "requests.storage";

type Usage = BTreeMap<String, Quantity>;

pub fn check_is_modelled(spec: &Value) -> Result<()> {
    if !spec["scopes"].is_null() || !spec["scopeSelector"].is_null() {
        return Err(Error::not_modelled("the scopes of a quota"));
    }
    let is_modelled = |name: &str| {
        name.starts_with("count/")
            || name == STORAGE
            || COUNTED.contains(&name)
            || COMPUTE.iter().any(|(known, _)| *known == name)
    };
    match entries(&spec["hard"]).find(|(name, _)| !is_modelled(name)) {
        Some((name, _)) => Err(Error::not_modelled(format!("a quota of {name}"))),
        None => Ok(()),
    }
}

/// The quotas that a new object counts against, each with that object added to its usage.
pub fn charge(resource: &Resource, object: &Object, store: &Store) -> Result<Vec<Value>> {
    if !resource.kind.is_namespaced() || matches!(resource.rules(), "" | "events") {
        return Ok(Vec::new());
    }
    let mut charged = Vec::new();
    for quota in store.all("resourcequotas", object.namespace()) {
        let wanted = usage(resource, object, quota)?;
        if !wanted.is_empty() {
            let raised = add(quota, &wanted);
            charged.push(
                raised.map_err(|cause| Error::forbidden(&resource.kind, object.name(), cause))?,
            );
        }
    }
    Ok(charged)
}

fn amount(value: &Value) -> Option<Quantity> {
    value.as_str()?.parse().ok()
}

/// What an object takes of the things that this quota limits.
fn usage(resource: &Resource, object: &Object, quota: &Object) -> Result<Usage> {
    let is_limited = |name: &str| !quota["status"]["hard"][name].is_null();
    let one = Quantity::new(1, Format::DecimalSi);
    let mut usage = Usage::from([(format!("count/{}", resource.id), one)]);
    if COUNTED.contains(&resource.id.as_str()) {
        usage.insert(resource.id.clone(), one);
    }
    if resource.id == "persistentvolumeclaims" {
        let size = amount(&object["spec"]["resources"]["requests"]["storage"]);
        usage.insert(STORAGE.into(), size.unwrap_or(Quantity::ZERO));
    }
    if resource.id == "pods" {
        let mut unstated = Vec::new();
        for (name, pointer) in COMPUTE.into_iter().filter(|(name, _)| is_limited(name)) {
            let spec = &object["spec"];
            if ["initContainers", "overhead", "resources"]
                .iter()
                .any(|it| !spec[it].is_null())
            {
                return Err(Error::not_modelled(format!(
                    "the {name} of a pod with init containers, overhead or resources of its own"
                )));
            }
            let containers = items(&spec["containers"]);
            let silent = containers.iter().filter(|it| it.pointer(pointer).is_none());
            let silent: Vec<_> = silent.map(|it| text(&it["name"])).collect();
            if !silent.is_empty() {
                unstated.push(format!("{name} for: {}", silent.join(",")));
            }
            let amounts = containers
                .iter()
                .filter_map(|it| amount(it.pointer(pointer)?));
            usage.insert(name.into(), amounts.sum());
        }
        if !unstated.is_empty() {
            let cause = format!(
                "failed quota: {}: must specify {}",
                quota.name(),
                unstated.join("; ")
            );
            return Err(Error::forbidden(&resource.kind, object.name(), cause));
        }
    }
    usage.retain(|name, _| is_limited(name));
    Ok(usage)
}

fn add(quota: &Object, wanted: &Usage) -> Result<Value, String> {
    let name = quota.name();
    let used = |of: &str| amount(&quota["status"]["used"][of]);
    let hard = |of: &str| amount(&quota["status"]["hard"][of]);
    let mut raised = Value::clone(quota);
    let mut exceeded = Vec::new();
    for (of, amount) in wanted {
        let Some(used) = used(of) else {
            let all: Vec<_> = wanted.keys().map(String::as_str).collect();
            return Err(format!(
                "status unknown for quota: {name}, resources: {}",
                all.join(",")
            ));
        };
        let total = used + *amount;
        if Some(total) > hard(of) {
            exceeded.push(of);
        }
        raised["status"]["used"][of] = total.to_string().into();
    }
    if exceeded.is_empty() {
        return Ok(raised);
    }
    let list = |amount: &dyn Fn(&str) -> Option<Quantity>| {
        let pairs = exceeded
            .iter()
            .filter_map(|of| Some(format!("{of}={}", amount(of)?)));
        pairs.collect::<Vec<_>>().join(",")
    };
    let requested = list(&|of| wanted.get(of).copied());
    Err(format!(
        "exceeded quota: {name}, requested: {requested}, used: {}, limited: {}",
        list(&used),
        list(&hard)
    ))
}
