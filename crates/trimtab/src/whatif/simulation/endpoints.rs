//! Counts each Service's ready pods after every change to a pod.
//!
//! The endpoint controllers do not run: they would need all of a Service's pods in the copy, and
//! they pass over states that last less than a second.

use std::collections::BTreeMap;

use trimtab_controllers::views::{pod::Pod, service::Service};
use trimtab_runtime::view::Ref;

use crate::whatif::{forecast::Endpoints, objects::Id};

#[derive(Default)]
struct Tally {
    /// `None` once it is deleted.
    service: Option<Ref<Service>>,
    before: usize,
    fewest: usize,
    now: usize,
    is_touched: bool,
}

impl Tally {
    fn set(&mut self, count: usize) {
        self.is_touched |= count != self.now;
        self.now = count;
        self.fewest = self.fewest.min(count);
    }
}

pub struct Tallies {
    /// By namespace.
    all: BTreeMap<String, BTreeMap<Id, Tally>>,
    /// The pods outside the copy.
    others: Vec<Ref<Pod>>,
}

impl Tallies {
    pub fn new(others: Vec<Ref<Pod>>) -> Self {
        Self {
            all: BTreeMap::new(),
            others,
        }
    }

    pub fn follow_pod(&mut self, namespace: &str, old: Option<&Ref<Pod>>, new: Option<&Ref<Pod>>) {
        for tally in self
            .all
            .get_mut(namespace)
            .into_iter()
            .flat_map(BTreeMap::values_mut)
        {
            let count = |pod: Option<&Ref<Pod>>| {
                usize::from(
                    tally
                        .service
                        .as_ref()
                        .zip(pod)
                        .is_some_and(|(it, pod)| serves(pod, it)),
                )
            };
            let now = (tally.now + count(new)).saturating_sub(count(old));
            tally.set(now);
        }
    }

    pub fn follow_service<'a>(
        &mut self,
        id: Id,
        service: Option<Ref<Service>>,
        copied: impl Iterator<Item = &'a Ref<Pod>>,
    ) {
        let count = service.as_ref().map_or(0, |service| {
            let others = self
                .others
                .iter()
                .filter(|it| it.meta.namespace() == service.meta.namespace());
            copied.filter(|pod| serves(pod, service)).count()
                + others.filter(|pod| serves(pod, service)).count()
        });
        let tally = self
            .all
            .entry(id.namespace.clone())
            .or_default()
            .entry(id)
            .or_default();
        // A new Service without a pod is worth a line too.
        tally.is_touched |=
            tally.service.is_none() && service.as_ref().is_some_and(|it| it.selector.is_some());
        tally.service = service;
        tally.set(count);
    }

    pub fn begin_change(&mut self) {
        for tally in self.all.values_mut().flat_map(BTreeMap::values_mut) {
            tally.before = tally.now;
            tally.fewest = tally.now;
            tally.is_touched = false;
        }
    }

    pub fn touched(&self) -> Vec<Endpoints> {
        let touched = self
            .all
            .values()
            .flatten()
            .filter(|(_, tally)| tally.is_touched);
        let endpoints = |(id, tally): (&Id, &Tally)| Endpoints {
            service: id.clone(),
            before: tally.before,
            fewest: tally.fewest,
            after: tally.now,
        };
        touched.map(endpoints).collect()
    }
}

/// A pod that has none of the ports that the Service names gets no traffic.
fn serves(pod: &Ref<Pod>, service: &Service) -> bool {
    let spec = &service.spec;
    let has_port = || {
        spec.ports.is_empty()
            || spec.ports.iter().any(|port| {
                let name = port.target.as_text();
                name.is_none_or(|name| pod.shared_spec.port(name, &port.protocol).is_some())
            })
    };
    let is_ready = pod.is_ready() && !pod.meta.is_deleting();
    service
        .selector
        .as_ref()
        .is_some_and(|it| it.matches(pod.meta.labels()))
        && (pod.ipv4.is_some() || pod.ipv6.is_some())
        && !pod.has_ended()
        && (is_ready || spec.publish_not_ready_addresses)
        && has_port()
}
