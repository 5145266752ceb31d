//! What the server holds, and the steps that all writes share.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::Value;
use tokio::{sync::mpsc, time::Instant};
use trimtab_api::Kind;

use super::{
    call::Writer,
    reply::{Form, Frame},
};
use crate::{
    Admission, Commit, Error, Object, Result,
    fields::Layout,
    json::text,
    kinds::{custom, defaults},
    resources::{BUILT_IN, Resource},
    schema::Message,
    selection::Selection,
    store::{Store, name_of},
};

pub const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

type Observer = Box<dyn FnMut(&Commit) + Send>;

#[derive(Default)]
pub struct State {
    pub store: Store,
    pub is_permissive: bool,
    pub is_down: bool,
    /// What the servers behind the address report, if not the release that is modelled.
    pub versions: Vec<String>,
    pub observers: Vec<Observer>,
    pub admission: Option<Box<dyn Admission>>,
    /// By their ids.
    pub watchers: BTreeMap<u64, Watcher>,
    pub watches_opened: u64,
    /// The connections whose new objects get `managedFields`.
    pub tracked_authors: Vec<String>,
    pub webhooks: Vec<Webhook>,
}

/// See [`Server::add_webhook`](crate::Server::add_webhook).
pub struct Webhook {
    pub entry: Value,
    pub is_mutating: bool,
    pub answer: Box<dyn Fn(Value) -> Option<Value> + Send>,
}

/// An open watch.
pub struct Watcher {
    pub resource: Arc<Resource>,
    pub selection: Selection,
    pub form: Form,
    /// The version up to which it has been told. After a restore that may lie in the future.
    pub position: u64,
    pub frames: mpsc::UnboundedSender<(Instant, Frame)>,
}

impl Watcher {
    pub fn send(&self, frame: Frame) {
        // A client that has left is noticed at the next commit.
        let _ = self.frames.send((Instant::now(), frame));
    }

    /// An object that enters or leaves the selection looks added or deleted.
    pub fn tell(&mut self, commit: &Commit) {
        if commit.resource != self.resource.id || commit.version <= self.position {
            return;
        }
        self.position = commit.version;
        let old = commit
            .old
            .as_ref()
            .filter(|object| self.selection.takes(object));
        let new = commit
            .new
            .as_ref()
            .filter(|object| self.selection.takes(object));
        match (old, new) {
            (None, Some(new)) => self.send(self.form.event("ADDED", new)),
            (Some(_), Some(new)) => self.send(self.form.event("MODIFIED", new)),
            (Some(old), None) => {
                self.send(self.form.event("DELETED", &old.at_version(commit.version)))
            }
            (None, None) => {}
        }
    }
}

impl State {
    /// The built-in resources, and then the custom ones.
    pub fn resources(&self) -> impl Iterator<Item = Arc<Resource>> {
        let custom = self
            .store
            .all(DEFINITIONS, "")
            .filter_map(|it| Resource::custom(it.clone()).ok());
        BUILT_IN.iter().cloned().chain(custom.map(Arc::new))
    }

    /// The resource of a kind. Only a permissive server looks at more than its version and plural.
    pub fn resource(&self, kind: &Kind) -> Result<Arc<Resource>> {
        if self.is_permissive {
            return Ok(Arc::new(Resource::permissive(kind.clone())));
        }
        let is_it = |known: &Kind| {
            known.plural() == kind.plural() && known.api_version() == kind.api_version()
        };
        self.resources()
            .find(|known| is_it(&known.kind))
            .ok_or_else(|| {
                let what = format!(
                    "{} of {}, or no CustomResourceDefinition has that as its storage version",
                    kind.plural(),
                    kind.api_version()
                );
                Error::new(
                    404,
                    "NotModelled",
                    format!("the in-memory server does not model {what}"),
                )
            })
    }

    pub fn stored(&self, resource: &Resource, namespace: &str, name: &str) -> Result<Arc<Object>> {
        let found = self.store.get(&resource.id, namespace, name).cloned();
        found.ok_or_else(|| Error::not_found(&resource.kind, name))
    }

    /// Stores an object. A dry run gives it back as it is.
    pub fn put(&mut self, resource: &Resource, object: Object, writer: Writer<'_>) -> Arc<Object> {
        if writer.is_dry_run {
            return Arc::new(object);
        }
        let commit = self
            .store
            .commit(&resource.id, name_of(&object), Some(object), writer.author);
        self.announce(&commit);
        commit.object().clone()
    }

    /// Removes an object for good.
    pub fn remove(&mut self, resource: &Resource, object: &Object, writer: Writer<'_>) {
        if !writer.is_dry_run {
            let commit = self
                .store
                .commit(&resource.id, name_of(object), None, writer.author);
            self.announce(&commit);
        }
    }

    fn announce(&mut self, commit: &Commit) {
        self.watchers
            .retain(|_, watcher| !watcher.frames.is_closed());
        for watcher in self.watchers.values_mut() {
            watcher.tell(commit);
        }
        for observer in &mut self.observers {
            observer(commit);
        }
    }

    /// What a restart does: watches break, and the history is gone.
    pub fn forget_past(&mut self) {
        self.watchers.clear();
        self.store.compact();
    }
}

/// An object of this resource in the one form in which it is stored, with its defaults.
pub fn normalize(resource: &Resource, mut object: Value) -> Result<Value> {
    let unreadable = |cause: String| {
        Error::bad_request(format!(
            "the body cannot be handled as a {}: {cause}",
            resource.kind.name()
        ))
    };
    if !object.is_object() {
        return Err(unreadable("expected an object".into()));
    }
    if let Some(message) = resource.message {
        let stated = text(&object["kind"]);
        if !stated.is_empty() && stated != resource.kind.name() {
            return Err(unreadable(format!("it is a {stated}")));
        }
        object = message
            .normalize(object, defaults::set)
            .map_err(unreadable)?;
    } else {
        let metadata =
            Message::meta("ObjectMeta").normalize(object["metadata"].take(), defaults::set);
        object["metadata"] = metadata.map_err(|cause| unreadable(format!(".metadata{cause}")))?;
        custom::prune_and_default(&mut object, Layout::of(resource));
    }
    if resource.rules() == "statefulsets.apps"
        && let Some(Value::Array(claims)) = object["spec"].get_mut("volumeClaimTemplates")
    {
        for claim in claims {
            claim["apiVersion"] = "v1".into();
            claim["kind"] = "PersistentVolumeClaim".into();
        }
    }
    if !resource.is_permissive {
        object["apiVersion"] = resource.kind.api_version().into();
        object["kind"] = resource.kind.name().into();
    }
    Ok(object)
}

/// The last step before an object is checked and stored.
pub fn finish(resource: &Resource, object: Value) -> Result<Object> {
    Ok(Object::new(normalize(resource, object)?, resource.message))
}

/// An object as a client sent it, with all its defaults and in the namespace of the request.
pub fn receive(resource: &Resource, namespace: &str, object: Value) -> Result<Value> {
    let mut object = normalize(resource, object)?;
    let stated = text(&object["metadata"]["namespace"]);
    if resource.kind.is_namespaced() && !stated.is_empty() && stated != namespace {
        let message =
            "the namespace of the provided object does not match the namespace sent on the request";
        return Err(Error::bad_request(message));
    }
    object["metadata"]["namespace"] = namespace.into();
    defaults::set_for_kind(resource.rules(), &mut object);
    Ok(object)
}
