//! One server's side of a story.

use std::time::{Duration, Instant};

use bytes::Bytes;
use futures::TryStreamExt;
use http::{Method, Request, StatusCode, header};
use serde_json::{Value, json};
use trimtab_api::transport::{self, Lane, Transport};
use trimtab_world::Connection;

use super::scrub::Scrubber;

pub const JSON: &str = "application/json";
pub const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
pub const APPLY: &str = "application/apply-patch+yaml";
pub const MERGE: &str = "application/merge-patch+json";
pub const STRATEGIC: &str = "application/strategic-merge-patch+json";

#[derive(Clone)]
pub enum Target {
    Real(kube::Client),
    InMemory(Connection),
}

/// In a path, `NS` stands for the story's own namespace.
pub struct Side {
    target: Target,
    pub namespace: String,
    scrubber: Scrubber,
    /// Each request, and its answer.
    pub transcript: Vec<(String, Value)>,
}

impl Side {
    /// Makes the namespace, with the service account that pods need.
    pub async fn new(target: Target, namespace: String) -> Self {
        let mut side = Self {
            target,
            namespace,
            scrubber: Scrubber::default(),
            transcript: Vec::new(),
        };
        side.post("/api/v1/namespaces", &named(&side.namespace))
            .await;
        side.post("/api/v1/namespaces/NS/serviceaccounts", &named("default"))
            .await;
        side.transcript.clear();
        side
    }

    /// Records nothing. `media_type` is that of the body, or for a GET that of the answer.
    pub async fn exchange(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: Bytes,
    ) -> (StatusCode, Bytes) {
        let name = if method == Method::GET {
            header::ACCEPT
        } else {
            header::CONTENT_TYPE
        };
        let request = Request::builder()
            .method(method)
            .uri(path.replace("NS", &self.namespace));
        let request = request
            .header(name, media_type)
            .header(header::USER_AGENT, "contract/1")
            .body(body)
            .expect("the path is valid");
        match &self.target {
            Target::Real(client) => {
                let response = client.send(request.map(kube::client::Body::from)).await;
                let (head, body) = response.expect("the server answers").into_parts();
                (
                    head.status,
                    body.collect_bytes().await.expect("the body arrives"),
                )
            }
            Target::InMemory(connection) => {
                let request = transport::Request {
                    http: request,
                    lane: Lane::Requests,
                    timeout: Duration::from_secs(60),
                };
                let response = connection.send(request, &|| true).await;
                let (head, body) = response.expect("the server answers").into_parts();
                let chunks: Vec<_> = body.try_collect().await.expect("the body arrives");
                (head.status, chunks.concat().into())
            }
        }
    }

    pub fn record(&mut self, what: impl Into<String>, mut answer: Value) {
        self.scrubber.scrub(&mut answer);
        let number = self.transcript.len() + 1;
        self.transcript
            .push((format!("#{number} {}", what.into()), answer));
    }

    pub async fn send(
        &mut self,
        method: Method,
        path: &str,
        media_type: &str,
        body: Bytes,
    ) -> Value {
        let what = format!("{method} {path}");
        let (code, answer) = self.exchange(method, path, media_type, body).await;
        let answer: Value = serde_json::from_slice(&answer).expect("the answer is JSON");
        self.record(what, json!({"code": code.as_u16(), "body": answer}));
        answer
    }

    pub async fn get(&mut self, path: &str) -> Value {
        self.send(Method::GET, path, JSON, Bytes::new()).await
    }

    pub async fn post(&mut self, path: &str, body: &Value) -> Value {
        self.send(Method::POST, path, JSON, encode(body)).await
    }

    pub async fn put(&mut self, path: &str, body: &Value) -> Value {
        self.send(Method::PUT, path, JSON, encode(body)).await
    }

    pub async fn patch(&mut self, path: &str, media_type: &str, body: &Value) -> Value {
        self.send(Method::PATCH, path, media_type, encode(body))
            .await
    }

    /// Further parameters may follow the name of the field manager.
    pub async fn apply(&mut self, path: &str, manager: &str, body: &Value) -> Value {
        self.patch(&format!("{path}?fieldManager={manager}"), APPLY, body)
            .await
    }

    pub fn compare_managed_fields(&mut self) {
        self.scrubber.keeps_managed_fields = true;
    }

    /// Makes a CustomResourceDefinition, and waits until `collection` would take `object`.
    pub async fn define(&self, definition: &Value, collection: &str, object: &Value) {
        let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        self.exchange(Method::POST, definitions, JSON, encode(definition))
            .await;
        self.wait_for_dry_run(collection, object, "creationTimestamp")
            .await;
    }

    pub async fn delete(&mut self, path: &str, options: &Value) -> Value {
        self.send(Method::DELETE, path, JSON, encode(options)).await
    }

    /// Records the events since an object's version. `path` ends in `?` or `&`.
    pub async fn watch_since(&mut self, path: &str, object: &Value) {
        // Long enough for a server that stalls.
        self.watch_for(8, path, object).await;
    }

    pub async fn watch_for(&mut self, seconds: u8, path: &str, object: &Value) {
        let version = version_of(object);
        let query = format!("{path}watch=true&timeoutSeconds={seconds}&resourceVersion={version}");
        let (_, body) = self.exchange(Method::GET, &query, JSON, Bytes::new()).await;
        let events = serde_json::Deserializer::from_slice(&body).into_iter::<Value>();
        self.record(
            format!("WATCH {path}"),
            events
                .map(|event| event.expect("an event is JSON"))
                .collect(),
        );
    }

    /// A real server's admission reads caches. This waits until they lead to the wanted answer.
    pub async fn wait_for_dry_run(&self, path: &str, body: &Value, wanted: &str) {
        let path = format!("{path}?dryRun=All");
        let began = Instant::now();
        loop {
            let (_, answer) = self.exchange(Method::POST, &path, JSON, encode(body)).await;
            let answer = String::from_utf8_lossy(&answer);
            if answer.contains(wanted) {
                return;
            }
            assert!(
                began.elapsed() < Duration::from_secs(60),
                "{wanted:?} is not in {answer}"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn encode(body: &Value) -> Bytes {
    body.to_string().into()
}

pub fn named(name: &str) -> Value {
    json!({"metadata": {"name": name}})
}

pub fn version_of(object: &Value) -> &str {
    object["metadata"]["resourceVersion"]
        .as_str()
        .unwrap_or_default()
}

/// An object with a merge patch.
pub fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}
