//! Tells the creates that the running manager attempts too, and that admission refuses it.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;
use trimtab_runtime::{Client, Kind, plan::Read, view::Dynamic};

use super::report::{Remark, Report};
use crate::json::text;

const EVENTS: Kind = Kind::namespaced("v1", "Event", "events");
/// A manager retries after 17 minutes at most, and may hold back a repeated event for 5 more.
const MAX_AGE: Duration = Duration::from_secs(25 * 60);

/// A controller, and the kind and reason of the event by which it reports a refused create.
const REPORTS: [(&str, &str, &str); 10] = [
    ("cronjob", "CronJob", "FailedCreate"),
    ("daemonset", "DaemonSet", "FailedCreate"),
    ("deployment", "Deployment", "ReplicaSetCreateError"),
    ("endpoint", "Endpoints", "FailedToCreateEndpoint"),
    ("endpoint_slice", "Service", "FailedToUpdateEndpointSlices"),
    ("ephemeral_volume", "Pod", "FailedBinding"),
    ("job", "Job", "FailedCreate"),
    ("replicaset", "ReplicaSet", "FailedCreate"),
    (
        "replicationmanager",
        "ReplicationController",
        "FailedCreate",
    ),
    ("statefulset", "StatefulSet", "FailedCreate"),
];
const SIGNS_OF_ADMISSION: [&str; 4] = ["forbidden", "denied", "webhook", "is invalid"];

/// Turns such creates into notes, and with them the status that would report their success.
pub async fn set_aside(report: &mut Report, client: &Client) {
    let creates = report.writes.iter().filter(|write| write.verb == "create");
    let mut creates: Vec<_> = creates.cloned().collect();
    creates.dedup_by(|a, b| a.controller == b.controller && a.subject == b.subject);
    let mut warnings = HashMap::new();
    for create in creates {
        let Some((_, kind, reason)) = REPORTS.iter().find(|it| it.0 == create.controller) else {
            continue;
        };
        if !warnings.contains_key(&create.namespace) {
            let namespace = create.namespace.as_str().into();
            let read = Read::list(EVENTS, &namespace).field("type", "Warning");
            // Without the events, the create stays pending.
            let events = client.direct().read::<Dynamic>(read).await;
            warnings.insert(create.namespace.clone(), events.unwrap_or_default());
        }
        let name = create.subject.rsplit('/').next().unwrap_or_default();
        let mut events = warnings[&create.namespace].iter().map(|event| &event.0);
        let Some(event) = events.rfind(|event| is_refusal(event, kind, name, reason)) else {
            continue;
        };
        report.writes.retain(|write| {
            let is_same = write.controller == create.controller && write.subject == create.subject;
            !(is_same && (write.verb == "create" || write.subresource == "status"))
        });
        report.notes.push(Remark {
            controller: create.controller,
            subject: create.subject,
            is_fatal: false,
            reason: format!(
                "admission refuses its creates, whichever manager runs: {}",
                text(event, "/message")
            ),
        });
    }
}

fn is_refusal(event: &Value, kind: &str, name: &str, reason: &str) -> bool {
    let message = text(event, "/message");
    let last = text(event, "/lastTimestamp").parse::<jiff::Timestamp>();
    event["involvedObject"]["kind"] == kind
        && event["involvedObject"]["name"] == name
        && event["reason"] == reason
        && SIGNS_OF_ADMISSION.iter().any(|sign| message.contains(sign))
        && last.is_ok_and(|last| last > jiff::Timestamp::now() - MAX_AGE)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_recent_refusal_by_admission_counts() {
        let counts = |message: &str, minutes_ago: u64| {
            let last = jiff::Timestamp::now() - Duration::from_secs(minutes_ago * 60);
            let event = json!({
                "involvedObject": {"kind": "Job", "name": "a"}, "reason": "FailedCreate",
                "message": message, "lastTimestamp": last.to_string(),
            });
            is_refusal(&event, "Job", "a", "FailedCreate")
        };
        assert!(counts("pods \"a-1\" is forbidden: exceeded quota", 20));
        assert!(!counts("pods \"a-1\" is forbidden: exceeded quota", 30));
        assert!(!counts("connection refused", 1));
    }
}
