//! The pod failure policy and the success policy.

use trimtab_runtime::view::Object;

use super::indexes::Indexes;
use crate::views::{
    job::{Action, CodeOperator, FailureRule, Job, SuccessRule},
    pod::Pod,
};

/// The first rule that a failed pod matches: its action, and how it matched in Go's words.
pub(super) fn matched(job: &Job, pod: &Object<Pod>) -> Option<(Action, String)> {
    let rules = &job.spec.failure_policy.as_ref()?.rules;
    let ending = pod.ending.as_ref()?;
    let key = pod.meta.key();
    let evidence = |rule: &FailureRule| match &rule.on_exit_codes {
        Some(codes) => {
            let (container, code) = ending.errors.iter().find(|(container, code)| {
                let wanted = if codes.values.contains(code) {
                    CodeOperator::In
                } else {
                    CodeOperator::NotIn
                };
                codes.operator == wanted
                    && codes
                        .container
                        .as_ref()
                        .is_none_or(|named| named == container)
            })?;
            Some(format!(
                "Container {container} for pod {key} failed with exit code {code}"
            ))
        }
        None => {
            let condition = ending
                .conditions
                .iter()
                .find(|condition| rule.on_conditions.contains(condition))?;
            Some(format!("Pod {key} has condition {}", condition.kind))
        }
    };
    rules
        .iter()
        .enumerate()
        .filter(|(_, rule)| rule.action != Action::Other)
        .find_map(|(at, rule)| {
            Some((
                rule.action,
                format!(
                    "{} matching {} rule at index {at}",
                    evidence(rule)?,
                    rule.action.as_str()
                ),
            ))
        })
}

pub(super) fn action(job: &Job, pod: &Object<Pod>) -> Action {
    matched(job, pod).map_or(Action::Count, |(action, _)| action)
}

/// The position of the first rule of the success policy that is met.
pub(super) fn success(job: &Job, succeeded: &Indexes) -> Option<usize> {
    let is_met = |rule: &SuccessRule| match &rule.indexes {
        Some(text) => {
            let named = Indexes::parse(text, job.spec.completions.unwrap_or(0));
            named.count() > 0
                && named.overlap(succeeded) >= rule.count.unwrap_or(i32::MAX).min(named.count())
        }
        None => rule.count.is_some_and(|count| succeeded.count() >= count),
    };
    job.spec
        .success_policy
        .rules
        .iter()
        .position(is_met)
        .filter(|_| succeeded.count() > 0)
}
