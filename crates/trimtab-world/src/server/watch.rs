//! Opening and ending watches.

use std::sync::Arc;

use serde_json::json;
use tokio::sync::mpsc;

use super::{
    call::Call,
    list::selection,
    reply::{Form, Frame, Reply, Watch},
    state::{State, Watcher},
};
use crate::{Object, Result, resources::Resource};

impl State {
    /// A watch from the future is accepted, and is silent until the server gets there.
    pub(super) fn watch(&mut self, resource: &Arc<Resource>, call: &Call<'_>) -> Result<Reply> {
        let from = call
            .number::<u64>("resourceVersion")?
            .filter(|version| *version > 0);
        let (sender, frames) = mpsc::unbounded_channel();
        let form = Form::accepted(call, resource);
        let mut watcher = Watcher {
            resource: resource.clone(),
            selection: selection(resource, call)?,
            form,
            position: from.unwrap_or(self.store.version()),
            frames: sender,
        };
        self.watches_opened += 1;
        let id = self.watches_opened;
        let reply = Reply::Watch(Watch {
            id,
            encoding: form.encoding,
            frames,
        });

        match from.map(|version| self.store.since(version)) {
            None => {
                let all = self.store.all(&resource.id, &call.info.namespace);
                for object in all.filter(|object| watcher.selection.takes(object)) {
                    watcher.send(form.event("ADDED", object));
                }
            }
            Some(Ok(missed)) => {
                for commit in missed {
                    watcher.tell(commit);
                }
            }
            Some(Err(expired)) => {
                watcher.send(form.error_event(expired));
                watcher.send(Frame::End);
                return Ok(reply);
            }
        }
        self.watchers.insert(id, watcher);
        Ok(reply)
    }

    /// A bookmark has the version of its own kind's last change, so that of a quiet kind stays put.
    pub(super) fn bookmark(&self, id: u64) {
        let Some(watcher) = self
            .watchers
            .get(&id)
            .filter(|it| it.position <= self.store.version())
        else {
            return;
        };
        let Resource { kind, message, .. } = &*watcher.resource;
        let metadata = json!({"resourceVersion": watcher.position.to_string()});
        let mark =
            json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata});
        watcher.send(watcher.form.event("BOOKMARK", &Object::new(mark, *message)));
    }

    pub(super) fn end_watch(&mut self, id: u64) {
        if let Some(watcher) = self.watchers.remove(&id) {
            watcher.send(Frame::End);
        }
    }
}
