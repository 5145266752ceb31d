//! Has each object written anew, by a patch that changes nothing. The server stores the object only
//! if it now encodes it differently.

use serde_json::json;
use trimtab_api::{Key, Kind, Meta, Time, Uid};
use trimtab_runtime::{
    Error,
    plan::{Outcome, Patch, Plan, Read},
    view::Object,
};

use crate::views::stored_versions::Migration;

/// The patches of one plan.
const BATCH: usize = 100;

#[derive(Clone, PartialEq)]
pub(super) enum Ending {
    Succeeded,
    /// With the cause.
    Failed(String),
}

/// How far one migration has come. After a restart the resource is listed again, and what was
/// rewritten before has a newer version by then or takes no harm from a second patch.
#[derive(Default, PartialEq)]
pub(super) struct Progress {
    /// The migration for which the objects were listed.
    migration: Uid,
    total: usize,
    /// The next batch is at the end.
    remaining: Vec<Meta>,
    /// A refusal that no retry would cure.
    refusal: Option<String>,
    /// Why the last batch is not done.
    setback: Option<String>,
    /// Since when discovery has lacked the resource of a running migration.
    pub missing_since: Option<Time>,
}

impl Progress {
    /// Takes in how the last patches ended, and plans the next. Says how the migration ends, once
    /// that is known.
    pub fn advance(
        &mut self,
        migration: &Object<Migration>,
        kind: &Kind,
        plan: &mut Plan,
    ) -> Option<Ending> {
        if !self.has_begun(migration) {
            *self = Self::list(migration, kind, plan)?;
        }
        self.take_in(plan.outcomes());
        if let Some(refusal) = &self.refusal {
            return Some(Ending::Failed(format!(
                "{}/{} not yet migrated. migration encountered unhandled error: {refusal}",
                self.remaining.len(),
                self.total
            )));
        }
        if self.remaining.is_empty() {
            return Some(Ending::Succeeded);
        }
        let reason = format!("the migration {} stores it anew", migration.meta.name());
        for object in self.remaining.iter().rev().take(BATCH) {
            let patch = Patch::merge(kind.clone(), object, json!({}));
            plan.write(patch.if_unchanged().because(&reason));
        }
        None
    }

    fn list(migration: &Object<Migration>, kind: &Kind, plan: &mut Plan) -> Option<Self> {
        let answer = plan.read(Read::list(kind.clone(), &"".into()))?;
        let objects = answer.objects().ok()?;
        let checkpoint = migration.checkpoint.parse::<u64>().ok();
        let is_newer = |object: &Meta| {
            let versions = object.resource_version().number().zip(checkpoint);
            versions.is_some_and(|(version, checkpoint)| version > checkpoint)
        };
        let metas = objects.iter().rev().map(|object| &object.meta);
        Some(Self {
            migration: migration.meta.uid().clone(),
            total: objects.len(),
            remaining: metas.filter(|it| !is_newer(it)).cloned().collect(),
            ..Self::default()
        })
    }

    fn take_in(&mut self, outcomes: &[Outcome]) {
        self.setback = None;
        let mut batch = self
            .remaining
            .split_off(self.remaining.len().saturating_sub(BATCH));
        // All other writes go to a status.
        let is_rewrite = |outcome: &&Outcome| outcome.subresource.is_empty();
        for Outcome { key, result, .. } in outcomes.iter().filter(is_rewrite) {
            match result {
                Err(error) if is_refusal(error) => self.refusal = Some(format!("{key}: {error}")),
                Err(error) if !is_moot(error, key) => self.setback = Some(error.to_string()),
                _ => batch.retain(|object| object.key() != *key),
            }
        }
        self.remaining.append(&mut batch);
    }

    pub fn has_begun(&self, migration: &Object<Migration>) -> bool {
        self.migration == *migration.meta.uid()
    }

    pub fn has_setback(&self) -> bool {
        self.setback.is_some()
    }

    pub fn summary(&self) -> String {
        let remaining = self.remaining.len();
        let mut summary = format!(", {remaining}/{} objects not yet migrated", self.total);
        if let Some(setback) = &self.setback {
            summary += &format!("; transient error: {setback}");
        }
        summary
    }
}

/// Whether somebody else has written the object, or deleted it. Any other 404 may only mean that
/// its version is no longer served.
fn is_moot(error: &Error, key: &Key) -> bool {
    let is_namespace_gone =
        !key.namespace.is_empty() && error.is_absence_of(&Key::cluster(&key.namespace));
    error.is_conflict() || error.is_absence_of(key) || is_namespace_gone
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.code(), Some(400 | 403 | 405 | 413 | 415 | 422))
}
