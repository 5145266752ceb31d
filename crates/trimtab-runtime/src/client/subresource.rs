//! Requests to a subresource, or to an object itself.

use kube::api::Patch;
use serde::Serialize;
use serde_json::{Value, json};
use trimtab_api::{Key, Kind};

use super::{Client, Verb, mutation::Mutation};
use crate::{
    Error, Result,
    json::to_value,
    transport::call::{Call, Reply, object_path},
    view::{Format, Typed, from_json},
};

impl Client {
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
    pub(super) kind: Kind,
    pub(super) key: Key,
    pub(super) name: &'static str,
}

impl Subresource<'_> {
    /// Reads it from the server.
    pub async fn get(&self) -> Result<Value> {
        let Self {
            client,
            kind,
            key,
            name,
        } = self;
        let call = Call::get(object_path(kind, key, name)?).accept(Format::Json);
        match client.session().fetch(&call).await {
            Ok(reply) => Ok(from_json(&reply.body)?),
            Err(error) => Err(client.explain_not_found(kind, key, name, error).await),
        }
    }

    /// Posts to it.
    pub async fn create(&self, body: &Value) -> Result<Value> {
        let call = self.call(Verb::Create, Format::Json)?.json(body);
        self.send_for_json(Verb::Create, call).await
    }

    /// Replaces it.
    pub async fn update(&self, body: &Value) -> Result<Value> {
        let call = self.call(Verb::Update, Format::Json)?.json(body);
        self.send_for_json(Verb::Update, call).await
    }

    /// Patches it.
    pub async fn patch(&self, patch: &Patch<impl Serialize + Sync>) -> Result<Value> {
        let call = self.patch_call(patch, Format::Json)?;
        self.send_for_json(Verb::Patch, call).await
    }

    /// A write without a body yet, whose answer is to be in this format.
    pub(super) fn call(&self, verb: Verb, format: Format) -> Result<Call> {
        let path = object_path(&self.kind, &self.key, self.name)?;
        Ok(Call::write(verb.method(), path).accept(format))
    }

    pub(super) fn patch_call(&self, patch: &Patch<impl Serialize>, format: Format) -> Result<Call> {
        let mut call = self.call(Verb::Patch, format)?;
        let (media_type, body) = match patch {
            Patch::Merge(body) => ("application/merge-patch+json", to_value(body)?),
            Patch::Strategic(body) => ("application/strategic-merge-patch+json", to_value(body)?),
            Patch::Json(body) => ("application/json-patch+json", to_value(body)?),
            Patch::Apply(body) => {
                call = call
                    .query("fieldManager", self.client.field_manager())
                    .query("force", &self.client.forces().to_string());
                ("application/apply-patch+yaml", to_value(body)?)
            }
            _ => return Err(Error::Invalid("this kind of patch is not supported".into())),
        };
        Ok(call.body(media_type, body.to_string()))
    }

    pub(super) async fn send(&self, verb: Verb, call: Call) -> Result<Reply> {
        let mutation = Mutation {
            subresource: self.name,
            ..Mutation::new(verb, &self.kind, &self.key)
        };
        self.client.send_call(mutation, call).await
    }

    async fn send_for_json(&self, verb: Verb, call: Call) -> Result<Value> {
        let reply = self.send(verb, call).await?;
        Ok(from_json(&reply.body)?)
    }
}
