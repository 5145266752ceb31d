//! The five conditions of a namespace's deletion, in upstream's words.

use trimtab_api::{Str, Time};
use trimtab_runtime::{
    plan::{Update, Write},
    view::Ref,
};

use super::sweep::Sweep;
use crate::{
    conditions::{Conditions, FALSE, TRUE},
    views::namespace::{CONDITIONS, Condition, Namespace, PHASE, Phase},
};

/// Each condition's type, with its reason and message when all is well.
const HEALTHY: [(&str, &str, &str); 5] = [
    (
        "NamespaceDeletionDiscoveryFailure",
        "ResourcesDiscovered",
        "All resources successfully discovered",
    ),
    (
        "NamespaceDeletionGroupVersionParsingFailure",
        "ParsedGroupVersions",
        "All legacy kube types successfully parsed",
    ),
    (
        "NamespaceDeletionContentFailure",
        "ContentDeleted",
        "All content successfully deleted, may be waiting on finalization",
    ),
    (
        "NamespaceContentRemaining",
        "ContentRemoved",
        "All content successfully removed",
    ),
    (
        "NamespaceFinalizersRemaining",
        "ContentHasNoFinalizers",
        "All content-preserving finalizers finished",
    ),
];

/// The reason and message of a condition that lists `items`, or `None` if there are none.
fn problem(
    reason: &str,
    lead: String,
    items: impl Iterator<Item = String>,
) -> Option<(&str, String)> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    (!items.is_empty()).then(|| (reason, format!("{lead}: {}", items.join(", "))))
}

pub fn update(namespace: &Ref<Namespace>, undiscovered: &[Str], sweep: &Sweep, now: Time) -> Write {
    let problems = [
        problem(
            "DiscoveryFailed",
            format!(
                "Discovery failed for some groups, {} failing: unable to retrieve the complete \
                 list of server APIs",
                undiscovered.len()
            ),
            undiscovered
                .iter()
                .map(|version| format!("{version}: stale GroupVersion discovery: {version}")),
        ),
        // Aggregated discovery gives groups and versions apart, so there is nothing to parse.
        None,
        problem(
            "ContentDeletionFailed",
            format!(
                "Failed to delete all resource types, {} remaining",
                sweep.errors.len()
            ),
            sweep.errors.iter().cloned(),
        ),
        problem(
            "SomeResourcesRemain",
            "Some resources are remaining".into(),
            sweep
                .remaining
                .iter()
                .map(|(resource, count)| format!("{resource} has {count} resource instances")),
        ),
        problem(
            "SomeFinalizersRemain",
            "Some content in the namespace has finalizers remaining".into(),
            sweep
                .finalizers
                .iter()
                .map(|(finalizer, count)| format!("{finalizer} in {count} resource instances")),
        ),
    ];
    let mut conditions = namespace.conditions.clone();
    for ((kind, reason, message), problem) in HEALTHY.into_iter().zip(problems) {
        let status = if problem.is_some() { TRUE } else { FALSE };
        let (reason, message) = problem.unwrap_or((reason, message.into()));
        let since = conditions
            .find(kind)
            .filter(|known| known.status == status)
            .and_then(|it| it.last_transition);
        conditions.put(Condition {
            kind: kind.into(),
            status: status.into(),
            last_transition: since.or(Some(now.truncated())),
            reason: reason.into(),
            message: message.into(),
        });
    }
    let update = Update::of(namespace)
        .subresource("status")
        .set(PHASE, Phase::Terminating)
        .set(CONDITIONS, conditions);
    update.because("its deletion has moved on")
}
