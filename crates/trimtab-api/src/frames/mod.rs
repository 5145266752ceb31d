//! How objects travel: the protobuf envelope, and lists and watches split item by item as they
//! stream.

mod buffer;

mod list;
#[cfg(test)]
mod tests;
mod watch;

pub use crate::envelope::{Encoding, Raw, seal};
pub use buffer::MAX_FRAME;
pub use list::{ListMeta, ListSplitter};
pub use watch::{EventType, WatchSplitter};
