//! Admission webhooks that are functions in this process.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    call::Writer,
    state::{State, Webhook},
};
use crate::{
    Error, Result,
    json::{copy, int, items, text},
    resources::Resource,
    selection::{label_selector, labels_of},
};

/// A write that is under review.
#[derive(Clone, Copy)]
pub struct Review<'a> {
    pub resource: &'a Resource,
    /// `None` for a create.
    pub old: Option<&'a Value>,
    pub writer: Writer<'a>,
}

impl State {
    /// Lets the mutating webhooks change `object`, and says whether one did.
    pub(super) fn mutate(&self, review: Review<'_>, object: &mut Value) -> Result<bool> {
        let mut has_changed = false;
        for webhook in self.webhooks.iter().filter(|it| it.is_mutating) {
            let response = self.consult(webhook, review, Some(object))?;
            let Some(patch) = response["patch"].as_str() else {
                continue;
            };
            let patch = BASE64_STANDARD.decode(patch).map_err(Error::bad_request)?;
            let patch: json_patch::Patch =
                serde_json::from_slice(&patch).map_err(Error::bad_request)?;
            json_patch::patch(object, &patch).map_err(Error::bad_request)?;
            has_changed = true;
        }
        Ok(has_changed)
    }

    /// Asks the validating webhooks. A delete has no `object`.
    pub(super) fn validate(&self, review: Review<'_>, object: Option<&Value>) -> Result<()> {
        let mut validating = self.webhooks.iter().filter(|it| !it.is_mutating);
        validating.try_for_each(|webhook| self.consult(webhook, review, object).map(drop))
    }

    /// The webhook's response if it allows the write, and null if it is not concerned.
    fn consult(
        &self,
        webhook: &Webhook,
        review: Review<'_>,
        object: Option<&Value>,
    ) -> Result<Value> {
        let operation = match (review.old, object) {
            (None, _) => "CREATE",
            (_, None) => "DELETE",
            _ => "UPDATE",
        };
        let entry = &webhook.entry;
        let name = text(&entry["name"]);
        let mut rules = items(&entry["rules"]).iter();
        let Some(rule) = rules.find(|rule| covers(rule, review, operation)) else {
            return Ok(Value::Null);
        };
        let versions: Vec<_> = object.into_iter().chain(review.old).collect();
        let Some(metadata) = self.selected(entry, review.resource, &versions) else {
            return Ok(Value::Null);
        };
        let kind = &review.resource.kind;
        if !lists(&rule["apiVersions"], kind.version()) {
            if entry["matchPolicy"] == "Exact" {
                return Ok(Value::Null);
            }
            let what = format!("converting {kind} for the webhook {name}");
            return Err(Error::not_modelled(what));
        }
        if !items(&entry["matchConditions"]).is_empty() {
            let what = format!("the matchConditions of the webhook {name}");
            return Err(Error::not_modelled(what));
        }
        let request = json!({
            "uid": self.store.version().to_string(),
            "kind": {"group": kind.group(), "version": kind.version(), "kind": kind.name()},
            "resource": {"group": kind.group(), "version": kind.version(), "resource": kind.plural()},
            "subResource": review.writer.manager.subresource,
            "namespace": text(&metadata["namespace"]),
            "name": text(&metadata["name"]),
            "operation": operation,
            "userInfo": {"username": &**review.writer.author},
            "object": object,
            "oldObject": review.old,
            "dryRun": review.writer.is_dry_run,
        });
        let response = (webhook.answer)(request)
            .ok_or_else(|| Error::not_modelled(format!("a webhook that waits, as {name} does")))?;
        if response["allowed"] == true {
            return Ok(response);
        }
        Err(denial(name, &response["status"]))
    }

    /// The object's metadata, if the webhook's selectors take its new or its old version.
    fn selected<'a>(
        &self,
        entry: &Value,
        resource: &Resource,
        versions: &[&'a Value],
    ) -> Option<&'a Value> {
        let takes = |selector: &str, object: &Value| {
            entry[selector].is_null()
                || label_selector(&entry[selector]).matches(&labels_of(object))
        };
        let object = *versions.first()?;
        let metadata = &object["metadata"];
        let namespace = self
            .store
            .get("namespaces", "", text(&metadata["namespace"]));
        let is_in_namespace = match namespace {
            _ if resource.rules() == "namespaces" => takes("namespaceSelector", object),
            Some(namespace) => takes("namespaceSelector", namespace),
            None => true,
        };
        let is_taken = versions.iter().any(|it| takes("objectSelector", it));
        (is_in_namespace && is_taken).then_some(metadata)
    }
}

fn lists(list: &Value, wanted: &str) -> bool {
    items(list).iter().any(|it| it == wanted || it == "*")
}

/// Whether a rule is about this write, in whichever version.
fn covers(rule: &Value, review: Review<'_>, operation: &str) -> bool {
    let kind = &review.resource.kind;
    let is_target = |target: &Value| {
        let (plural, subresource) = text(target).split_once('/').unwrap_or((text(target), ""));
        ["*", kind.plural()].contains(&plural)
            && ["*", review.writer.manager.subresource].contains(&subresource)
    };
    lists(&rule["operations"], operation)
        && lists(&rule["apiGroups"], kind.group())
        && items(&rule["resources"]).iter().any(is_target)
}

fn denial(webhook: &str, status: &Value) -> Error {
    let code = u16::try_from(int(&status["code"]).max(400)).unwrap_or(400);
    let cause = text(&status["message"]);
    let message = format!("admission webhook {webhook:?} denied the request: {cause}");
    let mut refusal = Error::new(code, text(&status["reason"]), message).into_status();
    copy("details", status, &mut refusal);
    Error::from_status(refusal)
}
