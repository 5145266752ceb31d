//! A CustomResourceDefinition's part in a migration of its objects.
//!
//! Its `StorageMigrating` condition records the generation at which the migration began. If that is
//! still the generation at a successful end, no object is left in an older version, and
//! `storedVersions` can forget those.

use serde_json::{Value, json};
use trimtab_api::{Key, Kind, Meta, Time};
use trimtab_runtime::{
    plan::{Patch, Plan, Read, Write},
    view::Format,
};

use crate::{
    conditions::{FALSE, TRUE},
    views::stored_versions::Migration,
};

const KIND: Kind = Kind::cluster(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "customresourcedefinitions",
);
const MIGRATING: &str = "StorageMigrating";

pub(super) struct Definition {
    meta: Meta,
    object: Value,
}

/// The definition of the migration's resource, if it has one. The outer `None` means that this is
/// not known yet.
pub(super) fn read(migration: &Migration, plan: &mut Plan) -> Option<Option<Definition>> {
    let key = Key::cluster(migration.resource.name());
    let answer = plan.read(Read::find(KIND, &key).format(Format::Json))?;
    let Some(found) = answer.object().ok()? else {
        return Some(None);
    };
    match found.json() {
        Ok(object) => Some(Some(Definition {
            meta: found.meta.clone(),
            object,
        })),
        Err(error) => {
            plan.fail(format!("cannot read the definition {key}: {error}"));
            None
        }
    }
}

impl Definition {
    pub fn begin(&self, migration: &str, now: Time) -> Write {
        let message = format!("Migration {migration} is running");
        let status = self.status_with(TRUE, "MigrationRunning", &message, now);
        self.patch(status).because("a migration of it begins")
    }

    /// There is nothing to write unless the definition is marked as being migrated.
    pub fn end(&self, succeeded: bool, now: Time) -> Option<Write> {
        let mark = self
            .conditions()
            .find(|it| it["type"] == MIGRATING && it["status"] == TRUE)?;
        let is_unchanged = mark["observedGeneration"] == self.meta.generation();
        let only_version = self.storage_version().filter(|_| succeeded && is_unchanged);
        let (reason, message) = match only_version {
            Some(_) => (
                "MigrationSucceeded",
                "The migration has succeeded and the stored versions have been updated",
            ),
            None if succeeded => (
                "MigrationSucceeded",
                "The migration has succeeded but the stored versions have not been updated due to \
                 a generation mismatch",
            ),
            None => ("MigrationFailed", "The migration has failed"),
        };
        let mut status = self.status_with(FALSE, reason, message, now);
        if let Some(version) = only_version {
            status["storedVersions"] = json!([version]);
        }
        Some(self.patch(status).because("its migration has ended"))
    }

    fn storage_version(&self) -> Option<&Value> {
        let mut versions = self.object["spec"]["versions"].as_array()?.iter();
        versions.find(|it| it["storage"] == true)?.get("name")
    }

    fn conditions(&self) -> impl Iterator<Item = &Value> {
        let conditions = self.object["status"]["conditions"].as_array();
        conditions.into_iter().flatten()
    }

    fn status_with(&self, status: &str, reason: &str, message: &str, now: Time) -> Value {
        let ours = json!({
            "type": MIGRATING,
            "status": status,
            "reason": reason,
            "message": message,
            "observedGeneration": self.meta.generation(),
            "lastTransitionTime": now.truncated(),
        });
        let others = self.conditions().filter(|it| it["type"] != MIGRATING);
        json!({"conditions": Vec::from_iter(others.chain([&ours]))})
    }

    fn patch(&self, status: Value) -> Patch {
        let patch = Patch::merge(KIND, &self.meta, json!({"status": status}));
        patch.subresource("status").if_unchanged()
    }
}
