use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use bytes::Bytes;
use http::Method;
use serde_json::Value;
use trimtab_api::{DecodeError, Key, Kind, NewMeta, Str, Uid, wire::Wire};

use crate::{
    Error, Result,
    transport::call::{Call, collection_path},
    view::Format,
};

/// The letters of a generated name: no vowels, so no words.
const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const RANDOM_LETTERS: usize = 5;
const MAX_PREFIX: usize = 63 - RANDOM_LETTERS;

/// Makes an object.
///
/// With `generate_name` and no name, the executor chooses the name. If the outcome of a create is
/// unknown, the next one for the same owner and [`slot`](Self::slot) reuses its name, so a lost
/// reply never makes a duplicate. The controller must watch or read the kind for that. To let
/// admission change the prefix all the same, see [`Planner::mutators`](super::Planner::mutators).
#[derive(Clone)]
#[must_use]
pub struct Create {
    pub(super) kind: Kind,
    pub(super) meta: NewMeta,
    pub(super) slot: Str,
    pub(super) dry_run: bool,
    /// About how many bytes the body has.
    pub(super) size: usize,
    body: Fields,
}

#[derive(Clone)]
enum Fields {
    Protobuf(Arc<dyn Fn() -> Result<Bytes, DecodeError> + Send + Sync>),
    Json(Arc<dyn Fn() -> Value + Send + Sync>),
}

impl Create {
    /// An object of a built-in kind. `fields` is its protobuf without the metadata.
    pub fn protobuf(kind: Kind, meta: NewMeta, fields: impl Into<Bytes>) -> Self {
        let fields: Bytes = fields.into();
        Self::protobuf_with(kind, meta, fields.len(), move || Ok(fields.clone()))
    }

    /// As [`protobuf`](Self::protobuf), but the fields are encoded only when the request leaves. So
    /// many objects that differ a little from one template cost that template once. `size` is about
    /// how many bytes the object has, and bounds how many are under way at once.
    pub fn protobuf_with(
        kind: Kind,
        meta: NewMeta,
        size: usize,
        fields: impl Fn() -> Result<Bytes, DecodeError> + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, meta, size, Fields::Protobuf(Arc::new(fields)))
    }

    /// An object of any kind. `fields` is a JSON object; its `apiVersion`, `kind` and `metadata`
    /// are filled in.
    pub fn json(kind: Kind, meta: NewMeta, fields: Value) -> Self {
        Self::json_with(kind, meta, 0, move || fields.clone())
    }

    /// As [`protobuf_with`](Self::protobuf_with), for [`json`](Self::json).
    pub fn json_with(
        kind: Kind,
        meta: NewMeta,
        size: usize,
        fields: impl Fn() -> Value + Send + Sync + 'static,
    ) -> Self {
        Self::new(kind, meta, size, Fields::Json(Arc::new(fields)))
    }

    fn new(kind: Kind, meta: NewMeta, size: usize, body: Fields) -> Self {
        Self {
            kind,
            meta,
            slot: Str::default(),
            dry_run: false,
            size,
            body,
        }
    }

    /// Only asks whether the server would admit the object; a name that is taken counts as a yes.
    /// Put it first in a [sequence](super::Step::Sequence) that has to delete something before it
    /// can create the replacement.
    pub fn dry_run(self) -> Self {
        Self {
            dry_run: true,
            ..self
        }
    }

    /// Which of its owner's objects this is, such as a node or an index, where they are not
    /// interchangeable.
    pub fn slot(self, slot: impl Into<Str>) -> Self {
        Self {
            slot: slot.into(),
            ..self
        }
    }

    /// The name is empty if it is yet to be generated.
    pub(super) fn key(&self) -> Key {
        Key::new(&self.meta.namespace, &self.meta.name)
    }

    /// The uid of the new object's controlling owner.
    pub(super) fn controller(&self) -> Option<&Uid> {
        let mut owners = self.meta.owner_references.iter();
        let controller = owners.find(|owner| owner.controller == Some(true))?;
        Some(&controller.uid)
    }

    /// What a name that is generated from `generate_name` begins with.
    pub(super) fn prefix(&self) -> &str {
        let prefix = &self.meta.generate_name;
        &prefix[..prefix.floor_char_boundary(MAX_PREFIX)]
    }

    pub(super) fn generate_name(&self) -> Str {
        let letters =
            (0..RANDOM_LETTERS).map(|_| char::from(ALPHABET[fastrand::usize(..ALPHABET.len())]));
        self.prefix()
            .chars()
            .chain(letters)
            .collect::<String>()
            .into()
    }

    fn named(&self, name: &Str) -> NewMeta {
        NewMeta {
            name: name.clone(),
            ..self.meta.clone()
        }
    }

    pub(super) fn as_protobuf(&self, name: &Str) -> Option<Result<Vec<u8>, DecodeError>> {
        let Fields::Protobuf(fields) = &self.body else {
            return None;
        };
        Some(fields().map(|fields| {
            let mut object = Vec::with_capacity(fields.len() + 512);
            self.named(name).put(1, &mut object);
            object.extend_from_slice(&fields);
            object
        }))
    }

    pub(super) fn as_json(&self, name: &Str) -> Option<Value> {
        let Fields::Json(fields) = &self.body else {
            return None;
        };
        let mut object = match fields() {
            Value::Object(fields) => fields,
            _ => serde_json::Map::new(),
        };
        object.insert("apiVersion".into(), self.kind.api_version().into());
        object.insert("kind".into(), self.kind.name().into());
        object.insert("metadata".into(), serde_json::json!(self.named(name)));
        Some(object.into())
    }

    pub(super) fn call(&self, name: &Str) -> Result<Call> {
        let mut call = Call::write(
            Method::POST,
            collection_path(&self.kind, &self.meta.namespace)?,
        );
        if self.dry_run {
            // The write path adds the `dryRun` parameter.
            call = call.accept(Format::Metadata);
        }
        match self.as_protobuf(name) {
            Some(Ok(object)) => Ok(call.protobuf(&self.kind, &object)),
            Some(Err(error)) => Err(Error::invalid_from(
                format!("cannot encode the new {}", self.kind.name()),
                error,
            )),
            None => Ok(call.json(&self.as_json(name).unwrap_or_default())),
        }
    }
}

/// A create as part of a [`Read`](super::Read). Those with the same metadata are one read.
#[derive(Clone)]
pub(super) struct DryRunCreate(pub Create);

impl PartialEq for DryRunCreate {
    fn eq(&self, other: &Self) -> bool {
        (&self.0.kind, &self.0.meta) == (&other.0.kind, &other.0.meta)
    }
}

impl Eq for DryRunCreate {}

impl Hash for DryRunCreate {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.meta.hash(state);
    }
}

impl fmt::Debug for DryRunCreate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.0.kind, self.0.meta)
    }
}
