//! An identity, a rate limit and the retry policy, on top of a transport.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::FutureExt;
use http::{HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use trimtab_api::{
    Raw,
    frames::{ListMeta, ListSplitter},
};

use super::{
    RateLimit,
    call::{Call, Reply},
    throttle::Throttle,
    token::TokenSource,
    transport::{LATENCY_BUCKETS, Lane, LastCheck, MeteredTransport, Response},
};
use crate::{
    Error, Result,
    metrics::{Counters, Histograms},
};

/// The objects in a page, while their size is not known.
pub(crate) const PAGE: usize = 500;
const MAX_RETRIES: u32 = 10;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

static RETRIES: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::new(
        "rest_client_request_retries",
        "Requests that were sent again.",
        ["code", "host", "verb"],
    )
});
static THROTTLED: LazyLock<Histograms<2>> = LazyLock::new(|| {
    let help = "Time that requests waited for the client's rate limit.";
    Histograms::new(
        "rest_client_rate_limiter_duration_seconds",
        help,
        ["host", "verb"],
        LATENCY_BUCKETS,
    )
});

#[derive(Clone)]
pub(crate) struct Session {
    transport: Arc<MeteredTransport>,
    token: Option<Arc<TokenSource>>,
    throttle: Arc<Throttle>,
    user_agent: HeaderValue,
    pub lane: Lane,
    /// When a request last ended, well or badly.
    pub active: Arc<Mutex<Instant>>,
}

impl Session {
    pub fn new(transport: Arc<MeteredTransport>, user_agent: &str, limit: RateLimit) -> Self {
        Self {
            transport,
            token: None,
            throttle: Arc::new(Throttle::new(limit)),
            user_agent: user_agent
                .parse()
                .unwrap_or(HeaderValue::from_static("trimtab")),
            lane: Lane::Requests,
            active: Arc::new(Mutex::new(Instant::now())),
        }
    }

    pub fn with_token(self, token: TokenSource) -> Self {
        Self {
            token: Some(Arc::new(token)),
            ..self
        }
    }

    pub fn limited(self, limit: RateLimit) -> Self {
        Self {
            throttle: Arc::new(Throttle::new(limit)),
            ..self
        }
    }

    pub fn on(self, lane: Lane) -> Self {
        Self { lane, ..self }
    }

    /// Waits for the rate limit. Hold the result until the request ends.
    pub async fn admit(&self, method: &Method) -> Option<OwnedSemaphorePermit> {
        let asked = Instant::now();
        let permit = self.throttle.admit().await;
        THROTTLED.observe(
            [&self.transport.host, method.as_str()],
            asked.elapsed().as_secs_f64(),
        );
        permit
    }

    /// Sends an admitted call, again only where that is safe. Any status code is a success here.
    pub async fn exchange(&self, call: &Call, check: LastCheck<'_>) -> Result<Response> {
        for attempt in 0.. {
            let mut headers = call.headers.clone();
            headers.insert(header::USER_AGENT, self.user_agent.clone());
            let mut credential = None;
            if let Some(token) = &self.token {
                let value = token_header(token).await?;
                headers.insert(header::AUTHORIZATION, value.clone());
                credential = Some((token, value));
            }
            let result = self.transport.send(self.lane, call, headers, check).await;
            *self.active.lock() = Instant::now();
            let code = result.as_ref().map(|response| response.code.as_u16());
            self.throttle
                .learn(matches!(code, Ok(429 | 504) | Err(Error::NoAnswer(_))));
            let delay = match (&result, credential) {
                (Ok(response), Some((token, value)))
                    if response.code == StatusCode::UNAUTHORIZED =>
                {
                    token.reject(&value).await;
                    (attempt == 0).then_some(Duration::ZERO)
                }
                (Ok(response), _) => retry_after(
                    &call.method,
                    response.code,
                    response.headers.get(header::RETRY_AFTER),
                ),
                (Err(Error::NoAnswer(_)), _) if call.method == Method::GET && attempt == 0 => {
                    Some(Duration::ZERO)
                }
                (Err(_), _) => None,
            };
            let Some(delay) = delay.filter(|_| attempt < MAX_RETRIES) else {
                return result;
            };
            let code = result.map_or_else(
                |_| "<error>".into(),
                |response| response.code.as_str().to_owned(),
            );
            RETRIES.add([&code, &self.transport.host, call.method.as_str()], 1);
            tokio::time::sleep(delay).await;
        }
        Err(Error::NoAnswer("too many retries".into()))
    }

    /// Sends an admitted call, and turns a failing status code into an error.
    pub async fn open(&self, call: &Call, check: LastCheck<'_>) -> Result<Response> {
        let response = self.exchange(call, check).await?;
        if response.code.is_success() {
            Ok(response)
        } else {
            Err(response.collect().await?.into_error())
        }
    }

    /// A request that does not pass the gate: a read, a review, or the manager's own Lease and tokens.
    pub async fn fetch(&self, call: &Call) -> Result<Reply> {
        let _permit = self.admit(&call.method).await;
        self.open(call, &|| Ok(())).await?.collect().await
    }

    /// One page of a list, item by item as it streams.
    pub async fn page(
        &self,
        call: &Call,
        item: &mut (dyn FnMut(Raw<'_>) + Send),
    ) -> Result<ListMeta> {
        let _permit = self.admit(&call.method).await;
        let mut response = self.open(call, &|| Ok(())).await?;
        let mut splitter = ListSplitter::new(response.encoding());
        while let Some(chunk) = response.chunk().await? {
            splitter.feed(&chunk, item)?;
        }
        Ok(splitter.finish()?)
    }

    /// Every page of a consistent list.
    pub async fn list(
        &self,
        call: &Call,
        item: &mut (dyn FnMut(Raw<'_>) + Send),
    ) -> Result<ListMeta> {
        let mut next = String::new();
        loop {
            let meta = self.page(&paged(call, PAGE, &next), item).await?;
            if meta.next.is_empty() {
                return Ok(meta);
            }
            next = meta.next;
        }
    }
}

/// The request for the page that follows the token `next`.
pub(crate) fn paged(call: &Call, limit: usize, next: &str) -> Call {
    call.clone()
        .query("limit", &limit.to_string())
        .query("continue", next)
}

/// Boxed, since getting a token is itself an exchange.
fn token_header(token: &TokenSource) -> futures::future::BoxFuture<'_, Result<HeaderValue>> {
    token.header().boxed()
}

/// A 429 means that the request was turned away. After a 5xx a write may have happened, so only a read goes again.
fn retry_after(
    method: &Method,
    code: StatusCode,
    header: Option<&HeaderValue>,
) -> Option<Duration> {
    let safe =
        code == StatusCode::TOO_MANY_REQUESTS || (code.is_server_error() && method == Method::GET);
    let seconds = header.filter(|_| safe)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_is_sent_again_only_if_it_was_turned_away() {
        let header = HeaderValue::from_static("2");
        for (method, code, retried) in [
            (Method::POST, 429, true),
            (Method::POST, 503, false),
            (Method::POST, 504, false),
            (Method::PUT, 500, false),
            (Method::GET, 504, true),
            (Method::GET, 403, false),
        ] {
            let delay = retry_after(&method, StatusCode::from_u16(code).unwrap(), Some(&header));
            assert_eq!(
                delay,
                retried.then_some(Duration::from_secs(2)),
                "{method} {code}"
            );
        }
    }
}
