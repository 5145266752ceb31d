//! A `kube::Client` on top of ours.

use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use http::{Request, Response, header};
use http_body_util::{BodyExt, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use serde_json::{Value, json};
use tower::BoxError;
use trimtab_api::{Encoding, Meta, Raw};

use super::{Client, Verb, mutation::Mutation};
use crate::{
    Error,
    json::to_value,
    transport::{
        Lane,
        call::Call,
        route::{Route, parameter},
    },
    view::Format,
};

type Body = UnsyncBoxBody<Bytes, Error>;

/// A watch or a followed log ends when the server says so. A dead connection is found by its
/// probes.
const STREAM_DEADLINE: Duration = Duration::from_secs(30 * 24 * 3600);

impl Client {
    /// A `kube::Client` for code that uses `kube::Api`. Its reads ask the server. Its writes pass
    /// the gate, count against this client's rate limit and show in the cache. It cannot upgrade a
    /// connection, as `exec` needs to.
    ///
    /// Call it inside a Tokio runtime, and keep the result. Its default namespace is `default`.
    pub fn kube(&self) -> kube::Client {
        let client = self.clone();
        kube::Client::new(
            tower::service_fn(move |request| forward(client.clone(), request)),
            "default",
        )
    }
}

async fn forward(
    client: Client,
    request: Request<kube::client::Body>,
) -> Result<Response<Body>, BoxError> {
    let (parts, body) = request.into_parts();
    let uri = parts
        .uri
        .path_and_query()
        .map(ToString::to_string)
        .unwrap_or_default();
    let mut call = Call {
        method: parts.method,
        headers: parts.headers,
        body: body.collect_bytes().await?,
        ..Call::get(uri)
    };
    if !call.headers.contains_key(header::ACCEPT) {
        call = call.accept(Format::Json);
    }
    let Some(route) = Route::parse(&call.uri) else {
        if call.method.is_safe() {
            return read(&client, call).await;
        }
        return Err(format!("{} is no resource", call.uri).into());
    };
    match route.verb(&call.method) {
        Some(verb) => write(&client, verb, &route, call).await,
        None => read(&client, call).await,
    }
}

async fn read(client: &Client, mut call: Call) -> Result<Response<Body>, BoxError> {
    let mut session = client.session().clone();
    let is_set = |name| matches!(parameter(&call.uri, name).as_deref(), Some("true" | "1"));
    if is_set("watch") || is_set("follow") {
        session = session.on(Lane::Watches);
        call.deadline = STREAM_DEADLINE;
    }
    let _permit = session.admit(&call.method).await;
    let mut answer = session.exchange(&call, &|| Ok(())).await?;
    let code = answer.code;
    let headers = std::mem::take(&mut answer.headers);
    let chunks = futures::stream::try_unfold(answer, async |mut answer| {
        Ok(answer.chunk().await?.zip(Some(answer)))
    });
    let mut response = Response::new(StreamBody::new(chunks.map_ok(Frame::data)).boxed_unsync());
    *response.status_mut() = code;
    *response.headers_mut() = headers;
    Ok(response)
}

async fn write(
    client: &Client,
    verb: Verb,
    route: &Route,
    call: Call,
) -> Result<Response<Body>, BoxError> {
    let mut key = route.key.clone();
    if verb == Verb::Create && key.name.is_empty() {
        key.name = Meta::decode(Raw::Json(&call.body), |_| false)
            .map(|meta| meta.name().clone())
            .unwrap_or_default();
    }
    let mutation = Mutation {
        subresource: &route.subresource,
        ..Mutation::new(verb, &route.kind, &key)
    };
    match client.send_call(mutation, call).await {
        Ok(reply) => whole_response(reply.code.as_u16(), reply.encoding, reply.body),
        Err(Error::Api(status)) => {
            let mut body: Value = to_value(&*status)?;
            let envelope = json!({"apiVersion": "v1", "kind": "Status", "status": "Failure"});
            json_patch::merge(&mut body, &envelope);
            let code = status.code.try_into()?;
            whole_response(code, Encoding::Json, body.to_string().into())
        }
        Err(error) => Err(error.into()),
    }
}

fn whole_response(code: u16, encoding: Encoding, body: Bytes) -> Result<Response<Body>, BoxError> {
    let body = Full::new(body).map_err(|never| match never {});
    let response = Response::builder()
        .status(code)
        .header(header::CONTENT_TYPE, encoding.media_type());
    Ok(response.body(body.boxed_unsync())?)
}
