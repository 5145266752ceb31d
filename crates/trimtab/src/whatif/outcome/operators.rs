//! What the change asks of controllers that are not simulated.

use serde_json::Value;
use trimtab_api::schema::Message;

use crate::{
    json::text,
    whatif::{
        change::Step,
        fields,
        forecast::Forecast,
        kinds::{self, DEFINITION, JOB, VOLUME},
        objects::{self, Id},
        simulation::Run,
    },
};

pub fn add(run: &Run, forecast: &mut Forecast) {
    let history = &run.history;
    let mut touched: Vec<&Value> = history.deleted().map(|it| &***it).collect();
    for step in &run.steps {
        if let Step::Put { new, .. } = step {
            touched.push(&new.json);
            add_unknown_fields(&new.json, forecast);
        }
    }
    for object in touched {
        let uid = objects::uid(object);
        if kinds::is(object, &DEFINITION)
            && history.is_deleted(uid)
            && !run.findings.commanded.contains_key(uid)
        {
            let why = "its objects go with it, and they and their dependents are not listed";
            forecast.not_evaluated.add(Id::of(object), why);
        }
        if kinds::is(object, &VOLUME)
            && object["spec"]["persistentVolumeReclaimPolicy"] == "Recycle"
            && object["status"]["phase"] == "Released"
        {
            let why = "it is released and its reclaim policy is Recycle, so it may be emptied";
            forecast.not_evaluated.add(Id::of(object), why);
        }
        if kinds::is_custom(kinds::group_of(object)) {
            forecast.not_evaluated.add(
                Id::of(object),
                "what its operator does about this is unknown",
            );
        }
        if kinds::is(object, &JOB)
            && object["spec"]["managedBy"]
                .as_str()
                .is_some_and(|it| it != kinds::JOB_CONTROLLER)
        {
            forecast
                .not_evaluated
                .add(Id::of(object), "another controller manages it");
        }
        let Some(owner) = objects::controller(object) else {
            continue;
        };
        if kinds::is_custom(kinds::group_of(owner)) && !history.is_deleted(text(owner, "/uid")) {
            let id = history.owner(owner).map_or_else(
                || {
                    Id::new(
                        text(owner, "/kind"),
                        objects::namespace(object),
                        text(owner, "/name"),
                    )
                },
                |it| Id::of(it),
            );
            let why = "its operator may replace or restore children that this touches";
            forecast.not_evaluated.add(id, why);
        }
    }
}

/// A field of a later release outside the template may be an instruction to the controller.
fn add_unknown_fields(object: &Value, forecast: &mut Forecast) {
    let schema = Message::of(text(object, "/apiVersion"), text(object, "/kind"));
    let spec_schema = schema.and_then(|it| it.field("spec")?.message());
    let Some(spec_schema) = spec_schema.filter(|_| kinds::is_workload(object)) else {
        return;
    };
    let mut spec = object["spec"].clone();
    objects::remove(&mut spec, "", "template");
    for (path, _) in fields::take_unknown(spec_schema, "spec", &mut spec) {
        forecast
            .not_evaluated
            .add(Id::of(object), format!("{path} is not simulated"));
    }
}
