//! The side that faces the API server. Each client's connection has one HTTP/2 connection there.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::client::conn::http2::{self, SendRequest};
use hyper_util::rt::{TokioExecutor, TokioIo};
use kube::client::ConfigExt;
use kube::config::{AuthInfo, KubeConfigOptions, Kubeconfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use crate::error::Context;
use crate::{ControlPlane, Result};

const UNREACHABLE: &str = "cannot reach the API server";

/// Whom a client's certificate names.
pub(super) struct User {
    pub name: String,
    pub groups: Vec<String>,
}

pub(super) struct Server {
    address: String,
    /// Has the front proxy's certificate, so the server believes the user that it names in headers.
    as_front_proxy: TlsConnector,
    /// Has no credentials, so the request's own token decides.
    anonymous: TlsConnector,
}

pub(super) struct Backend {
    address: String,
    tls: TlsConnector,
    user: Option<User>,
    connection: tokio::sync::Mutex<Option<SendRequest<Full<Bytes>>>>,
}

impl Server {
    pub async fn of(plane: &ControlPlane) -> Result<Self> {
        const FAILED: &str = "cannot set up the proxy's client";
        let connector = |config: &kube::Config| -> Result<TlsConnector> {
            let mut tls = config.rustls_client_config().context(FAILED)?;
            tls.alpn_protocols = vec![b"h2".into()];
            Ok(Arc::new(tls).into())
        };
        let file = Kubeconfig::read_from(plane.kubeconfig()).context(FAILED)?;
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(file, &options)
            .await
            .context(FAILED)?;
        config.auth_info = AuthInfo::default();
        let anonymous = connector(&config)?;
        let path = |name| Some(plane.dir().join(name).display().to_string());
        config.auth_info.client_certificate = path("front-proxy-client.crt");
        config.auth_info.client_key = path("front-proxy-client.key");
        Ok(Self {
            address: plane.url().trim_start_matches("https://").into(),
            as_front_proxy: connector(&config)?,
            anonymous,
        })
    }

    pub fn backend_for(&self, user: Option<User>) -> Backend {
        let tls = if user.is_some() {
            &self.as_front_proxy
        } else {
            &self.anonymous
        };
        Backend {
            address: self.address.clone(),
            tls: tls.clone(),
            user,
            connection: Default::default(),
        }
    }
}

impl Backend {
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Incoming>> {
        let (parts, body) = request.into_parts();
        let target = parts
            .uri
            .path_and_query()
            .map_or("/", |target| target.as_str());
        let mut request = Request::builder()
            .method(parts.method)
            .uri(format!("https://{}{target}", self.address));
        for (name, value) in &parts.headers {
            if name != header::HOST && !name.as_str().starts_with("x-remote-") {
                request = request.header(name, value);
            }
        }
        if let Some(user) = &self.user {
            request = request.header("x-remote-user", &user.name);
            for group in &user.groups {
                request = request.header("x-remote-group", group);
            }
        }
        let request = request.body(Full::new(body)).context("bad request")?;
        let mut sender = self.connect().await?;
        sender.send_request(request).await.context(UNREACHABLE)
    }

    async fn connect(&self) -> Result<SendRequest<Full<Bytes>>> {
        let mut open = self.connection.lock().await;
        if let Some(sender) = open.as_ref()
            && !sender.is_closed()
        {
            return Ok(sender.clone());
        }
        let tcp = TcpStream::connect(&self.address)
            .await
            .context(UNREACHABLE)?;
        tcp.set_nodelay(true).context(UNREACHABLE)?;
        let host = tcp.peer_addr().context(UNREACHABLE)?.ip().into();
        let tls = self.tls.connect(host, tcp).await.context(UNREACHABLE)?;
        let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(tls))
            .await
            .context(UNREACHABLE)?;
        tokio::spawn(connection);
        Ok(open.insert(sender).clone())
    }
}
