//! Sorts each DaemonSet's nodes into those that are steady and those that need a look, and keeps that up as events come.
//! So one node's change costs work for that node, however many there are.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;
use trimtab_api::{
    Key, Str, Time, Uid,
    collections::{HashMap, HashSet},
};
use trimtab_runtime::{
    cache::{Index, Informer},
    handler::{self, Handler},
    plan::Outcome,
    queue::Queue,
    source::Event,
    view::{Object, Ref},
};

use super::{
    BURST, GENERATION_LABEL, is_of_present_generation,
    placement::{Fit, Placement},
    rolling::Budget,
};
use crate::{
    views::{
        daemonset::DaemonSet,
        node::Node,
        pod::{Pod, is_active},
    },
    workloads::{refusals::is_local_refusal, revisions::REVISION_LABEL},
};

/// A node and the set's pods on it.
#[derive(Debug, Clone)]
pub struct Site {
    pub node: Str,
    pub fit: Fit,
    pub pods: Vec<Ref<Pod>>,
    /// How many nodes it stands for. The others have, like this one, one available pod of the same revision.
    pub weight: i32,
}

/// A pod's revision hash and template generation.
type Version = [Option<Str>; 2];

#[derive(Default)]
struct Tally {
    /// The set's uid and generation.
    of: (Uid, i64),
    open: BTreeSet<Str>,
    steady: HashMap<Version, BTreeSet<Str>>,
    /// The nodes whose new pod was refused. None counts as steady, so that a surge is offered other nodes.
    refused: HashSet<Str>,
}

pub(super) struct Census {
    sets: Informer<DaemonSet>,
    nodes: Informer<Node>,
    by_set: Index<Pod, Uid>,
    by_site: Index<Pod, (Uid, Str)>,
    tallies: Mutex<HashMap<Key, Tally>>,
    /// The nodes whose place in a set's tally may be wrong.
    changed: Mutex<HashMap<Key, HashSet<Str>>>,
}

fn node_of(pod: &Pod) -> &Str {
    if pod.node.is_empty() {
        &pod.pinned_node
    } else {
        &pod.node
    }
}

fn site_of(pod: &Object<Pod>) -> Option<(Uid, Str)> {
    let owner = pod
        .meta
        .controller()
        .filter(|owner| owner.is(&DaemonSet::KIND))?;
    Some((owner.uid.clone(), node_of(pod).clone()))
}

impl Census {
    pub fn new(sets: &Informer<DaemonSet>, nodes: &Informer<Node>, pods: &Informer<Pod>) -> Self {
        let by_set = pods.by_controller();
        let by_site = pods.index(site_of);
        Self {
            sets: sets.clone(),
            nodes: nodes.clone(),
            by_set,
            by_site,
            tallies: Mutex::default(),
            changed: Mutex::default(),
        }
    }

    /// Each set is announced anew when a term of leadership begins, and events were missed before that.
    pub fn on_set(self: &Arc<Self>) -> impl Handler<DaemonSet> + use<> {
        let census = self.clone();
        handler::from_fn(move |event: &Event<DaemonSet>, queue: &Queue<Key>| {
            if event.old().is_none() {
                census.tallies.lock().remove(&event.object().meta.key());
                queue.add(event.object().meta.key());
            }
        })
    }

    pub fn on_pod(self: &Arc<Self>) -> impl Handler<Pod> + use<> {
        let census = self.clone();
        handler::map(move |pod: &Object<Pod>| {
            Some(census.mark(
                pod.meta.controller()?.key(&DaemonSet::KIND, &pod.meta)?,
                node_of(pod),
            ))
        })
    }

    pub fn on_node(self: &Arc<Self>) -> impl Handler<Node> + use<> {
        let census = self.clone();
        handler::from_fn(move |event: &Event<Node>, queue: &Queue<Key>| {
            for set in census.sets.all() {
                let placement = Placement::of(&set);
                let node = event.object();
                if event
                    .old()
                    .is_none_or(|old| placement.fit(old) != placement.fit(node))
                {
                    queue.add(census.mark(set.meta.key(), node.meta.name()));
                }
            }
        })
    }

    pub fn note_creates(&self, set: &Key, outcomes: &[Outcome]) {
        let mut tallies = self.tallies.lock();
        let Some(tally) = tallies.get_mut(set) else {
            return;
        };
        for outcome in outcomes.iter().filter(|outcome| !outcome.slot.is_empty()) {
            if is_local_refusal(outcome) {
                tally.refused.insert(outcome.slot.clone());
                tally.open.insert(outcome.slot.clone());
            } else {
                tally.refused.remove(&outcome.slot);
            }
        }
    }

    fn mark(&self, set: Key, node: &Str) -> Key {
        self.changed
            .lock()
            .entry(set.clone())
            .or_default()
            .insert(node.clone());
        set
    }

    /// The set. If it is gone, so is all that was kept for it.
    pub fn set(&self, key: &Key) -> Option<Ref<DaemonSet>> {
        let set = self.sets.get(key);
        if set.is_none() {
            self.tallies.lock().remove(key);
            self.changed.lock().remove(key);
        }
        set
    }

    /// Every node that is not steady, and of the steady ones as many as one step of a rollout can need.
    pub fn sites(&self, set: &Object<DaemonSet>) -> Vec<Site> {
        let key = set.meta.key();
        let of = (set.meta.uid().clone(), set.meta.generation());
        // Held throughout, so that two who look at once do not lose each other's changes.
        let mut tallies = self.tallies.lock();
        let mut changed = self.changed.lock().remove(&key).unwrap_or_default();
        let kept = tallies.remove(&key).filter(|tally| tally.of == of);
        let mut tally = kept.unwrap_or_else(|| {
            changed.extend(self.nodes.all().iter().map(|node| node.meta.name().clone()));
            changed.extend(
                self.by_set
                    .get(set.meta.uid())
                    .iter()
                    .map(|pod| node_of(pod).clone()),
            );
            Tally {
                of,
                ..Tally::default()
            }
        });
        let placement = Placement::of(set);
        let now = Time::now();
        let read = |node: &Str| {
            let fit = match self.nodes.try_get(&Key::cluster(node)) {
                Ok(node) => node.map_or(Fit::NoNode, |node| placement.fit(&node)),
                Err(_) => Fit::Stay,
            };
            Site {
                node: node.clone(),
                fit,
                pods: self.by_site.get(&(set.meta.uid().clone(), node.clone())),
                weight: 1,
            }
        };
        changed.extend(std::mem::take(&mut tally.open));
        let mut sites: Vec<_> = changed
            .iter()
            .filter_map(|node| tally.file(set, read(node), now))
            .collect();

        let budget = Budget::of(set, self.nodes.len().try_into().unwrap_or(i32::MAX));
        let most = usize::try_from(budget.map_or(1, |it| it.surge.max(it.unavailable)))
            .unwrap_or(1)
            .clamp(1, BURST);
        tally.steady.retain(|_, nodes| !nodes.is_empty());
        for (version, nodes) in &tally.steady {
            let mut unread = nodes.iter();
            let mut samples = 0;
            let mut last = 0;
            // One may have changed just now, with its event still to come. It then stands for itself alone.
            for site in unread.by_ref().map(read) {
                let steady = steady_pod(set, &site, now).filter(|pod| version_of(pod) == *version);
                let enough =
                    steady.map(|pod| samples + 1 >= most || is_of_present_generation(set, pod));
                if enough.is_some() {
                    samples = samples + 1;
                    last = sites.len();
                }
                sites.push(site);
                if enough == Some(true) {
                    break;
                }
            }
            sites[last].weight += i32::try_from(unread.len()).unwrap_or(0);
        }
        tallies.insert(key, tally);
        sites.sort_by(|a, b| a.node.cmp(&b.node));
        sites
    }
}

impl Tally {
    /// Puts a node in its place. One that needs a look is handed back.
    fn file(&mut self, set: &Object<DaemonSet>, site: Site, now: Time) -> Option<Site> {
        for nodes in self.steady.values_mut() {
            nodes.remove(&site.node);
        }
        if site.fit != Fit::Run {
            self.refused.remove(&site.node);
        }
        if let Some(pod) =
            steady_pod(set, &site, now).filter(|_| !self.refused.contains(&site.node))
        {
            self.steady
                .entry(version_of(pod))
                .or_default()
                .insert(site.node);
            return None;
        }
        (site.fit == Fit::Run || !site.pods.is_empty()).then(|| {
            self.open.insert(site.node.clone());
            site
        })
    }
}

fn version_of(pod: &Object<Pod>) -> Version {
    [REVISION_LABEL, GENERATION_LABEL].map(|label| pod.meta.labels().get(label).cloned())
}

/// The node's pod, if it should have one, has just that one, and only an event or an update can change this.
fn steady_pod<'a>(set: &DaemonSet, site: &'a Site, now: Time) -> Option<&'a Ref<Pod>> {
    let [pod] = &site.pods[..] else { return None };
    let available = pod
        .available_from(set.spec.min_ready_seconds)
        .is_some_and(|from| from <= now);
    (site.fit == Fit::Run
        && available
        && is_active(pod)
        && set.spec.selector.matches(pod.meta.labels()))
    .then_some(pod)
}
