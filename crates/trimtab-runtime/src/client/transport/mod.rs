//! HTTP/2, or HTTP/1.1 where the server has no more, with a deadline on everything.

mod dial;
mod pool;

use std::{
    convert::Infallible,
    sync::{Arc, LazyLock, OnceLock},
};

use bytes::{Bytes, BytesMut};
use http::{HeaderMap, Request, StatusCode, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use kube::client::ConfigExt;
use tokio::time::{Instant, timeout_at};
use tower::{BoxError, ServiceBuilder, ServiceExt, util::BoxCloneSyncService};
use trimtab_api::{DecodeError, Encoding, frames::MAX_FRAME};

use self::{
    dial::Dialer,
    pool::{Pool, Stream},
};
use super::call::{Call, Reply};
use crate::{
    Error, Result,
    error::with_causes,
    metrics::{Counters, Histograms},
    testing::StandIn,
};

static REQUESTS: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::new(
        "rest_client_requests",
        "Requests to the API server, by outcome.",
        ["code", "host", "method"],
    )
});
static DURATION: LazyLock<Histograms<2>> = LazyLock::new(|| {
    let help = "Time until the API server's answer begins.";
    Histograms::new(
        "rest_client_request_duration_seconds",
        help,
        ["host", "verb"],
        LATENCY_BUCKETS,
    )
});
pub(super) const LATENCY_BUCKETS: &[f64] = &[
    0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0,
];

/// How many connections a request tries that turn it away unread.
const MAX_ATTEMPTS: usize = 8;

/// Traffic that must not hold up the rest has connections of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lane {
    Requests,
    Watches,
    Lease,
}

/// Runs just before a request leaves, and may stop it.
pub(crate) type LastCheck<'a> = &'a (dyn Fn() -> Result<()> + Sync);

type Outgoing = Request<Full<Bytes>>;

pub(crate) struct Transport {
    dialer: Dialer,
    pools: [Pool; 3],
    /// Adds the server's address and the kubeconfig's credentials, and hands the request back.
    decorate: BoxCloneSyncService<Outgoing, http::Response<Outgoing>, BoxError>,
    pub host: String,
    /// Answers in place of the network, in a unit test.
    pub stand_in: OnceLock<Arc<StandIn>>,
}

impl Transport {
    pub fn new(config: &kube::Config) -> Result<Self> {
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
        Ok(Self {
            dialer: Dialer::new(config.clone())?,
            pools: Default::default(),
            stand_in: OnceLock::new(),
            decorate: BoxCloneSyncService::new(decorate),
            host: config
                .cluster_url
                .authority()
                .map(ToString::to_string)
                .unwrap_or_default(),
        })
    }

    /// Sends `call` once. Any status code is a success here.
    pub async fn send(
        &self,
        lane: Lane,
        call: &Call,
        headers: HeaderMap,
        check: LastCheck<'_>,
    ) -> Result<Response> {
        if let Some((code, body)) = self.stand_in.get().map(|stand_in| stand_in.answer(call)) {
            return Ok(Response {
                code,
                headers: HeaderMap::new(),
                body: Body::Ready(Some(body.to_string().into())),
            });
        }
        let started = Instant::now();
        let result = self
            .exchange(&self.pools[lane as usize], call, headers, check)
            .await;
        let code = match &result {
            Ok(response) => response.code.as_str(),
            Err(Error::NoAnswer(_) | Error::Unreachable { .. }) => "<error>",
            Err(_) => return result,
        };
        tracing::trace!(method = %call.method, uri = call.uri, code, "Request");
        REQUESTS.add([code, &self.host, call.method.as_str()], 1);
        DURATION.observe(
            [&self.host, call.method.as_str()],
            started.elapsed().as_secs_f64(),
        );
        if code == StatusCode::UNAUTHORIZED.as_str() {
            self.dialer.renew_plugin_certificate();
        }
        result
    }

    async fn exchange(
        &self,
        pool: &Pool,
        call: &Call,
        headers: HeaderMap,
        check: LastCheck<'_>,
    ) -> Result<Response> {
        let mut request = Request::new(Full::new(call.body.clone()));
        *request.method_mut() = call.method.clone();
        *request.uri_mut() = call
            .uri
            .parse()
            .map_err(|_| Error::Invalid(format!("{:?} is not a path", call.uri)))?;
        *request.headers_mut() = headers;
        let request = (self.decorate.clone().oneshot(request).await)
            .map_err(|error| {
                Error::Config(format!(
                    "cannot get credentials: {}",
                    with_causes(error.as_ref())
                ))
            })?
            .into_body();
        for _ in 0..MAX_ATTEMPTS {
            let stream = pool.stream(&self.dialer).await?;
            check()?;
            let deadline = Instant::now() + call.deadline;
            let result = timeout_at(deadline, stream.send(request.clone())).await;
            if !matches!(result, Ok(Ok(_))) {
                pool.retire(&stream);
            }
            match result {
                Ok(Ok(response)) => {
                    let (parts, body) = response.into_parts();
                    let body = Body::Arriving {
                        body,
                        deadline,
                        _stream: stream,
                    };
                    return Ok(Response {
                        code: parts.status,
                        headers: parts.headers,
                        body,
                    });
                }
                // hyper gives the request back only if none of it was sent.
                Ok(Err(error)) if error.message().is_some() || was_turned_away(error.error()) => {}
                Ok(Err(error)) => return Err(Error::NoAnswer(with_causes(error.error()))),
                Err(_) => return Err(timed_out()),
            }
        }
        Err(Error::Unreachable {
            server: self.host.clone(),
            cause: "it closes every connection".into(),
        })
    }
}

/// Whether HTTP/2 promises that the server did nothing with the stream: it lay beyond a GOAWAY, or was refused.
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

fn timed_out() -> Error {
    Error::NoAnswer("the request timed out".into())
}

/// A response whose body is still arriving.
pub(crate) struct Response {
    pub code: StatusCode,
    pub headers: HeaderMap,
    body: Body,
}

enum Body {
    Arriving {
        body: Incoming,
        deadline: Instant,
        _stream: Stream,
    },
    Ready(Option<Bytes>),
}

impl Response {
    pub fn encoding(&self) -> Encoding {
        Encoding::of(
            self.headers
                .get(header::CONTENT_TYPE)
                .and_then(|value| value.to_str().ok())
                .unwrap_or_default(),
        )
    }

    pub async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let (body, deadline) = match &mut self.body {
            Body::Arriving { body, deadline, .. } => (body, *deadline),
            Body::Ready(whole) => return Ok(whole.take()),
        };
        while let Some(frame) = timeout_at(deadline, body.frame())
            .await
            .map_err(|_| timed_out())?
        {
            if let Ok(data) = frame
                .map_err(|error| Error::NoAnswer(with_causes(&error)))?
                .into_data()
            {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    pub async fn collect(mut self) -> Result<Reply> {
        let mut body = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > MAX_FRAME {
                return Err(DecodeError::new(format!(
                    "it exceeds the limit of {} MiB",
                    MAX_FRAME >> 20
                ))
                .into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply {
            code: self.code,
            encoding: self.encoding(),
            body: body.freeze(),
        })
    }
}
