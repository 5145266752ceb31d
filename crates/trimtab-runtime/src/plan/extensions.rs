//! What only the built-in controllers and the binary need of plans. See
//! [`internal`](crate::internal).

use std::time::Duration;

use bytes::Bytes;
use trimtab_api::{DecodeError, Key, Kind, Meta, Str, Time};

use super::{Live, Plan, Read, Write, blocking::BlockingWork, read::Target, write::Precedence};
use crate::{
    Result,
    cache::Scope,
    view::{Format, Object, Ref, View},
};

/// Further kinds of [`Read`].
#[doc(hidden)]
pub trait ReadExt {
    /// Brings the cache's copy of one object up to date, or removes it, so that the next `observe`
    /// sees that. It uses the cache's own right to list, and so serves a role that may not read the
    /// kind. The answer holds no object.
    fn catch_up(kind: Kind, key: Key) -> Self;

    /// As [`catch_up`](Self::catch_up), for all objects in a namespace, or everywhere if that is
    /// empty.
    fn catch_up_all(kind: Kind, namespace: &Str) -> Self;

    /// Posts a review, such as a SubjectAccessReview, which the server answers and does not store.
    fn review(kind: Kind, spec: &serde_json::Value) -> Self;

    /// The JSON document at the path with these segments, such as a metrics API's.
    fn path<S: Into<String>>(segments: impl IntoIterator<Item = S>, query: &[(&str, &str)])
    -> Self;

    /// Bytes that a pure planner cannot work out, such as a signature. The executor calls `supply`,
    /// which may block, and [`Live::bytes`] gives its result. `what` names it for people, and reads
    /// with the same `what` are one read.
    fn supplied(what: String, supply: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static)
    -> Self;

    /// Makes a list with the cache's credentials, for a role that may not list the kind.
    #[allow(clippy::wrong_self_convention, reason = "it means \"in the name of\"")]
    fn as_cache(self) -> Self;
}

impl ReadExt for Read {
    fn catch_up(kind: Kind, key: Key) -> Self {
        Self::new(Target::CatchUp(kind, Scope::Object(key)), Format::Metadata)
    }

    fn catch_up_all(kind: Kind, namespace: &Str) -> Self {
        Self::new(
            Target::CatchUp(kind, Scope::Namespace(namespace.clone())),
            Format::Metadata,
        )
    }

    fn review(kind: Kind, spec: &serde_json::Value) -> Self {
        let body = serde_json::json!({
            "apiVersion": kind.api_version(),
            "kind": kind.name(),
            "spec": spec,
        });
        Self::new(Target::Review(kind, body.to_string()), Format::Json)
    }

    fn path<S: Into<String>>(
        segments: impl IntoIterator<Item = S>,
        query: &[(&str, &str)],
    ) -> Self {
        let query = query
            .iter()
            .map(|(name, value)| ((*name).into(), (*value).into()))
            .collect();
        Self::new(
            Target::Path(segments.into_iter().map(Into::into).collect(), query),
            Format::Json,
        )
    }

    fn supplied(
        what: String,
        supply: impl Fn() -> Result<Vec<u8>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(
            Target::Supplied(BlockingWork::new(what, supply)),
            Format::Protobuf,
        )
    }

    fn as_cache(mut self) -> Self {
        self.list.as_cache = true;
        self
    }
}

/// Further uses of a [`Live`] object.
#[doc(hidden)]
pub trait LiveExt {
    /// The answer that holds these bytes, for tests of a planner that uses [`ReadExt::supplied`].
    fn supplied(bytes: impl Into<Bytes>) -> Self;

    /// As [`Live::view`], for a view of several [versions](crate::internal::Versions) and an object
    /// that was read as `kind`.
    fn view_as<V: View>(&self, kind: &Kind) -> Result<Ref<V>, DecodeError>;
}

impl LiveExt for Live {
    fn supplied(bytes: impl Into<Bytes>) -> Self {
        Self::from_bytes(bytes)
    }

    fn view_as<V: View>(&self, kind: &Kind) -> Result<Ref<V>, DecodeError> {
        let Some(versions) = V::VERSIONS else {
            return self.view();
        };
        let Some(kind) = versions.kinds.iter().find(|known| *known == kind) else {
            let version = kind.api_version();
            return Err(DecodeError::new(format!("cannot read {kind} in {version}")));
        };
        let meta = Meta::decode(self.raw(), V::keeps_annotation)?;
        Ok(Object::new(meta, (versions.decode)(self.raw(), kind)?))
    }
}

/// Further settings of a [`Write`].
#[doc(hidden)]
pub trait WriteExt {
    /// The window of a [`coalesced`](Write::coalesced) write while many of this process's writes
    /// wait for a slow server or a rate limit. It is for reports of progress, which would then only
    /// hold up the work that they report on.
    #[must_use]
    fn under_load(self, window: Duration) -> Self;

    /// Sends the write ahead of those that go [after urgent ones](Self::after_urgent).
    #[must_use]
    fn urgent(self) -> Self;

    /// Whether it was marked as [`urgent`](Self::urgent).
    fn is_urgent(&self) -> bool;

    /// Lets the write wait a moment while [`urgent`](Self::urgent) ones are under way.
    #[must_use]
    fn after_urgent(self) -> Self;

    /// Logs the write with its reason, as a destructive one is.
    #[must_use]
    fn logged(self) -> Self;
}

impl WriteExt for Write {
    fn urgent(mut self) -> Self {
        self.precedence = Precedence::Urgent;
        self
    }

    fn is_urgent(&self) -> bool {
        matches!(self.precedence, Precedence::Urgent)
    }

    fn after_urgent(mut self) -> Self {
        self.precedence = Precedence::AfterUrgent;
        self
    }

    fn logged(mut self) -> Self {
        self.notable = true;
        self
    }

    fn under_load(mut self, window: Duration) -> Self {
        self.window_under_load = Some(window);
        self
    }
}

/// Further inputs and decisions of a [`Plan`].
#[doc(hidden)]
pub trait PlanExt {
    /// Says that it takes longer observation to decide, so that a preview does not take the absence
    /// of writes for agreement.
    fn undecided(&mut self, reason: impl Into<String>);

    /// The reason given to [`undecided`](Self::undecided).
    fn indecision(&self) -> Option<&str>;

    /// Says that this key's objects of a kind draw on one budget, as a Deployment's ReplicaSets do.
    /// While an update of one has an unknown outcome and is not planned again, the others are
    /// neither updated nor created.
    fn share_budget(&mut self, kind: Kind);

    /// Says that this plan leads to [`urgent`](WriteExt::urgent) writes, as a scale-down leads to
    /// the removal of endpoints. While such writes pile up, it is dropped and made again a moment
    /// later.
    fn causes_urgent_writes(&mut self);

    /// Until when a write of an earlier leader could land, if that one did not finish its writes
    /// before this term began. The time may have passed. It matters to a planner that gives out
    /// something that only one object may have.
    fn predecessor_deadline(&self) -> Option<Time>;

    /// The plan with this [`predecessor_deadline`](Self::predecessor_deadline).
    #[must_use]
    fn after_takeover(self, deadline: Time) -> Self;
}

impl PlanExt for Plan {
    fn undecided(&mut self, reason: impl Into<String>) {
        self.indecision = Some(reason.into());
    }

    fn indecision(&self) -> Option<&str> {
        self.indecision.as_deref()
    }

    fn share_budget(&mut self, kind: Kind) {
        self.budgeted = Some(kind);
    }

    fn causes_urgent_writes(&mut self) {
        self.causes_urgent_writes = true;
    }

    fn predecessor_deadline(&self) -> Option<Time> {
        self.predecessor_deadline
    }

    fn after_takeover(self, deadline: Time) -> Self {
        Self {
            predecessor_deadline: Some(deadline),
            ..self
        }
    }
}
