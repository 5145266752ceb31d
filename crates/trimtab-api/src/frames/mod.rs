//! How objects travel: the protobuf envelope, and lists and watches split item by item as they stream.

mod buffer;
mod envelope;
mod list;
#[cfg(test)]
mod tests;
mod watch;

pub use buffer::MAX_FRAME;
pub use envelope::{Encoding, Raw, seal};
pub use list::{ListMeta, ListSplitter};
pub use watch::{EventType, WatchSplitter};
