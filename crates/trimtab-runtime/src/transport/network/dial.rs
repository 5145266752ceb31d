//! Opening connections, with credentials that may rotate on disk.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http::Uri;
use http_body_util::Full;
use hyper::client::conn::{http1, http2};
use hyper_util::{
    client::legacy::connect::{HttpConnector, proxy::Tunnel},
    rt::{TokioExecutor, TokioIo, TokioTimer},
};
use kube::client::ConfigExt;
use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::{io::BufReader, net::TcpStream};
use tower::{BoxError, ServiceExt};

use crate::{Error, Result, error::with_causes};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that is silent for this long is probed, and closed if the probe goes unanswered for
/// as long again.
const PROBE_AFTER: Duration = Duration::from_secs(10);
const ROTATION_CHECK: Duration = Duration::from_secs(2);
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
    tls: Option<Mutex<Tls>>,
}

struct Tls {
    client: Arc<rustls::ClientConfig>,
    files: Vec<Option<Vec<u8>>>,
    checked: Instant,
    generation: u64,
}

impl Dialer {
    pub fn new(config: kube::Config) -> Result<Self> {
        if config
            .proxy_url
            .as_ref()
            .is_some_and(|proxy| proxy.scheme_str() != Some("http"))
        {
            return Err(Error::Config(
                "only an http:// proxy can carry connections to the API server".into(),
            ));
        }
        let mut tls = None;
        if config.cluster_url.scheme_str() == Some("https") {
            let files = read_files(&config);
            let client = client_config(&config)?;
            tls = Some(Mutex::new(Tls {
                client,
                files,
                checked: Instant::now(),
                generation: 0,
            }));
        }
        Ok(Self { config, tls })
    }

    /// A number that grows whenever the certificates change. Older connections take no new request.
    pub fn generation(&self) -> u64 {
        let Some(mut tls) = self.tls.as_ref().map(Mutex::lock) else {
            return 0;
        };
        if tls.checked.elapsed() >= ROTATION_CHECK {
            tls.checked = Instant::now();
            let files = read_files(&self.config);
            if files != tls.files {
                tls.files = files;
                self.reload(&mut tls);
            }
        }
        tls.generation
    }

    /// After a 401: a credential plugin may have a new certificate by now.
    pub fn renew_plugin_certificate(&self) {
        if let (Some(tls), Some(_)) = (&self.tls, &self.config.auth_info.exec) {
            self.reload(&mut tls.lock());
        }
    }

    fn reload(&self, tls: &mut Tls) {
        match client_config(&self.config) {
            Ok(client) => {
                tracing::info!("Reloaded the client's certificates");
                tls.client = client;
                tls.generation += 1;
            }
            // A certificate and its key are often replaced one after the other.
            Err(error) => {
                tracing::warn!(err = %error, "Keeping the client's previous certificates")
            }
        }
    }

    pub async fn dial(&self) -> Result<Dialed> {
        let cause = match tokio::time::timeout(CONNECT_TIMEOUT, self.connect()).await {
            Ok(Ok(dialed)) => return Ok(dialed),
            Ok(Err(error)) => with_causes(error.as_ref()),
            Err(_) => format!("no connection within {} s", CONNECT_TIMEOUT.as_secs()),
        };
        Err(Error::Unreachable {
            server: self
                .config
                .cluster_url
                .to_string()
                .trim_end_matches('/')
                .into(),
            cause,
        })
    }

    async fn connect(&self) -> Result<Dialed, BoxError> {
        let url = &self.config.cluster_url;
        let tcp = self.tcp(url).await?;
        let Some(client) = self.tls.as_ref().map(|tls| tls.lock().client.clone()) else {
            return http1(tcp).await;
        };
        let host = self
            .config
            .tls_server_name
            .as_deref()
            .or(url.host())
            .unwrap_or_default();
        let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned())?;
        let tls = tokio_rustls::TlsConnector::from(client)
            .connect(name, BufReader::with_capacity(READ_SIZE, tcp))
            .await?;
        if tls.get_ref().1.alpn_protocol() != Some(b"h2") {
            return http1(tls).await;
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

    async fn tcp(&self, url: &Uri) -> Result<TcpStream, BoxError> {
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        connector.set_keepalive(Some(PROBE_AFTER));
        connector.set_keepalive_interval(Some(PROBE_AFTER / 2));
        connector.set_keepalive_retries(Some(2));
        let Some(proxy) = &self.config.proxy_url else {
            return Ok(connector.oneshot(url.clone()).await?.into_inner());
        };
        let mut tunnel = Tunnel::new(proxy.clone(), connector);
        if let Some((user, _)) = proxy
            .authority()
            .and_then(|authority| authority.as_str().rsplit_once('@'))
        {
            let user: Vec<u8> = percent_encoding::percent_decode_str(user).collect();
            let encoded = base64::Engine::encode(&base64::engine::general_purpose::STANDARD, user);
            tunnel = tunnel.with_auth(format!("Basic {encoded}").try_into()?);
        }
        Ok(tunnel.oneshot(url.clone()).await?.into_inner())
    }
}

async fn http1(
    stream: impl tokio::io::AsyncRead + tokio::io::AsyncWrite + Unpin + Send + 'static,
) -> Result<Dialed, BoxError> {
    let (sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(Dialed::Http1(sender))
}

fn client_config(config: &kube::Config) -> Result<Arc<rustls::ClientConfig>> {
    let mut client = config.rustls_client_config().map_err(|error| {
        Error::Config(format!(
            "cannot use the kubeconfig's certificates: {}",
            with_causes(&error)
        ))
    })?;
    // client-go's switch, which operators know.
    if std::env::var_os("DISABLE_HTTP2").is_none_or(|value| value.is_empty()) {
        client.alpn_protocols.push(b"h2".to_vec());
    }
    client.alpn_protocols.push(b"http/1.1".to_vec());
    Ok(Arc::new(client))
}

fn read_files(config: &kube::Config) -> Vec<Option<Vec<u8>>> {
    let identity = [
        &config.auth_info.client_certificate,
        &config.auth_info.client_key,
    ];
    let paths = identity
        .into_iter()
        .flatten()
        .map(PathBuf::from)
        .chain(config.root_cert_file.clone());
    paths.map(|path| std::fs::read(path).ok()).collect()
}
