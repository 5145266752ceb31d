//! What pods take of a quota.

use trimtab_api::{Str, Time, collections::HashMap};
use trimtab_runtime::{
    plan::Plan,
    view::{Object, Ref},
};

use super::usage::{count, is_among};
use crate::views::{
    pod::Pod,
    pod_resources::{Accounting, Amounts, QosClass, Resources, add},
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
fn has_short_name(resource: &str) -> bool {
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

pub fn usage_differs(old: &Object<Pod>, new: &Object<Pod>, accounting: Accounting) -> bool {
    let held = |pod: &Pod| {
        (
            Resources::of_pod(&pod.shared_spec, &pod.resource_state, accounting),
            pod.shared_spec.active_deadline_seconds.is_some(),
        )
    };
    let has_changed =
        old.shared_spec != new.shared_spec || old.resource_state != new.resource_state;
    old.has_ended() != new.has_ended() || (has_changed && held(old) != held(new))
}

pub fn usage(
    pods: &[Ref<Pod>],
    terms: &[ScopeTerm],
    accounting: Accounting,
    plan: &mut Plan,
) -> Amounts {
    let mut all = 0;
    // Pods of one template use the same, so each such group is worked out once.
    let mut shapes = HashMap::default();
    for pod in pods
        .iter()
        .filter(|pod| terms.iter().all(|term| meets(pod, term)))
    {
        all += 1;
        if holds_resources(pod, plan.now()) {
            if let Some(end) = counts_until(pod) {
                plan.wake_at(end);
            }
            *shapes
                .entry((&pod.shared_spec, &pod.resource_state))
                .or_insert(0) += 1;
        }
    }
    let mut used = Amounts::from([
        ("count/pods".into(), count(all)),
        ("pods".into(), count(shapes.values().sum())),
    ]);
    for ((shared_spec, resource_state), alike) in shapes {
        let Resources { requests, limits } =
            Resources::of_pod(shared_spec, resource_state, accounting);
        let short = requests
            .iter()
            .filter(|(name, _)| has_short_name(name))
            .map(|(name, amount)| (name.clone(), amount));
        let long = [("requests", &requests), ("limits", &limits)]
            .into_iter()
            .flat_map(|(side, amounts)| {
                amounts
                    .iter()
                    .map(move |(name, amount)| (Str::from(format!("{side}.{name}")), amount))
            });
        add(
            &mut used,
            short
                .chain(long)
                .map(|(name, amount)| (name, *amount * alike as i64)),
        );
    }
    used
}

fn meets(pod: &Pod, term: &ScopeTerm) -> bool {
    match term.scope {
        Scope::Terminating => pod.shared_spec.active_deadline_seconds.is_some(),
        Scope::NotTerminating => pod.shared_spec.active_deadline_seconds.is_none(),
        Scope::BestEffort => pod.resource_state.qos == QosClass::BestEffort,
        Scope::NotBestEffort => pod.resource_state.qos != QosClass::BestEffort,
        Scope::PriorityClass => is_among(
            Some(&pod.shared_spec.priority_class).filter(|class| !class.is_empty()),
            term,
        ),
        Scope::CrossNamespacePodAffinity => pod.resource_state.crosses_namespaces,
        Scope::VolumeAttributesClass | Scope::Unset | Scope::Other => false,
    }
}
