//! What is deleted, and why.

use std::collections::HashMap;

use serde_json::Value;

use crate::{
    json::{items, text},
    whatif::{
        change::Step,
        forecast::{Entry, Weight},
        kinds::{self, CLAIM, DAEMON_SET, ENDPOINTS, NAMESPACE, NODE, POD, STATEFUL_SET, VOLUME},
        objects::{self, Id},
        simulation::{History, LONGEST_CHAIN, RECYCLED, Run},
    },
};

/// Claims and volumes first. `is_covered` says which objects a restart tells of.
pub fn entries(run: &Run, is_covered: impl Fn(&Value) -> bool) -> Vec<Entry> {
    let history = &run.history;
    // One that the cluster was deleting anyway is listed only if the command names it.
    let named = run
        .findings
        .commanded
        .keys()
        .filter(|uid| !history.is_deleted(uid));
    let named = named.filter_map(|uid| history.latest(uid));
    // A claim that was deleted long ago keeps its data until the last pod lets go of it.
    let let_go = history.let_go().filter(|it| {
        let holds_data = kinds::is(it, &CLAIM) || kinds::is(it, &VOLUME);
        holds_data && !run.findings.commanded.contains_key(it.uid())
    });
    let deleted: Vec<_> = history
        .deleted()
        .filter(|it| history.is_real(it.uid()))
        .chain(named)
        .chain(let_go)
        .collect();
    let all_volumes = history
        .deleted()
        .chain(history.existing())
        .filter(|it| kinds::is(it, &VOLUME));
    let volumes: HashMap<_, _> = all_volumes
        .map(|it| (text(it, "/spec/claimRef/uid"), &***it))
        .collect();

    let entry = |object: &Value| {
        let mut why = why(run, object);
        let is_claim = kinds::is(object, &CLAIM);
        if is_claim {
            why += fate_of(volumes.get(objects::uid(object)).copied());
        }
        let claim = match history.latest(text(object, "/spec/claimRef/uid")) {
            Some(claim) if claim.is_deleting() || history.is_deleted(claim.uid()) => &***claim,
            _ => object,
        };
        let weight = if (is_claim || kinds::is(object, &VOLUME)) && !is_scratch(history, claim) {
            Weight::Data
        } else if is_covered(object) {
            Weight::Detail
        } else {
            Weight::Ordinary
        };
        Entry {
            id: Id::of(object),
            why,
            weight,
        }
    };
    let mut entries: Vec<_> = deleted.into_iter().map(|it| entry(it)).collect();
    entries.sort_by_cached_key(|it| {
        (
            it.weight != Weight::Data,
            it.id.kind != CLAIM.name(),
            it.id.kind != VOLUME.name(),
            it.id.clone(),
        )
    });
    entries
}

fn fate_of(volume: Option<&Value>) -> &'static str {
    let Some(volume) = volume else {
        return "; it has no volume";
    };
    let metadata = &volume["metadata"];
    if !metadata["labels"][kinds::STAND_IN].is_null() {
        "; whether its volume is kept is unknown"
    } else if !metadata["annotations"][RECYCLED].is_null() {
        "; its volume is emptied, since its reclaim policy is Recycle"
    } else if volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" {
        "; its data is lost"
    } else {
        "; its volume is retained"
    }
}

/// Whether it is the claim of an ephemeral volume, which is meant to go with its pod.
fn is_scratch(history: &History, claim: &Value) -> bool {
    let pod = objects::controller(claim).and_then(|it| history.owner(it));
    pod.is_some_and(|pod| {
        let mut ephemeral = items(pod, "/spec/volumes")
            .iter()
            .filter(|it| it["ephemeral"].is_object());
        ephemeral.any(|it| format!("{}-{}", pod.name(), text(it, "/name")) == objects::name(claim))
    })
}

/// `object` is as it was when its deletion began.
pub fn why(run: &Run, object: &Value) -> String {
    let history = &run.history;
    if let Some(why) = run.findings.commanded.get(objects::uid(object)) {
        return why.clone();
    }
    if object["metadata"]["deletionTimestamp"].is_string() {
        return "it was being deleted already, and this change lets it go".into();
    }
    if kinds::is(object, &VOLUME) && deleted_owner(history, object).is_none() {
        return "its claim is gone, and its reclaim policy is Delete".into();
    }
    if history.is_deleted_by_name(&NAMESPACE, objects::namespace(object)) {
        return "its namespace is deleted".into();
    }
    if let Some(owner) = deleted_owner(history, object) {
        return match history.workload_of(owner) {
            Some(set)
                if kinds::is(object, &CLAIM)
                    && !is_scratch(history, object)
                    && !history.is_deleted(set.uid()) =>
            {
                format!(
                    "{} is scaled down, and its whenScaled is Delete",
                    Id::of(set)
                )
            }
            None if kinds::is(object, &CLAIM) && kinds::is(owner, &STATEFUL_SET) => {
                format!(
                    "{} is deleted, and its whenDeleted is Delete",
                    Id::of(owner)
                )
            }
            _ => {
                let chain = std::iter::successors(Some(owner), |it| deleted_owner(history, it));
                format!(
                    "it goes with {}",
                    Id::of(chain.take(LONGEST_CHAIN).last().unwrap_or(owner))
                )
            }
        };
    }
    match history.workload_of(object) {
        _ if kinds::is(object, &POD) => why_pod(run, object),
        _ if kinds::is(object, &ENDPOINTS) => "its Service is deleted".into(),
        Some(workload) => format!(
            "it is beyond the revisionHistoryLimit of {}",
            Id::of(workload)
        ),
        None => "its owner is gone".into(),
    }
}

fn deleted_owner<'a>(history: &'a History, object: &Value) -> Option<&'a Value> {
    let mut owners = objects::owners(object)
        .iter()
        .filter_map(|it| history.owner(it));
    owners
        .find(|it| history.is_deleted(it.uid()))
        .map(|it| &***it)
}

fn why_pod(run: &Run, pod: &Value) -> String {
    let node = text(pod, "/spec/nodeName");
    let mut conditions = items(pod, "/status/conditions").iter();
    if run.history.is_deleted_by_name(&NODE, node) {
        return format!("node {node} is deleted");
    }
    if conditions.any(|it| it["reason"] == "DeletionByTaintManager") {
        let is_lost = |it: &Step| matches!(it, Step::Lose(lost) if lost.name() == node);
        let what = if run.steps.iter().any(is_lost) {
            "is lost"
        } else {
            "has a NoExecute taint"
        };
        return format!("node {node} {what}");
    }
    let history = &run.history;
    let Some(workload) = history.workload_of(pod) else {
        return "a controller deletes it".into();
    };
    let before = history.before(workload.uid());
    let differs =
        |field: &str| before.is_some_and(|it| it["spec"][field] != workload["spec"][field]);
    let deed = match (differs("template"), differs("replicas")) {
        (true, true) => "rolls out and is scaled",
        (true, false) => "rolls out",
        (false, true) => "is scaled down",
        (false, false) if kinds::is(workload, &DAEMON_SET) => "no longer wants it on its node",
        (false, false) => "no longer wants it",
    };
    format!("{} {deed}", Id::of(workload))
}
