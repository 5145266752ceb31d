//! A migration's status. In `v1alpha1` its conditions have other fields and other words.

use std::time::Duration;

use serde_json::{Value, json};
use trimtab_api::Time;
use trimtab_runtime::{
    plan::{Plan, Update, Write},
    view::Object,
};

use super::rewrite::Ending;
use crate::{
    conditions::{Conditions, FALSE, TRUE},
    views::stored_versions::{FAILED, Migration, RUNNING, SUCCEEDED},
};

const IS_RUNNING: &str = "The migration is running";
const COMPLETED: &str = "Migration completed";
const REPORT_INTERVAL: Duration = Duration::from_secs(10);

/// A status under construction.
pub(super) struct Status<'a> {
    migration: &'a Object<Migration>,
    now: Time,
    conditions: Vec<Value>,
    checkpoint: String,
}

impl<'a> Status<'a> {
    pub fn of(migration: &'a Object<Migration>, now: Time) -> Self {
        let conditions = migration.object["status"]["conditions"].as_array();
        Self {
            migration,
            now,
            conditions: conditions.cloned().unwrap_or_default(),
            checkpoint: migration.checkpoint.to_string(),
        }
    }

    pub fn begin(mut self) -> Write {
        if self.migration.is_alpha() {
            self.set(RUNNING, TRUE, "StorageVersionMigrationInProgress", "");
        } else {
            self.set(RUNNING, TRUE, "MigrationRunning", IS_RUNNING);
        }
        self.because("its turn has come")
    }

    pub fn checkpoint(mut self, version: u64) -> Write {
        self.checkpoint = version.to_string();
        self.because("what is written from now on needs no migration")
    }

    /// Adds `progress` to the message of the `Running` condition.
    pub fn report(mut self, progress: &str, plan: &mut Plan) {
        let message = format!("{IS_RUNNING}{progress}");
        let running = self.migration.conditions.find(RUNNING);
        if let Some(running) = running.filter(|running| running.message != *message) {
            self.set(RUNNING, TRUE, &running.reason, &message);
            plan.status(self.because("it is under way").coalesced(REPORT_INTERVAL));
        }
    }

    /// Older servers refuse a status that has ended and is still running.
    pub fn end(mut self, ending: &Ending) -> Write {
        let is_alpha = self.migration.is_alpha();
        match self.migration.conditions.find(RUNNING) {
            Some(running) if is_alpha => self.set(RUNNING, FALSE, &running.reason, ""),
            Some(_) => self.set(RUNNING, FALSE, "MigrationCompleted", COMPLETED),
            None => {}
        }
        match ending {
            _ if self.migration.has_ended() => {}
            Ending::Succeeded => {
                let message = if is_alpha { "" } else { COMPLETED };
                self.set(SUCCEEDED, TRUE, "StorageVersionMigrationSucceeded", message);
            }
            Ending::Failed(cause) => self.set(FAILED, TRUE, "StorageVersionMigrationFailed", cause),
        }
        self.because("it has ended")
    }

    fn set(&mut self, kind: &str, status: &str, reason: &str, message: &str) {
        let time_field = if self.migration.is_alpha() {
            "lastUpdateTime"
        } else {
            "lastTransitionTime"
        };
        let mut condition = json!({
            "type": kind,
            "status": status,
            "reason": reason,
            "message": message,
            time_field: self.now.truncated(),
        });
        let Some(known) = self.conditions.iter_mut().find(|it| it["type"] == kind) else {
            return self.conditions.push(condition);
        };
        if known["status"] == status {
            condition[time_field] = known[time_field].clone();
        }
        *known = condition;
    }

    fn because(self, reason: &str) -> Write {
        let migration = self.migration;
        let mut object = migration.object.clone();
        object["status"]["conditions"] = self.conditions.into();
        object["status"]["resourceVersion"] = self.checkpoint.into();
        let update = Update::replace(migration.kind.clone(), migration.meta.key(), object);
        update.subresource("status").because(reason)
    }
}
