//! The rules that need ages, or states that are hard to make on a real server.

mod built_in;
mod operators;
mod senders;

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use trimtab_api::{Kind, Meta, Raw, Time};
use trimtab_runtime::view::Object as Viewed;

use super::Judge;
use crate::diagnosis::{
    facts::{Facts, Part, Selection, Served, Source, Subject, Table},
    finding::Finding,
    kinds,
    object::{Content, Object},
};

/// 2030-01-01T12:00:30Z.
const NOW: Time = Time::from_unix(1_893_499_230);
const WIDGET: &str = "Widget.example.com";

fn ago(seconds: i64) -> Time {
    NOW.plus_seconds(-seconds)
}

/// An object in `shop` that is a week old, and whose uid is its name.
fn object(kind: &str, name: &str, fields: Value) -> Arc<Object> {
    let namespace = match kind {
        kinds::NODE | kinds::STORAGE_CLASS | kinds::VOLUME => "",
        _ => "shop",
    };
    let created = ago(7 * 86_400);
    let mut whole = json!({"metadata": {
        "name": name, "namespace": namespace, "uid": name, "creationTimestamp": created,
    }});
    json_patch::merge(&mut whole, &fields);
    let bytes = whole.to_string();
    let raw = Raw::Json(bytes.as_bytes());
    let meta = Meta::decode(raw, |_| true).unwrap();
    let content = if kind == kinds::POD {
        let pod = serde_json::from_value(whole).unwrap();
        Content::Pod(Viewed::new(meta.clone(), pod))
    } else {
        Content::Fields(Viewed::decode(raw).unwrap())
    };
    Arc::new(Object::new(kind, &meta, content))
}

/// The finding on the first object.
fn finding(objects: &[Arc<Object>], is_named: bool) -> Finding {
    let mut by_kind: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let node = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    for object in objects.iter().chain([&object(kinds::NODE, "node", node)]) {
        by_kind
            .entry(object.kind.clone())
            .or_default()
            .push(object.clone());
    }
    let served = Served {
        kind: Kind::namespaced("v1", "Any", "any"),
        is_stored: true,
    };
    let served = by_kind.keys().map(|kind| (kind.clone(), served.clone()));
    let mut facts = Facts::new(served.collect(), Vec::new());
    for (kind, objects) in by_kind {
        let warnings = Source::new(&kind, "", Part::Where("type", "Warning"));
        facts.insert(warnings, Ok(Table::new(objects.clone())));
        facts.insert(Source::new(&kind, "", Part::All), Ok(Table::new(objects)));
    }
    let subject = Subject {
        object: objects[0].clone(),
        is_named,
    };
    let selection = Selection {
        subjects: vec![subject],
        ..Selection::default()
    };
    Judge::new(&facts, NOW, None)
        .diagnose(&selection)
        .findings
        .remove(0)
}

/// The verdict on the first object when it is named, and its first cause's code.
fn judged(objects: &[Arc<Object>]) -> String {
    outcome(&finding(objects, true))
}

/// As [`judged`], in a survey.
fn surveyed(objects: &[Arc<Object>]) -> String {
    outcome(&finding(objects, false))
}

fn outcome(finding: &Finding) -> String {
    match finding.causes.first() {
        Some(cause) => format!("{:?} {}", finding.verdict, cause.code),
        None => format!("{:?}", finding.verdict),
    }
}

fn condition(name: &str, status: &str, reason: &str, age: i64) -> Value {
    json!({"type": name, "status": status, "reason": reason, "lastTransitionTime": ago(age)})
}

fn owners(name: &str) -> Value {
    json!([{"name": name, "uid": name, "controller": true}])
}

fn warning(kind: &str, reason: &str, first: i64, last: i64, count: i64) -> Arc<Object> {
    let fields = json!({
        "involvedObject": {"kind": kind, "namespace": "shop", "name": "a"},
        "reason": reason, "count": count, "firstTimestamp": ago(first), "lastTimestamp": ago(last),
    });
    object(kinds::EVENT, "event", fields)
}

/// A pod whose readiness last changed `age` ago.
fn pod(container: Value, status: Value, age: i64) -> Arc<Object> {
    let ready = if status["ready"] == true {
        "True"
    } else {
        "False"
    };
    let fields = json!({
        "spec": {"nodeName": "node", "containers": [container]},
        "status": {
            "phase": "Running",
            "conditions": [condition("Ready", ready, "", age)],
            "containerStatuses": [status],
        },
    });
    object(kinds::POD, "a", fields)
}

#[test]
fn a_container_gets_the_time_that_its_probes_allow() {
    let patient = json!({"startupProbe": {"periodSeconds": 10, "failureThreshold": 360}});
    for (container, age, expected) in [
        (json!({}), 290, "Moving not-ready"),
        (json!({}), 310, "Stuck not-ready"),
        (patient.clone(), 3000, "Moving not-ready"),
        (patient, 4000, "Stuck not-ready"),
    ] {
        let status = json!({"state": {"running": {"startedAt": ago(age)}}});
        assert_eq!(judged(&[pod(container, status, age)]), expected, "{age}");
    }
}

#[test]
fn a_crash_loop_shows_between_its_backoffs_and_old_restarts_do_not() {
    let ran = |from, to| {
        let ended = json!({"exitCode": 1, "startedAt": ago(from), "finishedAt": ago(to)});
        json!({"terminated": ended})
    };
    let up = |age| json!({"running": {"startedAt": ago(age)}});
    for (state, last, ready, age, expected) in [
        (ran(3, 1), ran(90, 88), false, 600, "Stuck crash-loop"),
        (up(1), ran(90, 88), true, 1, "Moving crash-loop"),
        (up(60), ran(90, 88), true, 60, "Fine"),
        (up(1), ran(90_000, 2), true, 1, "Fine"),
        (ran(90_000, 1), json!({}), false, 1, "Moving crash-loop"),
    ] {
        let status = json!({"state": state, "lastState": last, "ready": ready, "restartCount": 50});
        assert_eq!(
            judged(&[pod(json!({}), status.clone(), age)]),
            expected,
            "{status}"
        );
    }
}

#[test]
fn a_deleted_pod_gets_its_grace_period_and_two_minutes() {
    for (deadline, expected) in [
        (-3000, "Moving terminating"),
        (60, "Moving terminating"),
        (130, "Stuck terminating"),
    ] {
        let metadata =
            json!({"deletionTimestamp": ago(deadline), "deletionGracePeriodSeconds": 3600});
        let fields = json!({"metadata": metadata, "spec": {"nodeName": "node"}});
        assert_eq!(judged(&[object(kinds::POD, "a", fields)]), expected);
    }
}

#[test]
fn a_cron_job_has_missed_a_run_only_if_it_was_due_in_any_zone_that_it_may_be_in() {
    const HOUR: i64 = 3600;
    for (schedule, zone, last, expected) in [
        ("* * * * *", None, 30, "Fine"),
        ("* * * * *", None, 300, "Stuck runs-missed"),
        ("0 3 * * *", None, 9 * HOUR + 30, "Fine"),
        ("0 3 * * *", None, 33 * HOUR + 30, "Stuck runs-missed"),
        // The manager's zone is two hours ahead of UTC.
        ("0 3 * * *", None, 11 * HOUR + 30, "Fine"),
        ("0 3 * * *", None, 83 * HOUR + 30, "Stuck runs-missed"),
        ("0 3 * * *", Some("Etc/GMT-2"), 11 * HOUR + 30, "Fine"),
        (
            "0 3 * * *",
            Some("Etc/GMT-2"),
            35 * HOUR + 30,
            "Stuck runs-missed",
        ),
    ] {
        let spec = json!({"schedule": schedule, "timeZone": zone});
        let status = json!({"lastScheduleTime": ago(last), "lastSuccessfulTime": ago(last)});
        let fields = json!({"spec": spec, "status": status});
        let actual = judged(&[object(kinds::CRON_JOB, "a", fields)]);
        assert_eq!(actual, expected, "{schedule} {zone:?} {last}");
    }
}

#[test]
fn a_cron_job_fares_as_its_last_run() {
    let spec = json!({"schedule": "* * * * *", "concurrencyPolicy": "Forbid"});
    let cron_job = |last| {
        let fields = json!({"spec": spec, "status": {"lastScheduleTime": ago(last)}});
        object(kinds::CRON_JOB, "a", fields)
    };
    let job = |age: i64, end: &str| {
        let metadata = json!({"ownerReferences": owners("a"), "creationTimestamp": ago(age)});
        let status = json!({"conditions": [condition(end, "True", "", age)]});
        object(
            kinds::JOB,
            &format!("a-{age}"),
            json!({"metadata": metadata, "status": status}),
        )
    };
    let mended = [cron_job(30), job(90, "Failed"), job(30, "Complete")];
    assert_eq!(judged(&mended), "Fine");
    let broken = [cron_job(30), job(90, "Complete"), job(30, "Failed")];
    assert_eq!(judged(&broken), "Stuck job-failed");
    for (age, expected) in [(210, "Moving runs-blocked"), (3630, "Stuck runs-blocked")] {
        let metadata = json!({"ownerReferences": owners(&format!("a-{age}"))});
        let spec = json!({"nodeName": "node", "restartPolicy": "Never"});
        let fields = json!({"metadata": metadata, "spec": spec, "status": {"phase": "Running"}});
        let hanging = [
            cron_job(age),
            job(age, ""),
            object(kinds::POD, "pod", fields),
        ];
        assert_eq!(judged(&hanging), expected);
    }
}

#[test]
fn an_autoscaler_gets_two_minutes_for_the_metrics_of_new_pods() {
    let api = json!({"metadata": {"namespace": null}, "spec": {"group": "metrics.k8s.io"}});
    let api = object(kinds::API_SERVICE, "v1beta1.metrics.k8s.io", api);
    for (status, reason, age, expected) in [
        ("True", "ValidMetricFound", 900, "Fine"),
        (
            "False",
            "FailedGetResourceMetric",
            60,
            "Moving metrics-unavailable",
        ),
        (
            "False",
            "FailedGetResourceMetric",
            900,
            "Stuck metrics-unavailable",
        ),
        ("False", "AmbiguousSelector", 60, "Stuck cannot-scale"),
    ] {
        let conditions = [condition("ScalingActive", status, reason, age)];
        let fields = json!({"status": {"conditions": conditions}});
        assert_eq!(
            judged(&[object(kinds::AUTOSCALER, "a", fields), api.clone()]),
            expected
        );
    }
}

#[test]
fn a_warning_counts_until_the_object_recovers_or_the_warning_stops_coming() {
    let ready = |age| json!({"conditions": [condition("Ready", "True", "", age)]});
    for (status, (first, last, count), expected) in [
        (ready(9000), (600, 200, 20), "Stuck warnings"),
        (ready(100), (600, 200, 20), "Fine"),
        (ready(9000), (610, 600, 5), "Fine"),
        (ready(9000), (5, 5, 1), "Moving warnings"),
        (json!(null), (5, 5, 1), "Stuck warnings"),
        (json!(null), (9000, 900, 99), "Stuck warnings"),
        (json!(null), (9000, 3000, 99), "Unknown no-evidence"),
    ] {
        let widget = object(WIDGET, "a", json!({"status": status}));
        let actual = judged(&[widget, warning("Widget", "Failed", first, last, count)]);
        assert_eq!(actual, expected, "{status} {first} {last}");
    }
}

#[test]
fn a_custom_resource_may_have_any_status() {
    let with = |name, status, age| json!({"conditions": [condition(name, status, "", age)]});
    for (status, expected) in [
        (json!("text"), "Unknown no-evidence"),
        (
            json!({"conditions": [7, {"type": []}]}),
            "Unknown no-evidence",
        ),
        (
            json!({"observedGeneration": 2, "phase": "Odd"}),
            "Unknown no-evidence",
        ),
        (json!({"observedGeneration": 2}), "Fine"),
        (json!({"observedGeneration": 1}), "Stuck awaits-operator"),
        (
            json!({"conditions": [{"type": "Ready", "status": true}]}),
            "Fine",
        ),
        (json!({"phase": "Running"}), "Fine"),
        (json!({"state": "CreateFailed"}), "Stuck condition"),
        (with("Ready", "False", 60), "Moving condition"),
        (with("Ready", "Unknown", 900), "Stuck condition"),
        (with("Stalled", "True", 1), "Stuck condition"),
        (with("NoError", "True", 1), "Unknown no-evidence"),
    ] {
        let fields = json!({"metadata": {"generation": 2}, "status": status});
        assert_eq!(judged(&[object(WIDGET, "a", fields)]), expected, "{status}");
    }
}

#[test]
fn owners_in_a_circle_or_a_long_chain_end() {
    let link = |index: usize| {
        let metadata = json!({"ownerReferences": owners(&((index + 1) % 5000).to_string())});
        object(WIDGET, &index.to_string(), json!({"metadata": metadata}))
    };
    let circle: Vec<_> = (0..5000).map(link).collect();
    assert_eq!(judged(&circle), "Unknown no-evidence");
}

#[test]
fn a_wrong_clock_here_does_not_kill_the_manager() {
    let lease = |name, labels: Value, age| {
        let metadata = json!({"namespace": "kube-system", "labels": labels});
        let spec = json!({"renewTime": ago(age), "leaseDurationSeconds": 15});
        object(
            kinds::LEASE,
            name,
            json!({"metadata": metadata, "spec": spec}),
        )
    };
    let manager = || lease("kube-controller-manager", json!({}), 300);
    let server = |age| {
        lease(
            "server",
            json!({"apiserver.kubernetes.io/identity": "a"}),
            age,
        )
    };
    assert_eq!(judged(&[manager(), server(3)]), "Stuck manager-down");
    assert_eq!(judged(&[manager(), server(303)]), "Fine");
}

#[test]
fn a_controller_that_does_nothing_for_two_minutes_is_the_cause() {
    for (age, expected) in [
        (60, "Moving awaits-controller"),
        (130, "Stuck awaits-controller"),
    ] {
        let metadata = json!({"generation": 2, "managedFields": [{"time": ago(age)}]});
        let fields = json!({"metadata": metadata, "status": {"observedGeneration": 1}});
        assert_eq!(judged(&[object(kinds::DEPLOYMENT, "a", fields)]), expected);
    }
}
