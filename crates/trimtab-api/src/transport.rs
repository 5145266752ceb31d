//! The door between a client and an API server, be that real or in memory.

use std::{pin::Pin, time::Duration};

use bytes::Bytes;
use futures::Stream;

use crate::{ErrorMessage, SharedError};

/// Carries HTTP requests to one API server.
pub trait Transport: Send + Sync + 'static {
    /// Sends a request once. Any status code is a success here.
    ///
    /// Waiting for a connection takes time, in which the sender may lose its Lease. So
    /// `may_send` is asked at the last moment, and a `false` ends with [`Error::Withdrawn`].
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a>;
}

/// A request on its way. It ends when the head of the response has arrived.
pub type Exchange<'a> = Pin<Box<dyn Future<Output = Result<Response, Error>> + Send + 'a>>;

/// A response whose body is still arriving.
pub type Response = http::Response<Body>;

/// The chunks of a response's body.
pub type Body = Pin<Box<dyn Stream<Item = Result<Bytes, Error>> + Send + Sync>>;

/// An HTTP request, and how it is to travel.
#[derive(Debug, Clone)]
pub struct Request {
    /// The request. Its URI has only a path and a query.
    pub http: http::Request<Bytes>,
    /// Which connections it takes.
    pub lane: Lane,
    /// The longest time from sending it until the end of the response's body.
    pub timeout: Duration,
}

/// Traffic that must not hold up the rest has connections of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lane {
    /// Reads and writes.
    Requests,
    /// The lists and watches of the cache.
    Watches,
    /// Leader election.
    Lease,
    /// A connection for this one request. Behind a load balancer it may reach any of the servers.
    Fresh,
}

/// Why an exchange failed. Only after [`NoAnswer`](Self::NoAnswer) can the server have acted.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The sender no longer wanted the request to be sent.
    #[error("the request was withdrawn")]
    Withdrawn,
    /// The credentials or certificates cannot be used.
    #[error(transparent)]
    Config(ErrorMessage),
    /// No connection could be made.
    #[error("cannot reach the server: {0}")]
    Unreachable(String, #[source] Option<SharedError>),
    /// The request was sent, and its response did not arrive whole.
    #[error(transparent)]
    NoAnswer(ErrorMessage),
}

impl Error {
    /// The request's time-out has passed.
    pub fn timed_out() -> Self {
        Self::NoAnswer("the request timed out".into())
    }
}
