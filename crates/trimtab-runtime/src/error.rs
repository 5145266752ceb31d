use std::{fmt::Display, sync::Arc, time::Duration};

pub use trimtab_api::with_causes;
use trimtab_api::{DecodeError, ErrorMessage, Key, Kind, SharedError, status::Status};

/// The result of anything that talks to a cluster.
pub type Result<T, E = Error> = std::result::Result<T, E>;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Why a request, or the manager, failed.
///
/// Its text includes its causes. Where there is an error behind it, such as the network's or a
/// runnable's, [`source`](std::error::Error::source) gives that too.
#[derive(Debug, Clone, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server answered with a failure.
    #[error("{}", .0.message)]
    Api(Arc<Status>),
    /// No connection could be made, so nothing was sent.
    #[error("cannot reach the API server at {server}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The server's URL.
        server: String,
        /// What the network or TLS said.
        cause: String,
        /// Their error.
        source: Option<SharedError>,
    },
    /// A request was sent, but its answer did not arrive whole and in time.
    #[error(transparent)]
    NoAnswer(ErrorMessage),
    /// The answer cannot be read.
    #[error("cannot read the API server's answer: {0}")]
    Decode(#[from] DecodeError),
    /// The configuration or the credentials cannot be used.
    #[error(transparent)]
    Config(ErrorMessage),
    /// The request cannot be made as asked, and was not sent.
    #[error(transparent)]
    Invalid(ErrorMessage),
    /// The write was not sent, since this process does not hold the Lease.
    #[error("this process is not the leader")]
    NotLeader,
    /// The write was not sent, since what it was based on has changed.
    #[error("the object changed since the write was planned")]
    Stale,
    /// The write was not sent, since its controller was told to stop.
    #[error("the controller is stopping")]
    Stopping,
    /// The write was not sent, since an earlier write of unknown outcome may still land in its
    /// place.
    #[error("an earlier write of unknown outcome may still take effect")]
    EarlierWritePending,
    /// Nothing was destroyed, since the cache of this kind may be outdated: its watch broke, or
    /// etcd was restored.
    #[error("the cache of {0} may be outdated, since its watch broke or etcd was restored")]
    CacheBehind(Box<Kind>),
    /// The object exists, but does not decode into the cache's view.
    #[error("{kind} {key} is set aside: {cause}")]
    #[non_exhaustive]
    SetAside {
        /// The object's kind.
        kind: Box<Kind>,
        /// The object's key.
        key: Key,
        /// Why it does not decode.
        #[source]
        cause: DecodeError,
    },
    /// A child was not applied, since an object of its name is not its owner's.
    #[error("{kind} {key} exists, and {cause}")]
    #[non_exhaustive]
    NotOwned {
        /// The object's kind.
        kind: Box<Kind>,
        /// The object's key.
        key: Key,
        /// Whose it is, and the way out.
        cause: String,
    },
    /// An object did not reach a state in time.
    #[error("gave up waiting for {kind} {key} after {timeout:?}{}", after_colon(.source))]
    #[non_exhaustive]
    TimedOut {
        /// The object's kind.
        kind: Box<Kind>,
        /// The object's key.
        key: Key,
        /// For how long it was waited for.
        timeout: Duration,
        /// Why it could not be read in the end, if so.
        source: Option<SharedError>,
    },
    /// An object went before it reached the state that was waited for.
    #[error("{kind} {key} was deleted before it reached the awaited state")]
    #[non_exhaustive]
    Deleted {
        /// The object's kind.
        kind: Box<Kind>,
        /// The object's key.
        key: Key,
    },
    /// A cached read of something that no informer holds. A read never starts a watch.
    #[error(
        "{0} is not cached: watch it, call `cache().informer()` during set-up, or read it \
         with `direct()`"
    )]
    NotCached(String),
    /// A cache did not fill in time.
    #[error("the cache of {kind} did not sync: {cause}")]
    #[non_exhaustive]
    NotSynced {
        /// The kind that is being listed.
        kind: Box<Kind>,
        /// The last failure of the list.
        cause: String,
        /// Its error, unless the list was only slow.
        source: Option<SharedError>,
    },
    /// The Lease could not be renewed, and the manager was not told to campaign again.
    #[error("lost the leader Lease: {0}")]
    LeadershipLost(String),
    /// A runnable failed, and the manager stopped.
    #[error("{name}: {cause}")]
    #[non_exhaustive]
    Runnable {
        /// The runnable's name.
        name: String,
        /// What its error says.
        cause: String,
        /// Its error, unless it panicked or was cut short.
        source: Option<SharedError>,
    },
}

fn after_colon(cause: &Option<SharedError>) -> String {
    cause
        .as_ref()
        .map_or_else(String::new, |it| format!(": {it}"))
}

impl Error {
    /// An [`Error::Config`] that says this.
    pub fn config(message: impl Into<ErrorMessage>) -> Self {
        Self::Config(message.into())
    }

    /// An [`Error::Invalid`] that says this.
    pub fn invalid(message: impl Into<ErrorMessage>) -> Self {
        Self::Invalid(message.into())
    }

    pub(crate) fn config_from(what: impl Display, source: impl Into<BoxError>) -> Self {
        Self::Config(ErrorMessage::of(source).context(what))
    }

    pub(crate) fn invalid_from(what: impl Display, source: impl Into<BoxError>) -> Self {
        Self::Invalid(ErrorMessage::of(source).context(what))
    }

    pub(crate) fn no_answer(cause: ErrorMessage) -> Self {
        Self::NoAnswer(cause.context("no answer from the API server"))
    }

    /// The server's account of the failure, if it gave one.
    pub fn status(&self) -> Option<&Status> {
        match self {
            Self::Api(status) => Some(status),
            _ => None,
        }
    }

    /// The HTTP status code, if the server answered.
    pub fn code(&self) -> Option<i32> {
        self.status().map(|status| status.code)
    }

    /// Whether the server answered 404. That may also mean that the kind or the namespace is
    /// missing.
    pub fn is_not_found(&self) -> bool {
        self.code() == Some(404)
    }

    /// Whether the server said that this very object does not exist.
    pub fn is_absence_of(&self, key: &Key) -> bool {
        self.status()
            .is_some_and(|status| status.code == 404 && key.name == *status.details.name)
    }

    /// Whether the object changed since it was read.
    pub fn is_conflict(&self) -> bool {
        self.code() == Some(409) && !self.is_already_exists() && !self.is_field_conflict()
    }

    /// Whether an apply [without force](crate::Client::without_force) would change a field of
    /// another manager. A retry alone does not mend that. The [`status`](Self::status) has a cause
    /// for each field.
    pub fn is_field_conflict(&self) -> bool {
        self.has_cause("FieldManagerConflict")
    }

    /// Whether a create found its name taken.
    pub fn is_already_exists(&self) -> bool {
        self.status()
            .is_some_and(|status| status.reason == "AlreadyExists")
    }

    /// Whether a create was refused because its namespace is being deleted.
    pub fn is_namespace_terminating(&self) -> bool {
        self.has_cause("NamespaceTerminating")
    }

    fn has_cause(&self, reason: &str) -> bool {
        let mut causes = self.status().into_iter().flat_map(|it| &it.details.causes);
        causes.any(|cause| cause.reason == reason)
    }

    /// Whether the server does not know us, or gives us no right to this. Admission also answers
    /// 403, but only the authorizer names the user.
    pub(crate) fn is_denied(&self) -> bool {
        self.status().is_some_and(|status| {
            status.code == 401
                || (status.code == 403 && status.message.contains("forbidden: User "))
        })
    }

    /// Whether this process chose not to send the write. That is part of normal running.
    pub(crate) fn is_withheld(&self) -> bool {
        matches!(
            self,
            Self::Stale
                | Self::Stopping
                | Self::EarlierWritePending
                | Self::NotLeader
                | Self::CacheBehind(_)
        )
    }

    /// Whether the write may have taken effect, or still may.
    pub fn is_outcome_unknown(&self) -> bool {
        match self {
            Self::NoAnswer(_) | Self::Decode(_) => true,
            Self::Api(status) => status.code >= 500 && !is_from_admission(status),
            _ => false,
        }
    }
}

/// Admission comes before storage, so its failures are certain refusals. Only their words tell them
/// from other 5xx.
fn is_from_admission(status: &Status) -> bool {
    let message = status
        .message
        .trim_start_matches("Internal error occurred: ");
    [
        "failed calling webhook ",
        "admission webhook ",
        "admission plugin ",
        "resource quota evaluation timed out",
    ]
    .iter()
    .any(|beginning| message.starts_with(beginning))
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        Self::Api(Arc::new(status))
    }
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, error::Error as _, io};

    use trimtab_api::transport::{self, Exchange, Request, Transport};

    use super::*;
    use crate::{Config, internal::get_json, json::to_value};

    /// Its connection breaks before the head of a response, or else within the body.
    struct Breaking {
        is_head_sent: bool,
    }

    impl Transport for Breaking {
        fn send<'a>(&'a self, _: Request, _: &'a (dyn Fn() -> bool + Sync)) -> Exchange<'a> {
            let reset = io::Error::from(io::ErrorKind::ConnectionReset);
            let error = transport::Error::NoAnswer(ErrorMessage::of(reset));
            Box::pin(async move {
                if !self.is_head_sent {
                    return Err(error);
                }
                let body: transport::Body = Box::pin(futures::stream::iter([Err(error)]));
                Ok(transport::Response::new(body))
            })
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_lost_answer_has_the_networks_error_as_its_source() {
        for is_head_sent in [false, true] {
            let config = Config::from_transport(Breaking { is_head_sent });
            let error = get_json(&config, "/version".into()).await.unwrap_err();

            assert!(matches!(error, Error::NoAnswer(_)));
            assert!(error.source().unwrap().is::<io::Error>());
            let text = "no answer from the API server: connection reset";
            assert_eq!(with_causes(&error), text);
        }
    }

    #[test]
    fn an_invalid_request_has_a_source_only_if_an_error_is_behind_it() {
        let error = to_value(&BTreeMap::from([((1, 2), 3)])).unwrap_err();
        assert!(matches!(&error, Error::Invalid(text) if text.contains("key must be a string")));
        assert!(error.source().unwrap().is::<serde_json::Error>());

        assert!(Error::Invalid("it has no name".into()).source().is_none());
    }

    #[test]
    fn only_a_failure_that_may_follow_storage_leaves_the_outcome_unknown() {
        for (code, message, unknown) in [
            (
                500,
                r#"Internal error occurred: failed calling webhook "a.example.com": connection refused"#,
                false,
            ),
            (
                500,
                r#"admission webhook "a.example.com" denied the request: broken"#,
                false,
            ),
            (
                500,
                "Internal error occurred: resource quota evaluation timed out",
                false,
            ),
            (403, "exceeded quota", false),
            (500, "etcdserver: request timed out", true),
            (
                500,
                "conversion webhook for example.com/v1, Kind=Widget failed",
                true,
            ),
            (
                504,
                "Timeout: request did not complete within the allotted timeout",
                true,
            ),
        ] {
            assert_eq!(
                Error::from(Status::new(code, "", message)).is_outcome_unknown(),
                unknown,
                "{message}"
            );
        }
    }
}
