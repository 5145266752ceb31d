//! Copies the part of the cluster that a change can touch.
//!
//! Controllers act on what is missing: they collect an object without its owner, replace a pod, and
//! release a volume without its claim. So each object brings in those that it [needs](needs).

mod dependents;
mod needs;
mod stand_ins;
mod surroundings;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, stream};
use trimtab_api::{Key, Kind};
use trimtab_controllers::views::pod::Pod;
use trimtab_runtime::{internal::Listing, view::Ref};

use self::needs::Need;
use super::{
    change::Step,
    forecast::Reasons,
    kinds::{self, CLASS, LIMIT_RANGE, NAMESPACE, NODE, POD, QUOTA, SERVICE, VOLUME},
    objects::Item,
    remote::{CONCURRENCY, Remote, Unread},
};

/// The resource, the namespace and the name.
type Address = (String, String, String);

fn address(kind: &Kind, namespace: &str, name: &str) -> Address {
    (kind.to_string(), namespace.into(), name.into())
}

/// A part of a cluster that makes sense by itself.
#[derive(Default)]
pub struct Excerpt {
    items: BTreeMap<Address, Item>,
    /// The pods that are not copied, but serve a Service that is.
    pub other_pods: Vec<Ref<Pod>>,
    /// What could not be read, and what is uncertain for that.
    pub gaps: Reasons,
    /// The same for the nodes, which matters only if a pod is made.
    pub node_gap: Reasons,
}

impl Excerpt {
    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.values()
    }

    fn of<'a>(&'a self, kind: &Kind) -> impl Iterator<Item = &'a Item> + use<'a> {
        let kind = kind.clone();
        let rest = self.items.range(address(&kind, "", "")..);
        rest.map(|(_, item)| item)
            .take_while(move |item| item.kind.same_resource(&kind))
    }

    fn has(&self, kind: &Kind, key: &Key) -> bool {
        self.items
            .contains_key(&address(kind, &key.namespace, &key.name))
    }

    /// An object that is there already stays as it is.
    fn insert(&mut self, item: Item) {
        let address = address(&item.kind, item.namespace(), item.name());
        self.items.entry(address).or_insert(item);
    }
}

struct Copier<'a> {
    remote: &'a Remote,
    excerpt: Excerpt,
    pending: BTreeSet<Need>,
    asked: BTreeSet<Need>,
    /// The namespaces that are copied whole.
    whole: BTreeSet<String>,
    /// The reads that failed, and that a forecast can do without.
    unread: Vec<(Kind, Unread)>,
}

pub async fn excerpt(remote: &Remote, steps: &[Step]) -> Result<Excerpt> {
    let mut copier = Copier {
        remote,
        excerpt: Excerpt::default(),
        pending: BTreeSet::from([Need::all(NODE, "")]),
        asked: BTreeSet::new(),
        whole: BTreeSet::new(),
        unread: Vec::new(),
    };
    for step in steps {
        copier.begin_with(step);
    }
    copier.complete().await?;
    copier.add_dependents(steps).await?;
    if steps.iter().any(|it| {
        matches!(
            it,
            Step::Drain {
                uses_eviction: true,
                ..
            }
        )
    }) {
        copier.add_budgets(steps).await?;
    }
    copier.add_reserved_volumes().await?;
    copier.add_limits(steps).await?;
    copier.add_services(steps).await?;
    stand_ins::add(&mut copier.excerpt, &copier.unread, steps, &remote.catalog);
    Ok(copier.excerpt)
}

impl Copier<'_> {
    fn begin_with(&mut self, step: &Step) {
        let subject = step.subject();
        match step {
            Step::Put { old, new, .. } => {
                self.pending.extend(needs::of(new, &self.remote.catalog));
                self.add(old.clone());
            }
            Step::Drain { pods, .. } => self.add(pods.iter().cloned()),
            Step::Delete { .. } | Step::Lose(_) => self.add([subject.clone()]),
        }
        self.pending.extend(needs::of_subject(step));
        // What such a change allows or refuses can concern any object of the namespace.
        if [QUOTA, LIMIT_RANGE].contains(&subject.kind) {
            self.add_namespace(subject.namespace());
        } else if subject.kind == NAMESPACE && matches!(step, Step::Delete { .. }) {
            self.add_namespace(subject.name());
        }
    }

    fn add_namespace(&mut self, namespace: &str) {
        self.whole.insert(namespace.into());
        let kinds = self.collectable_kinds();
        let inside = kinds.into_iter().filter(Kind::is_namespaced);
        self.pending
            .extend(inside.map(|kind| Need::all(kind, namespace)));
    }

    /// The kinds that a namespace's deletion and the garbage collector know, but for events.
    fn collectable_kinds(&self) -> Vec<Kind> {
        let all = self.remote.catalog.preferred();
        let all = all.filter(|it| it.supports(&["list", "delete"]) && it.kind.plural() != "events");
        all.map(|it| it.kind.clone()).collect()
    }

    fn add(&mut self, items: impl IntoIterator<Item = Item>) {
        for item in items {
            if !self.excerpt.has(&item.kind, &item.key()) {
                self.pending.extend(needs::of(&item, &self.remote.catalog));
                self.excerpt.insert(item);
            }
        }
    }

    /// Reads what is needed, and what that needs in turn.
    async fn complete(&mut self) -> Result<()> {
        let remote = self.remote;
        while !self.pending.is_empty() {
            let mut round = std::mem::take(&mut self.pending);
            round.retain(|need| !self.is_met(need));
            // A list may bring a thousand objects that would otherwise be read one by one.
            if round.iter().any(|need| !matches!(need, Need::One(..))) {
                (self.pending, round) = round
                    .into_iter()
                    .partition(|it| matches!(it, Need::One(..)));
            }
            let reads = stream::iter(&round).map(|need| need.read(remote));
            let answers: Vec<_> = reads.buffered(CONCURRENCY).collect().await;
            for (need, answer) in round.into_iter().zip(answers) {
                match answer {
                    Ok(needs::Found::Items(items)) => self.add(items),
                    Ok(needs::Found::Needs(needs)) => self.pending.extend(needs),
                    Err(unread) => self.do_without(need.kind(), unread)?,
                }
                self.asked.insert(need);
            }
        }
        Ok(())
    }

    fn is_met(&self, need: &Need) -> bool {
        let is_in_whole = |namespace: &str| self.whole.contains(namespace);
        self.asked.contains(need)
            || match need {
                Need::One(kind, key) => self.excerpt.has(kind, key),
                Need::Many(_, listing) => {
                    !listing.labels.is_empty() && is_in_whole(&listing.namespace)
                }
                Need::ClaimsOfSet { namespace, .. } | Need::Users { namespace, .. } => {
                    is_in_whole(namespace)
                }
                Need::Adopters { namespace, .. } => is_in_whole(namespace),
                Need::FreeVolumes => false,
            }
    }

    /// Fails if no forecast can be made without what was not read.
    fn do_without(&mut self, kind: &Kind, unread: Unread) -> Result<()> {
        let is_optional =
            [NODE, NAMESPACE, VOLUME, CLASS, SERVICE, QUOTA, LIMIT_RANGE].contains(kind);
        if kinds::is_modelled(kind) && !(is_optional && unread.is_denied()) {
            return Err(unread.into());
        }
        self.unread.push((kind.clone(), unread));
        Ok(())
    }

    /// The objects of a kind in these namespaces, without adding them.
    async fn survey(&mut self, kind: &Kind, namespaces: BTreeSet<String>) -> Result<Vec<Item>> {
        let remote = self.remote;
        let reads = stream::iter(namespaces).map(|namespace| async move {
            remote
                .list(
                    kind,
                    &Listing {
                        namespace,
                        ..Listing::default()
                    },
                )
                .await
        });
        let mut all = Vec::new();
        for answer in reads.buffered(CONCURRENCY).collect::<Vec<_>>().await {
            match answer {
                Ok(items) => all.extend(items),
                Err(unread) => self.do_without(kind, unread)?,
            }
        }
        Ok(all)
    }

    /// The copied pods, and the pods and templates that the change brings, with their namespaces.
    fn pods_and_templates<'a>(
        &'a self,
        steps: &'a [Step],
    ) -> Vec<(&'a str, &'a serde_json::Value)> {
        let all = self.excerpt.items().chain(steps.iter().map(Step::subject));
        let pod_or_template = |item: &'a Item| {
            if item.kind == POD {
                return Some((item.namespace(), &item.json));
            }
            let template = &item.json["spec"]["template"];
            kinds::is_workload(&item.json).then_some((item.namespace(), template))
        };
        all.filter_map(pod_or_template).collect()
    }
}
