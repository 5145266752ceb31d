//! One version of an object.

use std::{ops::Deref, sync::OnceLock};

use bytes::Bytes;
use serde_json::{Value, json};
use trimtab_api::{
    Kind,
    reader::{Decoder, Node},
    wire::{self, Path},
};

use crate::{
    json::{items, text},
    schema::Message,
};

const METADATA: u32 = 1;
const VERSION: Path<String> = Path::new("metadata.resourceVersion", &[METADATA, 6]);
const METADATA_ONLY: Kind = Kind::cluster("meta.k8s.io/v1", "PartialObjectMetadata", "");

/// One version of an object, as JSON. It never changes.
#[derive(Debug)]
pub struct Object {
    json: OnceLock<Value>,
    message: Option<&'static Message>,
    protobuf: OnceLock<Bytes>,
    /// The kind of an object that began as protobuf. Its JSON takes many times the memory, and so
    /// is made only when it is read.
    encoded_kind: Option<Box<Kind>>,
}

impl Object {
    pub(crate) fn new(json: Value, message: Option<&'static Message>) -> Self {
        Self {
            json: json.into(),
            message,
            protobuf: OnceLock::new(),
            encoded_kind: None,
        }
    }

    pub(crate) fn from_protobuf(kind: &Kind, message: &'static Message, encoded: Vec<u8>) -> Self {
        Self {
            json: OnceLock::new(),
            message: Some(message),
            protobuf: Bytes::from(encoded.into_boxed_slice()).into(),
            encoded_kind: Some(Box::new(kind.clone())),
        }
    }

    /// The arguments of [`from_protobuf`](Self::from_protobuf), if that made it.
    fn origin(&self) -> Option<(&Kind, &'static Message, &[u8])> {
        let kind = self.encoded_kind.as_deref()?;
        Some((kind, self.message?, self.protobuf.get()?))
    }

    /// The bytes of an object that began as protobuf. To read them spares making its JSON.
    pub(crate) fn encoded(&self) -> Option<&[u8]> {
        self.origin().map(|(_, _, encoded)| encoded)
    }

    /// The text at these field numbers, if the object began as protobuf.
    pub(crate) fn encoded_text(&self, numbers: &[u32]) -> Option<&str> {
        str::from_utf8(wire::find(self.encoded()?, numbers).ok()?).ok()
    }

    /// Its `apiVersion` and its `kind`.
    pub(crate) fn type_names(&self) -> (&str, &str) {
        match &self.encoded_kind {
            Some(kind) => (kind.api_version(), kind.name()),
            None => (text(&self["apiVersion"]), text(&self["kind"])),
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.encoded_text(&[METADATA, 1])
            .unwrap_or_else(|| text(&self["metadata"]["name"]))
    }

    /// Its namespace, or the empty text.
    pub fn namespace(&self) -> &str {
        self.encoded_text(&[METADATA, 3])
            .unwrap_or_else(|| text(&self["metadata"]["namespace"]))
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
        self.encoded_at_version(version)
            .unwrap_or_else(|| Self::new(Value::clone(self), self.message).into_version(version))
    }

    pub(crate) fn into_version(mut self, version: u64) -> Self {
        if let Some(encoded) = self.encoded_at_version(version) {
            return encoded;
        }
        let mut json = self.json.take().unwrap_or_else(|| self.decode());
        json["metadata"]["resourceVersion"] = version.to_string().into();
        Self::new(json, self.message)
    }

    fn encoded_at_version(&self, version: u64) -> Option<Self> {
        let (kind, message, encoded) = self.origin()?;
        let encoded = VERSION.set(encoded, &version.to_string()).ok()?;
        Some(Self::from_protobuf(kind, message, encoded))
    }

    /// A `PartialObjectMetadata`.
    pub(crate) fn metadata_only(&self) -> Self {
        let kind = METADATA_ONLY;
        let message = Message::meta(kind.name());
        if let Some(Ok(metadata)) = self.encoded().map(|it| wire::find(it, &[METADATA])) {
            let mut encoded = Vec::new();
            wire::put_bytes(METADATA, metadata, &mut encoded);
            return Self::from_protobuf(&kind, message, encoded);
        }
        let json = json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "metadata": self["metadata"],
        });
        Self::new(json, Some(message))
    }

    /// The JSON of an object that began as protobuf. Of a malformed one only the names are left.
    fn decode(&self) -> Value {
        let Some((kind, message, encoded)) = self.origin() else {
            return Value::Null;
        };
        let decoded = Decoder::default().decode(&Node::protobuf(message, encoded));
        let mut json: Value = decoded.unwrap_or_else(|_| {
            let [name, namespace] = [1, 3].map(|number| self.encoded_text(&[METADATA, number]));
            json!({"metadata": {"name": name, "namespace": namespace}})
        });
        json["apiVersion"] = kind.api_version().into();
        json["kind"] = kind.name().into();
        json
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        self.json.get_or_init(|| self.decode())
    }
}
