//! Making the new ReplicaSet, numbering revisions, and pruning old ones.

use trimtab_api::{Map, NewMeta, Owner, meta::ANNOTATIONS, wire::Wire};
use trimtab_runtime::{
    plan::{Create, Delete, Plan, Write},
    record::Notice,
};

use super::{
    annotations::{MADE_FROM, REVISION, REVISION_HISTORY, inherit},
    matching::{self, HASH_LABEL},
    sets::{Rollout, Set},
};
use crate::views::{
    deployment::Deployment,
    replicaset::{MIN_READY_SECONDS, ReplicaSet, Spec},
};

const MAX_HISTORY_LENGTH: usize = 2000;
const MAX_NAME_LENGTH: usize = 253;
/// Hashes hardly ever collide twice by chance. From this count on, the cause is taken to be
/// admission that changes each new ReplicaSet's template, so that it is not recognised as ours.
const COLLISIONS_BY_ADMISSION: i32 = 2;

pub(super) fn revision_of(set: &Set<'_>) -> i64 {
    set.annotation(REVISION).unwrap_or(0)
}

fn next_revision(rollout: &Rollout<'_>) -> i64 {
    let highest = rollout.old.iter().map(revision_of).fold(0, i64::max);
    highest.saturating_add(1)
}

fn name_of_new_set(deployment: &str, hash: &str) -> String {
    let length = deployment.floor_char_boundary(MAX_NAME_LENGTH - 1 - hash.len());
    format!("{}-{hash}", &deployment[..length])
}

pub(super) fn create_new_set(rollout: &Rollout<'_>, replicas: i32) -> Write {
    let create = new_set(rollout, replicas).because("no ReplicaSet has the Deployment's template");
    let write = reporting_failure(rollout, create);
    if replicas <= 0 {
        return write;
    }
    let scaled = rollout.scaled_event(&write.key().name, 0, replicas);
    write.on_success(scaled)
}

/// Asks whether the new ReplicaSet would be admitted.
pub(super) fn dry_run_new_set(rollout: &Rollout<'_>) -> Write {
    let dry_run = new_set(rollout, rollout.deployment.replicas())
        .dry_run()
        .because("a dry run shows whether the old pods can be replaced");
    reporting_failure(rollout, dry_run)
}

fn reporting_failure(rollout: &Rollout<'_>, create: Write) -> Write {
    let message = format!(
        "Failed to create new replica set {:?}: ",
        create.key().name.as_str()
    );
    create.on_failure(Notice::warning(
        rollout.deployment,
        "ReplicaSetCreateError",
        message,
    ))
}

fn new_set(rollout: &Rollout<'_>, replicas: i32) -> Create {
    let deployment = rollout.deployment;
    let hash = matching::template_hash(deployment);
    let name = name_of_new_set(deployment.meta.name(), &hash);
    let template = deployment
        .spec
        .template
        .with_labels(deployment.spec.template.labels.with(HASH_LABEL, &hash));
    let mut selector = deployment.spec.selector.clone();
    selector.match_labels = selector.match_labels.with(HASH_LABEL, &hash);
    let mut annotations = rollout
        .with_size(&inherit(&Map::default(), deployment.meta.annotations()))
        .with(REVISION, next_revision(rollout).to_string());
    if deployment.status.collision_count >= Some(COLLISIONS_BY_ADMISSION) {
        annotations = annotations.with(MADE_FROM, matching::digest(&template));
    }
    let meta = NewMeta {
        name: name.as_str().into(),
        namespace: deployment.meta.namespace().clone(),
        labels: template.labels.clone(),
        annotations,
        owner_references: vec![Owner::controlling(&Deployment::KIND, &deployment.meta)],
        ..NewMeta::default()
    };
    let spec = Spec {
        replicas: Some(replicas),
        selector,
        template,
        min_ready_seconds: deployment.spec.min_ready_seconds,
    };
    let mut fields = Vec::new();
    spec.put(2, &mut fields);
    Create::protobuf(ReplicaSet::KIND, meta, fields)
}

/// Brings the new ReplicaSet's revision, annotations and `minReadySeconds` up to date, as after a
/// rollback to it.
pub(super) fn refresh_new_set(rollout: &Rollout<'_>) -> Option<Write> {
    let new = rollout.new.as_ref()?;
    let deployment = rollout.deployment;
    let inherited = inherit(new.meta.annotations(), deployment.meta.annotations());
    let annotations = renumbered(inherited, next_revision(rollout));
    let min_ready = deployment.spec.min_ready_seconds;
    if annotations == *new.meta.annotations() && min_ready == new.spec.min_ready_seconds {
        return None;
    }
    let update = new
        .update()
        .set(ANNOTATIONS, annotations)
        .set(MIN_READY_SECONDS, min_ready);
    Some(update.because("it has the Deployment's template, and so takes its revision and settings"))
}

/// A ReplicaSet's annotations with its revision raised to `next`, and the old one in its history.
fn renumbered(mut annotations: Map, next: i64) -> Map {
    let previous = annotations.get(REVISION).cloned();
    let number = match previous.as_deref() {
        None | Some("") => Ok(0),
        Some(text) => text.parse::<i64>(),
    };
    // A revision that is no number is left for whoever wrote it.
    if !number.is_ok_and(|number| number < next) {
        return annotations;
    }
    if let Some(previous) = previous {
        let history = annotations.get(REVISION_HISTORY).map_or("", |text| text);
        annotations = annotations.with(REVISION_HISTORY, extend_history(history, &previous));
    }
    annotations.with(REVISION, next.to_string())
}

/// Appends a revision, and drops the oldest while the text is too long.
pub(super) fn extend_history(history: &str, revision: &str) -> String {
    let extended = if history.is_empty() {
        revision.to_owned()
    } else {
        format!("{history},{revision}")
    };
    let mut kept = extended.as_str();
    while let Some((_, rest)) = kept.split_once(',')
        && kept.len() > MAX_HISTORY_LENGTH
    {
        kept = rest;
    }
    kept.to_owned()
}

/// Deletes the oldest revisions beyond `revisionHistoryLimit`, if they are empty.
pub(super) fn prune(plan: &mut Plan, rollout: &Rollout<'_>) {
    let limit = rollout.deployment.spec.revision_history_limit;
    let Some(Ok(limit)) = limit.map(usize::try_from) else {
        return;
    };
    let mut old: Vec<_> = rollout
        .old
        .iter()
        .filter(|set| !set.meta.is_deleting())
        .collect();
    old.sort_by_key(|set| revision_of(set));
    for set in &old[..old.len().saturating_sub(limit)] {
        let is_empty = set.footprint() == 0 && set.status.replicas == 0;
        if is_empty && set.status.observed_generation >= set.meta.generation() {
            let reason = format!("only {limit} old revisions are kept");
            plan.write(Delete::of(ReplicaSet::KIND, &set.meta).because(reason));
        }
    }
}
