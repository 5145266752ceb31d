//! One request: its fault, and its way to the API server and back.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, StatusCode, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::backend::Backend;
use super::request::parameter;
use super::{Body, Fault, RequestInfo, Shared, stream};
use crate::error::Context;
use crate::{Error, Result};

/// An error resets the request's stream.
pub(super) async fn answer(
    shared: Arc<Shared>,
    backend: Arc<Backend>,
    request: Request<Incoming>,
) -> Result<Response<Body>> {
    // The body is read first, since a test may kill the client as soon as its script has seen the
    // request.
    let mut request = whole(request).await?;
    let info = RequestInfo::of(request.method(), request.uri());
    let cuts = shared.cuts.subscribe();
    let fault = shared
        .script
        .lock()
        .as_mut()
        .and_then(|script| script(&info));
    match fault {
        Some(Fault::Refuse(410)) if info.verb == "watch" => {
            return reply(200, &json!({"type": "ERROR", "object": status(410)}));
        }
        Some(Fault::Refuse(code)) => return reply(code, &status(code)),
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::LandLate(delay)) => {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                backend.send(request).await
            });
            return reply(504, &status(504));
        }
        Some(Fault::OlderView(version)) if info.verb == "list" => {
            let asked = parameter(request.uri(), "resourceVersion");
            match asked.and_then(|asked| asked.parse::<u64>().ok()) {
                Some(asked) if asked > version => return reply(504, &too_new()),
                Some(_) => *request.uri_mut() = at_version(request.uri(), version)?,
                None => {}
            }
        }
        _ => {}
    }
    let (parts, body) = backend.send(request).await?.into_parts();
    let body = match fault {
        Some(Fault::LoseReply) => return Err(Error::Other("the reply is lost".into())),
        Some(Fault::ReplaceReply(code)) => return reply(code, &status(code)),
        _ if info.verb == "watch" && parts.status.is_success() => {
            stream::relay(body, info.resource, shared.lags.subscribe(), cuts)
        }
        _ => body
            .map_err(|error| Error::Other(error.to_string()))
            .boxed_unsync(),
    };
    Ok(Response::from_parts(parts, body))
}

async fn whole(request: Request<Incoming>) -> Result<Request<Bytes>> {
    let (parts, body) = request.into_parts();
    let body = body.collect().await.context("cannot read the request")?;
    Ok(Request::from_parts(parts, body.to_bytes()))
}

/// The same list, at exactly this resource version.
fn at_version(uri: &Uri, version: u64) -> Result<Uri> {
    let mut target = format!("{}?", uri.path());
    for pair in uri.query().unwrap_or_default().split('&') {
        // The limit goes too, since a list from a server's cache ignores it.
        if !pair.starts_with("resourceVersion") && !pair.starts_with("limit=") {
            target += &format!("{pair}&");
        }
    }
    target += &format!("resourceVersion={version}&resourceVersionMatch=Exact");
    target.parse().context("bad path")
}

fn status(code: u16) -> Value {
    let reason = match code {
        410 => "Expired".into(),
        500 => "InternalError".into(),
        504 => "Timeout".into(),
        _ => StatusCode::from_u16(code)
            .ok()
            .and_then(|it| it.canonical_reason())
            .unwrap_or_default()
            .replace(' ', ""),
    };
    json!({
        "apiVersion": "v1",
        "kind": "Status",
        "metadata": {},
        "status": "Failure",
        "code": code,
        "reason": reason,
        "message": "injected by the fault proxy",
    })
}

fn too_new() -> Value {
    let cause = json!({
        "reason": "ResourceVersionTooLarge",
        "message": "Too large resource version",
    });
    let mut status = status(504);
    status["details"] = json!({"causes": [cause]});
    status
}

fn reply(code: u16, body: &Value) -> Result<Response<Body>> {
    let mut response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, "application/json");
    if code == 429 {
        response = response.header(header::RETRY_AFTER, 1);
    }
    let body = Full::from(format!("{body}\n")).map_err(|never| match never {});
    response
        .body(body.boxed_unsync())
        .context("bad status code")
}
