//! `events.k8s.io` shows the Events of the core group, with other names for some fields.

use serde_json::Value;

use crate::{
    Error, Result,
    json::{remove, text},
    resources::Resource,
};

pub const API_VERSION: &str = "events.k8s.io/v1";
const LONGEST_NOTE: usize = 1024;

/// A field's name in `events.k8s.io`, and in the core group.
const NAMES: [(&str, &str); 7] = [
    ("deprecatedCount", "count"),
    ("deprecatedFirstTimestamp", "firstTimestamp"),
    ("deprecatedLastTimestamp", "lastTimestamp"),
    ("deprecatedSource", "source"),
    ("note", "message"),
    ("regarding", "involvedObject"),
    ("reportingController", "reportingComponent"),
];

fn rename(event: &mut Value, from: &str, to: &str) {
    if let Some(value) = event.as_object_mut().and_then(|it| it.remove(from)) {
        event[to] = value;
    }
}

/// Rewrites an Event or a merge patch of one. Any other body stays as it is.
pub fn to_core(body: &mut Value) {
    for (new, core) in NAMES {
        rename(body, new, core);
    }
    if body["apiVersion"] == API_VERSION {
        body["apiVersion"] = "v1".into();
    }
}

pub fn from_core(event: &Value) -> Value {
    let mut event = event.clone();
    for (new, core) in NAMES {
        rename(&mut event, core, new);
    }
    for field in ["reportingController", "reportingInstance"] {
        if event[field] == "" {
            remove(&mut event, field);
        }
    }
    event["apiVersion"] = API_VERSION.into();
    event
}

/// The newer API asks more of a new Event. `event` is in the core group's form.
pub fn check(resource: &Resource, event: &Value) -> Result<()> {
    let name = text(&event["metadata"]["name"]);
    let invalid = |field, cause| Err(Error::invalid(&resource.kind, name, field, cause));
    let required = [
        "eventTime",
        "reportingComponent",
        "reportingInstance",
        "action",
        "reason",
    ];
    if let Some(field) = required.into_iter().find(|it| text(&event[it]).is_empty()) {
        return invalid(field, "Required value");
    }
    if !matches!(text(&event["type"]), "Normal" | "Warning") {
        return invalid("type", "Invalid value: it must be Normal or Warning");
    }
    if text(&event["message"]).len() > LONGEST_NOTE {
        return invalid("message", "Invalid value: can have at most 1024 characters");
    }
    Ok(())
}
