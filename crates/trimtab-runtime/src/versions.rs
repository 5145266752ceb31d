//! Views of a built-in kind whose API version differs from one server to another.

use trimtab_api::{DecodeError, Kind, Raw};

/// Has the informer of `V` use whichever of these versions the server serves, as discovery tells.
///
/// While none is served, that informer is empty, synced and current. A controller then waits if it
/// is [`for_`](crate::controller::Builder::for_) the kind or
/// [`needs`](crate::internal::BuilderExt::needs) it, and otherwise runs without it.
pub struct Versions<V> {
    /// The kind in each version, the most wanted first. That one is also the view's `Typed::kind`.
    pub kinds: &'static [Kind],
    /// Reads an object that came in this version.
    pub decode: fn(Raw<'_>, &'static Kind) -> Result<V, DecodeError>,
    /// The version that an object came in. Its bytes may be sent back in no other.
    pub kind_of: fn(&V) -> &'static Kind,
}
