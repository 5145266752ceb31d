//! One version of an object.

use std::{ops::Deref, sync::OnceLock};

use bytes::Bytes;
use serde_json::{Value, json};

use crate::{
    json::{items, text},
    schema::Message,
};

/// One version of an object, as JSON. It never changes.
#[derive(Debug)]
pub struct Object {
    json: Value,
    message: Option<&'static Message>,
    protobuf: OnceLock<Bytes>,
}

impl Object {
    pub(crate) fn new(json: Value, message: Option<&'static Message>) -> Self {
        Self {
            json,
            message,
            protobuf: OnceLock::new(),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        text(&self["metadata"]["name"])
    }

    /// Its namespace, or the empty text.
    pub fn namespace(&self) -> &str {
        text(&self["metadata"]["namespace"])
    }

    /// Its uid.
    pub fn uid(&self) -> &str {
        text(&self["metadata"]["uid"])
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    pub(crate) fn has_finalizers(&self) -> bool {
        !items(&self["metadata"]["finalizers"]).is_empty()
    }

    /// `None` for a kind that has only JSON.
    pub(crate) fn protobuf(&self) -> Option<&Bytes> {
        let message = self.message?;
        Some(self.protobuf.get_or_init(|| message.encode(self).into()))
    }

    pub(crate) fn at_version(&self, version: u64) -> Self {
        Self::new(self.json.clone(), self.message).into_version(version)
    }

    pub(crate) fn into_version(mut self, version: u64) -> Self {
        self.json["metadata"]["resourceVersion"] = version.to_string().into();
        Self::new(self.json, self.message)
    }

    /// A `PartialObjectMetadata`.
    pub(crate) fn metadata_only(&self) -> Self {
        let kind = "PartialObjectMetadata";
        let json =
            json!({"apiVersion": "meta.k8s.io/v1", "kind": kind, "metadata": self["metadata"]});
        Self::new(json, Some(Message::meta(kind)))
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.json
    }
}
