//! The way through a proxy.

use std::{future::ready, io};

use futures::{FutureExt, TryFutureExt, future::BoxFuture};
use http::{HeaderValue, Uri};
use hyper_util::{
    client::legacy::connect::proxy::{SocksV5, Tunnel},
    rt::TokioIo,
};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tower::{BoxError, ServiceExt, service_fn};

use super::header;
use crate::{Error, Result};

pub(super) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    Https,
    Socks5,
}

pub(super) struct Proxy {
    pub protocol: Protocol,
    /// With a port, and without the user and the password.
    pub url: Uri,
    login: Option<(String, String)>,
}

impl Proxy {
    pub fn new(url: &Uri) -> Result<Self> {
        let scheme = url.scheme_str().unwrap_or("http").to_lowercase();
        let (protocol, default_port) = match scheme.as_str() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            // Under both names it is the proxy that resolves the server's name.
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            other => {
                return Err(Error::config(format!(
                    "the proxy's scheme is {other}, but must be http, https or socks5"
                )));
            }
        };
        let host = url.host().unwrap_or_default();
        let port = url.port_u16().unwrap_or(default_port);
        let authority = url.authority().map_or("", |authority| authority.as_str());
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = authority.rsplit_once('@').map(|(login, _)| {
            let (user, password) = login.split_once(':').unwrap_or((login, ""));
            (decode(user), decode(password))
        });
        let url = format!("{scheme}://{host}:{port}").parse();
        Ok(Self {
            protocol,
            url: url.map_err(|_| Error::Config("the proxy's URL has no host".into()))?,
            login,
        })
    }

    /// Whether the proxy is handed whole requests for `server`. Most allow a tunnel only for TLS.
    pub fn forwards_to(&self, server: &Uri) -> bool {
        self.protocol != Protocol::Socks5 && server.scheme_str() == Some("http")
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<HeaderValue> {
        let (user, password) = self.login.as_ref()?;
        header::basic(user, password).ok()
    }

    /// Turns a connection to the proxy into one to `server`.
    pub fn tunnel(
        &self,
        stream: Box<dyn Io>,
        server: Uri,
    ) -> BoxFuture<'static, Result<Box<dyn Io>, BoxError>> {
        // hyper wants to make the connection itself, and is handed this one.
        let mut stream = Some(TokioIo::new(stream));
        let connect = service_fn(move |_: Uri| {
            let used_up = || io::Error::from(io::ErrorKind::NotConnected);
            ready(stream.take().ok_or_else(used_up))
        });
        if self.protocol == Protocol::Socks5 {
            let mut socks = SocksV5::new(self.url.clone(), connect);
            if let Some((user, password)) = self.login.clone() {
                socks = socks.with_auth(user, password);
            }
            let opened = socks.oneshot(server).map_ok(TokioIo::into_inner);
            return opened.err_into().boxed();
        }
        let mut tunnel = Tunnel::new(self.url.clone(), connect);
        if let Some(authorization) = self.authorization() {
            tunnel = tunnel.with_auth(authorization);
        }
        let opened = tunnel.oneshot(server).map_ok(TokioIo::into_inner);
        opened.err_into().boxed()
    }
}
