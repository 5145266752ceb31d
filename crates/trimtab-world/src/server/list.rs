//! Lists. All pages of one list show the version of its first page.

use serde_json::json;

use super::{
    call::Call,
    reply::{Form, Reply},
    state::State,
};
use crate::{
    Error, Result,
    resources::Resource,
    selection::Selection,
    store::{Name, name_of},
};

pub fn selection(resource: &Resource, call: &Call<'_>) -> Result<Selection> {
    let labels = call.parameter("labelSelector");
    let fields = call.parameter("fieldSelector");
    let fields = if call.is_for_new_events {
        &fields.replace("regarding.", "involvedObject.")
    } else {
        fields
    };
    Selection::parse(resource, &call.info.namespace, labels, fields)
}

impl State {
    pub(super) fn list(&self, resource: &Resource, call: &Call<'_>) -> Result<Reply> {
        let selection = selection(resource, call)?;
        let current = self.store.version();
        let asked = call.number::<u64>("resourceVersion")?;
        let (version, after) = match (call.parameter("continue"), asked) {
            ("", Some(asked)) if call.parameter("resourceVersionMatch") == "Exact" => (asked, None),
            ("", Some(asked)) => (asked.max(current), None),
            ("", None) => (current, None),
            (token, _) => {
                let (version, last) = read_token(token)
                    .ok_or_else(|| Error::bad_request("invalid continue token"))?;
                (version, Some(last))
            }
        };
        if version > current {
            return Err(Error::too_new(version, current));
        }

        let mut rest = self
            .store
            .all_at(&resource.id, &selection.namespace, version, after)?
            .filter(|object| !selection.has_selectors() || selection.takes(object))
            .peekable();

        let mut metadata = json!({"resourceVersion": version.to_string()});
        // A list that takes any version comes from the server's cache, which ignores the limit.
        let limit = call
            .number::<usize>("limit")?
            .filter(|limit| *limit > 0 && asked != Some(0));
        let page = rest.by_ref().take(limit.unwrap_or(usize::MAX));
        let objects: Vec<_> = page.cloned().collect();
        if let (Some(last), Some(_)) = (objects.last(), rest.peek()) {
            let (namespace, name) = name_of(last);
            metadata["continue"] = format!("{version}/{namespace}/{name}").into();
            if call.parameter("labelSelector").is_empty()
                && call.parameter("fieldSelector").is_empty()
            {
                metadata["remainingItemCount"] = rest.count().into();
            }
        }
        Ok(Form::accepted(call, resource).list(resource, metadata, &objects))
    }
}

/// The version of a list, and the last name that it has shown.
fn read_token(token: &str) -> Option<(u64, Name)> {
    let (version, last) = token.split_once('/')?;
    let (namespace, name) = last.split_once('/')?;
    Some((version.parse().ok()?, (namespace.into(), name.into())))
}
