//! Accepting connections, and getting each request to its route within limits of size and time.

use std::{
    convert::Infallible, net::SocketAddr, panic::AssertUnwindSafe, sync::Arc, time::Duration,
};

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use http::StatusCode;
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::timeout,
};

use super::{
    Handling, MAX_BODY, Peer, Request, Response, Server,
    limit::{Activity, OpenConnections},
    text,
};
use crate::{
    Failure,
    manager::{Runnable, Stop},
};

/// For a handshake, for headers and for a body. It is the longest that the API server waits for a
/// webhook.
const READ_TIMEOUT: Duration = Duration::from_secs(30);
/// How long requests under way get to finish on a stop.
const GRACE: Duration = Duration::from_secs(5);

impl Runnable for Server {
    async fn run(&self, stop: Stop) -> Result<(), Failure> {
        let listener = TcpListener::from_std(self.listener.try_clone()?)?;
        let handling = Arc::new(self.handling.clone());
        let mut connections = JoinSet::new();
        let mut open = OpenConnections::new();
        loop {
            tokio::select! {
                biased;
                () = stop.requested() => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, address)) => {
                        let activity = Arc::new(Activity::new());
                        let handling = handling.clone();
                        let stop = stop.clone();
                        let task = handling.handshake(stream, address, activity.clone(), stop);
                        let task = connections.spawn(task);
                        open.admit(task, activity);
                        // Lets a connection that was ended close its socket before the next is
                        // accepted.
                        tokio::task::yield_now().await;
                    }
                    Err(error) => {
                        tracing::warn!(err = %error, "Cannot accept a connection");
                        tokio::time::sleep(Duration::from_secs(1)).await;
                    }
                },
            }
        }
        let _ = timeout(GRACE, connections.join_all()).await;
        Ok(())
    }

    fn needs_leadership(&self) -> bool {
        false
    }
}

/// Drives a connection of either protocol, and lets its requests finish on a stop.
macro_rules! drive {
    ($connection:expr, $stop:expr) => {{
        let mut connection = std::pin::pin!($connection);
        if $stop
            .0
            .run_until_cancelled(connection.as_mut())
            .await
            .is_none()
        {
            connection.as_mut().graceful_shutdown();
            let _ = connection.await;
        }
    }};
}

/// The requests of one connection.
struct ConnectionService {
    handling: Arc<Handling>,
    peer: Peer,
    activity: Arc<Activity>,
}

impl hyper::service::Service<http::Request<Incoming>> for ConnectionService {
    type Response = http::Response<Full<Bytes>>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn call(&self, request: http::Request<Incoming>) -> Self::Future {
        self.activity.touch();
        let answer = AssertUnwindSafe(self.handling.clone().answer(request, self.peer.clone()))
            .catch_unwind();
        let panicked = |_| text(StatusCode::INTERNAL_SERVER_ERROR, "the handler panicked\n");
        async move { Ok(answer.await.unwrap_or_else(panicked).map(Full::new)) }.boxed()
    }
}

impl Handling {
    async fn handshake(
        self: Arc<Self>,
        stream: TcpStream,
        address: SocketAddr,
        activity: Arc<Activity>,
        stop: Stop,
    ) {
        let _ = stream.set_nodelay(true);
        let mut peer = Peer {
            address,
            certificates: Arc::default(),
        };
        let Some(config) = self.tls.clone() else {
            return self.serve_http(stream, false, peer, activity, stop).await;
        };
        match timeout(
            READ_TIMEOUT,
            tokio_rustls::TlsAcceptor::from(config).accept(stream),
        )
        .await
        {
            Ok(Ok(stream)) => {
                let session = stream.get_ref().1;
                peer.certificates = session
                    .peer_certificates()
                    .into_iter()
                    .flatten()
                    .map(|der| der.to_vec())
                    .collect();
                let http2 = session.alpn_protocol() == Some(b"h2");
                self.serve_http(stream, http2, peer, activity, stop).await;
            }
            Ok(Err(error)) => tracing::debug!(err = %error, %address, "TLS handshake failed"),
            Err(_) => {}
        }
    }

    async fn serve_http(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        http2: bool,
        peer: Peer,
        activity: Arc<Activity>,
        stop: Stop,
    ) {
        let stream = TokioIo::new(stream);
        let max_streams = self.max_streams.unwrap_or(200);
        let service = ConnectionService {
            handling: self,
            peer,
            activity,
        };
        if http2 {
            let mut builder = http2::Builder::new(TokioExecutor::new());
            builder
                .timer(TokioTimer::new())
                .keep_alive_interval(READ_TIMEOUT)
                .max_concurrent_streams(max_streams);
            drive!(builder.serve_connection(stream, service), stop);
        } else {
            // The limit also closes idle connections. It outlasts a Go client's idle time, so a
            // request never meets a closing one.
            let mut builder = http1::Builder::new();
            builder
                .timer(TokioTimer::new())
                .header_read_timeout(4 * READ_TIMEOUT);
            drive!(builder.serve_connection(stream, service), stop);
        }
    }

    async fn answer(self: Arc<Self>, request: http::Request<Incoming>, peer: Peer) -> Response {
        let (mut head, body) = request.into_parts();
        head.extensions.insert(peer);
        if let Some(guard) = &self.guard
            && let Some(refusal) = guard(Request::from_parts(head.clone(), Bytes::new())).await
        {
            return refusal;
        }
        let path = head.uri.path();
        let fits = |known: &str| known == path || (known.ends_with('/') && path.starts_with(known));
        let Some((_, route)) = self.routes.iter().find(|(known, _)| fits(known)) else {
            return text(StatusCode::NOT_FOUND, "404 page not found\n");
        };
        match timeout(READ_TIMEOUT, read(body)).await {
            Ok(Ok(body)) => route(Request::from_parts(head, body)).await,
            Ok(Err((status, reason))) => text(status, reason),
            Err(_) => text(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive in time\n",
            ),
        }
    }
}

async fn read(mut body: Incoming) -> Result<Bytes, (StatusCode, String)> {
    let mut whole = Vec::new();
    let mut size = 0;
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|error| {
            (
                StatusCode::BAD_REQUEST,
                format!("cannot read the body: {error}\n"),
            )
        })?;
        let data = frame.into_data().unwrap_or_default();
        size += data.len();
        // The excess is read and dropped. A client that is cut off while it sends would not see the
        // refusal.
        if size <= MAX_BODY {
            whole.extend_from_slice(&data);
        }
    }
    if size > MAX_BODY {
        let reason = format!("the body exceeds the limit of {} MiB\n", MAX_BODY >> 20);
        return Err((StatusCode::PAYLOAD_TOO_LARGE, reason));
    }
    Ok(whole.into())
}
