//! Typed writes, one for each verb of the API.

use kube::api::Patch;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Meta};

use super::{
    Client, Verb,
    delete::{DeleteOptions, Propagation},
    mutation::Mutation,
};
use crate::{
    Error, Result,
    json::to_value,
    transport::call::{Call, Reply, collection_path, object_path},
    view::{Format, Object, Ref, Typed, View, from_json},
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
fn body_of<K: Whole>(object: &K) -> Result<Value> {
    let kind = <K as Typed>::kind();
    let mut body = to_value(object)?;
    if K::metadata_api() {
        return Err(Error::Invalid(format!(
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
        if kind.is_namespaced() && key.namespace.is_empty() {
            return Err(Error::Invalid(format!(
                "{kind} {:?} needs a namespace",
                key.name
            )));
        }
        let call = Call::write(http::Method::POST, collection_path(&kind, &key.namespace)?)
            .json(&body_of(object)?);
        decode(
            &self
                .send_call(
                    Mutation::new(Verb::Create, &kind, &key),
                    call.accept(Format::Json),
                )
                .await?,
        )
    }

    /// Replaces an object, if its resource version is still the server's.
    ///
    /// This erases the fields that `K` does not know. [`modify`](Self::modify) does not.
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
            return Err(Error::Invalid(format!(
                "the cache transforms {kind}, so an update would erase fields; patch it"
            )));
        }
        if object.meta().resource_version.is_none() {
            return Err(Error::Invalid(format!(
                "an update of {kind} {key} needs the resource version that was read"
            )));
        }
        decode(
            &target
                .send(Verb::Update, Format::Json, |call| {
                    Ok(call.json(&body_of(object)?))
                })
                .await?,
        )
    }

    /// Patches an object, which comes back in the view `V`. An apply is forced, under the client's
    /// name.
    pub async fn patch<V: Typed>(
        &self,
        key: &Key,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<Ref<V>> {
        self.patch_in("", key, patch).await
    }

    /// As [`patch`](Self::patch), for the status.
    pub async fn patch_status<V: Typed>(
        &self,
        key: &Key,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<Ref<V>> {
        self.patch_in("status", key, patch).await
    }

    pub(super) async fn patch_in<V: Typed>(
        &self,
        subresource: &'static str,
        key: &Key,
        patch: &Patch<impl Serialize + Sync>,
    ) -> Result<Ref<V>> {
        let target = self.subresource::<V>(key, subresource);
        decode(
            &target
                .send(Verb::Patch, V::FORMAT, |call| {
                    target.with_patch(call, patch)
                })
                .await?,
        )
    }

    /// Server-side apply: the object's fields become this client's, and those that it applied
    /// before and now leaves out are removed. It creates the object if need be.
    pub async fn apply<K: Whole>(&self, object: &K) -> Result<Ref<K>> {
        self.patch(&key_of(object), &Patch::Apply(body_of(object)?))
            .await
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

    /// Sets the replicas of anything that has a scale subresource.
    pub async fn scale<V: Typed>(&self, key: &Key, replicas: i32) -> Result<()> {
        self.subresource::<V>(key, "scale")
            .patch(&Patch::Merge(json!({"spec": {"replicas": replicas}})))
            .await
            .map(drop)
    }

    /// A subresource of an object, such as `scale`, `eviction` or `token`. The empty name is the
    /// object itself.
    pub fn subresource<V: Typed>(&self, key: &Key, name: &'static str) -> Subresource<'_> {
        self.subresource_of(V::kind(), key, name)
    }

    /// As [`subresource`](Self::subresource), for a kind that is known at run time.
    pub fn subresource_of(&self, kind: Kind, key: &Key, name: &'static str) -> Subresource<'_> {
        Subresource {
            client: self,
            kind,
            key: key.clone(),
            name,
        }
    }
}

/// Requests to one subresource, in JSON. See [`Client::subresource`].
#[derive(Debug, Clone)]
pub struct Subresource<'a> {
    client: &'a Client,
    kind: Kind,
    key: Key,
    name: &'static str,
}

impl Subresource<'_> {
    /// Reads it from the server.
    pub async fn get(&self) -> Result<Value> {
        let call = Call::get(object_path(&self.kind, &self.key, self.name)?).accept(Format::Json);
        match self.client.session().fetch(&call).await {
            Ok(reply) => Ok(from_json(&reply.body)?),
            Err(error) => Err(self
                .client
                .explain_not_found(&self.kind, &self.key, self.name, error)
                .await),
        }
    }

    /// Posts to it.
    pub async fn create(&self, body: &Value) -> Result<Value> {
        Ok(from_json(
            &self
                .send(Verb::Create, Format::Json, |call| Ok(call.json(body)))
                .await?
                .body,
        )?)
    }

    /// Replaces it.
    pub async fn update(&self, body: &Value) -> Result<Value> {
        Ok(from_json(
            &self
                .send(Verb::Update, Format::Json, |call| Ok(call.json(body)))
                .await?
                .body,
        )?)
    }

    /// Patches it.
    pub async fn patch(&self, patch: &Patch<impl Serialize + Sync>) -> Result<Value> {
        Ok(from_json(
            &self
                .send(Verb::Patch, Format::Json, |call| {
                    self.with_patch(call, patch)
                })
                .await?
                .body,
        )?)
    }

    fn with_patch(&self, call: Call, patch: &Patch<impl Serialize>) -> Result<Call> {
        let (call, media_type, body) = match patch {
            Patch::Merge(body) => (call, "application/merge-patch+json", to_value(body)?),
            Patch::Strategic(body) => (
                call,
                "application/strategic-merge-patch+json",
                to_value(body)?,
            ),
            Patch::Json(body) => (call, "application/json-patch+json", to_value(body)?),
            Patch::Apply(body) => {
                let call = call
                    .query("fieldManager", self.client.name())
                    .query("force", "true");
                (call, "application/apply-patch+yaml", to_value(body)?)
            }
            _ => return Err(Error::Invalid("this kind of patch is not supported".into())),
        };
        Ok(call.body(media_type, body.to_string()))
    }

    async fn send(
        &self,
        verb: Verb,
        format: Format,
        fill: impl FnOnce(Call) -> Result<Call>,
    ) -> Result<Reply> {
        let call = fill(
            Call::write(
                verb.method(),
                object_path(&self.kind, &self.key, self.name)?,
            )
            .accept(format),
        )?;
        self.client
            .send_call(
                Mutation {
                    subresource: self.name,
                    ..Mutation::new(verb, &self.kind, &self.key)
                },
                call,
            )
            .await
    }
}
