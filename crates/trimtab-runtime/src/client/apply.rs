//! The request of a server-side apply, which is not sent if it would change nothing.

use std::{marker::PhantomData, sync::Arc};

use kube::api::Patch;
use serde_json::{Value, json};
use trimtab_api::{Key, Meta};

use super::{
    Client, Whole,
    live::{ListOptions, Live},
    reads::scoped,
    writes::{body_of, key_of},
};
use crate::{
    Result,
    cache::{
        Shard,
        applied::{Applied, Digest, LastApply},
    },
    json::to_value,
    transport::call::field_term,
    view::{Format, Ref, Typed},
};

/// An apply that is about to be sent, or found to be needless.
pub(super) struct Apply<'a, K> {
    pub client: &'a Client,
    pub key: Key,
    subresource: &'static str,
    /// Without a resource version, which says nothing of what is wanted.
    body: Value,
    /// The resource version on which the caller insists.
    pub version: Option<String>,
    applier: Digest,
    request: Digest,
    /// Those that may hold the object, in whatever view. They remember the last apply.
    shards: Vec<Arc<Shard>>,
    view: PhantomData<fn() -> K>,
}

impl<'a, K: Whole> Apply<'a, K> {
    pub fn new(client: &'a Client, object: &K, subresource: &'static str) -> Result<Self> {
        let kind = <K as Typed>::kind();
        let key = scoped(&kind, &key_of(object))?;
        let mut body = body_of(object)?;
        json_patch::merge(&mut body, &json!({"metadata": {"resourceVersion": null}}));
        if subresource == "status" {
            body = status_of(&body);
        }
        Ok(Self {
            applier: Digest::of((client.field_manager(), subresource)),
            request: Digest::of(&body),
            version: object.meta().resource_version.clone(),
            shards: client.cache().shards_holding(&kind, &key.namespace),
            view: PhantomData,
            client,
            key,
            subresource,
            body,
        })
    }

    pub async fn send_if_needed(&self) -> Result<Ref<K>> {
        if self.last().is_some()
            && let Some(current) = self.current().await
            && self.would_keep(&current)
        {
            return Ok(current);
        }
        self.send(json!({})).await
    }

    /// The object as it is. If it cannot be read, the apply is simply sent.
    async fn current(&self) -> Option<Ref<K>> {
        match self.cached() {
            Some(cached) => cached,
            None => self.read().await.ok()??.view().ok(),
        }
    }

    /// The object from the server. A kind that is watched is listed by name, which needs no right
    /// beyond the watch's.
    pub async fn read(&self) -> Result<Option<Live>> {
        let Self { client, key, .. } = self;
        let kind = <K as Typed>::kind();
        let is_watched = self
            .shards
            .iter()
            .any(|shard| shard.may_hold_name(&key.name));
        if !is_watched || key.name.is_empty() {
            return client.get_live(&kind, key, "", Format::Json).await;
        }
        let by_name = ListOptions {
            fields: vec![field_term("metadata.name", &key.name)],
            as_cache: true,
            ..ListOptions::default()
        };
        let listing = client.list_live(&kind, &key.namespace, &by_name, Format::Json);
        Ok(listing.await?.pop())
    }

    /// The object from the cache. The outer `None` means that no cache can be relied on to tell.
    pub fn cached(&self) -> Option<Option<Ref<K>>> {
        let cache = self.client.cache();
        let options = cache.options();
        if options.reads_directly(&<K as Typed>::kind()) || options.transform_of::<K>().is_some() {
            return None;
        }
        let informer = cache.peek::<K>()?;
        let shard = informer.shard(&self.key)?;
        let is_current = cache.is_running() && informer.is_current();
        let is_behind = shard.state.read().is_behind();
        let namespace = Some(&self.key.namespace).filter(|namespace| !namespace.is_empty());
        if !is_current || is_behind || !shard.is_verified(namespace) {
            return None;
        }
        let found = informer.try_get(&self.key).ok()?;
        (found.is_some() || !shard.is_filtered()).then_some(found)
    }

    /// Whether this very apply was the last of its manager, and the object is still as that left
    /// it.
    pub fn would_keep(&self, current: &Ref<K>) -> bool {
        let is_left_so = |last: LastApply| Some(last.result) == self.digest(current);
        self.accepts_version(&current.meta) && self.last().is_some_and(is_left_so)
    }

    pub fn accepts_version(&self, meta: &Meta) -> bool {
        let version = self.version.as_ref();
        version.is_none_or(|version| *version == meta.resource_version().to_string())
    }

    /// Sends it with these further fields of metadata.
    pub async fn send(&self, mut preconditions: Value) -> Result<Ref<K>> {
        if let Some(version) = &self.version {
            preconditions["resourceVersion"] = version.as_str().into();
        }
        let mut body = self.body.clone();
        json_patch::merge(&mut body, &json!({"metadata": preconditions}));
        // If the outcome stays unknown, the last apply that we know of may not be the last.
        for memory in self.memories() {
            memory.forget(&self.key, self.applier);
        }
        let patch = Patch::Apply(body);
        let sending = self.client.patch_in(self.subresource, &self.key, &patch);
        let result = sending.await?;
        self.remember(&result);
        Ok(result)
    }

    fn memories(&self) -> impl Iterator<Item = &Applied> {
        let of_shards = self.shards.iter().map(|shard| &shard.applied);
        of_shards.chain(self.client.cache().applied_in_fake())
    }

    /// The last apply of this manager, if it was the same as this one.
    fn last(&self) -> Option<LastApply> {
        let mut memories = self.memories();
        let last = memories.find_map(|memory| memory.get(&self.key, self.applier));
        last.filter(|last| last.request == self.request)
    }

    fn remember(&self, object: &Ref<K>) {
        let Some(result) = self.digest(object).filter(|_| !self.client.gate().dry_run) else {
            return;
        };
        let apply = LastApply {
            applier: self.applier,
            request: self.request,
            result,
        };
        for shard in &self.shards {
            let is_cached = || shard.uid_of(&self.key).as_ref() == Some(object.meta.uid());
            shard.applied.insert(&self.key, apply, is_cached);
        }
        if let Some(memory) = self.client.cache().applied_in_fake() {
            memory.insert(&self.key, apply, || true);
        }
    }

    /// Stands for all of the object that this apply could change. The body was made from a `K`, so
    /// a `K` shows any change to its fields.
    fn digest(&self, object: &Ref<K>) -> Option<Digest> {
        let mut json = to_value(object.view()).ok()?;
        if self.subresource == "status" {
            return Some(Digest::of((object.meta.uid(), &json["status"])));
        }
        let mut beside_the_point = json!({"metadata": {"resourceVersion": null}});
        if self.body["status"].is_null() {
            beside_the_point["status"] = Value::Null;
        }
        json_patch::merge(&mut json, &beside_the_point);
        Some(Digest::of(json))
    }
}

/// An object's status, with what says which object it is.
fn status_of(object: &Value) -> Value {
    let metadata = &object["metadata"];
    let mut body = json!({});
    // A merge leaves out what is null.
    let identity = json!({
        "apiVersion": object["apiVersion"],
        "kind": object["kind"],
        "metadata": {
            "namespace": metadata["namespace"],
            "name": metadata["name"],
            "uid": metadata["uid"],
        },
    });
    json_patch::merge(&mut body, &identity);
    if !object["status"].is_null() {
        body["status"] = object["status"].clone();
    }
    body
}

impl Client {
    /// Server-side apply of the object's status, as [`apply`](Self::apply) is of the rest. The spec
    /// is not sent. A uid or a resource version in the metadata must be the server's.
    ///
    /// It needs `patch` on the `status` subresource.
    pub async fn apply_status<K: Whole>(&self, object: &K) -> Result<Ref<K>> {
        Apply::new(self, object, "status")?.send_if_needed().await
    }
}
