//! What is remembered of a large Service, so that a plan looks only at the pods that have changed.
//!
//! A pod becomes pending when it changes, or when its entry in a slice does, whoever wrote that. It
//! stays so until the cached slices show what it needs. Nothing here depends on what became of a
//! write.

use std::collections::{BTreeMap, BTreeSet};

use trimtab_api::{
    Map, Str, Time,
    collections::HashMap,
    message,
    wire::{self, Message},
};
use trimtab_runtime::{plan::Plan, view::Ref};

use super::{
    Snapshot, hints, members,
    nodes::{Nodes, PodNodes},
};
use crate::{
    network::{
        backends,
        entries::{self, Entry, LIST},
        packing::Group,
    },
    views::{
        endpoint_slice::{AddressType, Conditions, Endpoint, EndpointSlice, Port},
        pod::Pod,
        service::{Distribution, Service},
    },
};

/// Fields of an [`Endpoint`].
const CONDITIONS: u32 = 2;
const TARGET: u32 = 4;

message! {
    /// A slice's content without its endpoints.
    struct Heading {
        3 => ports: Vec<Port>,
        4 => address_type: AddressType,
    }
}

pub struct Ledger {
    pub service: Ref<Service>,
    /// The labels that its slices should have.
    labels: Map,
    pods: HashMap<Str, Ref<Pod>>,
    pub nodes: PodNodes,
    /// The pods that get no traffic, and have not ended.
    excluded: BTreeSet<Str>,
    /// Without those that are being deleted.
    pub slices: BTreeMap<Str, Summary>,
    /// For each pod's name, the slice of each entry that refers to it.
    listed_in: HashMap<Str, Vec<Str>>,
    pub pending: BTreeSet<Str>,
}

pub struct Summary {
    pub object: Ref<EndpointSlice>,
    /// `None` if the slice needs the full plan: it is unreadable or empty, or its owner, its labels
    /// or its address type are wrong.
    pub group: Option<Group>,
    pub size: usize,
    pub ready: usize,
}

/// A pod for which the slices of one family do not show what they should.
pub struct Difference {
    pub group: Group,
    pub listed: Option<Listed>,
    pub wanted: Option<Endpoint>,
    pub ready_changed: Option<Time>,
}

pub struct Listed {
    pub slice: Str,
    pub position: usize,
    pub endpoint: Endpoint,
}

impl Ledger {
    pub fn new(service: Ref<Service>) -> Self {
        Self {
            labels: super::slice_labels(&service),
            service,
            pods: HashMap::default(),
            nodes: PodNodes::default(),
            excluded: BTreeSet::new(),
            slices: BTreeMap::new(),
            listed_in: HashMap::default(),
            pending: BTreeSet::new(),
        }
    }

    pub fn pod_count(&self) -> usize {
        self.pods.len()
    }

    /// Notes the version of a pod that the Service selects, or that it selects none of that name.
    pub fn set_pod(&mut self, name: &Str, pod: Option<Ref<Pod>>, nodes: &impl Nodes) {
        self.excluded.remove(name);
        if let Some(pod) = pod {
            self.nodes.learn(&pod.node, nodes);
            if members::is_excluded(&self.service, &self.nodes, &pod) {
                self.excluded.insert(name.clone());
            }
            self.pods.insert(name.clone(), pod);
        } else {
            self.pods.remove(name);
        }
        self.make_pending(name.clone());
    }

    /// Notes the version of one of the Service's slices, or that it is gone.
    pub fn set_slice(&mut self, name: &Str, slice: Option<Ref<EndpointSlice>>) {
        let old = self.slices.remove(name);
        let new = slice.filter(|slice| !slice.meta.is_deleting());
        let old_bytes = old.as_ref().and_then(|old| old.object.encoded().ok());
        let new_bytes = new.as_ref().and_then(|new| new.encoded().ok());
        let old_bytes = old_bytes.unwrap_or_default();
        let new_bytes = new_bytes.unwrap_or_default();
        let before = entries::of(&old_bytes, LIST).unwrap_or_default();
        let after = entries::of(&new_bytes, LIST).unwrap_or_default();
        let new = new.map(|object| Summary {
            group: self
                .group_of(&object, &new_bytes)
                .filter(|_| !after.is_empty()),
            size: after.len(),
            ready: after.iter().filter(|entry| is_ready(entry)).count(),
            object,
        });

        // An entry means something else under other ports.
        let same_group = old.as_ref().map(|it| &it.group) == new.as_ref().map(|it| &it.group);
        let (removed, added) = if same_group {
            entries::difference(&before, &after)
        } else {
            (before, after)
        };
        for entry in removed {
            self.unlist(Str::new(&entries::pod_name(entry, TARGET)), name);
        }
        for entry in added {
            let pod = Str::new(&entries::pod_name(entry, TARGET));
            let slices = self.listed_in.entry(pod.clone()).or_default();
            slices.push(name.clone());
            self.pending.insert(pod);
        }
        self.slices.extend(new.map(|new| (name.clone(), new)));
    }

    fn group_of(&self, slice: &Ref<EndpointSlice>, encoded: &[u8]) -> Option<Group> {
        let mut heading = Heading::decode(encoded).ok()?;
        heading.ports.sort();
        let mut owners = slice.meta.owners().iter();
        let is_in_order = owners.any(|owner| owner.uid == *self.service.meta.uid())
            && *slice.meta.labels() == self.labels
            && backends::families(&self.service).contains(&heading.address_type);
        is_in_order.then_some((heading.address_type, heading.ports))
    }

    fn unlist(&mut self, pod: Str, slice: &Str) {
        if let Some(slices) = self.listed_in.get_mut(&pod) {
            if let Some(position) = slices.iter().position(|it| it == slice) {
                slices.swap_remove(position);
            }
            if slices.is_empty() {
                self.listed_in.remove(&pod);
            }
        }
        self.make_pending(pod);
    }

    /// A pod that is gone and listed nowhere needs nothing.
    fn make_pending(&mut self, pod: Str) {
        if self.pods.contains_key(&pod) || self.listed_in.contains_key(&pod) {
            self.pending.insert(pod);
        } else {
            self.pending.remove(&pod);
        }
    }

    /// Compares the pending pods with their entries. Those that agree are no longer pending.
    ///
    /// Returns `None` if only the full plan can put the slices right.
    pub fn differences(&mut self, distribution: Distribution) -> Option<Vec<Difference>> {
        if self.slices.values().any(|slice| slice.group.is_none()) {
            return None;
        }
        let mut entries = self.entries_of_pending()?;
        let mut differences = Vec::new();
        let mut still_pending = BTreeSet::new();
        for name in &self.pending {
            let pod = self.pods.get(name);
            for family in backends::families(&self.service) {
                let listed = entries.remove(&(name.clone(), *family));
                let wanted = pod.and_then(|pod| self.wanted(pod, *family, distribution));
                let listed_group = match &listed {
                    Some(listed) => self.slices.get(&listed.slice)?.group.as_ref(),
                    None => None,
                };
                let (group, wanted) = match (listed_group, wanted) {
                    (None, None) => continue,
                    // It moves to another slice, which takes a handover.
                    (Some(old), Some((new, _))) if *old != new => return None,
                    (_, Some((group, endpoint))) => (group, Some(endpoint)),
                    (Some(group), None) => (group.clone(), None),
                };
                if listed.as_ref().map(|it| &it.endpoint) != wanted.as_ref() {
                    still_pending.insert(name.clone());
                    differences.push(Difference {
                        group,
                        listed,
                        wanted,
                        ready_changed: pod.and_then(|pod| pod.ready_changed),
                    });
                }
            }
            // Each plan warns of such a pod.
            if pod.is_some_and(|pod| self.is_skipped(pod)) {
                still_pending.insert(name.clone());
            }
        }
        self.pending = still_pending;
        Some(differences)
    }

    /// The slices that list a pending pod. No other is read.
    pub fn slices_of_pending(&self) -> BTreeSet<&Str> {
        let pending = self.pending.iter();
        let slices = pending.filter_map(|pod| self.listed_in.get(pod));
        slices.flatten().collect()
    }

    /// Returns `None` if one is unreadable, or if a pod has two of one family.
    fn entries_of_pending(&self) -> Option<HashMap<(Str, AddressType), Listed>> {
        let mut found = HashMap::default();
        for name in self.slices_of_pending() {
            let slice = self.slices.get(name)?;
            let (family, _) = slice.group.as_ref()?;
            let encoded = slice.object.encoded().ok()?;
            for (position, entry) in entries::of(&encoded, LIST).ok()?.into_iter().enumerate() {
                let Some(pod) = self.pending.get(&*entries::pod_name(entry, TARGET)) else {
                    continue;
                };
                let mut endpoint = Endpoint::decode(entry).ok()?;
                if let Some(target) = &mut endpoint.target {
                    target.resource_version = Str::default();
                }
                let listed = Listed {
                    slice: name.clone(),
                    position,
                    endpoint,
                };
                if found.insert((pod.clone(), *family), listed).is_some() {
                    return None;
                }
            }
        }
        Some(found)
    }

    fn wanted(
        &self,
        pod: &Ref<Pod>,
        family: AddressType,
        distribution: Distribution,
    ) -> Option<(Group, Endpoint)> {
        let (group, mut endpoint) = members::endpoint(&self.service, &self.nodes, pod, family)?;
        endpoint.hints = hints::by_distribution(distribution, &endpoint);
        Some((group, endpoint))
    }

    fn is_skipped(&self, pod: &Pod) -> bool {
        let mut families = backends::families(&self.service).iter();
        families.any(|family| members::is_skipped(&self.service, &self.nodes, pod, *family))
    }

    /// Gives the waits and the warnings of the full plan.
    pub fn explain(&self, plan: &mut Plan) {
        let excluded = self.excluded.iter().filter_map(|name| self.pods.get(name));
        members::explain_pods(&self.service, &self.nodes, excluded, plan);
        let pending = self.pending.iter().filter_map(|name| self.pods.get(name));
        members::warn_of_skipped(&self.service, &self.nodes, pending, plan);
    }

    /// All that the full plan needs.
    pub fn snapshot(&self) -> Snapshot {
        let mut pods: Vec<_> = self.pods.values().cloned().collect();
        pods.sort_unstable_by(|a, b| a.meta.name().cmp(b.meta.name()));
        Snapshot {
            service: self.service.clone(),
            pods,
            nodes: self.nodes.clone(),
            slices: self.slices.values().map(|it| it.object.clone()).collect(),
            shares: None,
        }
    }
}

fn is_ready(entry: Entry<'_>) -> bool {
    let conditions = wire::find(entry, &[CONDITIONS]).and_then(Conditions::decode);
    conditions.is_ok_and(|conditions| conditions.ready != Some(false))
}
