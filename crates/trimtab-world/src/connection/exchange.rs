//! One request: its fault, and its way to the server and back.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{HeaderValue, header};
use serde_json::json;
use tokio::time::{Instant, sleep, timeout_at};
use trimtab_api::transport::{self, Body, Request, Response};

use super::{
    link::{Link, latency},
    stream,
};
use crate::{
    Fault, RequestInfo, Server,
    server::{Reply, failure_response},
};

pub async fn send(
    link: &Arc<Link>,
    request: Request,
    may_send: &(dyn Fn() -> bool + Sync),
) -> Result<Response, transport::Error> {
    link.stop_if_killed().await;
    if link.server.is_down() {
        sleep(latency()).await;
        return Err(transport::Error::Unreachable(
            "connection refused".into(),
            None,
        ));
    }
    if !may_send() {
        return Err(transport::Error::Withdrawn);
    }
    let deadline = Instant::now() + request.timeout;
    let answer = timeout_at(deadline, exchange(link, request.http, deadline)).await;
    link.stop_if_killed().await;
    answer.unwrap_or_else(|_| Err(transport::Error::timed_out()))
}

async fn exchange(
    link: &Arc<Link>,
    mut request: http::Request<Bytes>,
    deadline: Instant,
) -> Result<Response, transport::Error> {
    if link.outlast_silence().await {
        return Err(broken());
    }
    let info = RequestInfo::of(request.method(), request.uri());
    let fault = link
        .faults
        .lock()
        .script
        .as_mut()
        .and_then(|script| script(&info));
    match fault {
        Some(Fault::Refuse(code)) => return Ok(inject(code, &info).await),
        Some(Fault::Delay(delay)) => {
            sleep(delay).await;
            link.stop_if_killed().await;
        }
        Some(Fault::LandLate(delay)) => {
            let author = format!("{} (late)", link.name).into();
            tokio::spawn(deliver(link.server.clone(), author, request, delay));
            return Ok(inject(504, &info).await);
        }
        Some(Fault::OlderView(version)) if info.verb == "list" => {
            match Fault::older_list(request.uri(), version) {
                Ok(uri) => *request.uri_mut() = uri,
                Err(too_new) => {
                    sleep(latency()).await;
                    return Ok(whole(failure_response(too_new)));
                }
            }
        }
        _ => {}
    }

    let uri = request.uri().clone();
    // In a task of its own, since a request that has left arrives even if its sender gives up.
    let delivery = deliver(link.server.clone(), link.name.clone(), request, latency());
    let reply = tokio::spawn(delivery).await;
    let reply = reply.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
    sleep(latency()).await;
    match (reply, fault) {
        (None, _) | (_, Some(Fault::LoseReply)) => Err(broken()),
        (_, Some(Fault::ReplaceReply(code))) => Ok(whole(failure_response(Fault::failure(code)))),
        (Some(Reply::Whole(response)), _) => Ok(whole(response)),
        (Some(Reply::Watch(watch)), _) => Ok(stream::open(
            link.clone(),
            watch,
            info.resource,
            &uri,
            deadline,
        )),
    }
}

/// `None` if the server is down by the time that the request arrives.
async fn deliver(
    server: Server,
    author: Arc<str>,
    request: http::Request<Bytes>,
    delay: Duration,
) -> Option<Reply> {
    sleep(delay).await;
    if server.is_down() {
        return None;
    }
    Some(server.answer(&request, &author))
}

/// The answer of something that stands in front of the server.
async fn inject(code: u16, info: &RequestInfo) -> Response {
    sleep(latency()).await;
    let failure = Fault::failure(code);
    if code == 410 && info.verb == "watch" {
        let event = json!({"type": "ERROR", "object": failure.into_status()});
        return whole(http::Response::new(event.to_string().into()));
    }
    let mut response = failure_response(failure);
    if code == 429 {
        response
            .headers_mut()
            .insert(header::RETRY_AFTER, HeaderValue::from(1));
    }
    whole(response)
}

fn whole(response: http::Response<Bytes>) -> Response {
    response.map(|body| Box::pin(futures::stream::iter([Ok(body)])) as Body)
}

fn broken() -> transport::Error {
    transport::Error::NoAnswer("the connection was reset".into())
}
