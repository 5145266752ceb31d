use trimtab_api::Key;
use trimtab_runtime::{
    cache::{Index, Informer},
    discovery::{Discovery, Resource},
    plan::{Plan, Planner},
};

use super::{Snapshot, Target, decide, rewrite::Progress, turn};
use crate::views::stored_versions::{MigratedResource, Migration};

pub(super) struct Migrator {
    pub migrations: Informer<Migration>,
    pub by_resource: Index<Migration, String>,
    pub discovery: Discovery,
    pub updates_definitions: bool,
}

impl Migrator {
    fn target(&self, wanted: &MigratedResource) -> Target {
        let Some(catalog) = self.discovery.latest() else {
            return Target::Unknown;
        };
        let is_it = |Resource { kind, .. }: &&Resource| {
            wanted.group == kind.group()
                && wanted.plural == kind.plural()
                && (wanted.version.is_empty() || wanted.version == kind.version())
        };
        match catalog.resources().iter().find(is_it) {
            Some(found) if found.supports(&["list", "update", "patch"]) => {
                Target::Served(found.kind.clone())
            }
            Some(_) => Target::Unfit,
            None if catalog.has_failed(&wanted.group) => Target::Unknown,
            None => Target::Missing,
        }
    }
}

impl Planner for Migrator {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Progress;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let migration = self.migrations.get(key)?;
        if migration.has_ended() && !migration.is_running() {
            return None;
        }
        let siblings = self.by_resource.get(&migration.resource.name());
        let first = siblings
            .into_iter()
            .filter(|sibling| sibling.is_running() || !sibling.has_ended())
            .min_by_key(|sibling| turn(sibling));
        let ahead = first.filter(|first| first.meta.name() != migration.meta.name());
        Some(Snapshot {
            // In `v1alpha1`, the first may name a version that never comes.
            ahead: ahead.filter(|_| !migration.is_alpha()),
            target: self.target(&migration.resource),
            updates_definitions: self.updates_definitions,
            migration,
        })
    }

    fn plan(&self, snapshot: &Snapshot, progress: &mut Progress, plan: &mut Plan) {
        decide(snapshot, progress, plan);
    }
}
