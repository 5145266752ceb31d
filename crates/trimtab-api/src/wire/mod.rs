//! Protobuf, read in place and edited without losing the fields that we don't know.
//!
//! [`message!`](crate::message) declares the fields that somebody reads and decodes them straight
//! into interned types. [`Stored`] keeps an object as the server sent it, and a [`Path`] replaces
//! one field in those bytes.

mod fields;
mod macros;
mod splice;
mod stored;
mod value;

pub(crate) use fields::{DELIMITED, split_varint};
pub use fields::{Field, Fields, find, put_bytes, put_varint, unknown_field};
pub use splice::Path;
pub use stored::Stored;
pub use value::{Message, Wire};
