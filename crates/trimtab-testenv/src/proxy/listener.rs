//! The side that faces clients.

use std::sync::Arc;
use std::time::Duration;

use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rustls::pki_types::CertificateDer;
use rustls::server::WebPkiClientVerifier;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use trimtab_runtime::internal::pki;
use trimtab_runtime::serve::Certificate;

use super::backend::User;
use super::{Shared, exchange};
use crate::error::Context;
use crate::{ControlPlane, Error, Result};

/// The API server's own limit.
const MAX_STREAMS: u32 = 100;

pub(super) fn tls(plane: &ControlPlane) -> Result<TlsAcceptor> {
    const FAILED: &str = "cannot set up the proxy's TLS";
    let provider = pki::crypto_provider();
    let authority = std::fs::read(plane.dir().join("ca.crt")).context(FAILED)?;
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(pki::pem::certificates(&authority).map_err(Error::Other)?);
    let clients = WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
        .allow_unauthenticated();
    let (chain, key) = plane.serving_certificate(&[])?;
    let certificate = Certificate::from_files(chain, key).context(FAILED)?;
    let mut config = rustls::ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .context(FAILED)?
        .with_client_cert_verifier(clients.build().context(FAILED)?)
        .with_cert_resolver(Arc::new(certificate));
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

pub(super) async fn accept(socket: TcpListener, tls: TlsAcceptor, shared: Arc<Shared>) {
    let mut connections = JoinSet::new();
    loop {
        match socket.accept().await {
            Ok((tcp, _)) => {
                _ = connections.spawn(serve_until_silenced(tcp, tls.clone(), shared.clone()))
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
        }
        while connections.try_join_next().is_some() {}
    }
}

async fn serve_until_silenced(
    tcp: TcpStream,
    tls: TlsAcceptor,
    shared: Arc<Shared>,
) -> std::io::Result<()> {
    let mut silenced = shared.silences.subscribe();
    tcp.set_nodelay(true)?;
    let tcp = tcp.into_std()?;
    // A second handle keeps the socket open once nobody serves it.
    let spare = tcp.try_clone()?;
    tokio::select! {
        outcome = serve(TcpStream::from_std(tcp)?, tls, shared.clone()) => return outcome,
        _ = silenced.changed() => {}
    }
    tokio::io::copy(&mut TcpStream::from_std(spare)?, &mut tokio::io::sink())
        .await
        .map(drop)
}

async fn serve(tcp: TcpStream, tls: TlsAcceptor, shared: Arc<Shared>) -> std::io::Result<()> {
    let stream = tls.accept(tcp).await?;
    let user = stream
        .get_ref()
        .1
        .peer_certificates()
        .and_then(|chain| user_of(chain.first()?));
    let backend = Arc::new(shared.server.backend_for(user));
    let service =
        service_fn(move |request| exchange::answer(shared.clone(), backend.clone(), request));
    let mut builder = auto::Builder::new(TokioExecutor::new());
    builder
        .http2()
        .max_concurrent_streams(MAX_STREAMS)
        .max_local_error_reset_streams(None);
    builder
        .serve_connection(TokioIo::new(stream), service)
        .await
        .map_err(std::io::Error::other)
}

fn user_of(certificate: &CertificateDer<'_>) -> Option<User> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let subject = certificate.subject();
    let name = subject.iter_common_name().next()?.as_str().ok()?.into();
    let groups = subject
        .iter_organization()
        .filter_map(|group| group.as_str().ok().map(Into::into))
        .collect();
    Some(User { name, groups })
}
