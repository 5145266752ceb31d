//! A small HTTP server for probes, metrics and webhooks. Add it to the manager as a runnable.
//!
//! ```no_run
//! # fn set_up(manager: &mut trimtab_runtime::Manager) -> trimtab_runtime::Result<()> {
//! use trimtab_runtime::serve::Server;
//!
//! let monitor = manager.monitor();
//! manager.add("probes", Server::bind("0.0.0.0:8081")?.health(&monitor).metrics(&monitor));
//! # Ok(()) }
//! ```

mod certificate;
mod connections;
pub(crate) mod limit;
mod monitoring;
pub(crate) mod tls;

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
};

use bytes::Bytes;
pub use certificate::Certificate;
use futures::{FutureExt, future::BoxFuture};
pub use http::StatusCode;
use http::{HeaderValue, header};

use crate::{Error, Result};

/// A request with its whole body. Its extensions hold the [`Peer`].
pub type Request = http::Request<Bytes>;
/// A response with its whole body.
pub type Response = http::Response<Bytes>;

/// The most bytes that a request's body may have. A review holds two objects of at most 3 MiB each.
pub const MAX_BODY: usize = 16 << 20;

type Route = Arc<dyn Fn(Request) -> BoxFuture<'static, Response> + Send + Sync>;
type Guard = Arc<dyn Fn(Request) -> BoxFuture<'static, Option<Response>> + Send + Sync>;

/// The other end of a connection.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Peer {
    /// Its address.
    pub address: SocketAddr,
    /// The chain that it presented, as DER, its own certificate first. It is as verified as the TLS
    /// settings make it.
    pub certificates: Arc<[Vec<u8>]>,
}

/// A response in plain text.
pub fn text(status: StatusCode, text: impl Into<String>) -> Response {
    respond(status, "text/plain; charset=utf-8", text.into())
}

/// A response in JSON.
pub fn json(status: StatusCode, json: &serde_json::Value) -> Response {
    respond(status, "application/json", json.to_string())
}

fn respond(status: StatusCode, media_type: &'static str, body: String) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static(media_type));
    response.headers_mut().insert(
        header::X_CONTENT_TYPE_OPTIONS,
        HeaderValue::from_static("nosniff"),
    );
    response
}

/// A listening socket and its routes. It runs on every replica, and authenticates nobody unless it
/// has a [`guard`](Self::guard).
#[derive(Clone)]
#[must_use = "a server does nothing until it is added to a manager"]
pub struct Server {
    listener: Arc<std::net::TcpListener>,
    address: SocketAddr,
    handling: Handling,
}

/// What a connection needs. The listening socket is no part of it, so that a connection which
/// outlives its server does not keep the address in use.
#[derive(Clone, Default)]
struct Handling {
    tls: Option<Arc<rustls::ServerConfig>>,
    routes: Vec<(String, Route)>,
    guard: Option<Guard>,
    max_streams: Option<u32>,
}

impl Server {
    /// Listens on an address such as `127.0.0.1:8081`. `:8081` is every interface, over IPv4 and
    /// IPv6. Port 0 takes a free one.
    pub fn bind(address: &str) -> Result<Self> {
        let listener = match every_interface(address) {
            Some(addresses) => std::net::TcpListener::bind(&addresses[..]),
            None => std::net::TcpListener::bind(address),
        };
        Self::on(
            listener.map_err(|error| {
                Error::config_from(format!("cannot listen on {address}"), error)
            })?,
        )
    }

    /// Serves on a socket that listens already.
    pub fn on(listener: std::net::TcpListener) -> Result<Self> {
        let address = listener
            .set_nonblocking(true)
            .and_then(|()| listener.local_addr());
        let address =
            address.map_err(|error| Error::config_from("cannot use the socket", error))?;
        Ok(Self {
            listener: Arc::new(listener),
            address,
            handling: Handling::default(),
        })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Serves HTTPS with this certificate, over HTTP/1.1.
    pub fn tls(self, certificate: Certificate) -> Result<Self> {
        let config = tls::TlsOptions::default().server_config(Arc::new(certificate))?;
        Ok(self.tls_config(config))
    }

    /// Serves HTTPS with settings of your own. HTTP/2 is spoken if their ALPN protocols offer it.
    pub fn tls_config(mut self, config: rustls::ServerConfig) -> Self {
        self.handling.tls = Some(Arc::new(config));
        self
    }

    /// The most streams that one HTTP/2 connection may have open. The default is 200.
    pub fn max_streams(mut self, streams: u32) -> Self {
        self.handling.max_streams = Some(streams);
        self
    }

    /// Answers the requests for `path`, or for everything below it if it ends in `/`. The first
    /// route that fits wins.
    pub fn route<F>(
        mut self,
        path: &str,
        answer: impl Fn(Request) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        self.handling.routes.push((
            path.into(),
            Arc::new(move |request| answer(request).boxed()),
        ));
        self
    }

    /// Asks `refuse` about every request, before its body is read. A response that it gives is sent
    /// instead.
    pub fn guard<F>(mut self, refuse: impl Fn(Request) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<Response>> + Send + 'static,
    {
        self.handling.guard = Some(Arc::new(move |request| refuse(request).boxed()));
        self
    }
}

/// What `:PORT` stands for. IPv6's socket takes IPv4 too, and the second is for a machine without
/// IPv6.
fn every_interface(address: &str) -> Option<[SocketAddr; 2]> {
    let port: u16 = address.strip_prefix(':')?.parse().ok()?;
    Some([
        (Ipv6Addr::UNSPECIFIED, port).into(),
        (Ipv4Addr::UNSPECIFIED, port).into(),
    ])
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server")
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;
    use crate::manager::{Runnable, Stop};

    #[tokio::test]
    async fn a_dropped_servers_address_is_free_at_once_though_a_connection_was_open() {
        let server = Server::bind("127.0.0.1:0").unwrap();
        let address = server.address();
        let ask = async {
            let mut connection = tokio::net::TcpStream::connect(address).await.unwrap();
            let request = b"GET / HTTP/1.1\r\nhost: test\r\n\r\n";
            connection.write_all(request).await.unwrap();
            connection.read_u8().await.unwrap();
            connection
        };
        let _open = tokio::select! {
            biased;
            connection = ask => connection,
            ended = server.run(Stop::default()) => panic!("the server ended: {ended:?}"),
        };

        drop(server);

        // A program that another test starts holds a copy of the socket until its `exec`. The
        // thread is blocked meanwhile, so that no task of the old server gets to end.
        let successor = (0..100).find_map(|_| {
            let bound = Server::bind(&address.to_string());
            let pause = |_: &_| std::thread::sleep(std::time::Duration::from_millis(100));
            bound.inspect_err(pause).ok()
        });
        assert_eq!(successor.map(|it| it.address()), Some(address));
    }

    #[test]
    fn only_a_bare_port_means_every_interface() {
        let addresses = every_interface(":8081").unwrap().map(|it| it.to_string());
        assert_eq!(addresses, ["[::]:8081", "0.0.0.0:8081"]);
        for address in ["127.0.0.1:8081", "[::1]:8081", "::1:8081", "8081", ":"] {
            assert_eq!(every_interface(address), None, "{address}");
        }
    }
}
