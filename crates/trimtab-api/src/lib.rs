//! Kubernetes wire formats without I/O: protobuf frames, field splicing, compact metadata, selectors.

pub mod duration;
pub mod gojson;
pub mod hash;
pub mod quantity;
