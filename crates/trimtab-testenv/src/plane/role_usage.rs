//! Notes which rights an operator uses, and which it is refused.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use http::{StatusCode, header};
use parking_lot::Mutex;
use tokio::sync::Notify;
use trimtab_api::status::Status;
use trimtab_api::transport::{Exchange, Request, Response, Transport};
use trimtab_api::{Encoding, transport};
use trimtab_runtime::rbac::Permission;
use trimtab_runtime::{Config, internal};
use trimtab_world::RequestInfo;

#[derive(Clone)]
pub(super) struct Refusal {
    /// The name of the controller, or of whatever else sent the request.
    pub client: String,
    pub message: String,
}

#[derive(Default)]
pub(super) struct Usage {
    used: Mutex<BTreeSet<Permission>>,
    refusals: Mutex<Vec<Refusal>>,
    has_refusal: Notify,
}

impl Usage {
    /// The same configuration, whose requests are noted here.
    pub fn observe(self: &Arc<Self>, config: Config) -> Config {
        let usage = self.clone();
        internal::with_layer(config, move |inner| {
            let usage = usage.clone();
            Arc::new(Observer { inner, usage })
        })
    }

    /// Returns once a request has been refused for want of a right.
    pub async fn refused(&self) {
        self.has_refusal.notified().await;
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        self.refusals.lock().clone()
    }

    /// What was declared, and used in none of its namespaces.
    pub fn unused(&self, permissions: &[Permission]) -> Vec<String> {
        let mut is_used = BTreeMap::<String, bool>::new();
        for permission in permissions {
            let Some(declarer) = &permission.declared_by else {
                continue;
            };
            let mut anywhere = permission.clone();
            anywhere.namespace = None;
            let rule = format!("{anywhere}, declared by {declarer}");
            *is_used.entry(rule).or_default() |= self.has_used(permission);
        }
        is_used.retain(|_, is_used| !*is_used);
        is_used.into_keys().collect()
    }

    fn has_used(&self, permission: &Permission) -> bool {
        let mut permission = permission.clone();
        // These carry their name in a field selector, and the server has checked it.
        if matches!(&*permission.verb, "list" | "watch") {
            permission.name = None;
        }
        self.used.lock().iter().any(|it| permission.covers(it))
    }

    fn note_use(&self, request: &RequestInfo, verb: &str) {
        let non_empty = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let group = request.api_version.split_once('/').unwrap_or_default().0;
        let mut used = Permission::default();
        used.namespace = non_empty(&request.namespace);
        used.group = group.into();
        used.resource = match request.subresource.split('/').next() {
            None | Some("") => request.resource.clone(),
            Some(subresource) => format!("{}/{subresource}", request.resource),
        };
        used.name = non_empty(&request.name);
        used.verb = verb.into();
        self.used.lock().insert(used);
    }

    /// Admission answers 403 too, so the body must be read. The response gets a copy of it.
    async fn note_refusal(
        &self,
        client: &str,
        response: Response,
    ) -> Result<Response, transport::Error> {
        let (head, body) = response.into_parts();
        let body = Bytes::from(body.try_collect::<Vec<_>>().await?.concat());
        let media_type = head.headers.get(header::CONTENT_TYPE);
        let media_type = media_type.and_then(|value| value.to_str().ok());
        let encoding = Encoding::of(media_type.unwrap_or_default());
        if let Ok(Status { message, .. }) = encoding.open(&body).and_then(Status::read)
            && internal::rbac_advice(&message, &[], &[]).is_some()
        {
            let client = client.into();
            self.refusals.lock().push(Refusal { client, message });
            self.has_refusal.notify_one();
        }
        let copy = Box::pin(futures::stream::iter([Ok(body)]));
        Ok(Response::from_parts(head, copy))
    }
}

struct Observer {
    inner: Arc<dyn Transport>,
    usage: Arc<Usage>,
}

impl Transport for Observer {
    fn send<'a>(
        &'a self,
        request: Request,
        may_send: &'a (dyn Fn() -> bool + Sync),
    ) -> Exchange<'a> {
        let headers = request.http.headers();
        // The operator has a client certificate, so a token is that of another account.
        if headers.contains_key(header::AUTHORIZATION) {
            return self.inner.send(request, may_send);
        }
        let agent = headers.get(header::USER_AGENT);
        let agent = agent.and_then(|it| it.to_str().ok()).unwrap_or_default();
        let client = agent.rsplit('/').next().unwrap_or_default().to_owned();
        let info = RequestInfo::of(request.http.method(), request.http.uri());
        Box::pin(async move {
            // Before it leaves, since the answer to a watch may never come.
            self.usage.note_use(&info, &info.verb);
            let response = self.inner.send(request, may_send).await?;
            match response.status() {
                StatusCode::FORBIDDEN => return self.usage.note_refusal(&client, response).await,
                // An apply or an update that makes the object needs `create` as well.
                StatusCode::CREATED => self.usage.note_use(&info, "create"),
                _ => {}
            }
            Ok(response)
        })
    }
}
