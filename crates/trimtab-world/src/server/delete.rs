//! Deleting an object: at once, after its grace period, or once its finalizers are gone.

use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};
use trimtab_api::Time;

use super::{
    call::{Call, Writer},
    list::selection,
    reply::{Form, Reply, success},
    state::{DEFINITIONS, State},
    update::completes_deletion,
    webhooks::Review,
};
use crate::{
    Error, Object, Result,
    error::details,
    json::{int, items, parse_time, set_default, text, timestamp},
    kinds::has_ended,
    resources::Resource,
};

const ORPHAN: &str = "orphan";
const FOREGROUND: &str = "foregroundDeletion";
const IMMORTAL_NAMESPACES: [&str; 3] = ["default", "kube-public", "kube-system"];

pub enum Deletion {
    /// The object stays for now.
    Begun(Arc<Object>),
    /// This was its last state.
    Done(Arc<Object>),
}

impl State {
    pub(super) fn answer_delete(&mut self, resource: &Resource, call: &Call<'_>) -> Result<Reply> {
        let (options, writer) = read_options(call)?;
        let old = self.stored(resource, &call.info.namespace, &call.info.name)?;
        let form = Form::accepted(call, resource);
        Ok(match self.delete(resource, &old, &options, writer)? {
            Deletion::Begun(object) => form.object(StatusCode::OK, &object),
            Deletion::Done(object) if resource.returns_deleted => {
                form.object(StatusCode::OK, &object)
            }
            Deletion::Done(object) => {
                let mut status = success();
                status["details"] = details(&resource.kind, object.name());
                status["details"]["uid"] = object.uid().into();
                form.document(StatusCode::OK, status)
            }
        })
    }

    /// The answer lists the objects as they were before.
    pub(super) fn delete_collection(
        &mut self,
        resource: &Resource,
        call: &Call<'_>,
    ) -> Result<Reply> {
        let (options, writer) = read_options(call)?;
        let selection = selection(resource, call)?;
        let metadata = json!({"resourceVersion": self.store.version().to_string()});
        let all = self.store.all(&resource.id, &call.info.namespace);
        let doomed: Vec<_> = all
            .filter(|object| selection.takes(object))
            .cloned()
            .collect();
        for object in &doomed {
            self.delete(resource, object, &options, writer)?;
        }
        Ok(Form::accepted(call, resource).list(resource, metadata, &doomed))
    }

    /// `options` are `DeleteOptions`.
    pub(super) fn delete(
        &mut self,
        resource: &Resource,
        old: &Arc<Object>,
        options: &Value,
        writer: Writer<'_>,
    ) -> Result<Deletion> {
        check_preconditions(resource, old, options)?;
        self.check_may_delete(resource, old)?;
        let review = Review {
            resource,
            old: Some(old),
            writer,
        };
        self.validate(review, None)?;
        let finalizers = finalizers(resource, old, options);
        let running_grace = int(&old["metadata"]["deletionGracePeriodSeconds"]);
        let grace = match options["gracePeriodSeconds"].as_i64() {
            // A grace period that has begun can only be cut short.
            Some(asked) if running_grace > 0 && asked < running_grace => Some(asked),
            _ if running_grace > 0 => return Ok(Deletion::Begun(old.clone())),
            _ if old.is_deleting() || resource.rules() != "pods" => None,
            asked => Some(grace_of_pod(old, asked)),
        };

        let is_namespace = resource.rules() == "namespaces";
        let mut last = old.clone();
        if grace.is_some() || is_namespace || !finalizers.is_empty() {
            last = self.edit(resource, old, writer, |object| {
                object["metadata"]["finalizers"] = finalizers.into();
                if is_namespace {
                    mark_as_terminating(object);
                } else {
                    mark_as_deleting(&mut object["metadata"], grace.unwrap_or(0));
                }
            })?;
            if !completes_deletion(resource, &last) {
                return Ok(Deletion::Begun(last));
            }
        }
        self.remove(resource, &last, writer);
        if !writer.is_dry_run {
            last = Arc::new(last.at_version(self.store.version()));
        }
        Ok(Deletion::Done(last))
    }

    fn check_may_delete(&self, resource: &Resource, object: &Object) -> Result<()> {
        match resource.rules() {
            "namespaces" if IMMORTAL_NAMESPACES.contains(&object.name()) => Err(Error::forbidden(
                &resource.kind,
                object.name(),
                "this namespace may not be deleted",
            )),
            DEFINITIONS if self.store.all(object.name(), "").next().is_some() => Err(
                Error::not_modelled("deleting a CustomResourceDefinition that has objects"),
            ),
            _ => Ok(()),
        }
    }
}

/// A body, if there is one, takes the place of the query.
fn read_options<'a>(call: &'a Call<'_>) -> Result<(Value, Writer<'a>)> {
    let body = call.body()?;
    if body.is_null() {
        let grace = call.number::<i64>("gracePeriodSeconds")?;
        let options = json!({
            "gracePeriodSeconds": grace,
            "propagationPolicy": call.parameter("propagationPolicy"),
        });
        return Ok((options, call.writer()));
    }
    if !body["orphanDependents"].is_null() {
        return Err(Error::not_modelled("the option orphanDependents"));
    }
    let is_dry_run = !items(&body["dryRun"]).is_empty();
    Ok((
        body,
        Writer {
            is_dry_run,
            ..call.writer()
        },
    ))
}

pub fn check_preconditions(resource: &Resource, object: &Object, options: &Value) -> Result<()> {
    for (field, label) in [("uid", "UID"), ("resourceVersion", "ResourceVersion")] {
        let actual = text(&object["metadata"][field]);
        if let Some(wanted) = options["preconditions"][field].as_str()
            && wanted != actual
        {
            let cause = format!(
                "the {label} in the precondition ({wanted}) does not match the {label} in \
                 record ({actual})"
            );
            return Err(Error::conflict(&resource.kind, object.name(), cause));
        }
    }
    Ok(())
}

/// The object's finalizers, with the one by which the garbage collector learns of the policy.
fn finalizers(resource: &Resource, object: &Object, options: &Value) -> Vec<Value> {
    let mut finalizers = items(&object["metadata"]["finalizers"]).to_vec();
    let has_policy = finalizers.iter().any(|it| it == ORPHAN || it == FOREGROUND);
    let wanted = match (text(&options["propagationPolicy"]), resource.rules()) {
        (_, "" | "events") => return finalizers,
        ("Orphan", _) => Some(ORPHAN),
        ("Foreground", _) => Some(FOREGROUND),
        ("Background", _) => None,
        (_, "jobs.batch" | "replicationcontrollers") if !has_policy => Some(ORPHAN),
        _ => return finalizers,
    };
    finalizers.retain(|it| (it != ORPHAN && it != FOREGROUND) || it.as_str() == wanted);
    if let Some(wanted) = wanted
        && !finalizers.contains(&wanted.into())
    {
        finalizers.push(wanted.into());
    }
    finalizers
}

/// No kubelet has anything to stop for a pod that has no node or has ended.
fn grace_of_pod(pod: &Object, asked: Option<i64>) -> i64 {
    if pod["spec"]["nodeName"].is_null() || has_ended(pod) {
        return 0;
    }
    let grace = asked.unwrap_or(int(&pod["spec"]["terminationGracePeriodSeconds"]));
    if grace < 0 { 1 } else { grace }
}

/// The deletion timestamp is the end of the grace period, counted from the first delete.
fn mark_as_deleting(metadata: &mut Value, grace: i64) {
    let began = match parse_time(&metadata["deletionTimestamp"]) {
        Some(end) => end.plus_seconds(-int(&metadata["deletionGracePeriodSeconds"])),
        None => {
            let generation = int(&metadata["generation"]);
            metadata["generation"] = (generation + i64::from(generation > 0)).into();
            Time::now()
        }
    };
    metadata["deletionTimestamp"] = timestamp(began.plus_seconds(grace));
    metadata["deletionGracePeriodSeconds"] = grace.into();
}

fn mark_as_terminating(namespace: &mut Value) {
    set_default(
        &mut namespace["metadata"]["deletionTimestamp"],
        timestamp(Time::now()),
    );
    namespace["status"]["phase"] = "Terminating".into();
}
