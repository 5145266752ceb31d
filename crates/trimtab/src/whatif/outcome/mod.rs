//! Puts what happened in a simulation into words.

mod deletions;
mod operators;
mod restarts;

use super::{
    change::Step,
    fields,
    forecast::{Entry, Forecast, Weight},
    kinds::{self, REPLICA_SET, REVISION, SECRET, VOLUME},
    objects::{self, Id},
    simulation::{History, Run},
};
use crate::json::text;

pub fn describe(run: &Run, forecast: &mut Forecast) {
    forecast.stuck.append(run.findings.stuck.clone());
    forecast
        .not_evaluated
        .append(run.findings.not_evaluated.clone());
    forecast.notes.append(run.findings.notes.clone());
    forecast.endpoints.clone_from(&run.endpoints);
    add_changed(run, forecast);
    operators::add(run, forecast);

    let restarts = restarts::find(run);
    let is_covered = |pod: &serde_json::Value| restarts.covers(&run.history, pod);
    forecast.created = run
        .history
        .created()
        .map(|it| creation(&run.history, it, is_covered(it)))
        .filter(|it| !forecast.unread.contains(&it.id))
        .collect();
    forecast.created.sort_by(|a, b| a.id.cmp(&b.id));
    forecast.deleted = deletions::entries(run, is_covered);
    forecast.restarts = restarts.entries;
}

fn creation(history: &History, object: &serde_json::Value, is_covered: bool) -> Entry {
    let is_bookkeeping = kinds::is(object, &REVISION) || kinds::is(object, &REPLICA_SET);
    let maker = history.workload_of(object).map(|it| Id::of(it));
    let why = match &maker {
        Some(workload) => format!("{workload} makes it"),
        None if kinds::is(object, &VOLUME) && !text(object, "/spec/claimRef/uid").is_empty() => {
            "it is provisioned for a new claim".into()
        }
        None => "it is new".into(),
    };
    let is_detail = is_covered || (is_bookkeeping && maker.is_some());
    Entry {
        id: Id::of(object),
        why,
        weight: if is_detail {
            Weight::Detail
        } else {
            Weight::Ordinary
        },
    }
}

fn add_changed(run: &Run, forecast: &mut Forecast) {
    for step in &run.steps {
        let why = match step {
            Step::Put {
                old: Some(_), new, ..
            } if new.kind.same_resource(&SECRET) => {
                "its data is not read, so it may be unchanged".into()
            }
            // Of a custom resource that is scaled, only the metadata has been read.
            Step::Put {
                old: Some(old),
                new,
                ..
            } if old.json["spec"].is_null() && new.json["spec"]["replicas"].is_number() => {
                format!("it is scaled to {}", new.json["spec"]["replicas"])
            }
            Step::Put {
                old: Some(old),
                new,
                is_checked,
            } => {
                // The simulation has set the defaults that a manifest without a dry run lacks.
                let simulated = run
                    .history
                    .before(old.uid())
                    .zip(run.history.latest(old.uid()));
                match simulated.filter(|_| kinds::is_workload(&new.json)) {
                    Some((old, new)) if old["spec"] != new["spec"] => {
                        restarts::describe(&fields::differences("spec", &old["spec"], &new["spec"]))
                    }
                    simulated => {
                        let [old, mut new] = [old, new].map(|it| objects::content(&it.json));
                        // Its spec differs only in defaults and spelling, as `0.5` and `500m` do.
                        if simulated.is_some() && !is_checked {
                            new["spec"] = old["spec"].clone();
                        }
                        if old == new {
                            continue;
                        }
                        restarts::describe(&fields::differences("", &old, &new))
                    }
                }
            }
            Step::Drain { node, .. } if node.json["spec"]["unschedulable"] != true => {
                "it is cordoned".into()
            }
            _ => continue,
        };
        forecast.changed.add(step.subject().id(), why);
    }
}
