//! The transport of a fake: it records each write on its way to an in-memory server.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use serde_json::Value;
use trimtab_api::{
    Key,
    transport::{Body, Exchange, Request, Transport},
};
use trimtab_world::Server;

use crate::{client::Verb, record::Notice, transport::route::Route};

/// A write that a [`Fake`](super::Fake) was sent.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Recorded {
    /// What it does.
    pub verb: Verb,
    /// The resource, such as `deployments.apps`.
    pub resource: String,
    /// The object.
    pub key: Key,
    /// The subresource, or empty.
    pub subresource: String,
    /// The object, the patch or the options.
    pub body: Value,
}

#[derive(Default)]
pub(super) struct Log {
    pub writes: Vec<Recorded>,
    pub notices: Vec<Notice>,
    /// The answers to the next writes.
    pub failures: VecDeque<trimtab_world::Error>,
}

#[derive(Clone)]
pub(super) struct Recording {
    pub server: Server,
    pub log: Arc<Mutex<Log>>,
}

impl Recording {
    fn answer(&self, request: &http::Request<Bytes>) -> http::Response<Bytes> {
        let route = Route::parse(&request.uri().to_string());
        let verb = route
            .as_ref()
            .and_then(|route| route.verb(request.method()));
        let (Some(route), Some(verb)) = (route, verb) else {
            return self.server.handle(request);
        };
        let failure = self.log.lock().failures.pop_front();
        let response = match failure {
            Some(failure) => trimtab_world::failure_response(failure),
            None => self.server.handle(request),
        };

        // The path of a create has no name. It is in the body, or else the server has chosen it.
        let body = trimtab_world::body_of(request).unwrap_or_default();
        let mut key = route.key;
        if verb == Verb::Create && key.name.is_empty() {
            let answer: Value = serde_json::from_slice(response.body()).unwrap_or_default();
            let name = body["metadata"]["name"]
                .as_str()
                .or(answer["metadata"]["name"].as_str());
            key.name = name.unwrap_or_default().into();
        }
        self.log.lock().writes.push(Recorded {
            verb,
            resource: route.kind.to_string(),
            key,
            subresource: route.subresource,
            body,
        });
        response
    }
}

impl Transport for Recording {
    /// It answers at once, so a test needs no timers.
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        Box::pin(async move {
            if !may_send() {
                return Err(trimtab_api::transport::Error::Withdrawn);
            }
            let response = self.answer(&request.http);
            Ok(response.map(|body| Box::pin(futures::stream::iter([Ok(body)])) as Body))
        })
    }
}
