use serde_json::json;
use trimtab_api::{Kind, Meta, Owner};

use super::{Patch, Plan, Read};
use crate::view::{Object, Ref, Typed};

/// The result of [`claim`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Claimed<V> {
    /// The objects that the owner controls and keeps.
    pub owned: Vec<Ref<V>>,
    /// Whether nothing is left to adopt or release. Until then `owned` is not the whole truth:
    /// create nothing.
    pub settled: bool,
}

/// Plans the adoption of orphans that `belongs` takes, and the release of controlled objects that
/// it no longer does.
///
/// `candidates` are the objects that `owner` controls and the orphans that may match; others are
/// ignored, and none counts twice. An owner that is being deleted does neither, and it is read live
/// before it adopts. The kind of the candidates must be built in.
pub fn claim<O: Typed, V: Typed>(
    plan: &mut Plan,
    owner: &Object<O>,
    candidates: &[Ref<V>],
    belongs: impl Fn(&Object<V>) -> bool,
) -> Claimed<V> {
    claim_holding(plan, owner, candidates, None, belongs)
}

/// As [`claim`], for an owner that holds its objects by a finalizer: adoption adds it, and release
/// takes it off.
pub fn claim_holding<O: Typed, V: Typed>(
    plan: &mut Plan,
    owner: &Object<O>,
    candidates: &[Ref<V>],
    finalizer: Option<&str>,
    belongs: impl Fn(&Object<V>) -> bool,
) -> Claimed<V> {
    let mut candidates: Vec<_> = candidates.iter().collect();
    // One that was adopted between the caller's two look-ups is there twice. Its newer version
    // stays.
    if candidates
        .iter()
        .any(|candidate| candidate.meta.controller().is_none())
    {
        candidates.sort_by_key(|it| {
            (
                it.meta.uid(),
                std::cmp::Reverse(it.meta.resource_version().number()),
            )
        });
        candidates.dedup_by_key(|candidate| candidate.meta.uid());
    }
    let mut owned = Vec::new();
    let mut strays = Vec::new();
    let mut orphans = Vec::new();
    for candidate in candidates {
        let meta = &candidate.meta;
        let is_in_scope =
            owner.meta.namespace().is_empty() || meta.namespace() == owner.meta.namespace();
        if !is_in_scope {
            continue;
        }
        if meta.is_controlled_by(&owner.meta) {
            if belongs(candidate) {
                owned.push(candidate.clone());
            } else {
                strays.push(meta);
            }
        } else if meta.controller().is_none() && !meta.is_deleting() && belongs(candidate) {
            orphans.push(meta);
        }
    }
    let settled = owner.meta.is_deleting() || (strays.is_empty() && orphans.is_empty());
    if !settled {
        transfer(
            plan,
            (&O::kind(), &owner.meta),
            &V::kind(),
            finalizer,
            &strays,
            &orphans,
        );
    }
    Claimed { owned, settled }
}

fn transfer(
    plan: &mut Plan,
    (owner_kind, owner): (&Kind, &Meta),
    kind: &Kind,
    finalizer: Option<&str>,
    strays: &[&Meta],
    orphans: &[&Meta],
) {
    let patch = |meta, reference, finalizers: &str| {
        let mut metadata = json!({"ownerReferences": [reference]});
        if let Some(finalizer) = finalizer {
            metadata[finalizers] = json!([finalizer]);
        }
        Patch::strategic(kind.clone(), meta, json!({"metadata": metadata}))
    };
    for stray in strays {
        let release = patch(
            stray,
            json!({"$patch": "delete", "uid": owner.uid()}),
            "$deleteFromPrimitiveList/finalizers",
        );
        plan.write(release.because(format!(
            "it no longer belongs to {} {}",
            owner_kind.name(),
            owner.name()
        )));
    }
    if orphans.is_empty() {
        return;
    }
    // The orphans may be those that the garbage collector has just freed from this very owner.
    let Some(answer) = plan.read(Read::get(owner_kind.clone(), owner.key())) else {
        return;
    };
    let Ok(Some(live)) = answer.object() else {
        return;
    };
    if live.meta.uid() == owner.uid() && !live.meta.is_deleting() {
        for orphan in orphans {
            let adopt = patch(
                orphan,
                json!(Owner::controlling(owner_kind, owner)),
                "finalizers",
            );
            plan.write(adopt.because(format!(
                "it has no controller and matches {} {}",
                owner_kind.name(),
                owner.name()
            )));
        }
    }
}
