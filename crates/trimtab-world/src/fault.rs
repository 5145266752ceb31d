//! What can go wrong with one request.

use std::time::Duration;

use http::StatusCode;

use crate::Error;

/// What goes wrong with one request, be the server real or in memory.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Answers with this HTTP status, and the server sees nothing. A 429 says to retry after a
    /// second. A 410 for a watch comes as an event in its stream, as after a compaction.
    Refuse(u16),
    /// The server carries the request out, but its stream is reset before the reply.
    LoseReply,
    /// The server carries the request out, but the reply is this HTTP status, as from a gateway
    /// that gave up.
    ReplaceReply(u16),
    /// Passes the request on after this long, unless the client has left by then.
    Delay(Duration),
    /// Answers 504 at once, as a gateway that gave up, and passes the request on after this long
    /// whatever has become of the client.
    LandLate(Duration),
    /// Answers as a server whose cache is stuck at this resource version. A list that takes any
    /// version gets that one, a list that asks for a later one is refused, and consistent reads
    /// and writes pass. Such a server's watches are silent, too: hold them back with `lag_watches`.
    OlderView(u64),
}

impl Fault {
    /// The failure that stands for an injected HTTP status.
    pub fn failure(code: u16) -> Error {
        let standard = StatusCode::from_u16(code)
            .ok()
            .and_then(|it| it.canonical_reason());
        let reason = match code {
            410 => "Expired".into(),
            500 => "InternalError".into(),
            504 => "Timeout".into(),
            _ => standard.unwrap_or_default().replace(' ', ""),
        };
        Error::new(code, &reason, "injected by the fault proxy")
    }

    /// What becomes of a list under [`OlderView`](Self::OlderView): the URL to send in its place.
    pub fn older_list(uri: &http::Uri, version: u64) -> Result<http::Uri, Error> {
        let asked = crate::query_parameter(uri, "resourceVersion").and_then(|it| it.parse().ok());
        match asked {
            None => return Ok(uri.clone()),
            Some(asked) if asked > version => return Err(Error::too_new(asked, version)),
            Some(_) => {}
        }
        // A list from a server's cache ignores the limit.
        let pairs = uri.query().unwrap_or_default().split('&');
        let kept = pairs
            .filter(|pair| !pair.starts_with("resourceVersion") && !pair.starts_with("limit="));
        let query: String = kept.flat_map(|pair| [pair, "&"]).collect();
        let path = uri.path();
        let exact = format!("{path}?{query}resourceVersion={version}&resourceVersionMatch=Exact");
        exact.parse().map_err(Error::bad_request)
    }
}
