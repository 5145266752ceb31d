//! The connections of one lane. The pool grows before a connection reaches the server's stream
//! limit.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::Full;
use hyper::{
    body::Incoming,
    client::conn::{TrySendError, http1, http2},
};
use parking_lot::Mutex;

use super::dial::{Dialed, Dialer};
use crate::{Error, Result};

type Outgoing = Request<Full<Bytes>>;

/// Beyond this, one slow connection would hold up too much.
const MAX_STREAMS: usize = 250;
const MAX_IDLE_HTTP1: usize = 32;

#[derive(Default)]
pub(super) struct Pool {
    open: Mutex<Vec<Connection>>,
    /// Held while dialing; it keeps the last failure for those who waited on the same dial.
    dialing: tokio::sync::Mutex<Option<(Instant, Error)>>,
}

#[derive(Clone)]
enum Sender {
    Http1(Arc<Mutex<http1::SendRequest<Full<Bytes>>>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

struct Connection {
    /// Each [`Stream`] in use holds a clone.
    sender: Arc<Sender>,
    capacity: usize,
    generation: u64,
}

/// The right to one exchange on a connection, until it is dropped.
pub(super) struct Stream(Arc<Sender>);

impl Pool {
    pub async fn stream(&self, dialer: &Dialer) -> Result<Stream> {
        let generation = dialer.generation();
        if let Some(stream) = self.spare(generation) {
            return Ok(stream);
        }
        let asked = Instant::now();
        let mut last_failure = self.dialing.lock().await;
        if let Some(stream) = self.spare(generation) {
            return Ok(stream);
        }
        if let Some((_, error)) = last_failure.as_ref().filter(|(time, _)| *time > asked) {
            return Err(error.clone());
        }
        let dialed = match dialer.dial().await {
            Ok(dialed) => dialed,
            Err(error) => {
                *last_failure = Some((Instant::now(), error.clone()));
                return Err(error);
            }
        };
        let (sender, capacity) = match dialed {
            Dialed::Http1(sender) => (Sender::Http1(Arc::new(Mutex::new(sender))), 1),
            // The server may still count a stream that we have just closed.
            Dialed::Http2 {
                sender,
                max_streams,
            } => (Sender::Http2(sender), max_streams.min(MAX_STREAMS) * 9 / 10),
        };
        let sender = Arc::new(sender);
        self.open.lock().push(Connection {
            sender: sender.clone(),
            capacity: capacity.max(1),
            generation,
        });
        Ok(Stream(sender))
    }

    fn spare(&self, generation: u64) -> Option<Stream> {
        let mut open = self.open.lock();
        let mut idle = 0;
        open.retain(|connection| {
            let unused = Arc::strong_count(&connection.sender) == 1;
            idle += usize::from(unused);
            connection.generation >= generation
                && !connection.is_closed()
                && !(unused && idle > MAX_IDLE_HTTP1)
        });
        open.iter()
            .find(|connection| connection.has_room())
            .map(|connection| Stream(connection.sender.clone()))
    }

    /// Sends no more requests on the connection of `stream`, which has gone silent or failed.
    pub fn retire(&self, stream: &Stream) {
        self.open
            .lock()
            .retain(|connection| !Arc::ptr_eq(&connection.sender, &stream.0));
    }
}

impl Connection {
    fn is_closed(&self) -> bool {
        match &*self.sender {
            Sender::Http1(sender) => sender.lock().is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    fn has_room(&self) -> bool {
        // One reference is the pool's own.
        let streams = Arc::strong_count(&self.sender) - 1;
        if streams >= self.capacity {
            return false;
        }
        match &*self.sender {
            Sender::Http1(sender) => sender.lock().is_ready(),
            Sender::Http2(_) => true,
        }
    }
}

impl Stream {
    /// `is_forwarded` says that the connection ends at a proxy, which needs the whole URL.
    pub async fn send(
        &self,
        mut request: Outgoing,
        is_forwarded: bool,
    ) -> Result<Response<Incoming>, TrySendError<Outgoing>> {
        match &*self.0 {
            Sender::Http2(sender) => sender.clone().try_send_request(request).await,
            Sender::Http1(sender) => {
                let uri = request.uri().clone().into_parts();
                if let Some(host) = uri
                    .authority
                    .and_then(|authority| authority.as_str().parse().ok())
                {
                    request.headers_mut().insert(header::HOST, host);
                }
                if !is_forwarded {
                    *request.uri_mut() = uri.path_and_query.map(Into::into).unwrap_or_default();
                }
                let response = sender.lock().try_send_request(request);
                response.await
            }
        }
    }
}
