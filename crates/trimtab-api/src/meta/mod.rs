//! Object metadata in a few words.

mod ids;
mod owner;

pub use ids::{Key, ResourceVersion, Uid};
pub use owner::Owner;
use serde::{Deserialize, Serialize};

use crate::{
    DecodeError, List, Map, Raw, Shared, Str, Time, message,
    wire::{self, Fields, Message, Path},
};

/// `metadata`, for [`Path::merge`] or for an object that is being built.
pub const METADATA: Path<NewMeta> = Path::new("metadata", &[1]);
/// `metadata.name`.
pub const NAME: Path<Str> = Path::new("metadata.name", &[1, 1]);
/// `metadata.labels`.
pub const LABELS: Path<Map> = Path::new("metadata.labels", &[1, 11]);
/// `metadata.annotations`.
pub const ANNOTATIONS: Path<Map> = Path::new("metadata.annotations", &[1, ANNOTATIONS_NUMBER]);
/// `metadata.ownerReferences`.
pub const OWNERS: Path<List<Owner>> = Path::new("metadata.ownerReferences", &[1, 13]);
/// `metadata.finalizers`.
pub const FINALIZERS: Path<List<Str>> = Path::new("metadata.finalizers", &[1, 14]);

const ANNOTATIONS_NUMBER: u32 = 12;

message! {
    /// The metadata of an object that is to be created. Build it with `..NewMeta::default()`.
    #[derive(Eq, Hash, Serialize)]
    #[serde(rename_all = "camelCase")]
    pub struct NewMeta {
        /// The name; empty if it is to be generated.
        1 => pub name: Str,
        /// The prefix of a generated name.
        2 => pub generate_name: Str,
        /// The namespace.
        3 => pub namespace: Str,
        /// The labels.
        11 => pub labels: Map,
        /// The annotations.
        12 => pub annotations: Map,
        /// The owners.
        13 => pub owner_references: Vec<Owner>,
        /// The finalizers.
        14 => pub finalizers: Vec<Str>,
    }

    #[derive(Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Parts {
        1 => name: Str,
        3 => namespace: Str,
        5 => uid: Uid,
        6 => resource_version: ResourceVersion,
        7 => generation: i64,
        8 => creation_timestamp: Option<Time>,
        9 => deletion_timestamp: Option<Time>,
        10 => deletion_grace_period_seconds: Option<i64>,
        11 => labels: Map,
        13 => owner_references: Option<Vec<Owner>>,
        14 => finalizers: Option<Vec<Str>>,
    }
}

/// The metadata of a stored object. What siblings have in common is held once for all of them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Meta {
    name: Str,
    uid: Uid,
    resource_version: ResourceVersion,
    generation: i64,
    created: Time,
    common: Shared<Common>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Common {
    namespace: Str,
    labels: Map,
    annotations: Map,
    owners: List<Owner>,
    finalizers: List<Str>,
    deleted: Option<Time>,
    grace_seconds: Option<i64>,
}

impl Meta {
    /// Reads the metadata of `object`, with only those annotations whose key `keep` accepts.
    pub fn decode(object: Raw<'_>, keep: fn(&str) -> bool) -> Result<Self, DecodeError> {
        let (parts, annotations) = match object {
            Raw::Protobuf(object) => from_protobuf(wire::find(object, &[1])?, keep),
            Raw::Json(object) => from_json(object, keep),
        }
        .map_err(|error| error.within("metadata"))?;
        Ok(Self {
            name: parts.name,
            uid: parts.uid,
            resource_version: parts.resource_version,
            generation: parts.generation,
            created: parts.creation_timestamp.unwrap_or_default(),
            common: Shared::new(Common {
                namespace: parts.namespace,
                labels: parts.labels,
                annotations,
                owners: parts.owner_references.unwrap_or_default().into(),
                finalizers: parts.finalizers.unwrap_or_default().into(),
                deleted: parts.deletion_timestamp,
                grace_seconds: parts.deletion_grace_period_seconds,
            }),
        })
    }

    /// The name.
    pub fn name(&self) -> &Str {
        &self.name
    }

    /// The namespace; empty for a cluster-scoped object.
    pub fn namespace(&self) -> &Str {
        &self.common.namespace
    }

    /// The namespace and name.
    pub fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }

    /// The uid.
    pub fn uid(&self) -> &Uid {
        &self.uid
    }

    /// The resource version.
    pub fn resource_version(&self) -> &ResourceVersion {
        &self.resource_version
    }

    /// The generation of the spec.
    pub fn generation(&self) -> i64 {
        self.generation
    }

    /// `creationTimestamp`.
    pub fn created(&self) -> Time {
        self.created
    }

    /// `deletionTimestamp`.
    pub fn deleted(&self) -> Option<Time> {
        self.common.deleted
    }

    /// Whether the object's deletion has begun.
    pub fn is_deleting(&self) -> bool {
        self.common.deleted.is_some()
    }

    /// `deletionGracePeriodSeconds`.
    pub fn grace_seconds(&self) -> Option<i64> {
        self.common.grace_seconds
    }

    /// The labels.
    pub fn labels(&self) -> &Map {
        &self.common.labels
    }

    /// Those annotations that the object's view keeps.
    pub fn annotations(&self) -> &Map {
        &self.common.annotations
    }

    /// The owner references.
    pub fn owners(&self) -> &[Owner] {
        &self.common.owners
    }

    /// The owner that manages the object.
    pub fn controller(&self) -> Option<&Owner> {
        self.owners()
            .iter()
            .find(|owner| owner.controller == Some(true))
    }

    /// Whether `owner` manages the object.
    pub fn is_controlled_by(&self, owner: &Meta) -> bool {
        self.controller()
            .is_some_and(|controller| controller.uid == owner.uid)
    }

    /// The finalizers.
    pub fn finalizers(&self) -> &[Str] {
        &self.common.finalizers
    }

    /// Whether the object has this finalizer.
    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers().iter().any(|finalizer| finalizer == name)
    }
}

fn from_protobuf(metadata: &[u8], keep: fn(&str) -> bool) -> Result<(Parts, Map), DecodeError> {
    let mut annotations = Vec::new();
    for field in Fields::new(metadata)
        .flatten()
        .filter(|field| field.number() == ANNOTATIONS_NUMBER)
    {
        let entry = field.bytes()?;
        let key = String::from_utf8_lossy(wire::find(entry, &[1])?);
        if keep(&key) {
            annotations.push((Str::new(&key), Str::lossy(wire::find(entry, &[2])?)));
        }
    }
    Ok((Parts::decode(metadata)?, annotations.into_iter().collect()))
}

fn from_json(object: &[u8], keep: fn(&str) -> bool) -> Result<(Parts, Map), DecodeError> {
    #[derive(Deserialize)]
    struct Object<'a> {
        #[serde(borrow)]
        metadata: Option<&'a serde_json::value::RawValue>,
    }
    #[derive(Deserialize)]
    struct Annotated {
        #[serde(default)]
        annotations: Map,
    }
    let metadata = serde_json::from_slice::<Object>(object)?
        .metadata
        .map_or("{}", |metadata| metadata.get());
    Ok((
        serde_json::from_str(metadata)?,
        serde_json::from_str::<Annotated>(metadata)?
            .annotations
            .filter(keep),
    ))
}
