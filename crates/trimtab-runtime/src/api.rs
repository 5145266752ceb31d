//! The Kubernetes types that appear in this crate's signatures, and those that views are made of.

pub use trimtab_api::{
    Blob, DecodeError, Encoding, ErrorMessage, IntOrString, Key, Kind, List, Map, Meta, NewMeta,
    Owner, Raw, ResourceVersion, Selector, Shared, SharedError, Str, Time, Uid, message,
    string_enum,
};

/// Where the fields of an object's metadata lie, for an [`Update`](crate::plan::Update).
pub mod meta {
    pub use trimtab_api::meta::{ANNOTATIONS, FINALIZERS, LABELS, METADATA, NAME, OWNERS};
}

/// Kubernetes' quantities, such as `100m` and `1.5Gi`.
pub mod quantity {
    pub use trimtab_api::quantity::{Format, ParseQuantityError, Quantity};
}

/// Label selectors.
pub mod selector {
    pub use trimtab_api::selector::{Operator, Requirement, Selector};
}

/// The server's account of a failed request.
pub mod status {
    pub use trimtab_api::status::{Cause, Details, Status};
}

/// Protobuf, read in place and edited without losing unknown fields.
pub mod wire {
    pub use trimtab_api::wire::{Field, Fields, Message, Path, Stored, Wire};
}
