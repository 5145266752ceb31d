//! Values that siblings share: each is held once, and freed with its last user.

mod collections;
mod shared;
mod text;

pub use collections::{Blob, List, Map};
pub use shared::Shared;
pub use text::Str;
