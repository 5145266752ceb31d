//! An orphaning deletion: frees the owner's dependents, and lets the owner go once it is certain that none is left.
//!
//! A dependent that is missed would be collected. A watch may lag or be broken, so every kind is read live.

use std::time::Duration;

use trimtab_api::{Kind, Owner};
use trimtab_runtime::{
    plan::{Plan, Read, Step},
    record::{Notice, Subject},
};

use super::{Deleting, ORPHAN, disown, release};

const RECHECK: Duration = Duration::from_secs(2);
const CATALOG_RECHECK: Duration = Duration::from_millis(50);

/// Where a dependent could be.
#[derive(Default)]
pub struct Whereabouts {
    /// The kinds that the owner can own.
    pub kinds: Vec<Kind>,
    /// The API groups that are down, and whose kinds are therefore not known.
    pub unknown_groups: Vec<String>,
    /// Whether discovery has found kinds that are not among `kinds` yet.
    pub is_outdated: bool,
}

/// `unreadable` is a kind that failed the last time. It is tried alone, which spares the others a list every time.
pub fn decide(
    owner: &Deleting,
    whereabouts: &Whereabouts,
    unreadable: &mut Option<Kind>,
    plan: &mut Plan,
) {
    let Deleting {
        kind,
        meta,
        dependents,
        ..
    } = owner;
    // The object may own itself, so the finalizer goes in a plan of its own.
    if !dependents.is_empty() {
        let is_it = |reference: &Owner| reference.uid == *meta.uid();
        let reason = format!(
            "its owner {} {} is being deleted without its dependents",
            kind.name(),
            meta.name()
        );
        return plan.write(Step::all(
            dependents
                .iter()
                .map(|it| disown(&it.kind, &it.meta, is_it, reason.clone())),
        ));
    }
    if plan.is_follow_up() {
        return plan.wake_in(Duration::ZERO);
    }
    // Its dependents may be of a kind that was defined a moment ago.
    let Some(discovery) = plan.read(Read::discovery()) else {
        return;
    };
    if let Err(error) = discovery.objects() {
        return hold(owner, "the server's kinds", &error.to_string(), plan);
    }
    if whereabouts.is_outdated {
        plan.wait(
            "the newest kinds to be listed, since some may be its dependents",
            [],
        );
        return plan.wake_in(CATALOG_RECHECK);
    }
    if let Some(group) = whereabouts.unknown_groups.first() {
        return hold(
            owner,
            &format!("the kinds of {group}"),
            "its APIService is not available",
            plan,
        );
    }
    let suspects: Vec<Kind> = unreadable
        .iter()
        .filter(|it| whereabouts.kinds.contains(it))
        .cloned()
        .collect();
    for kinds in [&suspects, &whereabouts.kinds] {
        let read = |kind: &Kind| plan.read(Read::catch_up_all(kind.clone(), meta.namespace()));
        let answers: Vec<_> = kinds.iter().map(read).collect();
        for (kind, answer) in kinds.iter().zip(answers) {
            let Some(answer) = answer else { return };
            if let Err(error) = answer.objects() {
                *unreadable = Some(kind.clone());
                return hold(owner, &kind.to_string(), &error.to_string(), plan);
            }
        }
    }
    *unreadable = None;
    plan.write(release(
        owner,
        ORPHAN,
        "no object names it as its owner any more",
    ));
}

fn hold(Deleting { kind, meta, .. }: &Deleting, awaited: &str, cause: &str, plan: &mut Plan) {
    let message = format!(
        "The deletion waits until {awaited} can be listed, since dependents among them would be lost: {cause}. To go on \
         regardless, remove the finalizer {ORPHAN:?}."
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
