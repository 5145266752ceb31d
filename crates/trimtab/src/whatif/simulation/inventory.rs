//! The copy's objects in the controllers' compact views, by namespace.

use std::collections::BTreeMap;

use serde_json::Value;
use trimtab_api::{Raw, schema::Message};
use trimtab_controllers::views::{
    pod::Pod, resource_quota::Quota, service::Service, volume_claim::VolumeClaim,
};
use trimtab_runtime::view::{Object, Ref, Typed};

/// Each by name.
#[derive(Default)]
pub struct Contents {
    pub pods: BTreeMap<String, Ref<Pod>>,
    pub claims: BTreeMap<String, Ref<VolumeClaim>>,
    pub services: BTreeMap<String, Ref<Service>>,
    pub quotas: BTreeMap<String, Ref<Quota>>,
    pub limit_ranges: BTreeMap<String, Value>,
    /// How many objects there are of each resource, such as `deployments.apps`.
    pub counts: BTreeMap<String, i64>,
}

pub type Inventory = BTreeMap<String, Contents>;

pub fn view<V: Typed>(object: &Value) -> Option<Ref<V>> {
    let kind = V::kind();
    let encoded = Message::of(kind.api_version(), kind.name())?.encode(object);
    Object::decode(Raw::Protobuf(&encoded)).ok()
}

/// Stores or removes an entry, and gives back the one that was there.
pub fn put<T>(all: &mut BTreeMap<String, T>, name: &str, new: Option<T>) -> Option<T> {
    match new {
        Some(new) => all.insert(name.into(), new),
        None => all.remove(name),
    }
}
