//! A client of the in-memory server.

use std::time::Duration;

use futures::TryStreamExt;
use http_body_util::StreamBody;
use hyper::body::Frame;
use tower::BoxError;
use trimtab_api::transport::{Lane, Request, Transport};
use trimtab_world::Connection;

use super::Client;

/// Longer than the server lets a watch last.
const TIMEOUT: Duration = Duration::from_secs(24 * 3600);

impl Client {
    pub(crate) fn in_memory(connection: Connection) -> Self {
        let send = move |request: http::Request<kube::client::Body>| {
            let connection = connection.clone();
            async move {
                let (head, body) = request.into_parts();
                let request = Request {
                    http: http::Request::from_parts(head, body.collect_bytes().await?),
                    lane: Lane::Requests,
                    timeout: TIMEOUT,
                };
                let response = connection.send(request, &|| true).await?;
                Ok::<_, BoxError>(response.map(|body| StreamBody::new(body.map_ok(Frame::data))))
            }
        };
        Self {
            kube: kube::Client::new(tower::service_fn(send), "default"),
            resources: Default::default(),
        }
    }
}
