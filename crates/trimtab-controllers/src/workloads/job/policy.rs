//! The pod failure policy and the success policy.

use trimtab_runtime::view::Object;

use super::indexes::Indexes;
use crate::views::{
    job::{Action, CodeOperator, FailureRule, Job, SuccessRule},
    pod::Pod,
};

/// The first rule that a failed pod matches: its action, and how it matched in upstream's words.
pub(super) fn matched(job: &Job, pod: &Object<Pod>) -> Option<(Action, String)> {
    let rules = &job.spec.failure_policy.as_ref()?.rules;
    for (at, rule) in rules.iter().enumerate() {
        if rule.action != Action::Other
            && let Some(how) = how_it_matches(rule, pod)
        {
            let action = rule.action.as_str();
            let message = format!("{how} matching {action} rule at index {at}");
            return Some((rule.action, message));
        }
    }
    None
}

fn how_it_matches(rule: &FailureRule, pod: &Object<Pod>) -> Option<String> {
    let termination = pod.termination.as_ref()?;
    let key = pod.meta.key();
    let Some(codes) = &rule.on_exit_codes else {
        let mut conditions = termination.conditions.iter();
        let condition = conditions.find(|condition| rule.on_conditions.contains(condition))?;
        return Some(format!("Pod {key} has condition {}", condition.kind));
    };
    let (container, code) = termination.errors.iter().find(|(container, code)| {
        let code_matches = match codes.operator {
            CodeOperator::In => codes.values.contains(code),
            CodeOperator::NotIn => !codes.values.contains(code),
            CodeOperator::Unset | CodeOperator::Other => false,
        };
        code_matches
            && codes
                .container
                .as_ref()
                .is_none_or(|named| named == container)
    })?;
    Some(format!(
        "Container {container} for pod {key} failed with exit code {code}"
    ))
}

/// What a pod's failure does. Without a rule for it, it counts.
pub(super) fn action(job: &Job, pod: &Object<Pod>) -> Action {
    matched(job, pod).map_or(Action::Count, |(action, _)| action)
}

/// The position of the first rule of the success policy that is met.
pub(super) fn success(job: &Job, succeeded: &Indexes) -> Option<usize> {
    if succeeded.count() <= 0 {
        return None;
    }
    let is_met = |rule: &SuccessRule| match &rule.indexes {
        Some(text) => {
            let named = Indexes::parse(text, job.spec.completions.unwrap_or(0));
            let needed = rule.count.unwrap_or(i32::MAX).min(named.count());
            named.count() > 0 && named.overlap(succeeded) >= needed
        }
        None => rule.count.is_some_and(|count| succeeded.count() >= count),
    };
    job.spec.success_policy.rules.iter().position(is_met)
}
