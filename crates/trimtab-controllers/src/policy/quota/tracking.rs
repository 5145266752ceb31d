//! Keeps the sums of a large namespace's pods from one count to the next, once for all its quotas.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use trimtab_api::{Str, collections::HashMap};
use trimtab_runtime::cache::{Index, Tracker};

use super::pod_sums::PodSums;
use crate::views::{pod::Pod, pod_resources::Accounting};

/// The namespaces whose sums are kept.
#[derive(Default)]
pub struct TrackedNamespaces(Mutex<HashMap<Str, Weak<Mutex<Tracked>>>>);

/// A quota's hold on the sums of its namespace. They go with the last.
#[derive(Debug)]
pub struct SharedSums(Arc<Mutex<Tracked>>);

#[derive(Debug)]
struct Tracked {
    sums: Arc<PodSums>,
    changes: Tracker<Pod>,
}

impl TrackedNamespaces {
    /// Only the first quota of a namespace has its pods summed.
    pub fn share(
        &self,
        namespace: &Str,
        pods: &Index<Pod, Str>,
        accounting: Accounting,
    ) -> SharedSums {
        let mut namespaces = self.0.lock();
        if let Some(tracked) = namespaces.get(namespace).and_then(Weak::upgrade) {
            return SharedSums(tracked);
        }
        // Only before the map would grow, so that this takes constant time on average.
        if namespaces.len() == namespaces.capacity() {
            namespaces.retain(|_, tracked| tracked.strong_count() > 0);
        }
        let (found, changes) = pods.track(namespace);
        let sums = Arc::new(PodSums::of(&found, accounting));
        let tracked = Arc::new(Mutex::new(Tracked { sums, changes }));
        namespaces.insert(namespace.clone(), Arc::downgrade(&tracked));
        SharedSums(tracked)
    }
}

impl SharedSums {
    /// The sums of what the cache holds now.
    pub fn catch_up(&self) -> Arc<PodSums> {
        let mut tracked = self.0.lock();
        let changes = tracked.changes.take();
        if !changes.is_empty() {
            Arc::make_mut(&mut tracked.sums).apply(&changes);
        }
        tracked.sums.clone()
    }
}

impl PartialEq for SharedSums {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
