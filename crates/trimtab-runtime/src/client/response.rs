//! The way from a response into the cache, by which a client reads its own writes.

use std::sync::Arc;

use trimtab_api::{Key, Kind, Meta};

use super::mutation::Mutation;
use crate::{
    Result,
    cache::{Cache, Scope, Shard},
    transport::{Verb, call::Reply},
};

/// What a shard held before a request, against which the response is judged.
pub(super) struct CachedBefore {
    pub shard: Arc<Shard>,
    pub object: Option<Meta>,
    highest: Option<u64>,
}

impl CachedBefore {
    /// One for each shard that could hold this object.
    pub fn all(cache: &Cache, kind: &Kind, key: &Key) -> Vec<Self> {
        let shards = cache.shards_holding(kind, &key.namespace);
        shards
            .into_iter()
            .map(|shard| Self {
                object: shard.meta_of(key),
                highest: shard.highest(),
                shard,
            })
            .collect()
    }

    /// The server said that nothing has the name of the object that the shard held.
    pub fn mark_deleted(&self) {
        if let Some(object) = &self.object {
            self.shard.mark_deleted(&object.key(), object.uid());
        }
    }

    /// Brings what the response to a write tells into the shard. If that is too little, the object
    /// is read.
    pub async fn apply(&self, mutation: &Mutation<'_>, result: &Result<Reply>) {
        let mut key = mutation.key.clone();
        let targets_existing = mutation.verb != Verb::Create || mutation.may_lack_subresource();
        let is_enough = match result {
            Ok(reply) => self.apply_reply(mutation, reply, &mut key).unwrap_or(false),
            Err(error) if targets_existing && error.is_absence_of(&key) => {
                self.mark_deleted();
                true
            }
            Err(error) => error.code() != Some(409) && !error.is_outcome_unknown(),
        };
        if is_enough {
            return;
        }
        let scope = if key.name.is_empty() {
            Scope::Namespace(key.namespace)
        } else {
            Scope::Object(key)
        };
        self.shard.refresh_or_mark_dirty(scope).await;
    }

    /// Says whether the reply was enough for the shard. `key` gets the name that the server chose.
    fn apply_reply(&self, mutation: &Mutation<'_>, reply: &Reply, key: &mut Key) -> Result<bool> {
        let shard = &self.shard;
        let kind = reply.encoding.kind_in(&reply.body)?;
        if kind == "Status" && mutation.verb == Verb::Delete {
            if let Some(uid) = mutation.uid.or(self.object.as_ref().map(Meta::uid)) {
                shard.mark_deleted(key, uid);
            }
            return Ok(true);
        }
        if kind != shard.kind.name() && kind != "PartialObjectMetadata" {
            // These subresources change the object, but answer with another kind.
            let changes_object = matches!(mutation.subresource, "scale" | "binding" | "eviction");
            return Ok(!changes_object);
        }
        let object = reply.object()?;
        let meta = shard.read_meta(object)?;
        *key = meta.key();
        // A new object has a higher version than all before it, unless etcd was restored.
        let version = meta.resource_version().number();
        if mutation.verb == Verb::Create && version.is_some() && version <= self.highest {
            shard.went_backwards();
            return Ok(true);
        }
        if was_removed(mutation.verb, &meta) {
            shard.mark_deleted(key, meta.uid());
            return Ok(true);
        }
        let complete =
            kind == shard.kind.name() && mutation.kind.version() == shard.served_kind().version();
        Ok(shard.respond_with_own_meta(object, &meta, complete))
    }
}

/// Whether the server removed the object as it answered with `meta`.
fn was_removed(verb: Verb, meta: &Meta) -> bool {
    let is_due = if meta.is_deleting() {
        meta.grace_seconds() == Some(0)
    } else {
        verb == Verb::Delete
    };
    is_due && meta.finalizers().is_empty()
}
