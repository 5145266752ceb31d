//! Sends calls over a [`Transport`], and counts them.

use std::sync::{Arc, LazyLock, OnceLock};

use bytes::{Bytes, BytesMut};
use futures::TryStreamExt;
use http::{HeaderMap, StatusCode, header};
use tokio::time::Instant;
use trimtab_api::{
    DecodeError, Encoding,
    frames::MAX_FRAME,
    transport::{self, Body, Lane, Request, Transport},
};

use super::{
    call::{Call, Reply},
    config::Config,
    network::Network,
    warnings::Warnings,
};
use crate::{
    Error, Result,
    metrics::{Counters, Histograms},
    scope::Scope,
};

static REQUESTS: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::reserved(
        "rest_client_requests",
        "Requests to the API server, by outcome.",
        ["code", "host", "method"],
    )
});
static DURATION: LazyLock<Histograms<2>> = LazyLock::new(|| {
    let help = "Time until the API server's answer begins.";
    Histograms::reserved(
        "rest_client_request_duration_seconds",
        help,
        ["host", "verb"],
        LATENCY_BUCKETS,
    )
});
pub(super) const LATENCY_BUCKETS: &[f64] = &[
    0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 30.0, 60.0,
];

/// Runs just before a request leaves, and may stop it.
pub(crate) type LastCheck<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// A transport with the metrics and the errors of this crate.
pub(crate) struct MeteredTransport {
    transport: Arc<dyn Transport>,
    server: String,
    pub host: String,
    /// `None` if the server's warnings are not logged.
    warnings: Option<Warnings>,
    /// That of the tasks which keep this cluster's caches and send its events.
    pub scope: Scope,
}

impl MeteredTransport {
    pub fn new(config: &Config) -> Result<Self> {
        let transport = match &config.transport {
            Some(transport) => transport.clone(),
            None => Network::connect(config.clone().into())?,
        };
        let transport = match &config.layer {
            Some(layer) => layer(transport),
            None => transport,
        };
        let authority = config.kube.cluster_url.authority();
        Ok(Self {
            transport,
            server: config.server(),
            host: authority.map(ToString::to_string).unwrap_or_default(),
            warnings: None,
            scope: Scope::default(),
        })
    }

    pub fn logging_warnings(self, is_on: bool) -> Self {
        Self {
            warnings: is_on.then(Warnings::default),
            ..self
        }
    }

    pub fn within(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    /// Sends `call` once. Any status code is a success here.
    pub async fn send(
        &self,
        lane: Lane,
        call: &Call,
        headers: HeaderMap,
        check: LastCheck<'_>,
    ) -> Result<Response> {
        let started = Instant::now();
        let result = self.exchange(lane, call, headers, check).await;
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
        result
    }

    async fn exchange(
        &self,
        lane: Lane,
        call: &Call,
        headers: HeaderMap,
        check: LastCheck<'_>,
    ) -> Result<Response> {
        let Ok(uri) = call.uri.parse() else {
            return Err(Error::invalid(format!("{:?} is not a path", call.uri)));
        };
        let mut http = http::Request::new(call.body.clone());
        *http.method_mut() = call.method.clone();
        *http.uri_mut() = uri;
        *http.headers_mut() = headers;
        let request = Request {
            http,
            lane,
            timeout: call.deadline,
        };

        let objection = OnceLock::new();
        let may_send = || match check() {
            Ok(()) => true,
            Err(error) => {
                objection.get_or_init(|| error);
                false
            }
        };
        match self.transport.send(request, &may_send).await {
            Ok(response) => {
                let (head, body) = response.into_parts();
                if let Some(warnings) = &self.warnings {
                    warnings.log(call, &head.headers);
                }
                Ok(Response {
                    code: head.status,
                    headers: head.headers,
                    body,
                })
            }
            Err(transport::Error::Withdrawn) => Err(objection.into_inner().unwrap_or(Error::Stale)),
            Err(transport::Error::Config(cause)) => Err(Error::Config(cause)),
            Err(transport::Error::NoAnswer(cause)) => Err(Error::no_answer(cause)),
            Err(transport::Error::Unreachable(cause, source)) => Err(Error::Unreachable {
                server: self.server.clone(),
                cause,
                source,
            }),
        }
    }
}

/// A response whose body is still arriving.
pub(crate) struct Response {
    pub code: StatusCode,
    pub headers: HeaderMap,
    body: Body,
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
        let chunk = self.body.try_next().await;
        chunk.map_err(|error| match error {
            transport::Error::NoAnswer(cause) => Error::no_answer(cause),
            other => Error::no_answer(trimtab_api::ErrorMessage::of(other)),
        })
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
