//! Events of the API group `events.k8s.io`, which has stricter rules than the core one.

use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Time};

use super::{Notice, Subject, correlator::Occurrence};

pub(super) const EVENTS: Kind = Kind::namespaced("events.k8s.io/v1", "Event", "events");
/// The server refuses an event with more bytes in these.
const MAX_NOTE: usize = 1024;
const MAX_WORD: usize = 128;
const MAX_NAME: usize = 63;

/// The Event. Of a repeat, only its `series` may be changed.
pub(super) fn event(
    key: &Key,
    component: &str,
    notice: &Notice,
    occurrence: &Occurrence,
    time: Time,
) -> Value {
    let action = if notice.action.is_empty() {
        &notice.reason
    } else {
        &notice.action
    };
    let host = rustix::system::uname();
    let instance = format!("{component}-{}", host.nodename().to_string_lossy());
    let series = json!({"count": occurrence.count, "lastObservedTime": micro_time(time)});
    json!({
        "apiVersion": EVENTS.api_version(),
        "kind": EVENTS.name(),
        "metadata": {"namespace": key.namespace, "name": key.name},
        "eventTime": micro_time(occurrence.first),
        "series": (occurrence.count > 1).then_some(series),
        "type": if notice.warning { "Warning" } else { "Normal" },
        "reason": cut(&notice.reason, MAX_WORD),
        "action": cut(action, MAX_WORD),
        "note": cut(&occurrence.message, MAX_NOTE),
        "regarding": reference(&notice.subject),
        "related": notice.related.as_deref().map(reference),
        "reportingController": qualified_name(component),
        "reportingInstance": cut(&instance, MAX_WORD),
    })
}

fn reference(subject: &Subject) -> Value {
    json!({
        "apiVersion": subject.api_version,
        "kind": subject.kind,
        "namespace": subject.namespace,
        "name": subject.name,
        "uid": subject.uid,
        "resourceVersion": subject.resource_version,
    })
}

fn micro_time(time: Time) -> String {
    format!("{:.6}", time.timestamp())
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A client may have any name, but the server takes only what could be the key of a label.
fn qualified_name(component: &str) -> String {
    let is_label = |label: &str| {
        let is_legal = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit() || it == '-';
        !label.is_empty() && label.chars().all(is_legal) && label.trim_matches('-') == label
    };
    let start = match component.split_once('/') {
        Some((domain, _)) if domain.split('.').all(is_label) => domain.len() + 1,
        _ => 0,
    };
    let (prefix, name) = component.split_at(start);
    let is_illegal = |it: char| !it.is_ascii_alphanumeric() && !matches!(it, '.' | '_');
    let name = name.replace(is_illegal, "-");
    match cut(&name, MAX_NAME).trim_matches(['-', '.', '_']) {
        "" => format!("{prefix}controller"),
        name => format!("{prefix}{name}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_clients_name_becomes_a_qualified_name() {
        for (component, expected) in [
            ("website", "website"),
            ("example.com/web-site", "example.com/web-site"),
            ("My Shop/web site!", "My-Shop-web-site"),
            ("/a/b", "a-b"),
            ("é", "controller"),
            (&"a".repeat(100), &"a".repeat(MAX_NAME)),
        ] {
            assert_eq!(qualified_name(component), expected);
        }
    }
}
