//! An orphaning deletion: removes the owner's references from its dependents, and lets the owner go
//! once it is certain that none is left.
//!
//! A dependent that is missed would be collected. A watch may lag or be broken, so every kind is
//! read live.

use std::time::Duration;

use trimtab_api::{Kind, Owner};
use trimtab_runtime::{
    internal::ReadExt,
    plan::{Plan, Read, Step},
    record::{Notice, Subject},
};

use super::{Deleting, ORPHAN, graph::CachedObject, remove_finalizer, remove_owners};

const RECHECK: Duration = Duration::from_secs(2);
const CATALOG_RECHECK: Duration = Duration::from_millis(50);

/// Where to look for dependents.
#[derive(Default)]
pub struct SearchScope {
    /// The kinds that the owner can own.
    pub kinds: Vec<Kind>,
    /// The API groups that are down, and whose kinds are therefore not known.
    pub unknown_groups: Vec<String>,
    /// Whether discovery has found kinds that are not among `kinds` yet.
    pub is_outdated: bool,
}

/// `unreadable` remembers a kind whose list failed the last time. That kind is tried first and
/// alone, so that the others are not listed again with every retry.
pub fn decide(
    owner: &Deleting,
    scope: &SearchScope,
    unreadable: &mut Option<Kind>,
    plan: &mut Plan,
) {
    let Deleting {
        kind,
        meta,
        dependents,
        ..
    } = owner;
    // The object may be its own dependent, so the finalizer is removed by a later plan.
    if !dependents.is_empty() {
        let is_this_owner = |reference: &Owner| reference.uid == *meta.uid();
        let reason = format!(
            "its owner {} {} is being deleted without its dependents",
            kind.name(),
            meta.name()
        );
        let orphan =
            |it: &CachedObject| remove_owners(&it.kind, &it.meta, is_this_owner, reason.clone());
        plan.write(Step::all(dependents.iter().map(orphan)));
        return;
    }
    if plan.is_follow_up() {
        plan.wake_in(Duration::ZERO);
        return;
    }
    // Its dependents may be of a kind that was defined a moment ago.
    let Some(discovery) = plan.read(Read::discovery()) else {
        return;
    };
    if let Err(error) = discovery.objects() {
        report_blocked(owner, "the server's kinds", &error.to_string(), plan);
        return;
    }
    if scope.is_outdated {
        plan.wait(
            "the newest kinds to be listed, since some may be its dependents",
            [],
        );
        plan.wake_in(CATALOG_RECHECK);
        return;
    }
    if let Some(group) = scope.unknown_groups.first() {
        report_blocked(
            owner,
            &format!("the kinds of {group}"),
            "its APIService is not available",
            plan,
        );
        return;
    }
    let failed_before: Vec<Kind> = unreadable
        .iter()
        .filter(|it| scope.kinds.contains(it))
        .cloned()
        .collect();
    for kinds in [&failed_before, &scope.kinds] {
        let read = |kind: &Kind| plan.read(Read::catch_up_all(kind.clone(), meta.namespace()));
        let answers: Vec<_> = kinds.iter().map(read).collect();
        for (kind, answer) in kinds.iter().zip(answers) {
            let Some(answer) = answer else { return };
            if let Err(error) = answer.objects() {
                *unreadable = Some(kind.clone());
                report_blocked(owner, &kind.to_string(), &error.to_string(), plan);
                return;
            }
        }
    }
    *unreadable = None;
    plan.write(remove_finalizer(
        owner,
        ORPHAN,
        "no object names it as its owner any more",
    ));
}

/// Keeps the finalizer, and tells the user why and how to get past it.
fn report_blocked(owner: &Deleting, awaited: &str, cause: &str, plan: &mut Plan) {
    let Deleting { kind, meta, .. } = owner;
    let message = format!(
        "The deletion waits until {awaited} can be listed, since dependents among them would be \
         lost: {cause}. To go on regardless, remove the finalizer {ORPHAN:?}."
    );
    plan.notice(Notice::warning(
        Subject::new(kind, meta),
        "OrphaningBlocked",
        message,
    ));
    plan.wait(
        format!("{awaited} to be listed, since some may be its dependents"),
        [],
    );
    plan.wake_in(RECHECK);
}
