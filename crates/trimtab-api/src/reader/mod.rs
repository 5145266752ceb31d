//! Reads an object into any serde type, with the same result from protobuf as from JSON.
//!
//! A [`Node`] is a value in either encoding, which is opened only as far as the type asks. As in
//! Go, a field that is absent or null reads as its type's zero, unless it has a default.

mod deserializer;
mod error;
mod json;
mod node;
mod protobuf;
#[cfg(test)]
mod tests;

pub use deserializer::{Decoder, Reader};
pub use error::Error;
pub use node::Node;
