use bytes::Bytes;
use http::Method;
use serde_json::Value;
use trimtab_api::{Key, Kind, NewMeta, Str, wire::Wire};

use super::{Write, write::Action};
use crate::{
    Result,
    client::call::{Call, collection_path},
};

/// The letters of a generated name: no vowels, so no words.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LETTERS: usize = 5;
const MAX_PREFIX: usize = 63 - RANDOM_LETTERS;

/// Makes an object.
///
/// With `generate_name` and no name, the executor chooses the name. If the outcome of a create is unknown, the next
/// one for the same owner and [`slot`](Self::slot) reuses its name, so a lost reply never makes a duplicate. The
/// controller must watch or read the kind for that.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[must_use]
pub struct Create {
    pub(super) kind: Kind,
    pub(super) meta: NewMeta,
    pub(super) slot: Str,
    body: Body,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
enum Body {
    Protobuf(Bytes),
    Json(Value),
}

impl Create {
    /// An object of a built-in kind. `fields` is its protobuf without the metadata.
    pub fn protobuf(kind: Kind, meta: NewMeta, fields: impl Into<Bytes>) -> Self {
        Self { kind, meta, slot: Str::default(), body: Body::Protobuf(fields.into()) }
    }

    /// An object of any kind. `fields` is a JSON object; its `apiVersion`, `kind` and `metadata` are filled in.
    pub fn json(kind: Kind, meta: NewMeta, fields: Value) -> Self {
        Self { kind, meta, slot: Str::default(), body: Body::Json(fields) }
    }

    /// Which of its owner's objects this is, such as a node or an index, where they are not interchangeable.
    pub fn slot(self, slot: impl Into<Str>) -> Self {
        Self { slot: slot.into(), ..self }
    }

    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        let key = Key::new(&self.meta.namespace, &self.meta.name);
        Write::new(self.kind.clone(), key, "", Action::Create(self), reason.into())
    }

    pub(super) fn generate_name(&self) -> Str {
        let prefix = &self.meta.generate_name;
        let letters = (0..RANDOM_LETTERS).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]));
        prefix.chars().take(MAX_PREFIX).chain(letters).collect::<String>().into()
    }

    fn named(&self, name: &Str) -> NewMeta {
        NewMeta { name: name.clone(), ..self.meta.clone() }
    }

    pub(super) fn as_protobuf(&self, name: &Str) -> Option<Vec<u8>> {
        let Body::Protobuf(fields) = &self.body else { return None };
        let mut object = Vec::with_capacity(fields.len() + 512);
        self.named(name).put(1, &mut object);
        object.extend_from_slice(fields);
        Some(object)
    }

    pub(super) fn as_json(&self, name: &Str) -> Option<Value> {
        let Body::Json(fields) = &self.body else { return None };
        let mut object = fields.as_object().cloned().unwrap_or_default();
        object.insert("apiVersion".into(), self.kind.api_version().into());
        object.insert("kind".into(), self.kind.name().into());
        object.insert("metadata".into(), serde_json::json!(self.named(name)));
        Some(object.into())
    }

    pub(super) fn call(&self, name: &Str) -> Result<Call> {
        let call = Call::write(Method::POST, collection_path(&self.kind, &self.meta.namespace)?);
        Ok(match self.as_protobuf(name) {
            Some(object) => call.protobuf(&self.kind, &object),
            None => call.json(&self.as_json(name).unwrap_or_default()),
        })
    }
}
