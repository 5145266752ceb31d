//! What is remembered of a large Service, so that a plan looks only at the pods that have changed.
//!
//! A listed pod becomes pending when it changes, or when its entry does, whoever wrote that. It
//! stays so until the cached Endpoints show what it needs. Nothing here depends on what became of a
//! write.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use trimtab_api::{DecodeError, Str, collections::HashMap};
use trimtab_runtime::view::Ref;

use super::publish::Backend;
use crate::{
    network::entries::{self, Entry, LIST},
    views::{
        endpoints::{Endpoints, Port},
        pod::Pod,
        service::Service,
    },
};

/// Fields of a subset.
pub const READY: u32 = 1;
pub const NOT_READY: u32 = 2;
/// The field of an address that refers to its pod.
pub const TARGET: u32 = 2;

pub struct Ledger {
    pub service: Ref<Service>,
    pub pods: HashMap<Str, Ref<Pod>>,
    pub endpoints: Option<Ref<Endpoints>>,
    /// How many pods offer each set of ports.
    port_sets: BTreeMap<Vec<Port>, usize>,
    /// How many entries refer to each pod's name.
    listed: HashMap<Str, usize>,
    pub pending: BTreeSet<Str>,
    /// The pods that have an address to offer and no entry, because they are new or over capacity.
    pub unlisted_ready: BTreeSet<Str>,
    pub unlisted_not_ready: BTreeSet<Str>,
}

impl Ledger {
    pub fn new(service: Ref<Service>) -> Self {
        Self {
            service,
            pods: HashMap::default(),
            endpoints: None,
            port_sets: BTreeMap::new(),
            listed: HashMap::default(),
            pending: BTreeSet::new(),
            unlisted_ready: BTreeSet::new(),
            unlisted_not_ready: BTreeSet::new(),
        }
    }

    pub fn backend(&self, pod: &str) -> Option<Backend> {
        Backend::of(&self.service, self.pods.get(pod)?)
    }

    /// The ports of the pods, if all offer the same.
    pub fn common_ports(&self) -> Option<&[Port]> {
        let (ports, _) = self.port_sets.first_key_value()?;
        (self.port_sets.len() == 1).then_some(ports)
    }

    pub fn has_address_of_no_pod(&self) -> bool {
        self.listed.contains_key(&Str::default())
    }

    pub fn is_listed_twice(&self, pod: &Str) -> bool {
        self.listed.get(pod).is_some_and(|entries| *entries > 1)
    }

    /// Notes the version of a pod that the Service selects, or that it selects none of that name.
    pub fn set_pod(&mut self, name: &Str, pod: Option<Ref<Pod>>) {
        if let Some(old) = self.backend(name)
            && let Some(pods) = self.port_sets.get_mut(&old.ports)
        {
            *pods -= 1;
            self.port_sets.retain(|_, pods| *pods > 0);
        }
        match pod {
            Some(pod) => self.pods.insert(name.clone(), pod),
            None => self.pods.remove(name),
        };
        if let Some(new) = self.backend(name) {
            *self.port_sets.entry(new.ports).or_default() += 1;
        }
        self.classify(name.clone());
    }

    /// Notes the version of the Service's Endpoints, or that there are none.
    pub fn set_endpoints(&mut self, endpoints: Option<Ref<Endpoints>>) {
        if self.endpoints.as_ref().map(Arc::as_ptr) == endpoints.as_ref().map(Arc::as_ptr) {
            return;
        }
        let encoded = |it: &Option<Ref<Endpoints>>| it.as_ref()?.encoded().ok();
        let old = encoded(&self.endpoints).unwrap_or_default();
        let new = encoded(&endpoints).unwrap_or_default();
        self.endpoints = endpoints;
        for list in [READY, NOT_READY] {
            let before = addresses(&old, list).unwrap_or_default();
            let after = addresses(&new, list).unwrap_or_default();
            let (removed, added) = entries::difference(&before, &after);
            for entry in removed {
                let pod = Str::new(&entries::pod_name(entry, TARGET));
                if let Some(entries @ 2..) = self.listed.remove(&pod) {
                    self.listed.insert(pod.clone(), entries - 1);
                }
                self.classify(pod);
            }
            for entry in added {
                let pod = Str::new(&entries::pod_name(entry, TARGET));
                *self.listed.entry(pod.clone()).or_default() += 1;
                self.classify(pod);
            }
        }
    }

    /// Puts a pod into the one set that it now belongs to, if any.
    fn classify(&mut self, pod: Str) {
        self.pending.remove(&pod);
        self.unlisted_ready.remove(&pod);
        self.unlisted_not_ready.remove(&pod);
        if self.listed.contains_key(&pod) {
            self.pending.insert(pod);
        } else if let Some(backend) = self.backend(&pod) {
            if backend.ready {
                self.unlisted_ready.insert(pod);
            } else {
                self.unlisted_not_ready.insert(pod);
            }
        }
    }
}

/// The entries of one list, [`READY`] or [`NOT_READY`], in all subsets.
pub fn addresses(endpoints: &[u8], list: u32) -> Result<Vec<Entry<'_>>, DecodeError> {
    let mut addresses = Vec::new();
    for subset in entries::of(endpoints, LIST)? {
        addresses.extend(entries::of(subset, list)?);
    }
    Ok(addresses)
}
