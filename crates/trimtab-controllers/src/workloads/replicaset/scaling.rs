//! Creating the pods that a set lacks, and deleting those that it has too many of.

use trimtab_api::Owner;
use trimtab_runtime::{
    internal::PlanExt,
    plan::{Plan, Step},
    record::Subject,
    view::{Editable, Ref, Typed},
};

use crate::{
    views::{pod::Pod, replicaset::Replicated, template::Template},
    workloads::{
        deletion_order::{self, Preferences},
        pod_backoff::ReplicaBackoffs,
        pods, templates,
    },
};

/// The most pods that one plan creates or deletes.
const BURST: usize = 500;

/// Creates the `missing` pods in slow start, except those that are backing off.
pub(super) fn create_pods<const RC: bool>(
    plan: &mut Plan,
    set: &Ref<Replicated<RC>>,
    missing: usize,
    backoffs: &mut ReplicaBackoffs,
    reason: &str,
) where
    Replicated<RC>: Editable,
{
    let subject = Subject::from(set);
    let due = missing - backoffs.held_back(plan, &subject);
    let template = &set.spec.template;
    let owner = Owner::controlling(&Replicated::<RC>::kind(), &set.meta);
    let meta = template.pod_meta(set.meta.namespace(), owner);
    let count = due.min(BURST).min(templates::max_pods_per_plan(&meta));
    let pod = templates::pod(template, meta, Template::pod_fields);
    let create = pods::create(&subject, pod, reason);
    plan.write(Step::slow_start(std::iter::repeat_n(create, count)));
}

/// Deletes the `surplus` of its `owned` pods whose loss costs least.
pub(super) fn delete_pods<const RC: bool>(
    plan: &mut Plan,
    set: &Ref<Replicated<RC>>,
    surplus: usize,
    owned: &[Ref<Pod>],
    preferences: Preferences<'_>,
    reason: &str,
) where
    Replicated<RC>: Editable,
{
    let subject = Subject::from(set);
    let deletes = deletion_order::sorted(owned, preferences, plan.now())
        .into_iter()
        .take(surplus.min(BURST))
        .map(|pod| pods::delete(&subject, pod, reason));
    plan.write(Step::all(deletes));
    plan.causes_urgent_writes();
}
