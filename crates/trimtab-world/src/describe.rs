//! A stored change in one line.

use std::fmt::{self, Formatter};

use serde_json::Value;

use crate::{
    Commit,
    json::{entries, items},
};

const UNINTERESTING: [&str; 3] = ["containerStatuses", "managedFields", "resourceVersion"];

/// The fields that changed, with their new values. Those of a Secret are left out.
impl fmt::Display for Commit {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self {
            version,
            author,
            resource,
            ..
        } = self;
        let object = self.object();
        let (namespace, name) = (object.namespace(), object.name());
        write!(f, "v{version} {author}: {resource} {namespace}/{name}")?;
        match (&self.old, &self.new) {
            (Some(old), Some(new)) => differences("", old, new, resource != "secrets", f),
            (None, _) if resource == "events" => write!(f, " {}", object["message"]),
            (None, _) => f.write_str(" is made"),
            (_, None) => f.write_str(" is removed"),
        }
    }
}

fn differences(
    key: &str,
    old: &Value,
    new: &Value,
    shows_values: bool,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    match new {
        _ if old == new || UNINTERESTING.contains(&key) => Ok(()),
        Value::Object(fields) => {
            let dropped = entries(old).filter(|(key, _)| !fields.contains_key(*key));
            let mut keys = fields.iter().chain(dropped).map(|(key, _)| key);
            keys.try_for_each(|key| differences(key, &old[key], &new[key], shows_values, f))
        }
        Value::Array(conditions) if key == "conditions" => {
            let mut changed = conditions.iter().filter(|it| !items(old).contains(it));
            changed.try_for_each(|it| write!(f, " {}={}", it["type"], it["status"]))
        }
        _ if shows_values => write!(f, " {}={new}", key.escape_debug()),
        _ => write!(f, " {} changes", key.escape_debug()),
    }
}
