//! The standard status conditions of a custom resource.

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use trimtab_api::Meta;

/// A condition on the object with this metadata, at its present generation. A `status` of `None` is
/// `Unknown`.
pub fn new(
    meta: &Meta,
    kind: &str,
    status: impl Into<Option<bool>>,
    reason: &str,
    message: impl Into<String>,
) -> Condition {
    let status = match status.into() {
        Some(true) => "True",
        Some(false) => "False",
        None => "Unknown",
    };
    Condition {
        type_: kind.into(),
        status: status.into(),
        reason: reason.into(),
        message: message.into(),
        observed_generation: Some(meta.generation()),
        last_transition_time: Time(trimtab_api::Time::now().truncated().timestamp()),
    }
}

/// Adds the condition, or replaces the one of its type, and says whether anything changed. The
/// transition time moves only with the status, so setting the same condition again causes no write.
pub fn set(conditions: &mut Vec<Condition>, mut condition: Condition) -> bool {
    let Some(known) = conditions
        .iter_mut()
        .find(|known| known.type_ == condition.type_)
    else {
        conditions.push(condition);
        return true;
    };
    if known.status == condition.status {
        condition.last_transition_time = known.last_transition_time.clone();
    }
    let changed = *known != condition;
    *known = condition;
    changed
}

/// The condition of this type.
pub fn find<'a>(conditions: &'a [Condition], kind: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == kind)
}

/// Whether the condition of this type is `True`.
pub fn is_true(conditions: &[Condition], kind: &str) -> bool {
    find(conditions, kind).is_some_and(|condition| condition.status == "True")
}

/// Removes the condition of this type, and says whether there was one.
pub fn remove(conditions: &mut Vec<Condition>, kind: &str) -> bool {
    let before = conditions.len();
    conditions.retain(|condition| condition.type_ != kind);
    conditions.len() < before
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let ready = |status, reason| new(&Meta::default(), "Ready", status, reason, "");
        let long_ago = Time(jiff::Timestamp::UNIX_EPOCH);
        let mut conditions = vec![Condition {
            last_transition_time: long_ago.clone(),
            ..ready(false, "A")
        }];
        assert!(!set(&mut conditions, ready(false, "A")));
        assert!(
            set(&mut conditions, ready(false, "B"))
                && conditions[0].last_transition_time == long_ago
        );
        assert!(
            set(&mut conditions, ready(true, "B"))
                && conditions[0].last_transition_time != long_ago
        );
        assert!(
            is_true(&conditions, "Ready")
                && remove(&mut conditions, "Ready")
                && conditions.is_empty()
        );
    }
}
