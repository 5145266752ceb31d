//! Kubernetes wire formats without I/O: protobuf frames, field splicing, compact metadata,
//! selectors.

#![deny(missing_docs)]

pub mod collections;
pub mod duration;
mod envelope;
mod error;
pub mod frames;
pub mod gojson;
pub mod hash;
mod int_or_string;
mod intern;
mod kind;
pub mod meta;
pub mod openapi;
pub mod quantity;
pub mod reader;
pub mod schema;
pub mod selector;
pub mod status;
mod time;
pub mod transport;
pub mod wire;

pub use envelope::{Encoding, Raw};
pub use error::{DecodeError, ErrorMessage, SharedError, with_causes};
pub use int_or_string::IntOrString;
pub use intern::{Blob, List, Map, Shared, Str};
pub use kind::Kind;
pub use meta::{Key, Meta, NewMeta, Owner, ResourceVersion, Uid};
pub use selector::Selector;
pub use time::{Time, clock};
