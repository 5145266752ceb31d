//! Opening connections.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::{
    client::legacy::connect::HttpConnector,
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use parking_lot::Mutex;
use rustls::{ClientConfig, pki_types::ServerName, sign::CertifiedKey};
use tokio::io::BufReader;
use tokio_rustls::{TlsConnector, client::TlsStream};
use tower::{BoxError, ServiceExt};

use super::{
    tls::Tls,
    tunnel::{Io, Protocol, Proxy},
};
use crate::{Error, Result, error::with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that is silent for this long is probed, and closed if the probe goes unanswered for
/// as long again.
const PROBE_AFTER: Duration = Duration::from_secs(10);
/// Flow control bounds what all the lists and watches of a connection can hold in memory.
const WINDOW: u32 = 1 << 20;
/// Left to itself, rustls makes a system call for every 4 kB.
const READ_SIZE: usize = 64 << 10;

pub(super) enum Dialed {
    Http1(http1::SendRequest<Full<Bytes>>),
    Http2 {
        sender: http2::SendRequest<Full<Bytes>>,
        max_streams: usize,
    },
}

pub(super) struct Dialer {
    config: kube::Config,
    proxy: Option<Proxy>,
    /// For the server, and as in client-go also for an `https://` proxy.
    tls: Option<Mutex<Tls>>,
}

impl Dialer {
    pub fn new(config: kube::Config) -> Result<Self> {
        let proxy = config.proxy_url.as_ref().map(Proxy::new).transpose()?;
        let needs_tls = config.cluster_url.scheme_str() == Some("https")
            || proxy.iter().any(|proxy| proxy.protocol == Protocol::Https);
        let tls = needs_tls.then(|| Tls::new(&config)).transpose()?;
        Ok(Self {
            config,
            proxy,
            tls: tls.map(Mutex::new),
        })
    }

    /// A number that grows whenever the certificates change. Older connections take no new request.
    pub fn generation(&self) -> u64 {
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else {
            return 0;
        };
        tls.follow_files();
        tls.generation
    }

    /// Takes the certificate that an exec plugin gave last, if it gave one.
    pub fn use_plugin_certificate(&self, pair: Option<&Arc<CertifiedKey>>) {
        if let Some(tls) = &self.tls {
            tls.lock().follow_plugin(pair);
        }
    }

    /// The proxy, if connections end there and it is handed whole requests.
    pub fn forwarding_proxy(&self) -> Option<&Proxy> {
        let proxy = self.proxy.as_ref();
        proxy.filter(|proxy| proxy.forwards_to(&self.config.cluster_url))
    }

    pub async fn dial(&self) -> Result<Dialed> {
        let error: BoxError = match tokio::time::timeout(CONNECT_TIMEOUT, self.connect()).await {
            Ok(Ok(dialed)) => return Ok(dialed),
            Ok(Err(error)) => error,
            Err(_) => format!("no connection within {} s", CONNECT_TIMEOUT.as_secs()).into(),
        };
        let cause = with_causes(error.as_ref());
        let cause = match &self.proxy {
            Some(proxy) => format!("through the proxy {}: {cause}", proxy.url),
            None => cause,
        };
        Err(Error::Unreachable {
            server: self
                .config
                .cluster_url
                .to_string()
                .trim_end_matches('/')
                .into(),
            cause,
            source: Some(trimtab_api::SharedError::new(error)),
        })
    }

    async fn connect(&self) -> Result<Dialed, BoxError> {
        let url = &self.config.cluster_url;
        let stream = match &self.proxy {
            Some(proxy) => self.through(proxy).await?,
            None => tcp(url).await?,
        };
        if url.scheme_str() != Some("https") {
            return http1(stream).await;
        }
        let stream = Box::new(BufReader::with_capacity(READ_SIZE, stream));
        let tls = self.shake_hands(stream, url, self.tls_client()?).await?;
        if tls.get_ref().1.alpn_protocol() != Some(b"h2") {
            return http1(Box::new(tls)).await;
        }
        let (sender, connection) = http2::Builder::new(TokioExecutor::new())
            .timer(TokioTimer::new())
            .keep_alive_interval(PROBE_AFTER)
            .keep_alive_timeout(PROBE_AFTER)
            .keep_alive_while_idle(true)
            .initial_stream_window_size(WINDOW / 2)
            .initial_connection_window_size(WINDOW)
            .initial_max_send_streams(0)
            .handshake(TokioIo::new(tls))
            .await?;
        // hyper queues streams beyond the server's limit, and has no way to await the settings that
        // state it.
        while connection.current_max_send_streams() == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        let max_streams = connection.current_max_send_streams();
        tokio::spawn(connection);
        Ok(Dialed::Http2 {
            sender,
            max_streams,
        })
    }

    async fn through(&self, proxy: &Proxy) -> Result<Box<dyn Io>, BoxError> {
        let mut stream = tcp(&proxy.url).await?;
        if proxy.protocol == Protocol::Https {
            let mut client = Arc::unwrap_or_clone(self.tls_client()?);
            client.alpn_protocols.clear();
            // A session with the proxy must not be offered to the server, which may have its name.
            client.resumption = rustls::client::Resumption::disabled();
            stream = Box::new(self.shake_hands(stream, &proxy.url, client.into()).await?);
        }
        let server = &self.config.cluster_url;
        if proxy.forwards_to(server) {
            return Ok(stream);
        }
        proxy.tunnel(stream, server.clone()).await
    }

    fn tls_client(&self) -> Result<Arc<ClientConfig>, BoxError> {
        let tls = self.tls.as_ref().ok_or("TLS is not set up")?;
        Ok(tls.lock().client.clone())
    }

    async fn shake_hands(
        &self,
        stream: Box<dyn Io>,
        url: &Uri,
        client: Arc<ClientConfig>,
    ) -> Result<TlsStream<Box<dyn Io>>, BoxError> {
        let host = self.config.tls_server_name.as_deref().or(url.host());
        let host = host.unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned())?;
        Ok(TlsConnector::from(client).connect(name, stream).await?)
    }
}

async fn tcp(url: &Uri) -> Result<Box<dyn Io>, BoxError> {
    let mut connector = HttpConnector::new();
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector.set_keepalive(Some(PROBE_AFTER));
    connector.set_keepalive_interval(Some(PROBE_AFTER / 2));
    connector.set_keepalive_retries(Some(2));
    Ok(Box::new(connector.oneshot(url.clone()).await?.into_inner()))
}

async fn http1(stream: Box<dyn Io>) -> Result<Dialed, BoxError> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(Dialed::Http1(sender))
}
