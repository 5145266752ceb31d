//! Drives the workload planners through random edits, pod failures, stale views, failed writes and crashes, and checks
//! the invariants after each step. A seed decides everything.
//!
//! The planners are the real ones. The server, the cache and the executor are models that keep the promises of
//! docs/architecture.md and no more; the behaviour tests hold the real ones to those promises.

mod executor;
mod invariants;
mod planners;
mod store;
mod tests;
mod workload;

use fastrand::Rng;
use trimtab_api::Time;

use self::{
    executor::Manager, invariants::Invariants, planners::Flaw, store::Store, workload::Workload,
};
use crate::{
    testing::NOW,
    views::pod::{Phase, Pod, is_active},
};

const STEPS: usize = 600;
const ROUNDS_TO_CONVERGE: usize = 200;

/// A broken invariant, in words.
type Verdict = Result<(), String>;

struct World {
    rng: Rng,
    now: Time,
    workload: Workload,
    server: Store,
    manager: Manager,
    invariants: Invariants,
    /// Out of 100, how many requests fail.
    failure_rate: u32,
    flaw: Option<Flaw>,
    trace: Vec<String>,
}

impl World {
    fn new(seed: u64, flaw: Option<Flaw>) -> Self {
        let mut rng = Rng::with_seed(seed);
        let workload = Workload::random(seed, &mut rng);
        let mut world = Self {
            trace: vec![format!("{workload:?}")],
            rng,
            now: NOW,
            server: Store::default(),
            manager: Manager::default(),
            invariants: Invariants::default(),
            failure_rate: 0,
            flaw,
            workload,
        };
        world.server.create(
            &world.workload.kind(),
            workload::NAME.into(),
            world.workload.first(),
            NOW,
        );
        world
    }

    fn run(&mut self) -> Verdict {
        // A Job would be over before the first fault.
        if self.workload.keeps_pods() {
            self.converge()?;
        }
        // Some runs are mostly edits and others mostly faults: one kind of trouble can excuse what another would show.
        let [edits, mishaps, crashes, watch] = [3, 3, 3, 30].map(|most| self.rng.u32(..most));
        self.failure_rate = self.rng.u32(..4) * 10;
        self.edit();
        for _ in 0..STEPS {
            match self.rng.u32(..200) {
                roll @ 0..10 if roll < edits => self.edit(),
                roll @ 10..20 if roll - 10 < mishaps => self.strike_pod(),
                roll @ 20..30 if roll - 20 < crashes => self.crash()?,
                roll @ 30..70 if roll - 30 <= watch + 5 => self.deliver_event(),
                70..80 => self.now = self.now.plus_seconds(self.rng.i64(1..15)),
                80..86 => self.land_late_create()?,
                86..110 => self.run_node(false),
                _ => self.work()?,
            }
            self.look()?;
        }
        self.trace.push("the faults stop".into());
        self.failure_rate = 0;
        self.workload.suspended = true;
        self.workload.apply(&mut self.server);
        self.converge()
    }

    fn converge(&mut self) -> Verdict {
        let mut quiet_rounds = 0;
        for _ in 0..ROUNDS_TO_CONVERGE {
            let writes = self.manager.writes;
            self.manager.cache.catch_up(&self.server);
            self.work_on_everything()?;
            self.run_node(true);
            self.now = self.now.plus_seconds(60);
            self.look()?;
            quiet_rounds = if self.manager.writes == writes && self.is_settled() {
                quiet_rounds + 1
            } else {
                0
            };
            if quiet_rounds == 3 {
                return Ok(());
            }
        }
        Err(if self.is_settled() {
            "the writes never stop"
        } else {
            "it does not converge"
        }
        .into())
    }

    fn edit(&mut self) {
        let before = self.workload.clone();
        self.workload.edit(&mut self.rng);
        self.workload.apply(&mut self.server);
        self.invariants.allow_for_edit(&before, &self.workload);
        self.trace.push(format!(
            "edit: {} replicas of {}",
            self.workload.replicas, self.workload.image
        ));
    }

    fn strike_pod(&mut self) {
        let pods: Vec<_> = self.server.pods().filter(|pod| is_active(pod)).collect();
        let Some(pod) = self.rng.choice(pods) else {
            return;
        };
        let name = pod.meta.name();
        let how = ["is deleted", "fails", "turns unready"][self.rng.usize(..3)];
        match how {
            "is deleted" => self.server.delete(&Pod::KIND, name, self.now),
            "fails" => self.server.report(name, Phase::Failed, false, self.now),
            _ => self.server.report(name, Phase::Running, false, self.now),
        }
        self.invariants.allow_for_mishap();
        self.trace.push(format!("pod {name} {how}"));
    }

    /// What kubelets and the garbage collector do, for one pod or for all.
    fn run_node(&mut self, all: bool) {
        self.server.collect_garbage();
        let runs_on = self.workload.keeps_pods();
        let has_next_step = |pod: &trimtab_runtime::view::Ref<Pod>| match pod.has_ended() {
            true => pod.meta.grace_seconds().is_some_and(|grace| grace > 0),
            false => pod.meta.is_deleting() || !pod.is_ready() || !runs_on,
        };
        let mut pods: Vec<_> = self.server.pods().filter(has_next_step).collect();
        self.rng.shuffle(&mut pods);
        for pod in pods.iter().take(if all { usize::MAX } else { 1 }) {
            let name = pod.meta.name();
            let phase = match () {
                () if pod.has_ended() => {
                    self.server.release(name);
                    continue;
                }
                () if pod.meta.is_deleting() => Phase::Failed,
                () if pod.is_ready() => Phase::Succeeded,
                () => Phase::Running,
            };
            self.server
                .report(name, phase, phase == Phase::Running, self.now);
            self.trace.push(format!("pod {name} is {phase:?}"));
        }
    }

    fn deliver_event(&mut self) {
        self.manager.cache.deliver(&self.server, &mut self.rng);
    }
}
