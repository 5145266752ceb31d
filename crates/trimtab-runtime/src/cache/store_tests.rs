//! The store against a model server, over any interleaving of writes, responses, watch events and
//! lists.

use std::collections::{BTreeMap, VecDeque};

use proptest::prelude::*;
use trimtab_api::{DecodeError, Key, Meta, Raw, ResourceVersion, Str};

use super::{
    freshness::Scope,
    refresh::replace_scope,
    store::{Decoded, Store, StoreEvent},
};
use crate::view::{Metadata, Object};

/// The version at which an object was created serves as its uid.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Version {
    name: u8,
    uid: u64,
    version: u64,
}

fn key(name: u8) -> Key {
    Key::cluster(name.to_string())
}

fn rv(version: u64) -> ResourceVersion {
    version.to_string().as_str().into()
}

impl Version {
    fn meta(self) -> Meta {
        let Self { name, uid, version } = self;
        let json = format!(
            r#"{{"metadata":{{"name":"{name}","uid":"{uid}","resourceVersion":"{version}"}}}}"#
        );
        Meta::decode(Raw::Json(json.as_bytes()), |_| false).expect("valid metadata")
    }

    fn of(meta: &Meta) -> Self {
        let number = |text: String| text.parse::<u64>().expect("a number");
        let name = number(meta.name().to_string()) as u8;
        let uid = number(meta.uid().to_string());
        Self {
            name,
            uid,
            version: number(meta.resource_version().to_string()),
        }
    }

    fn good(self) -> Decoded {
        Decoded::Good(Object::new(self.meta(), Metadata::default()))
    }
}

#[derive(Debug, Clone)]
enum Step {
    Write { name: u8, delete: bool, ours: bool },
    Read(u8),
    ReadNamespace,
    Respond(usize),
    Watch,
    BeginList,
    Page,
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        5 => (0..3_u8, prop::bool::weighted(0.4), any::<bool>())
            .prop_map(|(name, delete, ours)| Step::Write { name, delete, ours }),
        1 => (0..3_u8).prop_map(Step::Read),
        1 => Just(Step::ReadNamespace),
        4 => any::<usize>().prop_map(Step::Respond),
        3 => Just(Step::Watch),
        1 => Just(Step::BeginList),
        2 => Just(Step::Page),
    ]
}

enum Response {
    Object(Version),
    Deleted(Version),
    Absent(u8, u64),
    Namespace(u64, Vec<Version>),
}

#[derive(Default)]
struct Model {
    store: Store,
    clock: u64,
    server: BTreeMap<u8, Version>,
    watch: VecDeque<(bool, Version)>,
    list: Option<(u64, Vec<Version>)>,
    responses: Vec<Response>,
    /// What the handlers believe.
    heard: BTreeMap<u8, Version>,
    newest_heard: BTreeMap<u8, u64>,
    heard_deleted: Vec<u64>,
    /// The reads of the namespace that the store has been given.
    namespace_reads: Vec<(u64, Vec<Version>)>,
}

impl Model {
    fn visible(&self, name: u8) -> Option<Version> {
        self.store.meta(&key(name)).map(Version::of)
    }

    fn write(&mut self, name: u8, delete: bool, ours: bool) {
        self.clock += 1;
        let uid = self.server.get(&name).map_or(self.clock, |old| old.uid);
        let new = Version {
            name,
            uid,
            version: self.clock,
        };
        let delete = delete && self.server.remove(&name).is_some();
        if !delete {
            self.server.insert(name, new);
        }
        self.watch.push_back((delete, new));
        // A controller deletes only what it has seen.
        match (ours, delete) {
            (true, false) => self.responses.push(Response::Object(new)),
            (true, true) if self.visible(name).is_some_and(|seen| seen.uid == uid) => {
                self.responses.push(Response::Deleted(new));
            }
            _ => {}
        }
    }

    fn respond(&mut self, response: Response) {
        match response {
            Response::Object(object) => {
                self.store.responded(object.good());
                // Reads see our own write, unless the object has since been deleted.
                let deleted = self
                    .server
                    .get(&object.name)
                    .is_none_or(|now| now.uid != object.uid);
                assert!(
                    self.visible(object.name)
                        .map_or(deleted, |seen| seen.version >= object.version)
                );
            }
            Response::Deleted(object) => {
                self.store
                    .mark_deleted(&key(object.name), object.meta().uid());
                assert!(
                    self.visible(object.name)
                        .is_none_or(|seen| seen.uid != object.uid)
                );
            }
            Response::Absent(name, at) => self.store.absent(&key(name), at),
            Response::Namespace(at, objects) => {
                let namespace = Str::default();
                let found = objects.iter().map(|object| object.good()).collect();
                replace_scope(
                    &mut self.store,
                    &Scope::Namespace(namespace.clone()),
                    found,
                    at,
                );
                self.store.namespace_read(&namespace, at);
                self.namespace_reads.push((at, objects));
            }
        }
    }

    fn step(&mut self, step: Step) {
        match step {
            Step::Write { name, delete, ours } => self.write(name, delete, ours),
            Step::Read(name) => {
                let found = self.server.get(&name).copied();
                self.responses
                    .push(found.map_or(Response::Absent(name, self.clock), Response::Object));
            }
            Step::ReadNamespace => {
                let objects = self.server.values().copied().collect();
                self.responses
                    .push(Response::Namespace(self.clock, objects));
            }
            Step::Respond(index) if !self.responses.is_empty() => {
                let response = self.responses.swap_remove(index % self.responses.len());
                self.respond(response);
            }
            Step::Watch if self.list.is_none() => match self.watch.pop_front() {
                Some((true, object)) => self.store.watched_deletion(object.good()),
                Some((_, object))
                    if self
                        .store
                        .skip_if_known(&rv(object.version), || Some(key(object.name))) => {}
                Some((_, object)) => self.store.watched(object.good()),
                None => self.store.bookmark(&rv(self.clock)),
            },
            Step::BeginList => {
                self.store.begin_list();
                self.watch.clear();
                self.list = Some((self.clock, self.server.values().copied().collect()));
            }
            Step::Page => {
                let Some((at, mut rest)) = self.list.take() else {
                    return;
                };
                let page: Vec<_> = rest.pop().map(Version::good).into_iter().collect();
                assert!(
                    !self.store.is_contradicted_by(at, &page),
                    "a restore is suspected where there was none"
                );
                self.store.listed(&rv(at), page);
                if rest.is_empty() {
                    self.store.end_list(&rv(at), true)
                } else {
                    self.list = Some((at, rest))
                }
            }
            Step::Respond(_) | Step::Watch => {}
        }
        self.check_handlers();
        self.check_namespace_reads();
    }

    fn check_namespace_reads(&self) {
        for (at, objects) in &self.namespace_reads {
            for seen in self.heard.values() {
                assert!(
                    seen.version > *at || objects.contains(seen),
                    "something older has undone a read of the namespace"
                );
            }
            for object in objects
                .iter()
                .filter(|it| self.server.get(&it.name) == Some(*it))
            {
                assert_eq!(self.heard.get(&object.name), Some(object));
            }
        }
    }

    fn check_handlers(&mut self) {
        for change in std::mem::take(&mut self.store.changes) {
            let (old, new) = match change {
                StoreEvent::Added(new) => (None, new),
                StoreEvent::Updated(old, new) => (Some(Version::of(old.meta())), new),
                StoreEvent::Removed(old) => {
                    let old = Version::of(old.meta());
                    assert_eq!(
                        self.heard.remove(&old.name).map(|heard| heard.uid),
                        Some(old.uid)
                    );
                    self.heard_deleted.push(old.uid);
                    continue;
                }
                StoreEvent::SetAside(..) => unreachable!("every object of the model decodes"),
            };
            let new = Version::of(new.meta());
            assert_eq!(self.heard.insert(new.name, new), old);
            assert!(
                self.newest_heard.insert(new.name, new.version) < Some(new.version),
                "went back, or fired twice"
            );
            assert!(
                !self.heard_deleted.contains(&new.uid),
                "a deleted object came back"
            );
        }
        assert!((0..3).all(|name| self.visible(name) == self.heard.get(&name).copied()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 800, ..ProptestConfig::default() })]

    #[test]
    fn the_cache_never_goes_back_and_ends_as_the_server_does(
        steps in prop::collection::vec(step(), 0..60),
    ) {
        let mut model = Model { clock: 1, ..Model::default() };
        for step in steps { model.step(step); }
        while model.list.is_some() || !model.watch.is_empty() || !model.responses.is_empty() {
            for step in [Step::Page, Step::Watch, Step::Respond(0)] { model.step(step); }
        }
        model.step(Step::Watch);
        prop_assert_eq!(&model.heard, &model.server);
        prop_assert_eq!(model.store.tombstones(), 0);
    }
}

fn list(store: &mut Store, at: u64, page: Vec<Decoded>) {
    store.begin_list();
    store.listed(&rv(at), page);
    store.end_list(&rv(at), true);
}

#[test]
fn a_restore_shows_in_the_objects_even_if_the_revision_is_higher() {
    let object = |name, version| {
        Version {
            name,
            uid: 1,
            version,
        }
        .good()
    };
    let mut store = Store::default();
    list(&mut store, 100, vec![object(0, 90), object(1, 95)]);
    for (listed, contradicts, case) in [
        (object(0, 90), false, "unchanged"),
        (object(0, 150), false, "changed since"),
        (object(2, 150), false, "created since"),
        (object(0, 40), true, "an earlier version is back"),
        (object(0, 99), true, "a version that the watch never showed"),
        (object(2, 45), true, "a deleted object is back"),
    ] {
        assert_eq!(
            store.is_contradicted_by(200, &[listed]),
            contradicts,
            "{case}"
        );
    }
}

#[test]
fn a_restore_shows_in_an_object_that_has_the_same_version_for_another_change() {
    let object = |uid| {
        Version {
            name: 0,
            uid,
            version: 90,
        }
        .good()
    };
    let mut store = Store::default();
    list(&mut store, 100, vec![object(1)]);
    assert!(!store.is_contradicted_by(100, &[object(1)]));
    assert!(store.is_contradicted_by(100, &[object(2)]));
}

#[test]
fn an_older_page_neither_undoes_a_read_of_the_namespace_nor_leaves_a_tombstone() {
    let object = |uid| Version {
        name: 0,
        uid,
        version: uid,
    };
    let mut store = Store::default();
    store.begin_list();
    store.responded(object(3).good());
    store.mark_deleted(&key(0), &"3".into());
    store.namespace_read(&Str::default(), 8);

    store.listed(&rv(6), vec![object(6).good()]);
    store.end_list(&rv(6), true);
    store.bookmark(&rv(8));

    assert_eq!((store.table.len(), store.tombstones()), (0, 0));
}

#[test]
fn a_read_of_an_empty_namespace_counts_towards_the_highest_version() {
    let mut store = Store::default();
    store.namespace_read(&Str::default(), 8);
    assert_eq!(store.highest(), Some(8));
}

#[test]
fn a_rebuild_takes_older_versions() {
    let object = |name, version| Version {
        name,
        uid: 1,
        version,
    };
    let mut model = Model::default();
    list(
        &mut model.store,
        100,
        vec![
            object(0, 90).good(),
            object(1, 95).good(),
            object(2, 99).good(),
        ],
    );
    model.store.mark_deleted(&key(2), &"1".into());
    model.store.begin_rebuild();
    model
        .store
        .listed(&rv(50), vec![object(0, 40).good(), object(2, 45).good()]);
    model.store.end_list(&rv(50), true);
    assert_eq!(
        [0, 1, 2].map(|name| model.visible(name)),
        [Some(object(0, 40)), None, Some(object(2, 45))]
    );
    model.store.responded(object(1, 51).good());
    assert_eq!(model.visible(1), Some(object(1, 51)));
}

#[test]
fn an_object_that_stops_decoding_is_not_taken_for_deleted() {
    let object = |version| Version {
        name: 0,
        uid: 1,
        version,
    };
    let mut store = Store::default();
    list(&mut store, 1, vec![object(1).good()]);
    store.changes.clear();
    list(
        &mut store,
        2,
        vec![Decoded::Bad(object(2).meta(), DecodeError::new("bad"))],
    );
    assert!(matches!(
        store.changes.as_slice(),
        [StoreEvent::SetAside(..)]
    ));
    store.watched(object(3).good());
    assert!(
        matches!(store.changes.last(), Some(StoreEvent::Updated(..))) && store.set_aside.is_empty()
    );
}
