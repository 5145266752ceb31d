//! Unit tests of a reconciler, without a server.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use trimtab_runtime::{Action, Client, Failure, Key, Request, client::Verb, testing::Fake};
//!
//! async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
//!     if let Some(map) = client.get::<ConfigMap>(&request).await? {
//!         client.modify(&map, |map| map.immutable = Some(true)).await?;
//!     }
//!     Ok(Action::Done)
//! }
//!
//! # tokio::runtime::Runtime::new().unwrap().block_on(async {
//! let fake = Fake::new();
//! let mut map = ConfigMap::default();
//! (map.metadata.namespace, map.metadata.name) = (Some("shop".into()), Some("prices".into()));
//! fake.seed(&map);
//!
//! for _ in 0..2 {
//!     reconcile(Key::new("shop", "prices"), fake.client()).await.unwrap();
//! }
//!
//! let writes = fake.take_writes();
//! assert_eq!(writes.len(), 1, "the second reconcile sees the first one's write");
//! assert_eq!((writes[0].verb, &writes[0].body["immutable"]), (Verb::Patch, &true.into()));
//! # });
//! ```
//!
//! Behind it stands an in-memory server that has every kind and none of a kind's rules. Nothing is
//! validated, defaulted or collected, a strategic or apply patch is taken as a merge patch, a
//! status is a field like any other, and a hand-written view of protobuf does not work. For behaviour, use
//! `trimtab-testenv`.

mod recording;
#[cfg(test)]
mod tests;

use trimtab_api::Raw;
use trimtab_world::Server;

pub use self::recording::Recorded;
use self::recording::Recording;
use crate::{
    Client, Cluster, Config,
    cache::{Informer, shard::EventCause},
    client::{RateLimit, Whole},
    cluster,
    record::Notice,
    view::{Object, Ref, Typed, declaration::Verdict},
};

/// A cache that a test seeds, and a writer that records. Writes are applied, so a second reconcile
/// sees the first.
#[derive(Clone)]
pub struct Fake {
    cluster: Cluster,
    recording: Recording,
}

impl Default for Fake {
    fn default() -> Self {
        Self::new()
    }
}

impl Fake {
    /// A cluster without objects.
    pub fn new() -> Self {
        let mut options = cluster::Options {
            rate_limit: RateLimit::None,
            ..Default::default()
        };
        options.cache.reads_unwatched_directly = true;
        let recording = Recording {
            server: Server::permissive(),
            log: Default::default(),
        };
        let config = Config::from_transport(recording.clone());
        let cluster = Cluster::new(config, options).expect("there are no credentials to refuse");
        Self { cluster, recording }
    }

    /// A client to hand to the reconciler. It can read every kind, watched or not.
    pub fn client(&self) -> Client {
        let log = self.recording.log.clone();
        let sink = move |notice| log.lock().notices.push(notice);
        self.cluster.client_with_event_sink("fake", Box::new(sink))
    }

    /// Adds or replaces an object, without recording a write. It gets a uid, a generation and a
    /// resource version.
    ///
    /// # Panics
    /// If the object does not survive serializing and deserializing.
    pub fn seed<K: Whole>(&self, object: &K) -> Ref<K> {
        let kind = <K as Typed>::kind();
        let json = serde_json::to_value(object).expect("the object serializes");
        let stored = self.recording.server.load(&kind, json);
        let stored = stored.expect("the object has valid metadata").to_string();
        let object =
            Object::<K>::decode(Raw::Json(stored.as_bytes())).expect("the object deserializes");
        for shard in self
            .cluster
            .cache()
            .shards_holding(&kind, object.meta.namespace())
        {
            shard.respond(Raw::Json(stored.as_bytes()), &object.meta, true);
        }
        object
    }

    /// An informer, filled and kept current, for a reconciler that holds one or an index on it.
    ///
    /// # Panics
    /// If `V` names a field that its kind lacks, or gives one a wrong type.
    pub fn informer<V: Typed>(&self) -> Informer<V> {
        if let Some(Verdict::Wrong(mistake) | Verdict::NeedsNewerServer(mistake)) =
            V::declaration().map(|it| it.verdict_for(&V::kind()))
        {
            panic!("{mistake}");
        }
        let informer = self.cluster.cache().informer::<V>();
        for shard in informer.shards() {
            let objects = self
                .recording
                .server
                .objects(&shard.kind.to_string())
                .into_iter();
            let decoded = objects
                .filter_map(|object| shard.decode(Raw::Json(object.to_string().as_bytes())).ok());
            shard.change(EventCause::Replay, |store| {
                for object in decoded {
                    store.responded(object);
                }
            });
            shard
                .state
                .update(|state| state.listed_generation = Some(state.generation));
        }
        informer
    }

    /// Has the next write fail with this HTTP status code, reason and message.
    pub fn fail_next_write(&self, code: i32, reason: &str, message: &str) {
        let failure =
            trimtab_world::Error::new(u16::try_from(code).unwrap_or(500), reason, message);
        self.recording.log.lock().failures.push_back(failure);
    }

    /// The writes since this was last called, failed ones included.
    pub fn take_writes(&self) -> Vec<Recorded> {
        std::mem::take(&mut self.recording.log.lock().writes)
    }

    /// The events since this was last called.
    pub fn take_notices(&self) -> Vec<Notice> {
        std::mem::take(&mut self.recording.log.lock().notices)
    }
}
