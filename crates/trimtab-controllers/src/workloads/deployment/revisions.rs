//! Making the new ReplicaSet, numbering revisions, and pruning old ones.

use trimtab_api::{Map, NewMeta, Owner, meta::ANNOTATIONS, wire::Wire};
use trimtab_runtime::{
    plan::{Create, Delete, Plan, Write},
    record::Notice,
};

use super::{
    matching::{self, HASH_LABEL, MADE_FROM},
    rollback::ROLLBACK_TO,
    sets::{DESIRED_REPLICAS, MAX_REPLICAS, Rollout, Set},
};
use crate::views::{
    deployment::Deployment,
    replicaset::{MIN_READY_SECONDS, ReplicaSet, Spec},
};

pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";
pub(super) const REVISION_HISTORY: &str = "deployment.kubernetes.io/revision-history";
const MAX_HISTORY_LENGTH: usize = 2000;
const MAX_NAME_LENGTH: usize = 253;
/// Hashes hardly ever collide twice by chance. From here on, the cause is taken to be admission.
const SUSPICIOUS_COLLISIONS: i32 = 2;

/// Whether an annotation belongs to one object alone, and is not copied between a Deployment and its ReplicaSets.
pub(super) fn is_private(key: &str) -> bool {
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    [
        last_applied,
        REVISION,
        REVISION_HISTORY,
        DESIRED_REPLICAS,
        MAX_REPLICAS,
        ROLLBACK_TO,
        MADE_FROM,
    ]
    .contains(&key)
}

pub(super) fn revision_of(set: &Set<'_>) -> i64 {
    set.annotation(REVISION).unwrap_or(0)
}

fn next_revision(rollout: &Rollout<'_>) -> i64 {
    rollout
        .old
        .iter()
        .map(revision_of)
        .max()
        .unwrap_or(0)
        .max(0)
        .saturating_add(1)
}

/// `known`, with the Deployment's own annotations on top.
fn inherit(rollout: &Rollout<'_>, known: &Map) -> Map {
    let shared = rollout
        .deployment
        .meta
        .annotations()
        .filter(|key| !is_private(key));
    if known.contains_all(&shared) {
        known.clone()
    } else {
        known
            .entries()
            .iter()
            .chain(shared.entries())
            .cloned()
            .collect()
    }
}

pub(super) fn name_of_new_set(deployment: &Deployment, name: &str) -> String {
    let hash = matching::template_hash(deployment);
    format!(
        "{}-{hash}",
        &name[..name.floor_char_boundary(MAX_NAME_LENGTH - 1 - hash.len())]
    )
}

pub(super) fn create_new_set(rollout: &Rollout<'_>, replicas: i32) -> Write {
    let write = reporting_failure(
        rollout,
        new_set(rollout, replicas).because("no ReplicaSet has the Deployment's template"),
    );
    let scaled = rollout.scaled(&write.key().name, 0, replicas);
    if replicas > 0 {
        write.on_success(scaled)
    } else {
        write
    }
}

/// Asks whether the new ReplicaSet would be admitted.
pub(super) fn try_new_set(rollout: &Rollout<'_>) -> Write {
    let trial = new_set(rollout, rollout.deployment.replicas()).dry_run();
    reporting_failure(
        rollout,
        trial.because("a dry run shows whether the old pods can be replaced"),
    )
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
    let name = name_of_new_set(deployment, deployment.meta.name());
    let template = deployment
        .spec
        .template
        .with_labels(deployment.spec.template.labels.with(HASH_LABEL, &hash));
    let mut selector = deployment.spec.selector.clone();
    selector.match_labels = selector.match_labels.with(HASH_LABEL, &hash);
    let mut annotations = rollout
        .with_size(&inherit(rollout, &Map::default()))
        .with(REVISION, next_revision(rollout).to_string());
    if deployment.status.collision_count >= Some(SUSPICIOUS_COLLISIONS) {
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
    let mut fields = Vec::new();
    Spec {
        replicas: Some(replicas),
        selector,
        template,
        min_ready_seconds: deployment.spec.min_ready_seconds,
    }
    .put(2, &mut fields);
    Create::protobuf(ReplicaSet::KIND, meta, fields)
}

/// Brings the new ReplicaSet's revision, annotations and `minReadySeconds` up to date, as after a rollback to it.
pub(super) fn refresh_new_set(rollout: &Rollout<'_>) -> Option<Write> {
    let new = rollout.new.as_ref()?;
    let next = next_revision(rollout);
    let mut annotations = inherit(rollout, new.meta.annotations());
    let previous = annotations.get(REVISION).cloned();
    // A revision that is no number is left for whoever wrote it.
    if previous
        .as_deref()
        .filter(|text| !text.is_empty())
        .map_or(Ok(0), str::parse)
        .is_ok_and(|it: i64| it < next)
    {
        if let Some(previous) = previous {
            let history = extend_history(
                annotations
                    .get(REVISION_HISTORY)
                    .map_or("", |history| history),
                &previous,
            );
            annotations = annotations.with(REVISION_HISTORY, history);
        }
        annotations = annotations.with(REVISION, next.to_string());
    }
    let min_ready = rollout.deployment.spec.min_ready_seconds;
    (annotations != *new.meta.annotations() || min_ready != new.spec.min_ready_seconds).then(|| {
        let update = new
            .update()
            .set(ANNOTATIONS, annotations)
            .set(MIN_READY_SECONDS, min_ready);
        update.because("it has the Deployment's template, and so takes its revision and settings")
    })
}

pub(super) fn extend_history(history: &str, revision: &str) -> String {
    let extended = if history.is_empty() {
        revision.to_owned()
    } else {
        format!("{history},{revision}")
    };
    let mut kept = extended.as_str();
    while let Some((_, rest)) = kept
        .split_once(',')
        .filter(|_| kept.len() > MAX_HISTORY_LENGTH)
    {
        kept = rest;
    }
    kept.to_owned()
}

/// Deletes the oldest revisions beyond `revisionHistoryLimit`, if they are empty.
pub(super) fn prune(plan: &mut Plan, rollout: &Rollout<'_>) {
    let Some(limit) = rollout
        .deployment
        .spec
        .revision_history_limit
        .and_then(|limit| usize::try_from(limit).ok())
    else {
        return;
    };
    let mut old: Vec<_> = rollout
        .old
        .iter()
        .filter(|set| !set.meta.is_deleting())
        .collect();
    old.sort_by_key(|set| revision_of(set));
    for set in &old[..old.len().saturating_sub(limit)] {
        if set.footprint() == 0
            && set.status.replicas == 0
            && set.status.observed_generation >= set.meta.generation()
        {
            plan.write(
                Delete::of(ReplicaSet::KIND, &set.meta)
                    .because(format!("only {limit} old revisions are kept")),
            );
        }
    }
}
