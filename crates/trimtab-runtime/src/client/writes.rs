//! Typed writes, one for each verb of the API.

use kube::api::Patch;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Meta};

use super::{
    Client, Subresource, Verb,
    delete::{DeleteOptions, Propagation},
    mutation::Mutation,
};
use crate::{
    Error, Result,
    json::to_value,
    transport::call::{Call, Reply, check_namespace, collection_path},
    view::{Format, Object, Ref, Typed, View},
};

/// A type that stands for a whole object, as those of `k8s-openapi` and `#[derive(CustomResource)]`
/// do. Only such a type can be created or updated, so an update from a partial view does not
/// compile:
///
/// ```compile_fail,E0277
/// # use trimtab_runtime::{Client, k8s_openapi::api::core::v1::Pod, view::MetadataOf};
/// async fn erase(client: Client, pod: &MetadataOf<Pod>) {
///     client.update(pod).await;
/// }
/// ```
pub trait Whole:
    Typed + kube::Resource<DynamicType = ()> + Serialize + Clone + DeserializeOwned
{
}

impl<K: Typed + kube::Resource<DynamicType = ()> + Serialize + Clone + DeserializeOwned> Whole
    for K
{
}

pub(super) fn key_of(object: &impl Whole) -> Key {
    let meta = object.meta();
    Key::new(
        meta.namespace.as_deref().unwrap_or_default(),
        meta.name.as_deref().unwrap_or_default(),
    )
}

/// The object with its `apiVersion` and `kind`, which not every type writes.
pub(super) fn body_of<K: Whole>(object: &K) -> Result<Value> {
    let kind = <K as Typed>::kind();
    let mut body = to_value(object)?;
    if K::metadata_api() {
        return Err(Error::invalid(format!(
            "writing only the metadata of {kind} would erase the rest; patch it"
        )));
    }
    json_patch::merge(
        &mut body,
        &json!({"apiVersion": kind.api_version(), "kind": kind.name()}),
    );
    Ok(body)
}

fn decode<V: View>(reply: &Reply) -> Result<Ref<V>> {
    Ok(Object::decode(reply.object()?)?)
}

impl Client {
    /// Creates an object. It is never sent twice, so after an error of
    /// [unknown outcome](Error::is_outcome_unknown) it may exist; a fixed name makes a retry safe.
    pub async fn create<K: Whole>(&self, object: &K) -> Result<Ref<K>> {
        let kind = <K as Typed>::kind();
        let key = key_of(object);
        check_namespace(&kind, &key)?;
        let path = collection_path(&kind, &key.namespace)?;
        let call = Call::write(http::Method::POST, path)
            .json(&body_of(object)?)
            .accept(Format::Json);
        let mutation = Mutation::new(Verb::Create, &kind, &key);
        decode(&self.send_call(mutation, call).await?)
    }

    /// Replaces an object, if its resource version is still the server's.
    ///
    /// This erases the fields that `K` does not know. [`modify`](Self::modify) does not. An update
    /// that differs from the cached object only in what the server would drop is an error.
    pub async fn update<K: Whole>(&self, object: &K) -> Result<Ref<K>> {
        self.replace(object, "").await
    }

    /// As [`update`](Self::update), for the status.
    pub async fn update_status<K: Whole>(&self, object: &K) -> Result<Ref<K>> {
        self.replace(object, "status").await
    }

    async fn replace<K: Whole>(&self, object: &K, subresource: &'static str) -> Result<Ref<K>> {
        let target = self.subresource::<K>(&key_of(object), subresource);
        let Subresource { kind, key, .. } = &target;
        if self.cache().options().transform_of::<K>().is_some() {
            return Err(Error::invalid(format!(
                "the cache transforms {kind}, so an update would erase fields; patch it"
            )));
        }
        if object.meta().resource_version.is_none() {
            return Err(Error::invalid(format!(
                "an update of {kind} {key} needs the resource version that was read"
            )));
        }
        let call = target.call(Verb::Update, Format::Json)?;
        let call = call.json(&body_of(object)?);
        self.check_update(&target, object).await?;
        decode(&target.send(Verb::Update, call).await?)
    }

    /// Patches an object, which comes back in the view `V`. A patch of nothing but the status is an
    /// error if the server would drop it.
    ///
    /// An apply is always sent, and whoever owns the object. It is forced unless the client is
    /// [`without_force`](Self::without_force).
    pub async fn patch<V: Typed>(
        &self,
        key: &Key,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<Ref<V>> {
        self.check_patch(&self.subresource::<V>(key, ""), patch)
            .await?;
        self.patch_in("", key, patch).await
    }

    /// As [`patch`](Self::patch), for the status.
    pub async fn patch_status<V: Typed>(
        &self,
        key: &Key,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<Ref<V>> {
        self.check_patch(&self.subresource::<V>(key, "status"), patch)
            .await?;
        self.patch_in("status", key, patch).await
    }

    pub(super) async fn patch_in<V: Typed>(
        &self,
        subresource: &'static str,
        key: &Key,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<Ref<V>> {
        let target = self.subresource::<V>(key, subresource);
        let format = self.cache().checked_format::<V>(&target.kind).await?;
        let call = target.patch_call(patch, format)?;
        decode(&target.send(Verb::Patch, call).await?)
    }

    /// Deletes this very object, and not a later one of its name. Its dependents are collected in
    /// the background. One that is gone already is no error.
    pub async fn delete<V: Typed>(&self, object: &Object<V>) -> Result<()> {
        self.delete_of(&V::kind(), &object.meta, Propagation::Background)
            .await
    }

    /// As [`delete`](Self::delete), for any kind and with a choice for the dependents.
    pub async fn delete_of(
        &self,
        kind: &Kind,
        meta: &Meta,
        propagation: Propagation,
    ) -> Result<()> {
        let key = meta.key();
        let options = DeleteOptions {
            propagation: Some(propagation),
            ..DeleteOptions::default()
        };
        let call = options.object_call(kind, meta)?;
        let mutation = Mutation {
            uid: Some(meta.uid()),
            ..Mutation::new(Verb::Delete, kind, &key)
        };
        match self.send_call(mutation, call).await {
            // The only precondition is the uid, so a conflict means that the name is another
            // object's by now.
            Err(error) if error.is_absence_of(&key) || error.is_conflict() => Ok(()),
            other => other.map(drop),
        }
    }
}
