//! The API server. One file has each verb.

mod apply;
mod call;
mod create;
mod delete;
mod discovery;
mod events;
mod eviction;
mod list;
mod reply;
mod route;
mod state;
mod subresources;
#[cfg(test)]
mod tests;
mod update;
mod watch;
mod webhooks;

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request, Response, header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use trimtab_api::Kind;

pub(crate) use self::reply::{Frame, Reply, Watch};
use self::{
    call::Call,
    state::{State, Webhook},
};
pub use self::{call::body_of, reply::failure_response};
use crate::{Admission, Commit, Error, Object, Result, json::items, store::Store};

const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-node-lease", "kube-public", "kube-system"];

/// An API server and its etcd. Clones are the same server.
///
/// Its own methods are those of an administrator who stands beside it: they take no time, and no
/// fault strikes them. Programs go through a [`Connection`](crate::Connection).
#[derive(Clone)]
pub struct Server(Arc<Mutex<State>>);

/// A server's objects at one moment.
#[derive(Debug, Clone)]
pub struct Snapshot(Store);

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl Server {
    /// A server with the namespaces that every cluster has, and no other object.
    pub fn new() -> Self {
        let server = Self(Arc::default());
        for name in SYSTEM_NAMESPACES {
            let made = server.create("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
            made.expect("an empty server takes a namespace");
        }
        server
    }

    /// An empty server that has every kind and none of a kind's rules, for unit tests.
    ///
    /// Nothing is defaulted, validated or admitted. A status is a field like any other, a
    /// subresource is its object, and a strategic or apply patch is taken as a merge patch.
    pub fn permissive() -> Self {
        let server = Self(Arc::default());
        server.0.lock().is_permissive = true;
        server
    }

    /// Gives `managedFields` to the objects that the connection of this name makes from now on.
    ///
    /// A real server does that for everybody, which takes time and memory. Here any other object
    /// gets them with its first apply, and its fields then belong to `before-first-apply`.
    pub fn track_fields_of(&self, connection: &str) {
        self.0.lock().tracked_authors.push(connection.into());
    }

    /// Adds an admission webhook. `entry` is one of the `webhooks` of a configuration.
    ///
    /// `answer` gives the `response` to the `request` of a review, or `None` if it would have to
    /// wait. It must not call back. A mutating webhook is called only once.
    pub fn add_webhook(
        &self,
        entry: Value,
        is_mutating: bool,
        answer: impl Fn(Value) -> Option<Value> + Send + 'static,
    ) {
        self.0.lock().webhooks.push(Webhook {
            entry,
            is_mutating,
            answer: Box::new(answer),
        });
    }

    /// Answers any request but a watch.
    pub fn handle(&self, request: &Request<Bytes>) -> Response<Bytes> {
        match self.answer(request, &"admin".into()) {
            Reply::Whole(response) => response,
            Reply::Watch(_) => failure_response(Error::bad_request("a watch needs a connection")),
        }
    }

    pub(crate) fn answer(&self, request: &Request<Bytes>, author: &Arc<str>) -> Reply {
        let reply = Call::read(request, author).and_then(|mut call| {
            let mut state = self.0.lock();
            if !state.is_permissive {
                call.redirect_new_events();
            }
            state.route(&call)
        });
        reply.unwrap_or_else(|error| Reply::Whole(failure_response(error)))
    }

    /// An object.
    pub fn get(&self, path: &str) -> Result<Value> {
        self.send(Method::GET, path, JSON, &Value::Null)
    }

    /// The objects of a collection.
    pub fn list(&self, path: &str) -> Result<Vec<Value>> {
        Ok(items(&self.get(path)?["items"]).to_vec())
    }

    /// Makes an object in a collection, or posts to a subresource.
    pub fn create(&self, path: &str, object: &Value) -> Result<Value> {
        self.send(Method::POST, path, JSON, object)
    }

    /// Sends a merge patch.
    pub fn patch(&self, path: &str, patch: &Value) -> Result<Value> {
        self.send(Method::PATCH, path, "application/merge-patch+json", patch)
    }

    /// Deletes an object with these `DeleteOptions`.
    pub fn delete(&self, path: &str, options: &Value) -> Result<Value> {
        self.send(Method::DELETE, path, JSON, options)
    }

    fn send(&self, method: Method, path: &str, media_type: &str, body: &Value) -> Result<Value> {
        let response = self.handle(&json_request(method, path, media_type, body)?);
        json_answer(response.status(), response.body())
    }

    /// Adds or replaces an object as it is, with its status and its uid. No admission sees it.
    pub fn load(&self, kind: &Kind, object: Value) -> Result<Arc<Object>> {
        self.0.lock().load(kind, object)
    }

    /// Adds an object that is in protobuf as a server would send it, without its envelope. This
    /// fills a large cluster: the object takes hardly more memory than its bytes until it is
    /// changed or read as JSON.
    ///
    /// Only its metadata is checked. Open watches and observers are not told, and the history is
    /// [compacted](Self::compact).
    pub fn load_protobuf(&self, kind: &Kind, encoded: Vec<u8>) -> Result<()> {
        self.0.lock().load_protobuf(kind, encoded)
    }

    /// Forgets the history. Open watches go on, but no watch or list resumes from the past.
    pub fn compact(&self) {
        let history = self.0.lock().store.compact();
        drop(history);
    }

    /// The objects of a resource such as `deployments.apps`, in all namespaces, without a copy.
    pub fn objects(&self, resource: &str) -> Vec<Arc<Object>> {
        self.0.lock().store.all(resource, "").cloned().collect()
    }

    /// The newest resource version.
    pub fn version(&self) -> u64 {
        self.0.lock().store.version()
    }

    /// Tells `observer` of every change from now on, as it is made. It must not call back.
    pub fn observe(&self, observer: impl FnMut(&Commit) + Send + 'static) {
        self.0.lock().observers.push(Box::new(observer));
    }

    /// Lets `admission` judge new objects, in place of the server's own rules for service accounts,
    /// priorities and quotas.
    pub fn set_admission(&self, admission: impl Admission) {
        self.0.lock().admission = Some(Box::new(admission));
    }

    /// Takes the server away, which breaks every watch, or brings it back. It comes back without
    /// its history, so a watch can resume only if nothing has changed since its position.
    pub fn set_down(&self, is_down: bool) {
        let mut state = self.0.lock();
        state.is_down = is_down;
        state.forget_past();
    }

    /// Has `/version` report one of these, such as `v1.37.0`, at random. Several stand for servers
    /// behind one address. What is modelled stays the same.
    pub fn set_versions(&self, versions: &[&str]) {
        self.0.lock().versions = versions.iter().map(|&it| it.to_owned()).collect();
    }

    pub(crate) fn is_down(&self) -> bool {
        self.0.lock().is_down
    }

    /// Saves the objects and the resource version, as `etcdctl snapshot save` does.
    pub fn snapshot(&self) -> Snapshot {
        let mut store = self.0.lock().store.clone();
        store.compact();
        Snapshot(store)
    }

    /// Goes back to a snapshot, resource version included. Watches break, and observers are not
    /// told. A real server is [down](Self::set_down) for some seconds while this happens.
    pub fn restore(&self, snapshot: &Snapshot) {
        let mut state = self.0.lock();
        state.store = snapshot.0.clone();
        state.forget_past();
    }

    /// Queues a bookmark on a watch.
    pub(crate) fn bookmark(&self, watch: u64) {
        self.0.lock().bookmark(watch);
    }

    /// Ends a watch as its time-out does.
    pub(crate) fn end_watch(&self, watch: u64) {
        self.0.lock().end_watch(watch);
    }
}

impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Server").finish_non_exhaustive()
    }
}

pub(crate) const JSON: &str = "application/json";

/// A request with a JSON body, or with none for null.
pub(crate) fn json_request(
    method: Method,
    path: &str,
    media_type: &str,
    body: &Value,
) -> Result<Request<Bytes>> {
    let body = if body.is_null() {
        Bytes::new()
    } else {
        body.to_string().into()
    };
    let request = Request::builder().method(method).uri(path);
    request
        .header(header::CONTENT_TYPE, media_type)
        .body(body)
        .map_err(Error::bad_request)
}

pub(crate) fn json_answer<T: serde::de::DeserializeOwned>(
    code: http::StatusCode,
    body: &[u8],
) -> Result<T> {
    if code.is_success() {
        return serde_json::from_slice(body).map_err(Error::bad_request);
    }
    Err(serde_json::from_slice(body).map_or_else(Error::bad_request, Error::from_status))
}
