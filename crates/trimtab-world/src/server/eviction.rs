//! Evicting a pod: a delete that its disruption budget has to allow.

use std::sync::Arc;

use serde_json::{Value, json};
use trimtab_api::{Kind, Time};

use super::{
    call::{Call, Writer},
    delete::check_preconditions,
    reply::success,
    state::State,
};
use crate::{
    Error, Object, Result,
    json::{condition, int, items, set_condition, timestamp},
    kinds::has_ended,
    resources::Resource,
    selection::{label_selector, labels_of},
};

const BUDGETS: Kind = Kind::namespaced("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets");

impl State {
    pub(super) fn evict(&mut self, pods: &Resource, call: &Call<'_>) -> Result<Value> {
        let pod = self.stored(pods, &call.info.namespace, &call.info.name)?;
        let eviction = call.body()?;
        let options = &eviction["deleteOptions"];
        let mut writer = call.writer();
        writer.is_dry_run |= !items(&options["dryRun"]).is_empty();

        let serves_nobody =
            has_ended(&pod) || pod["status"]["phase"] == "Pending" || pod.is_deleting();
        if !serves_nobody {
            self.take_from_budget(&pod, writer)?;
        }
        check_preconditions(pods, &pod, options)?;
        let reason = json!({
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "EvictionByEvictionAPI",
            "message": "Eviction API: evicting",
        });
        let pod = self.edit(pods, &pod, writer, |pod| set_condition(pod, reason))?;
        let options = json!({
            "gracePeriodSeconds": options["gracePeriodSeconds"],
            "propagationPolicy": options["propagationPolicy"],
        });
        self.delete(pods, &pod, &options, writer)?;
        let mut status = success();
        status["code"] = 201.into();
        Ok(status)
    }

    fn budget_of(&self, budgets: &Resource, pod: &Object) -> Result<Option<Arc<Object>>> {
        let labels = labels_of(pod);
        let mut covering = self
            .store
            .all(&budgets.id, pod.namespace())
            .filter(|budget| {
                let selector = &budget["spec"]["selector"];
                !selector.is_null() && label_selector(selector).matches(&labels)
            });
        let first = covering.next().cloned();
        if covering.next().is_some() {
            let message = "This pod has more than one PodDisruptionBudget, which the eviction \
                subresource does not support.";
            return Err(Error::new(500, "", message));
        }
        Ok(first)
    }

    fn take_from_budget(&mut self, pod: &Object, writer: Writer<'_>) -> Result<()> {
        let budgets = self.resource(&BUDGETS)?;
        let Some(budget) = self.budget_of(&budgets, pod)? else {
            return Ok(());
        };
        let status = &budget["status"];
        let desired = int(&status["desiredHealthy"]);
        let is_budget_met = desired > 0 && int(&status["currentHealthy"]) >= desired;
        let spares_no_unready_pod = budget["spec"]["unhealthyPodEvictionPolicy"] == "AlwaysAllow";
        if condition(pod, "Ready")["status"] != "True" && (is_budget_met || spares_no_unready_pod) {
            return Ok(());
        }

        let allowed = int(&status["disruptionsAllowed"]);
        let is_outdated =
            int(&status["observedGeneration"]) < int(&budget["metadata"]["generation"]);
        if is_outdated || allowed <= 0 {
            let message = "Cannot evict pod as it would violate the pod's disruption budget.";
            let cause = json!({
                "reason": "DisruptionBudget",
                "message": format!("The disruption budget {} allows none", budget.name()),
            });
            return Err(Error::new(429, "TooManyRequests", message).with_cause(cause));
        }
        self.edit(&budgets, &budget, writer, |budget| {
            budget["status"]["disruptionsAllowed"] = (allowed - 1).into();
            budget["status"]["disruptedPods"][pod.name()] = timestamp(Time::now());
            if allowed == 1 {
                let exhausted = json!({
                    "type": "DisruptionAllowed",
                    "status": "False",
                    "reason": "InsufficientPods",
                    "observedGeneration": status["observedGeneration"],
                });
                set_condition(budget, exhausted);
            }
        })?;
        Ok(())
    }
}
