//! A server and a proxy on loopback, which note what they are shown.

use std::sync::Arc;

use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    sign::{CertifiedKey, SingleCertAndKey},
};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use trimtab_runtime::{
    internal::TlsOptions,
    manager::{Runnable, Stop},
    serve::{self, Peer, Request, Server, StatusCode},
};

use super::*;

/// What the first visitor showed.
type Note = Arc<Mutex<Option<String>>>;

/// Both end when this is dropped.
pub struct Stubs {
    pub server_port: u16,
    pub proxy_port: u16,
    notes: [Note; 2],
    _tasks: JoinSet<()>,
}

impl Stubs {
    /// The server answers every request with a 404. The proxy speaks HTTP, HTTPS and SOCKS5, and
    /// leads to that server whatever it is asked for.
    pub async fn start(tls: Option<ServerConfig>) -> Self {
        let notes = [Note::default(), Note::default()];
        let [by_proxy, by_server] = notes.clone();
        let mut server = Server::bind("127.0.0.1:0")
            .expect("a free port")
            .guard(move |request| {
                by_server.lock().get_or_insert_with(|| describe(&request));
                std::future::ready(Some(serve::text(StatusCode::NOT_FOUND, "a stub")))
            });
        if let Some(tls) = tls {
            server = server.tls_config(tls);
        }
        let server_port = server.address().port();
        let proxy = TcpListener::bind("127.0.0.1:0").await.expect("a free port");
        let proxy_port = proxy.local_addr().expect("an address").port();

        let mut tasks = JoinSet::new();
        tasks.spawn(async move { server.run(Stop::default()).await.expect("it serves") });
        tasks.spawn(async move {
            while let Ok((client, _)) = proxy.accept().await {
                tokio::spawn(relay(client, server_port, by_proxy.clone()));
            }
        });
        Self {
            server_port,
            proxy_port,
            notes,
            _tasks: tasks,
        }
    }

    /// The proxy's note and the server's, as far as they were reached.
    pub fn seen(&self) -> String {
        let notes = self.notes.iter().filter_map(|note| note.lock().clone());
        Vec::from_iter(notes).join(" > ")
    }
}

pub fn key_pair(name: &str) -> CertifiedKey {
    let text = text_of(name);
    Arc::unwrap_or_clone(pki::key_pair(text.as_bytes(), text.as_bytes()).expect("a sound pair"))
}

/// As the manager's secure port has it.
pub fn tls(pair: CertifiedKey) -> ServerConfig {
    let options = TlsOptions {
        alpn_protocols: &["h2", "http/1.1"],
        requests_client_certificate: true,
        ..TlsOptions::default()
    };
    let certificate = Arc::new(SingleCertAndKey::from(pair));
    options.server_config(certificate).expect("sound settings")
}

pub fn tls12(pair: CertifiedKey) -> ServerConfig {
    ServerConfig::builder_with_provider(pki::crypto_provider())
        .with_protocol_versions(&[&rustls::version::TLS12])
        .expect("rustls has it")
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
}

/// The path, the issuer of the client's certificate, and the headers that say who the client is.
fn describe(request: &Request) -> String {
    let mut parts = vec![request.uri().path().to_owned()];
    let peer = request.extensions().get::<Peer>().expect("a peer");
    if let Some(der) = peer.certificates.first() {
        let (_, certificate) = x509_parser::parse_x509_certificate(der).expect("a certificate");
        parts.push(certificate.issuer().to_string());
    }
    let mut headers = Vec::new();
    for (name, value) in request.headers() {
        let value = String::from_utf8_lossy(value.as_bytes());
        if let Some(what) = name.as_str().strip_prefix("impersonate-") {
            headers.push(format!("{what}={value}"));
        } else if name == "authorization" {
            parts.push(value.into());
        }
    }
    headers.sort();
    [parts, headers].concat().join(" ")
}

async fn relay(client: TcpStream, server_port: u16, note: Note) -> std::io::Result<()> {
    const SOCKS5: u8 = 5;
    const TLS_HANDSHAKE: u8 = 22;
    let mut first = [0];
    client.peek(&mut first).await?;
    match first[0] {
        SOCKS5 => relay_socks(client, server_port, note).await,
        TLS_HANDSHAKE => {
            let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(tls12(key_pair("p256"))));
            relay_http(acceptor.accept(client).await?, "https", server_port, note).await
        }
        _ => relay_http(client, "http", server_port, note).await,
    }
}

async fn relay_http(
    client: impl AsyncRead + AsyncWrite + Unpin,
    protocol: &str,
    server_port: u16,
    note: Note,
) -> std::io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = String::new();
    while client.read_line(&mut head).await? > "\r\n".len() {}
    let target = head.split([' ', '?']).nth(1).unwrap_or_default();
    let login = head.lines().find_map(|line| {
        let (name, value) = line.split_once(": Basic ")?;
        let is_login = name.eq_ignore_ascii_case("proxy-authorization");
        BASE64_STANDARD.decode(value).ok().filter(|_| is_login)
    });
    note_visit(&note, protocol, &login.unwrap_or_default(), target);
    if !head.starts_with("CONNECT ") {
        let answer = b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\nConnection: close\r\n\r\n";
        return client.write_all(answer).await;
    }
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    pipe(client, server_port).await
}

async fn relay_socks(mut client: TcpStream, server_port: u16, note: Note) -> std::io::Result<()> {
    const PASSWORD: u8 = 2;
    client.read_u8().await?;
    let mut login = Vec::new();
    if counted(&mut client).await?.contains(&PASSWORD) {
        client.write_all(&[5, PASSWORD]).await?;
        client.read_u8().await?;
        login = [counted(&mut client).await?, counted(&mut client).await?].join(&b':');
        client.write_all(&[1, 0]).await?;
    } else {
        client.write_all(&[5, 0]).await?;
    }
    let target = match client.read_u32().await?.to_be_bytes() {
        [5, 1, 0, 3] => String::from_utf8_lossy(&counted(&mut client).await?).into(),
        _ => std::net::Ipv4Addr::from(client.read_u32().await?).to_string(),
    };
    let target = format!("{target}:{}", client.read_u16().await?);
    note_visit(&note, "socks5", &login, &target);
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
    pipe(client, server_port).await
}

/// Bytes that follow their number.
async fn counted(client: &mut TcpStream) -> std::io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

fn note_visit(note: &Note, protocol: &str, login: &[u8], target: &str) {
    let login = String::from_utf8_lossy(login);
    note.lock()
        .get_or_insert(format!("{protocol}[{login}] {target}"));
}

async fn pipe(mut client: impl AsyncRead + AsyncWrite + Unpin, port: u16) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
    tokio::io::copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}
