//! Numbered, immutable snapshots of any object's desired state, stored as ControllerRevisions.
//!
//! Describe the present state as a [`Draft`]. In an `async fn reconcile`, hand it to
//! [`History::record`]; in a [`Planner`](crate::plan::Planner), to [`record`]. Either finds the
//! revision that holds that state or makes one, and gives it the highest number. A revision's data
//! is never changed.

mod direct;
mod draft;
mod planned;
#[cfg(test)]
mod tests;

use bytes::Bytes;
pub use direct::History;
pub use draft::Draft;
pub use planned::{Current, record, truncate};
use serde::de::DeserializeOwned;
use serde_json::Value;
use trimtab_api::{DecodeError, Kind, Raw, gojson, wire::Path};

use crate::view::{Format, Typed, View, from_json};

/// The kind in which revisions are stored.
pub const KIND: Kind = Kind::namespaced("apps/v1", "ControllerRevision", "controllerrevisions");

const DATA: Path<Bytes> = Path::new("data", &[2, 1]);
const NUMBER: Path<i64> = Path::new("revision", &[3]);

/// A ControllerRevision with its data.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revision {
    /// Its place in its parent's history. The highest is the current one.
    pub number: i64,
    /// The JSON that it was made from.
    pub data: Bytes,
}

impl Revision {
    /// The data, deserialized.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, DecodeError> {
        from_json(&self.data)
    }
}

impl View for Revision {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        if let Raw::Json(json) = object {
            let object: Value = from_json(json)?;
            let number = object["revision"].as_i64().unwrap_or(0);
            return Ok(Self {
                number,
                data: gojson::to_vec_exact(&object["data"]).into(),
            });
        }
        Ok(Self {
            number: Summary::decode(object)?.number,
            data: DATA.get(object.protobuf()?)?,
        })
    }
}

impl Typed for Revision {
    fn kind() -> Kind {
        KIND
    }
}

/// A ControllerRevision without its data and annotations, which is all that a cache needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Its place in its parent's history.
    pub number: i64,
}

impl View for Summary {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            number: NUMBER.get(object.protobuf()?)?,
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}

impl Typed for Summary {
    fn kind() -> Kind {
        KIND
    }
}
