//! The transport to a real server: HTTP/2, or HTTP/1.1 where the server has no more.

mod credentials;
mod dial;
mod header;
mod plugin;
mod pool;
mod tls;
mod tunnel;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::{
    StatusCode,
    header::{AUTHORIZATION, PROXY_AUTHORIZATION},
};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use kube::client::ConfigExt;
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use trimtab_api::{
    ErrorMessage,
    transport::{self, Body, Exchange, Request, Response, Transport},
};

use self::{
    credentials::Credentials,
    dial::Dialer,
    plugin::Credential,
    pool::{Pool, Stream},
    tunnel::Proxy,
};
use crate::{Error, Result};

/// How many connections a request tries that turn it away unread.
const MAX_ATTEMPTS: usize = 8;

type Outgoing = http::Request<Full<Bytes>>;

pub(super) struct Network {
    dialer: Dialer,
    /// One for each lane that keeps its connections.
    pools: [Pool; 3],
    credentials: Credentials,
    /// Adds the server's address and the headers of impersonation, and hands the request back.
    decorate: BoxCloneSyncService<Outgoing, http::Response<Outgoing>, BoxError>,
}

impl Network {
    pub fn connect(mut config: kube::Config) -> Result<Arc<dyn Transport>> {
        let unusable =
            |cause: ErrorMessage| Error::Config(cause.context("cannot use the kubeconfig's user"));
        if config.cluster_url.scheme().is_none() {
            return Err(Error::config(format!(
                "the server {} must begin with https:// or http://",
                config.cluster_url
            )));
        }
        // The retired `auth-provider` is left to kube.
        let provider = match config.auth_info.auth_provider {
            Some(_) => config.auth_layer(),
            None => Ok(None),
        };
        let provider = provider.map_err(|error| unusable(ErrorMessage::of(error)))?;
        let impersonation = header::take_impersonation(&mut config.auth_info);
        config
            .headers
            .extend(impersonation.map_err(|cause| unusable(cause.into()))?);
        let headers = config.extra_headers_layer();
        let decorate = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(provider)
            .layer(headers.map_err(|error| unusable(ErrorMessage::of(error)))?)
            .map_err(|never: Infallible| -> BoxError { match never {} })
            .service_fn(|request: Outgoing| std::future::ready(Ok(http::Response::new(request))));
        Ok(Arc::new(Self {
            credentials: Credentials::of(&config.auth_info).map_err(unusable)?,
            dialer: Dialer::new(config)?,
            pools: Default::default(),
            decorate: BoxCloneSyncService::new(decorate),
        }))
    }

    async fn prepare(
        &self,
        request: Outgoing,
        credential: &Credential,
    ) -> Result<Outgoing, BoxError> {
        let key_pair = credential.key_pair.as_ref();
        self.dialer.use_plugin_certificate(key_pair);
        let mut request = self.decorate.clone().oneshot(request).await?.into_body();
        let headers = request.headers_mut();
        if let Some(value) = &credential.header {
            headers.entry(AUTHORIZATION).or_insert(value.clone());
        }
        let proxy = self.dialer.forwarding_proxy();
        if let Some(value) = proxy.and_then(Proxy::authorization) {
            headers.insert(PROXY_AUTHORIZATION, value);
        }
        Ok(request)
    }

    async fn exchange(
        &self,
        request: Request,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Response, transport::Error> {
        let single_use = Pool::default();
        let pool = self.pools.get(request.lane as usize).unwrap_or(&single_use);
        let no_credentials =
            |cause: ErrorMessage| transport::Error::Config(cause.context("cannot get credentials"));
        let credential = self.credentials.current().await.map_err(no_credentials)?;
        let outgoing = self.prepare(request.http.map(Full::new), &credential).await;
        let outgoing = outgoing.map_err(|error| no_credentials(ErrorMessage::of(error)))?;
        let is_forwarded = self.dialer.forwarding_proxy().is_some();
        for _ in 0..MAX_ATTEMPTS {
            let stream = pool.stream(&self.dialer).await.map_err(not_connected)?;
            if !may_send() {
                return Err(transport::Error::Withdrawn);
            }
            let deadline = Instant::now() + request.timeout;
            let result = timeout_at(deadline, stream.send(outgoing.clone(), is_forwarded)).await;
            if !matches!(result, Ok(Ok(_))) {
                pool.retire(&stream);
            }
            match result {
                Ok(Ok(response)) => {
                    if response.status() == StatusCode::UNAUTHORIZED {
                        self.credentials.reject(&credential);
                    }
                    return Ok(response.map(|body| chunks(body, deadline, stream)));
                }
                // hyper gives the request back only if none of it was sent.
                Ok(Err(error)) if error.message().is_some() || was_turned_away(error.error()) => {}
                Ok(Err(error)) => {
                    let cause = ErrorMessage::of(error.into_error());
                    return Err(transport::Error::NoAnswer(cause));
                }
                Err(_) => return Err(transport::Error::timed_out()),
            }
        }
        Err(transport::Error::Unreachable(
            "it closes every connection".into(),
            None,
        ))
    }
}

impl Transport for Network {
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        Box::pin(self.exchange(request, may_send))
    }
}

/// The data of a body. It holds `stream`, and with that its place on the connection, until it ends.
fn chunks(body: Incoming, deadline: Instant, stream: Stream) -> Body {
    let next = move |(mut body, stream): (Incoming, Stream)| async move {
        loop {
            let frame = match timeout_at(deadline, body.frame()).await {
                Ok(Some(Ok(frame))) => frame,
                Ok(Some(Err(error))) => {
                    return Err(transport::Error::NoAnswer(ErrorMessage::of(error)));
                }
                Ok(None) => return Ok(None),
                Err(_) => return Err(transport::Error::timed_out()),
            };
            if let Ok(data) = frame.into_data() {
                return Ok(Some((data, (body, stream))));
            }
        }
    };
    Box::pin(futures::stream::try_unfold((body, stream), next))
}

fn not_connected(error: Error) -> transport::Error {
    match error {
        Error::Unreachable { cause, source, .. } => transport::Error::Unreachable(cause, source),
        Error::Config(cause) => transport::Error::Config(cause),
        other => transport::Error::Config(ErrorMessage::of(other)),
    }
}

/// Whether HTTP/2 promises that the server did nothing with the stream: it lay beyond a GOAWAY, or
/// was refused.
fn was_turned_away(error: &hyper::Error) -> bool {
    let cause =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<h2::Error>());
    cause
        .filter(|cause| cause.is_remote())
        .is_some_and(|cause| match cause.reason() {
            Some(h2::Reason::NO_ERROR) => cause.is_go_away(),
            reason => reason == Some(h2::Reason::REFUSED_STREAM),
        })
}
