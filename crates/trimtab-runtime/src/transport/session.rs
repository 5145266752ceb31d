//! An identity, a rate limit and the retry policy, on top of a transport.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::future::BoxFuture;
use http::{HeaderValue, Method, StatusCode, header};
use parking_lot::Mutex;
use tokio::{sync::OwnedSemaphorePermit, time::Instant};
use trimtab_api::{
    Raw,
    frames::{ListMeta, ListSplitter},
};

use super::{
    Lane,
    call::{Call, Reply},
    metered::{LATENCY_BUCKETS, LastCheck, MeteredTransport, Response},
    throttle::{RateLimit, Throttle},
};
use crate::{
    Error, Result,
    metrics::{Counters, Histograms},
    scope::Scope,
};

/// The objects in a page, while their size is not known.
pub(crate) const PAGE: usize = 500;
const MAX_RETRIES: u32 = 10;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(30);

static RETRIES: LazyLock<Counters<3>> = LazyLock::new(|| {
    Counters::reserved(
        "rest_client_request_retries",
        "Requests that were sent again.",
        ["code", "host", "verb"],
    )
});
static THROTTLED: LazyLock<Histograms<2>> = LazyLock::new(|| {
    let help = "Time that requests waited for the client's rate limit.";
    Histograms::reserved(
        "rest_client_rate_limiter_duration_seconds",
        help,
        ["host", "verb"],
        LATENCY_BUCKETS,
    )
});

/// Supplies bearer tokens. Getting one is itself a request, which is why the futures are boxed.
pub(crate) trait Credentials: Send + Sync {
    /// The value of the `Authorization` header.
    fn header(&self) -> BoxFuture<'_, Result<HeaderValue>>;

    /// Forgets a token that the server refused, as it does once the account was deleted.
    fn reject<'a>(&'a self, header: &'a HeaderValue) -> BoxFuture<'a, ()>;
}

#[derive(Clone)]
pub(crate) struct Session {
    transport: Arc<MeteredTransport>,
    token: Option<Arc<dyn Credentials>>,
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

    pub fn with_token(self, token: impl Credentials + 'static) -> Self {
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

    pub fn scope(&self) -> &Scope {
        &self.transport.scope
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
        let mut attempt = 0;
        loop {
            let result = self.send_once(call, check).await?;
            let delay = match &result {
                Ok(response)
                    if response.code == StatusCode::UNAUTHORIZED && self.token.is_some() =>
                {
                    (attempt == 0).then_some(Duration::ZERO)
                }
                Ok(response) => retry_after(
                    &call.method,
                    response.code,
                    response.headers.get(header::RETRY_AFTER),
                ),
                Err(Error::NoAnswer(_)) if call.method == Method::GET && attempt == 0 => {
                    Some(Duration::ZERO)
                }
                Err(_) => None,
            };
            let delay = match delay {
                Some(delay) if attempt < MAX_RETRIES => delay,
                _ => return result,
            };
            let code = match result {
                Ok(response) => response.code.as_str().to_owned(),
                Err(_) => "<error>".to_owned(),
            };
            RETRIES.add([&code, &self.transport.host, call.method.as_str()], 1);
            tokio::time::sleep(delay).await;
            attempt += 1;
        }
    }

    /// One attempt. The outer error is a failure to get a token, in which case nothing was sent.
    async fn send_once(&self, call: &Call, check: LastCheck<'_>) -> Result<Result<Response>> {
        let mut headers = call.headers.clone();
        headers.insert(header::USER_AGENT, self.user_agent.clone());
        let mut credential = None;
        if let Some(token) = &self.token {
            let value = token.header().await?;
            headers.insert(header::AUTHORIZATION, value.clone());
            credential = Some((token, value));
        }
        let result = self.transport.send(self.lane, call, headers, check).await;
        *self.active.lock() = Instant::now();

        let code = result.as_ref().map(|response| response.code.as_u16());
        let is_overloaded = matches!(code, Ok(429 | 504) | Err(Error::NoAnswer(_)));
        self.throttle.learn(is_overloaded);
        if let (Ok(401), Some((token, value))) = (code, credential) {
            token.reject(&value).await;
        }
        Ok(result)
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

    /// A request that does not pass the gate: a read, a review, or the manager's own Lease and
    /// tokens.
    pub async fn fetch(&self, call: &Call) -> Result<Reply> {
        let _permit = self.admit(&call.method).await;
        self.open(call, &|| Ok(())).await?.collect().await
    }

    /// A consistent list, to be read a page at a time.
    pub fn pager(&self, call: Call) -> Pager<'_> {
        Pager {
            session: self,
            call,
            next: String::new(),
        }
    }

    /// Every page of a consistent list.
    pub async fn list(&self, call: Call, item: OnItem<'_>) -> Result<ListMeta> {
        let mut pager = self.pager(call);
        loop {
            let meta = pager.next_page(PAGE, item).await?;
            if meta.is_last_page() {
                return Ok(meta);
            }
        }
    }
}

/// Takes the items of a list as they arrive.
pub(crate) type OnItem<'a> = &'a mut (dyn FnMut(Raw<'_>) + Send);

/// The pages of one list.
pub(crate) struct Pager<'a> {
    session: &'a Session,
    call: Call,
    /// The `continue` token of the page before.
    next: String,
}

impl Pager<'_> {
    /// Reads at most `limit` further objects, item by item as they stream.
    pub async fn next_page(&mut self, limit: usize, item: OnItem<'_>) -> Result<ListMeta> {
        let call = self
            .call
            .clone()
            .query("limit", &limit.to_string())
            .query("continue", &self.next);
        let _permit = self.session.admit(&call.method).await;
        let mut response = self.session.open(&call, &|| Ok(())).await?;
        let mut splitter = ListSplitter::new(response.encoding());
        while let Some(chunk) = response.chunk().await? {
            splitter.feed(&chunk, item)?;
        }
        let meta = splitter.finish()?;
        self.next.clone_from(&meta.next);
        Ok(meta)
    }
}

/// A 429 means that the request was turned away. After a 5xx a write may have happened, so only a
/// read goes again.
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
