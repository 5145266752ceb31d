//! The world's HTTP server. It has a thread of its own, so that the world's work delays neither a
//! request's time stamp nor a renewal of the leader's Lease.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use futures::{TryStreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{
    body::{Frame, Incoming},
    service::service_fn,
};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use parking_lot::Mutex;
use tokio::{
    net::{TcpListener, TcpStream},
    runtime,
    sync::oneshot,
};
use tokio_rustls::TlsAcceptor;
use trimtab_api::transport::{Body, Lane, Request, Response, Transport};
use trimtab_world::{Connection, RequestInfo, Server, query_parameter};

/// kube-apiserver's limit.
const MAX_STREAMS: u32 = 100;
/// Longer than a watch lasts.
const TIMEOUT: Duration = Duration::from_secs(3600);
const TICK: Duration = Duration::from_millis(50);

/// A request that has been answered. Of a list, only the first page is one.
#[derive(Debug, Clone)]
pub struct Entry {
    pub arrived: Instant,
    pub info: RequestInfo,
    /// It succeeded, and was no dry run.
    pub took_effect: bool,
}

impl Entry {
    pub fn is_renewal(&self) -> bool {
        self.took_effect && self.info.is_write() && is_for_election(&self.info)
    }

    /// Whether it is a controller's write.
    pub fn is_write(&self) -> bool {
        self.info.is_write() && !is_for_election(&self.info) && self.info.subresource != "token"
    }

    /// Whether it is a controller's write to anything but an Event.
    pub fn is_change(&self) -> bool {
        self.is_write() && self.info.resource != "events"
    }
}

fn is_for_election(info: &RequestInfo) -> bool {
    info.resource == "leases" && info.namespace == "kube-system" && info.verb != "watch"
}

pub struct Front {
    pub server: Server,
    pub connection: Connection,
    /// Where requests are worked on.
    pub workers: runtime::Handle,
    pub log: Mutex<Vec<Entry>>,
    /// The longest that this thread was late, or took to answer the election.
    pub longest_stall: Mutex<Duration>,
}

impl Front {
    /// Serves until the result is dropped.
    pub fn start(
        self: Arc<Self>,
        socket: std::net::TcpListener,
        tls: TlsAcceptor,
    ) -> Result<oneshot::Sender<()>> {
        socket.set_nonblocking(true)?;
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let serve = async {
                tokio::select! {
                    outcome = self.accept(socket, tls) => outcome,
                    _ = stopped => Ok(()),
                }
            };
            let runtime = runtime::Builder::new_current_thread().enable_all().build();
            if let Err(error) = runtime.and_then(|runtime| runtime.block_on(serve)) {
                eprintln!("The world is no longer served: {error}");
            }
        });
        Ok(stop)
    }

    async fn accept(
        self: Arc<Self>,
        socket: std::net::TcpListener,
        tls: TlsAcceptor,
    ) -> std::io::Result<()> {
        let socket = TcpListener::from_std(socket)?;
        tokio::spawn(self.clone().watch_for_stalls());
        loop {
            let (tcp, _) = socket.accept().await?;
            tokio::spawn(self.clone().serve(tcp, tls.clone()));
        }
    }

    async fn watch_for_stalls(self: Arc<Self>) {
        loop {
            let before = Instant::now();
            tokio::time::sleep(TICK).await;
            self.note_stall(before.elapsed().saturating_sub(TICK));
        }
    }

    fn note_stall(&self, stall: Duration) {
        let mut longest = self.longest_stall.lock();
        *longest = stall.max(*longest);
    }

    async fn serve(self: Arc<Self>, tcp: TcpStream, tls: TlsAcceptor) -> Result<()> {
        tcp.set_nodelay(true)?;
        let stream = TokioIo::new(tls.accept(tcp).await?);
        let service = service_fn(move |request| {
            let front = self.clone();
            async move {
                let response = front.answer(request).await?;
                anyhow::Ok(response.map(|body| StreamBody::new(body.map_ok(Frame::data))))
            }
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        builder
            .http2()
            .max_concurrent_streams(MAX_STREAMS)
            .max_local_error_reset_streams(None);
        let served = builder.serve_connection(stream, service).await;
        served.map_err(anyhow::Error::from_boxed)
    }

    async fn answer(&self, request: http::Request<Incoming>) -> Result<Response> {
        let arrived = Instant::now();
        let (head, body) = request.into_parts();
        let info = RequestInfo::of(&head.method, &head.uri);
        let parameter = |name| query_parameter(&head.uri, name).unwrap_or_default();
        // A list of one object only asks for the server's version.
        let is_logged = parameter("continue").is_empty() && parameter("limit") != "1";
        let is_dry_run = !parameter("dryRun").is_empty();
        let http = http::Request::from_parts(head, body.collect().await?.to_bytes());

        let response = if is_for_election(&info) {
            // It waits for the world's lock, but not in the workers' queue.
            let server = self.server.clone();
            let response = tokio::task::spawn_blocking(move || server.handle(&http)).await?;
            self.note_stall(arrived.elapsed());
            response.map(|body| Box::pin(stream::iter([Ok(body)])) as Body)
        } else {
            let connection = self.connection.clone();
            let request = Request {
                http,
                lane: Lane::Requests,
                timeout: TIMEOUT,
            };
            let exchange = async move { connection.send(request, &|| true).await };
            self.workers.spawn(exchange).await??
        };
        if is_logged {
            self.log.lock().push(Entry {
                arrived,
                info,
                took_effect: response.status().is_success() && !is_dry_run,
            });
        }
        Ok(response)
    }
}
