//! The transport to a real server: HTTP/2, or HTTP/1.1 where the server has no more.

mod dial;
mod pool;

use std::{convert::Infallible, sync::Arc};

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use kube::client::ConfigExt;
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use trimtab_api::transport::{self, Body, Exchange, Request, Response, Transport};

use self::{
    dial::Dialer,
    pool::{Pool, Stream},
};
use crate::{Error, Result, error::with_causes};

/// How many connections a request tries that turn it away unread.
const MAX_ATTEMPTS: usize = 8;

type Outgoing = http::Request<Full<Bytes>>;

pub(super) struct Network {
    dialer: Dialer,
    /// One for each lane that keeps its connections.
    pools: [Pool; 3],
    /// Adds the server's address and the kubeconfig's credentials, and hands the request back.
    decorate: BoxCloneSyncService<Outgoing, http::Response<Outgoing>, BoxError>,
}

impl Network {
    pub fn connect(config: &kube::Config) -> Result<Arc<dyn Transport>> {
        let unusable = |error| {
            Error::Config(format!(
                "cannot use the kubeconfig's user: {}",
                with_causes(&error)
            ))
        };
        let decorate = ServiceBuilder::new()
            .layer(config.base_uri_layer())
            .option_layer(config.auth_layer().map_err(unusable)?)
            .layer(config.extra_headers_layer().map_err(unusable)?)
            .map_err(|never: Infallible| -> BoxError { match never {} })
            .service_fn(|request: Outgoing| std::future::ready(Ok(http::Response::new(request))));
        Ok(Arc::new(Self {
            dialer: Dialer::new(config.clone())?,
            pools: Default::default(),
            decorate: BoxCloneSyncService::new(decorate),
        }))
    }

    async fn authenticate(&self, request: Outgoing) -> Result<Outgoing, transport::Error> {
        match self.decorate.clone().oneshot(request).await {
            Ok(wrapped) => Ok(wrapped.into_body()),
            Err(error) => {
                let cause = with_causes(error.as_ref());
                Err(transport::Error::Config(format!(
                    "cannot get credentials: {cause}"
                )))
            }
        }
    }

    async fn exchange(
        &self,
        request: Request,
        may_send: &(dyn Fn() -> bool + Sync),
    ) -> Result<Response, transport::Error> {
        let single_use = Pool::default();
        let pool = self.pools.get(request.lane as usize).unwrap_or(&single_use);
        let outgoing = self.authenticate(request.http.map(Full::new)).await?;
        for _ in 0..MAX_ATTEMPTS {
            let stream = pool.stream(&self.dialer).await.map_err(not_connected)?;
            if !may_send() {
                return Err(transport::Error::Withdrawn);
            }
            let deadline = Instant::now() + request.timeout;
            let result = timeout_at(deadline, stream.send(outgoing.clone())).await;
            if !matches!(result, Ok(Ok(_))) {
                pool.retire(&stream);
            }
            match result {
                Ok(Ok(response)) => {
                    if response.status() == StatusCode::UNAUTHORIZED {
                        self.dialer.renew_plugin_certificate();
                    }
                    return Ok(response.map(|body| chunks(body, deadline, stream)));
                }
                // hyper gives the request back only if none of it was sent.
                Ok(Err(error)) if error.message().is_some() || was_turned_away(error.error()) => {}
                Ok(Err(error)) => {
                    return Err(transport::Error::NoAnswer(with_causes(error.error())));
                }
                Err(_) => return Err(transport::Error::timed_out()),
            }
        }
        Err(transport::Error::Unreachable(
            "it closes every connection".into(),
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
                    return Err(transport::Error::NoAnswer(with_causes(&error)));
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
        Error::Unreachable { cause, .. } => transport::Error::Unreachable(cause),
        other => transport::Error::Config(other.to_string()),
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
