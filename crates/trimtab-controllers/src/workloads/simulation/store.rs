//! The server's objects, and the manager's late view of them.

use std::{collections::BTreeMap, rc::Rc};

use fastrand::Rng;
use trimtab_api::{
    Kind, Meta, Str, Time, message,
    meta::{FINALIZERS, NAME},
    wire::{self, Path},
};
use trimtab_runtime::view::{Ref, Typed};

use crate::{
    testing::{CREATED, DELETED, Draft, GENERATION, UID},
    views::pod::{Phase, Pod, Truth},
};

const VERSION: Path<Str> = Path::new("", &[1, 6]);
const GRACE: Path<Option<i64>> = Path::new("", &[1, 10]);

message! {
    struct PodStatus {
        1 => phase: Phase,
        2 => conditions: Vec<Condition>,
    }

    struct Condition {
        1 => kind: Str,
        2 => status: Truth,
        4 => since: Option<Time>,
    }
}

/// A resource and a name.
pub type Id = (String, Str);

pub fn id(kind: &Kind, name: &str) -> Id {
    (kind.plural().into(), name.into())
}

pub struct Item {
    pub draft: Draft,
    pub meta: Meta,
    /// Pods are looked at after every step, so they are decoded once.
    pod: Option<Ref<Pod>>,
}

#[derive(Default, Clone)]
pub struct Objects(BTreeMap<Id, Rc<Item>>);

impl Objects {
    pub fn get(&self, id: &Id) -> Option<Rc<Item>> {
        self.0.get(id).cloned()
    }

    pub fn ids(&self) -> impl Iterator<Item = &Id> {
        self.0.keys()
    }

    pub fn of(&self, kind: &Kind) -> impl Iterator<Item = &Rc<Item>> + use<'_> {
        let (resource, _) = id(kind, "");
        self.0
            .iter()
            .filter(move |(id, _)| id.0 == resource)
            .map(|(_, item)| item)
    }

    pub fn views<V: Typed>(&self) -> Vec<Ref<V>> {
        self.of(&V::kind()).map(|item| item.draft.view()).collect()
    }

    pub fn pods(&self) -> impl Iterator<Item = Ref<Pod>> {
        self.0.values().filter_map(|item| item.pod.clone())
    }

    fn set(&mut self, id: &Id, item: Option<Rc<Item>>) {
        match item {
            Some(item) => self.0.insert(id.clone(), item),
            None => self.0.remove(id),
        };
    }
}

#[derive(Default)]
pub struct Store {
    objects: Objects,
    /// Every change. Its position is its version.
    log: Vec<(Id, Option<Rc<Item>>)>,
}

impl std::ops::Deref for Store {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Store {
    pub fn version(&self) -> usize {
        self.log.len()
    }

    pub fn create(&mut self, kind: &Kind, name: Str, draft: Draft, now: Time) {
        let uid = format!("uid-{}", self.version()).as_str().into();
        let draft = draft
            .with(NAME, name.clone())
            .with(UID, uid)
            .with(CREATED, Some(now))
            .with(GENERATION, 1);
        self.put(id(kind, &name), draft);
    }

    pub fn put(&mut self, id: Id, mut draft: Draft) {
        if let Some(old) = self
            .get(&id)
            .filter(|old| wire::find(&old.draft.0, &[2]) != wire::find(&draft.0, &[2]))
        {
            draft = draft.with(GENERATION, old.meta.generation() + 1);
        }
        let draft = draft.with(VERSION, (self.version() + 1).to_string().into());
        let meta = draft.meta();
        let is_gone = meta.grace_seconds() == Some(0)
            && FINALIZERS.get(&draft.0).is_ok_and(|left| left.is_empty());
        let item = (!is_gone).then(|| {
            Rc::new(Item {
                pod: (id.0 == "pods").then(|| draft.view()),
                meta,
                draft,
            })
        });
        self.record(id, item);
    }

    fn record(&mut self, id: Id, item: Option<Rc<Item>>) {
        self.objects.set(&id, item.clone());
        self.log.push((id, item));
    }

    pub fn change(&mut self, kind: &Kind, name: &str, change: impl FnOnce(Draft) -> Draft) {
        let item = self.get(&id(kind, name)).expect("the object exists");
        self.put(id(kind, name), change(item.draft.clone()));
    }

    pub fn delete(&mut self, kind: &Kind, name: &str, now: Time) {
        let item = self.get(&id(kind, name)).expect("the object exists");
        let grace = if item.pod.as_ref().is_some_and(|pod| !pod.has_ended()) {
            30
        } else {
            0
        };
        if !item.meta.is_deleting() {
            self.change(kind, name, |it| {
                it.with(DELETED, Some(now.plus_seconds(grace)))
                    .with(GRACE, Some(grace))
            });
        }
    }

    /// A kubelet writes a pod's status.
    pub fn report(&mut self, name: &str, phase: Phase, ready: bool, now: Time) {
        let status = if ready { Truth::True } else { Truth::False };
        let conditions = vec![Condition {
            kind: "Ready".into(),
            status,
            since: Some(now),
        }];
        self.change(&Pod::KIND, name, |pod| {
            pod.with(Path::new("", &[3]), PodStatus { phase, conditions })
        });
    }

    /// A kubelet is done with a pod that is being deleted.
    pub fn release(&mut self, name: &str) {
        self.change(&Pod::KIND, name, |pod| pod.with(GRACE, Some(0)));
    }

    pub fn collect_garbage(&mut self) {
        let has_owner = |item: &Item| {
            self.objects
                .0
                .values()
                .any(|owner| item.meta.is_controlled_by(&owner.meta))
        };
        let garbage = self
            .objects
            .0
            .iter()
            .filter(|(_, item)| item.meta.controller().is_some() && !has_owner(item));
        let garbage: Vec<_> = garbage.map(|(id, _)| id.clone()).collect();
        for id in garbage {
            self.record(id, None);
        }
    }
}

/// Each resource has a watch of its own, which lags as it pleases. What a response or a read has shown is never undone.
#[derive(Default)]
pub struct Cache {
    pub objects: Objects,
    /// By resource: the version that its watch has reached.
    positions: BTreeMap<String, usize>,
    /// The version up to which each object is known.
    floors: BTreeMap<Id, usize>,
    /// The version of the last list.
    listed: usize,
}

impl Cache {
    pub fn catch_up(&mut self, server: &Store) {
        *self = Self {
            objects: server.objects.clone(),
            listed: server.version(),
            ..Self::default()
        };
    }

    pub fn refresh(&mut self, server: &Store, id: &Id) {
        self.objects.set(id, server.get(id));
        self.floors.insert(id.clone(), server.version());
    }

    fn is_news(&self, version: usize, id: &Id) -> bool {
        version
            > self
                .positions
                .get(&id.0)
                .max(self.floors.get(id))
                .copied()
                .unwrap_or(0)
    }

    fn news<'a>(
        &self,
        server: &'a Store,
    ) -> impl Iterator<Item = (usize, &'a (Id, Option<Rc<Item>>))> {
        (1..)
            .zip(&server.log)
            .skip(self.listed)
            .filter(|(version, (id, _))| self.is_news(*version, id))
    }

    pub fn is_current(&self, server: &Store) -> bool {
        self.news(server).next().is_none()
    }

    /// One watch brings a few events.
    pub fn deliver(&mut self, server: &Store, rng: &mut Rng) {
        let news: Vec<_> = self.news(server).collect();
        let Some((_, ((resource, _), _))) = rng.choice(&news) else {
            return self.listed = server.version();
        };
        for (version, (id, item)) in news
            .iter()
            .filter(|(_, (id, _))| id.0 == *resource)
            .take(rng.usize(1..4))
        {
            self.objects.set(id, item.clone());
            self.positions.insert(resource.clone(), *version);
        }
    }
}
