//! The changes that a story stores, for its log and to compare two runs.

use std::fmt::Write;

use serde_json::Value;
use trimtab_api::Time;
use trimtab_world::Commit;

#[derive(Default)]
pub struct Trace(Vec<(Time, Commit)>);

impl Trace {
    pub fn add(&mut self, commit: &Commit) {
        if !is_heartbeat(commit) {
            tracing::info!("{}", describe(commit));
        }
        self.0.push((Time::now(), commit.clone()));
    }

    /// Every change in full, with its time and its author.
    pub fn commits(&self) -> Vec<String> {
        let in_full = |(time, commit): &(Time, Commit)| {
            format!("{time:?} {} {}", commit.author, ***commit.object())
        };
        self.0.iter().map(in_full).collect()
    }
}

fn is_heartbeat(commit: &Commit) -> bool {
    let holder = |lease: &Value| lease["spec"]["holderIdentity"].clone();
    commit.resource.starts_with("leases")
        && commit
            .old
            .as_ref()
            .is_some_and(|old| holder(old) == holder(commit.object()))
}

fn describe(commit: &Commit) -> String {
    let object = commit.object();
    let mut text = format!(
        "v{} {}: {} {}/{}",
        commit.version,
        commit.author,
        commit.resource,
        object.namespace(),
        object.name()
    );
    match (&commit.old, &commit.new) {
        (Some(old), Some(new)) => describe_differences("", old, new, &mut text),
        (None, _) if commit.resource == "events" => text += &format!(" {}", object["message"]),
        (None, _) => text += " is made",
        (_, None) => text += " is removed",
    }
    text
}

fn describe_differences(key: &str, old: &Value, new: &Value, text: &mut String) {
    match new {
        _ if old == new || key == "resourceVersion" || key == "containerStatuses" => {}
        Value::Object(fields) => {
            let dropped = old
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| !fields.contains_key(*key));
            for (key, _) in fields.iter().chain(dropped) {
                describe_differences(key, &old[key], &new[key], text);
            }
        }
        Value::Array(conditions) if key == "conditions" => {
            for condition in conditions
                .iter()
                .filter(|it| !crate::support::items(old).contains(it))
            {
                let _ = write!(text, " {}={}", condition["type"], condition["status"]);
            }
        }
        _ => *text += &format!(" {key}={new}"),
    }
}
