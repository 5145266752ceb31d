//! Which workloads replace their pods, and because of which fields.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde_json::Value;

use super::deletions;
use crate::{
    text::shortened,
    whatif::{
        change::Step,
        fields::{self, Difference},
        forecast::Restart,
        kinds::{self, POD},
        objects::Id,
        simulation::{History, Run, UNKNOWN_FIELD},
    },
};

const MOST_FIELDS: usize = 3;
const LONGEST_VALUE: usize = 100;

pub struct Restarts {
    pub entries: Vec<Restart>,
    /// The workloads that make as many pods as they lose.
    even: HashSet<String>,
}

#[derive(Default)]
struct Turnover {
    deleted: usize,
    created: usize,
    reasons: BTreeSet<String>,
}

impl Restarts {
    /// Whether a restart says all there is to say about this object.
    pub fn covers(&self, history: &History, object: &Value) -> bool {
        kinds::is(object, &POD)
            && history
                .workload_of(object)
                .is_some_and(|it| self.even.contains(it.uid()))
    }
}

pub fn find(run: &Run) -> Restarts {
    let history = &run.history;
    let mut all = BTreeMap::<(Id, &str), Turnover>::new();
    let key = |pod: &Value| {
        let workload = history.workload_of(pod).filter(|_| kinds::is(pod, &POD))?;
        Some((Id::of(workload), workload.uid()))
    };
    for pod in history
        .deleted()
        .filter(|it| history.before(it.uid()).is_some())
    {
        if let Some(key) = key(pod) {
            let turnover = all.entry(key).or_default();
            turnover.deleted += 1;
            turnover.reasons.insert(deletions::why(run, pod));
        }
    }
    for key in history.created().filter_map(|pod| key(pod)) {
        all.entry(key).or_default().created += 1;
    }

    let mut restarts = Restarts {
        entries: in_place(&run.steps),
        even: HashSet::new(),
    };
    for (
        (workload, uid),
        Turnover {
            deleted,
            created,
            reasons,
        },
    ) in all
    {
        if deleted == created {
            restarts.even.insert(uid.into());
        }
        let changes = template_changes(history, uid);
        let why = if changes.is_empty() {
            Vec::from_iter(reasons).join("; ")
        } else {
            describe(&changes)
        };
        if deleted.min(created) > 0 {
            restarts.entries.push(Restart {
                workload,
                pods: deleted.min(created),
                why,
            });
        }
    }
    restarts
}

/// A kubelet restarts a container whose image changes.
fn in_place(steps: &[Step]) -> Vec<Restart> {
    let restart = |step: &Step| {
        let Step::Put {
            old: Some(old),
            new,
            ..
        } = step
        else {
            return None;
        };
        let mut changes = fields::differences("spec", &old.json["spec"], &new.json["spec"]);
        changes.retain(|it| new.kind == POD && it.path.ends_with(".image"));
        (!changes.is_empty()).then(|| Restart {
            workload: new.id(),
            pods: 1,
            why: describe(&changes),
        })
    };
    steps.iter().filter_map(restart).collect()
}

fn template_changes<'a>(history: &'a History, workload: &str) -> Vec<Difference<'a>> {
    let Some((old, new)) = history.before(workload).zip(history.latest(workload)) else {
        return Vec::new();
    };
    fields::differences(
        "spec.template",
        &old["spec"]["template"],
        &new["spec"]["template"],
    )
}

/// The first few fields. Values are shown only where they cannot be passwords.
pub fn describe(changes: &[Difference<'_>]) -> String {
    let one = |Difference { path, old, new }: &Difference<'_>| {
        let path = path.replace(&format!("metadata.annotations.{UNKNOWN_FIELD}"), "");
        let is_shown = path.starts_with("spec.")
            && (path.ends_with("].image")
                || path.contains("].resources.")
                || path == "spec.replicas");
        let shown = |value: &Value| {
            shortened(
                &value.as_str().map_or_else(|| value.to_string(), Into::into),
                LONGEST_VALUE,
            )
        };
        match (old, new) {
            (Value::Null, _) => format!("{path} is added"),
            (_, Value::Null) => format!("{path} is removed"),
            _ if is_shown => format!("{path} changes from {} to {}", shown(old), shown(new)),
            _ => format!("{path} changes"),
        }
    };
    let mut described: Vec<_> = changes.iter().take(MOST_FIELDS).map(one).collect();
    if changes.len() > MOST_FIELDS {
        described.push(format!("and {} more", changes.len() - MOST_FIELDS));
    }
    described.join(", ")
}
