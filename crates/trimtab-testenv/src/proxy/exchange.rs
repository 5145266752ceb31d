//! One request: its fault, and its way to the API server and back.

use std::sync::Arc;

use bytes::Bytes;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use serde_json::{Value, json};

use super::backend::Backend;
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
    if let Some(observer) = shared.observer.lock().as_mut() {
        observer(&request);
    }
    let info = RequestInfo::of(request.method(), request.uri());
    let cuts = shared.cuts.subscribe();
    let fault = shared
        .script
        .lock()
        .as_mut()
        .and_then(|script| script(&info));
    match fault {
        Some(Fault::Refuse(410)) if info.verb == "watch" => {
            return reply(
                200,
                &json!({"type": "ERROR", "object": Fault::failure(410).into_status()}),
            );
        }
        Some(Fault::Refuse(code)) => return reply(code, &Fault::failure(code).into_status()),
        Some(Fault::Delay(delay)) => tokio::time::sleep(delay).await,
        Some(Fault::LandLate(delay)) => {
            tokio::spawn(async move {
                tokio::time::sleep(delay).await;
                backend.send(request).await
            });
            return reply(504, &Fault::failure(504).into_status());
        }
        Some(Fault::OlderView(version)) if info.verb == "list" => {
            match Fault::older_list(request.uri(), version) {
                Ok(uri) => *request.uri_mut() = uri,
                Err(error) => return reply(error.code(), &error.into_status()),
            }
        }
        _ => {}
    }
    let (parts, body) = backend.send(request).await?.into_parts();
    let body = match fault {
        Some(Fault::LoseReply) => return Err(Error::Other("the reply is lost".into())),
        Some(Fault::ReplaceReply(code)) => return reply(code, &Fault::failure(code).into_status()),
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
