//! What pods take of a quota.

use trimtab_api::{Str, Time, selector::Operator};
use trimtab_runtime::view::Object;

use super::usage::{has_fallen, is_among};
use crate::views::{
    pod::Pod,
    pod_resources::{Accounting, QosClass, ResourceState, Resources},
    pod_spec::SharedSpec,
    resource_quota::{Scope, ScopeTerm},
};

const COMPUTE: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
/// With the name of a device class, this is an extended resource that every class has.
pub const CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

/// Whether a limit of this name is on pods in every release.
pub fn is_of_pods(name: &str) -> bool {
    match (name.strip_prefix("requests."), name.strip_prefix("limits.")) {
        (Some(resource), _) => has_short_name(resource) || is_extended(resource),
        (_, Some(resource)) => COMPUTE.contains(&resource),
        _ => has_short_name(name) || ["pods", "count/pods"].contains(&name),
    }
}

pub fn is_extended(resource: &str) -> bool {
    resource.contains('/') && !resource.contains("kubernetes.io/")
}

/// Whether a limit of this name is on a [`CLASS_RESOURCE`].
pub fn is_of_class_resource(name: &str) -> bool {
    name.strip_prefix("requests.")
        .is_some_and(|resource| resource.starts_with(CLASS_RESOURCE))
}

/// Whether `requests.` may be left off.
pub fn has_short_name(resource: &str) -> bool {
    COMPUTE.contains(&resource) || resource.starts_with("hugepages-")
}

/// A pod that outstays its deletion by another grace period, as on a lost node, no longer holds its
/// resources.
pub fn counts_until(pod: &Object<Pod>) -> Option<Time> {
    Some(pod.meta.deleted()?.plus_seconds(pod.meta.grace_seconds()?))
}

pub fn holds_resources(pod: &Object<Pod>, now: Time) -> bool {
    !pod.has_ended() && counts_until(pod).is_none_or(|end| now < end)
}

/// What an update of a pod does to the usage of quotas.
#[derive(Debug, PartialEq, Eq)]
pub enum UsageChange {
    None,
    Rises,
    MayFall,
}

pub fn usage_change(old: &Object<Pod>, new: &Object<Pod>, accounting: Accounting) -> UsageChange {
    if old.has_ended() != new.has_ended() {
        return UsageChange::MayFall;
    }
    if old.shared_spec == new.shared_spec && old.resource_state == new.resource_state {
        return UsageChange::None;
    }
    let held = |pod: &Pod| Resources::of_pod(&pod.shared_spec, &pod.resource_state, accounting);
    let (before, after) = (held(old), held(new));
    if Traits::of(old) != Traits::of(new)
        || has_fallen(&before.requests, &after.requests)
        || has_fallen(&before.limits, &after.limits)
    {
        UsageChange::MayFall
    } else if before == after {
        UsageChange::None
    } else {
        UsageChange::Rises
    }
}

/// What scopes can tell of a pod.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Traits {
    has_deadline: bool,
    is_best_effort: bool,
    crosses_namespaces: bool,
    priority_class: Str,
}

impl Traits {
    pub fn new(spec: &SharedSpec, state: &ResourceState) -> Self {
        Self {
            has_deadline: spec.active_deadline_seconds.is_some(),
            is_best_effort: state.qos == QosClass::BestEffort,
            crosses_namespaces: state.crosses_namespaces,
            priority_class: spec.priority_class.clone(),
        }
    }

    pub fn of(pod: &Pod) -> Self {
        Self::new(&pod.shared_spec, &pod.resource_state)
    }

    pub fn meet_all(&self, terms: &[ScopeTerm]) -> bool {
        terms.iter().all(|term| self.meet(term))
    }

    /// Whether a scope takes the pod if it is listed without an operator.
    pub fn are_in(&self, scope: Scope) -> bool {
        self.meet(&ScopeTerm {
            scope,
            operator: Operator::Exists,
            values: Vec::new(),
        })
    }

    fn meet(&self, term: &ScopeTerm) -> bool {
        match term.scope {
            Scope::Terminating => self.has_deadline,
            Scope::NotTerminating => !self.has_deadline,
            Scope::BestEffort => self.is_best_effort,
            Scope::NotBestEffort => !self.is_best_effort,
            Scope::PriorityClass => {
                let class = Some(&self.priority_class).filter(|class| !class.is_empty());
                is_among(class, term)
            }
            Scope::CrossNamespacePodAffinity => self.crosses_namespaces,
            Scope::VolumeAttributesClass | Scope::Unset | Scope::Other => false,
        }
    }
}
