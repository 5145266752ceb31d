//! The quotas on pods whose usage may have changed since they were last counted.
//!
//! Admission charges a quota for a create that may yet fail. Upstream corrects that when any pod of
//! the namespace goes. So a pod that goes has these quotas counted too, even if it is not theirs.

use std::sync::Arc;

use parking_lot::Mutex;
use trimtab_api::{
    Key, Str,
    collections::{HashMap, HashSet},
};

/// Their names, by namespace.
#[derive(Clone, Default)]
pub struct Unconfirmed(Arc<Mutex<HashMap<Str, HashSet<Str>>>>);

impl Unconfirmed {
    pub fn insert(&self, quota: Key) {
        let mut namespaces = self.0.lock();
        let names = namespaces.entry(quota.namespace).or_default();
        names.insert(quota.name);
    }

    pub fn remove(&self, quota: &Key) {
        let mut namespaces = self.0.lock();
        if let Some(names) = namespaces.get_mut(&quota.namespace) {
            names.remove(&quota.name);
            if names.is_empty() {
                namespaces.remove(&quota.namespace);
            }
        }
    }

    pub fn clear(&self) {
        self.0.lock().clear();
    }

    pub fn in_namespace(&self, namespace: &Str) -> Vec<Key> {
        let namespaces = self.0.lock();
        let names = namespaces.get(namespace).into_iter().flatten();
        names.map(|name| Key::new(namespace, name)).collect()
    }
}
