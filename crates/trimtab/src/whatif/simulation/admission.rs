//! Has the real server admit new pods and claims, by one dry run for each template.
//!
//! Its quotas are passed over, since they know only the present usage.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};
use trimtab_api::{Key, Kind};
use trimtab_runtime::internal::{DryRun, merge_patch};
use trimtab_world::{Admission, Error};

use super::{bridge::Bridge, loading::UNKNOWN_FIELD, records::Shared};
use crate::{
    json::{items, text},
    whatif::{
        change::Step,
        kinds::{CLAIM, LIMIT_RANGE, NAMESPACE, POD},
        objects::{self, Id},
        remote::{self, Answer},
    },
};

/// What admission may set in a spec that matters here, and is the same for a workload's pods.
const ADMITTED_FIELDS: [&str; 12] = [
    "affinity",
    "containers",
    "initContainers",
    "nodeSelector",
    "overhead",
    "priority",
    "resources",
    "schedulerName",
    "schedulingGates",
    "storageClassName",
    "tolerations",
    "topologySpreadConstraints",
];
/// The fields of a pod that name an object which must exist, with the kinds of those.
const REFERENCES: [(&str, &str); 4] = [
    ("serviceAccountName", "ServiceAccount"),
    ("serviceAccount", "ServiceAccount"),
    ("priorityClassName", "PriorityClass"),
    ("runtimeClassName", "RuntimeClass"),
];

#[derive(Clone)]
enum Verdict {
    /// With the merge patch that admission makes.
    Admitted(Value),
    Refused(String),
    /// Only a quota objects. The answer then lacks the defaults.
    Undefaulted,
    Unchecked(String),
}

pub struct RealAdmission {
    bridge: Bridge,
    records: Shared,
    /// The objects that the change makes, which the real server does not have.
    made: HashSet<String>,
    /// The namespaces whose rules the change sets, with the object that does.
    changed_namespaces: HashMap<String, Id>,
    verdicts: HashMap<String, Verdict>,
}

impl RealAdmission {
    pub fn new(bridge: Bridge, records: Shared, steps: &[Step]) -> Self {
        let mut made = HashSet::new();
        let mut changed_namespaces = HashMap::new();
        for step in steps {
            let subject = step.subject();
            if matches!(step, Step::Put { old: None, .. }) {
                made.insert(format!("{}/{}", subject.kind.name(), subject.name()));
            }
            if subject.kind == LIMIT_RANGE {
                changed_namespaces.insert(subject.namespace().into(), subject.id());
            } else if subject.kind == NAMESPACE && matches!(step, Step::Put { .. }) {
                changed_namespaces.insert(subject.name().into(), subject.id());
            }
        }
        Self {
            bridge,
            records,
            made,
            changed_namespaces,
            verdicts: HashMap::new(),
        }
    }

    fn ask(&self, kind: &Kind, object: &Value) -> Verdict {
        let namespace = objects::namespace(object);
        if let Some(other) = self.changed_namespaces.get(namespace) {
            return Verdict::Unchecked(format!("a dry run cannot see the change to {other}"));
        }
        let sample = self.sample(object);
        let question = |remote: remote::Remote| {
            let kind = kind.clone();
            let key = Key::new(namespace, "");
            let sample = sample.clone();
            async move { remote.dry_run(&kind, &key, DryRun::Create(&sample)).await }
        };
        match self.bridge.ask(question) {
            Some(Answer::Accepted(stored)) => Verdict::Admitted(changes(&sample, &stored)),
            Some(Answer::Refused(status)) if remote::is_from_quota(&status) => Verdict::Undefaulted,
            Some(Answer::Refused(status)) => Verdict::Refused(status.message.clone()),
            Some(Answer::Malformed { message, .. }) => {
                Verdict::Unchecked(format!("a dry run failed ({message})"))
            }
            Some(Answer::Missing(cause)) => Verdict::Unchecked(cause),
            None => Verdict::Unchecked("there was no dry run".into()),
        }
    }

    /// The object as the real server can judge it now.
    fn sample(&self, object: &Value) -> Value {
        let mut sample = object.clone();
        // The pod that it replaces may have its name.
        if let Some(name) = objects::remove(&mut sample, "/metadata", "name")
            && sample["metadata"]["generateName"].is_null()
        {
            sample["metadata"]["generateName"] = format!("{}-", text(&name, "")).into();
        }
        if let Some(Value::Object(annotations)) = sample.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| !key.starts_with(UNKNOWN_FIELD));
        }
        for (field, kind) in REFERENCES {
            if self
                .made
                .contains(&format!("{kind}/{}", text(&sample["spec"][field], "")))
            {
                objects::remove(&mut sample, "/spec", field);
            }
        }
        objects::remove(&mut sample, "", "status");
        sample
    }

    /// What LimitRanges give to the containers that state no requests or limits.
    fn set_default_resources(&self, pod: &mut Value) {
        let records = self.records.lock();
        let contents = records.inventory.get(objects::namespace(pod));
        let ranges = contents.into_iter().flat_map(|it| it.limit_ranges.values());
        let rules = ranges.flat_map(|it| items(it, "/spec/limits"));
        for rule in rules.filter(|it| it["type"] == "Container") {
            // One that the server has not seen lacks the defaults of its own fields.
            let defaults = [
                ("limits", "default"),
                ("limits", "max"),
                ("requests", "defaultRequest"),
                ("requests", "default"),
                ("requests", "max"),
                ("requests", "min"),
            ];
            for (side, source) in defaults {
                for (resource, amount) in rule[source].as_object().into_iter().flatten() {
                    for list in ["/spec/containers", "/spec/initContainers"] {
                        let containers = pod.pointer_mut(list).and_then(Value::as_array_mut);
                        for container in containers.into_iter().flatten() {
                            let stated = &mut container["resources"][side][resource];
                            if stated.is_null() {
                                *stated = amount.clone();
                            }
                        }
                    }
                }
            }
        }
    }
}

/// What admission did to the labels and to the [`ADMITTED_FIELDS`], as a merge patch.
fn changes(sent: &Value, stored: &Value) -> Value {
    let [sent, stored] = [sent, stored].map(|object| {
        let present = ADMITTED_FIELDS
            .iter()
            .filter_map(|it| Some((*it, object["spec"].get(it)?.clone())));
        json!({
            "metadata": {"labels": objects::labels(object)},
            "spec": Value::from_iter(present),
        })
    });
    merge_patch(&sent, &stored).unwrap_or_else(|| json!({}))
}

/// The objects that get the same verdict have the same text.
fn family(kind: &Kind, object: &Value) -> String {
    let labels = &object["metadata"]["labels"];
    match objects::controller(object).filter(|_| *kind == POD) {
        Some(owner) => format!("{} {}", owner["uid"], labels["controller-revision-hash"]),
        None => format!("{} {labels} {}", objects::namespace(object), object["spec"]),
    }
}

impl Admission for RealAdmission {
    fn admit(&mut self, kind: &Kind, object: &mut Value) -> Result<(), Error> {
        if ![POD, CLAIM].contains(kind) {
            return Ok(());
        }
        let family = family(kind, object);
        let verdict = self
            .verdicts
            .get(&family)
            .cloned()
            .unwrap_or_else(|| self.ask(kind, object));
        self.verdicts.insert(family, verdict.clone());
        match verdict {
            Verdict::Admitted(patch) => json_patch::merge(object, &patch),
            Verdict::Refused(message) => return Err(Error::new(403, "Forbidden", message)),
            Verdict::Undefaulted => self.set_default_resources(object),
            Verdict::Unchecked(cause) => {
                self.set_default_resources(object);
                // The claim of a StatefulSet has no owner to name, and its pod gets the same doubt.
                if *kind == POD {
                    let why = format!("{cause}, so whether its pods pass admission is uncertain");
                    self.records.lock().doubt(object, why);
                }
            }
        }
        if objects::remove(object, "/spec", "schedulingGates").is_some() {
            let why = "its pods have scheduling gates, which are taken to be lifted";
            self.records.lock().doubt(object, why);
        }
        Ok(())
    }

    fn confirm(&mut self, kind: &Kind, object: &Value) -> Result<(), Error> {
        check_quotas(&self.records, kind, object)
    }
}

pub fn check_quotas(records: &Shared, kind: &Kind, object: &Value) -> Result<(), Error> {
    let records = records.lock();
    let contents = records
        .inventory
        .get(objects::namespace(object))
        .filter(|_| kind.plural() != "events");
    match contents.and_then(|it| records.quotas.refusal(it, kind, object)) {
        Some(cause) => {
            let message = format!("{kind} {:?} is forbidden: {cause}", objects::name(object));
            Err(Error::new(403, "Forbidden", message))
        }
        None => Ok(()),
    }
}
