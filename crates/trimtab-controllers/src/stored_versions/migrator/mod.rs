//! Carries out StorageVersionMigrations: has the API server write each object of a resource anew,
//! and so in its present version and with its present key.
//!
//! A migration takes these steps, each of which its status records:
//!
//! 1. It waits for earlier migrations of its resource, and becomes `Running`.
//! 2. It notes the newest resource version. What is written later needs no migration.
//! 3. The older objects are [rewritten](rewrite).
//! 4. It ends as `Succeeded` or `Failed`.
//!
//! A custom resource's [`definition`] is told of the first step and of the last.

mod definition;
mod planner;
mod rewrite;
mod status;

use std::time::Duration;

use trimtab_api::{Key, Kind, Time};
use trimtab_runtime::{
    Result,
    client::RateLimit,
    handler,
    internal::ReadExt,
    plan::{Outcome, Plan, Read, Step},
    queue::Backoff,
    view::{Object, Ref},
};

use self::{
    rewrite::{Ending, Progress},
    status::Status,
};
use crate::{
    conditions::Conditions,
    live,
    setup::{Names, Setup},
    views::stored_versions::{Migration, SUCCEEDED},
};

const ACCOUNT: &str = "storage-version-migrator-controller";
const NAMES: Names = Names {
    queue: ACCOUNT,
    account: ACCOUNT,
    component: ACCOUNT,
};
const WORKERS: usize = 5;
/// A migration may be created together with its resource's definition, and be seen first.
const DISCOVERY_GRACE: Duration = Duration::from_secs(60);
/// How often a missing resource is looked for, within that time and after it.
const RECHECK: Duration = Duration::from_secs(5);
const SLOW_RECHECK: Duration = Duration::from_secs(30);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let migrations = setup.informer::<Migration>();
    let by_resource = migrations.index(|it: &Object<Migration>| Some(it.resource.name()));
    let siblings = by_resource.clone();
    let of_its_resource = move |migration: &Object<Migration>| {
        let siblings = siblings.get(&migration.resource.name());
        Vec::from_iter(siblings.iter().map(|sibling| sibling.meta.key()))
    };
    let mut client = setup.client(NAMES)?;
    // Upstream raises this controller's limit by the same factors.
    if let RateLimit::Fixed { qps, burst } = setup.manager.cluster().rate_limit() {
        client = client.with_rate_limit(RateLimit::Fixed {
            qps: qps * 20.0,
            burst: burst.saturating_mul(100),
        });
    }
    let planner = planner::Migrator {
        migrations: migrations.clone(),
        by_resource,
        discovery: client.discovery().clone(),
        updates_definitions: setup.features.migration_updates_definitions,
    };
    setup
        .manager
        .controller(NAMES.queue)
        .client(client)
        .workers(WORKERS)
        .rate_limiter(Backoff::up_to(Duration::from_secs(60)))
        .for_(&migrations)
        .watches(&migrations, handler::map(of_its_resource))
        .plan(planner);
    Ok(())
}

struct Snapshot {
    migration: Ref<Migration>,
    /// A migration of the same resource that goes first.
    ahead: Option<Ref<Migration>>,
    target: Target,
    updates_definitions: bool,
}

/// What discovery says of the resource.
enum Target {
    Served(Kind),
    /// It cannot be listed or changed.
    Unfit,
    Missing,
    /// The server of its group does not answer.
    Unknown,
}

fn decide(snapshot: &Snapshot, progress: &mut Progress, plan: &mut Plan) {
    let migration = &snapshot.migration;
    if migration.has_ended() {
        // Upstream ends a migration in two writes, and has made only the first.
        let ending = if migration.conditions.is_true(SUCCEEDED) {
            Ending::Succeeded
        } else {
            Ending::Failed(String::new())
        };
        return end(snapshot, &ending, plan);
    }
    if let Some(ahead) = &snapshot.ahead {
        let reason = format!("the migration {} of the same resource", ahead.meta.name());
        return plan.wait(reason, [(ahead.kind.clone(), ahead.meta.key())]);
    }
    let Target::Served(kind) = &snapshot.target else {
        // A server that has just restarted lists only a part of what it serves.
        let missing_since = if migration.is_running() {
            *progress.missing_since.get_or_insert(plan.now())
        } else {
            migration.meta.created()
        };
        return wait_or_fail(snapshot, missing_since, plan);
    };
    progress.missing_since = None;
    if !migration.is_running() {
        begin(snapshot, plan);
    } else if migration.checkpoint.is_empty() {
        note_checkpoint(snapshot, kind, plan);
    } else {
        rewrite_next(snapshot, kind, progress, plan);
    }
}

fn rewrite_next(snapshot: &Snapshot, kind: &Kind, progress: &mut Progress, plan: &mut Plan) {
    let migration = &snapshot.migration;
    match progress.advance(migration, kind, plan) {
        Some(ending) => end(snapshot, &ending, plan),
        None if progress.has_begun(migration) && plan.is_follow_up() => {
            Status::of(migration, plan.now()).report(&progress.summary(), plan);
        }
        None => {}
    }
    // The executor takes a patch that changes nothing for a lack of progress, and would back off.
    let is_patch = |outcome: &Outcome| outcome.subresource.is_empty();
    if plan.outcomes().iter().any(is_patch) && !progress.has_setback() {
        plan.wake_in(Duration::ZERO);
    }
}

/// For a resource that cannot be migrated as discovery was last read.
fn wait_or_fail(snapshot: &Snapshot, missing_since: Time, plan: &mut Plan) {
    if !live::succeeded(Read::discovery(), plan) {
        return;
    }
    let migration = &snapshot.migration;
    let resource = migration.resource.name();
    let is_late = plan.now() >= missing_since + DISCOVERY_GRACE;
    let failure = match snapshot.target {
        Target::Unfit => format!("resource {resource:?} cannot be listed, updated and patched"),
        // In `v1alpha1`, upstream waits for ever.
        Target::Missing if is_late && !migration.is_alpha() => {
            "resource does not exist in discovery".into()
        }
        _ => {
            plan.wait(format!("the API server to serve {resource}"), []);
            return plan.wake_in(if is_late { SLOW_RECHECK } else { RECHECK });
        }
    };
    end(snapshot, &Ending::Failed(failure), plan);
}

fn begin(snapshot: &Snapshot, plan: &mut Plan) {
    let migration = &snapshot.migration;
    let mut writes = Vec::new();
    // The mark vouches for the definition from the checkpoint on, and so must come before it.
    if snapshot.updates_definitions && migration.checkpoint.is_empty() {
        let Some(definition) = definition::read(migration, plan) else {
            return;
        };
        writes.extend(definition.map(|it| it.begin(migration.meta.name(), plan.now())));
    }
    writes.push(Status::of(migration, plan.now()).begin());
    plan.write(Step::sequence(writes));
}

fn note_checkpoint(snapshot: &Snapshot, kind: &Kind, plan: &mut Plan) {
    // Any list tells the newest version. One of a single name, which no object has, costs least.
    let root = if kind.group().is_empty() {
        "api"
    } else {
        "apis"
    };
    let mut path = vec![root, kind.group(), kind.version()];
    if kind.is_namespaced() {
        path.extend(["namespaces", "default"]);
    }
    path.push(kind.plural());
    let answer = plan.read(Read::path(path, &[("fieldSelector", "metadata.name=-")]));
    let Some(Ok(Some(list))) = answer.as_ref().map(|answer| answer.object()) else {
        return;
    };
    match list.meta.resource_version().number() {
        Some(newest) => plan.write(Status::of(&snapshot.migration, plan.now()).checkpoint(newest)),
        None => {
            let failure = format!("the resource versions of {kind} are not numbers");
            end(snapshot, &Ending::Failed(failure), plan);
        }
    }
}

/// The definition goes first, so that whoever sees `Succeeded` finds it up to date.
fn end(snapshot: &Snapshot, ending: &Ending, plan: &mut Plan) {
    let migration = &snapshot.migration;
    let mut writes = Vec::new();
    if snapshot.updates_definitions && migration.is_running() {
        let Some(definition) = definition::read(migration, plan) else {
            return;
        };
        let succeeded = *ending == Ending::Succeeded;
        writes.extend(definition.and_then(|it| it.end(succeeded, plan.now())));
    }
    writes.push(Status::of(migration, plan.now()).end(ending));
    plan.write(Step::sequence(writes));
}

/// The order in which the migrations of one resource take their turns.
fn turn(migration: &Object<Migration>) -> (bool, Time, Key) {
    let meta = &migration.meta;
    (!migration.is_running(), meta.created(), meta.key())
}
