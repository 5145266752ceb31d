//! An operator's test on the in-memory server, in paused time.

mod faults;
mod operator;
mod record;
mod rest;
#[cfg(test)]
mod tests;
mod world;

use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use trimtab_runtime::k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use trimtab_runtime::{Failure, Manager, manager::Options, webhook::Webhooks};
use trimtab_world::{chance, simulate};

pub use self::world::World;
use self::{
    faults::Plan,
    operator::Operator,
    record::{Children, Record},
    world::Contents,
};
use crate::{eventually::simulated, show_logs};

const FEWEST_SEEDS: u64 = 20;
const MOST_SEEDS: u64 = 200;

/// Runs an operator with the built-in controllers and simulated nodes on an API server in memory.
/// Time is paused: whenever everything waits, the clock jumps to the next timer.
///
/// ```
/// use k8s_openapi::api::core::v1::ConfigMap;
/// use serde_json::json;
/// use trimtab_runtime::{Action, Client, Failure, Manager, Request, kind};
/// use trimtab_testenv::{Simulation, eventually};
///
/// async fn freeze(request: Request, client: Client) -> Result<Action, Failure> {
///     let map = client.get::<ConfigMap>(&request).await?;
///     if let Some(map) = map.filter(|_| request.name == "prices") {
///         client.modify(&map, |map| map.immutable = Some(true)).await?;
///     }
///     Ok(Action::Done)
/// }
///
/// fn set_up(manager: &mut Manager) -> Result<(), Failure> {
///     manager.controller("freeze").for_(kind::<ConfigMap>()).reconcile(freeze);
///     Ok(())
/// }
///
/// Simulation::new(set_up).seeds(4).run_under_faults(async |world| {
///     let maps = "/api/v1/namespaces/default/configmaps";
///     world.client().create(maps, &json!({"metadata": {"name": "prices"}})).await?;
///     let path = format!("{maps}/prices");
///     eventually("it is frozen")
///         .until(|| world.client().get(&path), |map| map["immutable"] == true)
///         .await;
///     Ok(())
/// });
/// ```
///
/// It makes a Tokio runtime of its own, without I/O, so call it from a plain `#[test]`. Every
/// client may do everything: a [`ControlPlane`](crate::ControlPlane) checks the rights.
#[must_use = "nothing happens before `run` or `run_under_faults`"]
pub struct Simulation {
    operator: Operator,
    contents: Contents,
    ignored: Vec<String>,
    seeds: Option<u64>,
}

/// What a run that went well has shown.
struct Outcome {
    writes: usize,
    /// The operator's children at each rest.
    children: Vec<Children>,
}

impl Simulation {
    /// `set_up` adds the operator's controllers, as it does in `main`. It is called for each start
    /// of the operator, so what it makes is lost in a crash. It must start no server.
    pub fn new(set_up: impl Fn(&mut Manager) -> Result<(), Failure> + 'static) -> Self {
        Self {
            operator: Operator::new(set_up),
            contents: Contents::default(),
            ignored: Vec::new(),
            seeds: None,
        }
    }

    /// Installs a CRD. Only its storage version is served.
    pub fn crd(mut self, crd: apiextensions::v1::CustomResourceDefinition) -> Self {
        self.contents.crds.push(crd);
        self
    }

    /// Has the server call these admission webhooks. One that waits for anything fails the request.
    /// They go on answering while the operator is down.
    pub fn webhooks(mut self, webhooks: &Webhooks) -> Self {
        self.contents.webhooks.push(webhooks.clone());
        self
    }

    /// The options of the operator's manager, in place of the defaults.
    pub fn options(mut self, options: Options) -> Self {
        self.operator.options = options;
        self
    }

    /// Leaves a resource such as `secrets` or `jobs.batch` out of the checks: the operator may go
    /// on writing it, and keep any number. Events and Leases are always left out.
    pub fn ignore(mut self, resource: &str) -> Self {
        self.ignored.push(resource.into());
        self
    }

    /// How many seeds [`run_under_faults`](Self::run_under_faults) tries. The default is twice the
    /// operator's writes, but from 20 to 200, which crashes it once after each write.
    ///
    /// # Panics
    /// If `count` is 0.
    pub fn seeds(mut self, count: u64) -> Self {
        assert!(count > 0, "without a seed, no fault would strike");
        self.seeds = Some(count);
        self
    }

    /// Runs `story` once, without faults, and then lets the operator come to rest.
    ///
    /// # Panics
    /// If the story fails; if a reconcile panics, or is still failing at the end, unless that is
    /// [allowed](crate::allow_failure); if the operator goes on changing objects; or if one of its
    /// finalizers holds up a deletion at the end.
    #[track_caller]
    pub fn run(self, story: impl AsyncFnOnce(&World) -> Result<(), Failure>) {
        let whole = async |world: &World| {
            world.tell(story).await?;
            world.check_stays_silent().await
        };
        if let Err(failure) = self.attempt(0, Plan::default(), None, whole) {
            panic!("{failure}");
        }
    }

    /// As [`run`](Self::run), and then again for each seed, with crashes of the operator, failed
    /// requests, lost answers, late writes, and watches that lag or break.
    ///
    /// `TRIMTAB_TEST_SEEDS` names other seeds, such as `7,301-400`. A single one shows its logs.
    ///
    /// # Panics
    /// As `run` does; if a restart at rest changes an object; or if a seed leaves more or fewer
    /// children of a kind than the run without faults did, at the end or at a
    /// [`settle`](World::settle). The message names the seed and how to replay it.
    #[track_caller]
    pub fn run_under_faults(self, story: impl AsyncFn(&World) -> Result<(), Failure>) {
        let undisturbed = async |world: &World| {
            world.tell(&story).await?;
            world.check_stays_silent().await?;
            world.check_restart_changes_nothing().await
        };
        let usual = match self.attempt(0, Plan::default(), None, undisturbed) {
            Ok(usual) => usual,
            Err(failure) => panic!("Without faults: {failure}"),
        };
        assert!(
            usual.writes > 0,
            "the operator wrote nothing in this story, so no fault can strike it"
        );
        let count = (2 * usual.writes as u64).clamp(FEWEST_SEEDS, MOST_SEEDS);
        let count = self.seeds.unwrap_or(count);
        let chosen = chance::chosen_seeds();
        if chosen.as_ref().is_some_and(|seeds| seeds.len() == 1) {
            show_logs();
        }
        for seed in chosen.unwrap_or_else(|| (1..=count).collect()) {
            let plan = Plan::random(seed, usual.writes);
            let disturbed = async |world: &World| world.tell(&story).await;
            if let Err(failure) = self.attempt(seed, plan, Some(&usual), disturbed) {
                panic!("Seed {seed}: {failure}\n{}", how_to_replay(seed));
            }
        }
    }

    /// The error holds the cause, the faults, and the last writes and errors.
    fn attempt(
        &self,
        seed: u64,
        plan: Plan,
        usual: Option<&Outcome>,
        body: impl AsyncFnOnce(&World) -> Result<(), String>,
    ) -> Result<Outcome, String> {
        assert!(
            tokio::runtime::Handle::try_current().is_err(),
            "a Simulation has a runtime of its own: use `#[test]`, not `#[tokio::test]`"
        );
        let _pace = simulated(usual.is_some());
        let run = async {
            let record = Record::new(self.ignored.clone(), usual.is_none());
            let process = self.operator.process(plan, record.clone());
            let expected = usual.map(|usual| usual.children.clone());
            let world = World::start(&self.contents, process, record.clone(), expected).await?;
            let operated = async {
                tokio::select! {
                    biased;
                    cause = world.operate() => Err(cause),
                    result = body(&world) => result,
                }
            };
            let result = AssertUnwindSafe(Box::pin(operated)).catch_unwind().await;
            let result = result.unwrap_or_else(|panic| Err(message_of(&*panic)));
            result.map_err(|cause| format!("{cause}\n{}", record.report()))?;
            Ok(Outcome {
                writes: world.writes_in_story(),
                children: world.children_at_rests(),
            })
        };
        simulate(seed, Box::pin(run))
    }
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Simulation").finish_non_exhaustive()
    }
}

fn message_of(panic: &(dyn std::any::Any + Send)) -> String {
    trimtab_runtime::internal::panic_message(panic).into()
}

/// The test harness names a test's thread after it.
fn how_to_replay(seed: u64) -> String {
    let thread = std::thread::current();
    let test = thread.name().filter(|name| *name != "main");
    let variable = chance::SEEDS_VARIABLE;
    format!(
        "To replay it with logs: {variable}={seed} cargo test {}",
        test.unwrap_or_default()
    )
}
