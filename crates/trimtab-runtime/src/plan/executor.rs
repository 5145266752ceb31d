//! Runs a planner, and keeps what has to last from one reconcile of a key to the next.

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{NewMeta, collections::HashMap};

use super::{
    Plan, Planner,
    execution::{EarlierWrites, Execution},
    rounds::Reader,
};
use crate::{
    queue::QueueKey,
    reconcile::{ReconcileContext, ReconcileResult},
};

pub(crate) struct Executor<P: Planner> {
    planner: P,
    keys: Mutex<HashMap<P::Key, KeyState<P::Memory>>>,
}

#[derive(Default)]
struct KeyState<M> {
    remembered: Remembered<M>,
    earlier_writes: EarlierWrites,
}

/// A planner's memory of one key.
#[derive(Default)]
struct Remembered<M> {
    memory: M,
    /// How many restores of etcd had been noticed. What was remembered before one may never have
    /// happened.
    restores: u64,
}

impl<P: Planner> Executor<P> {
    pub fn new(planner: P) -> Self {
        Self {
            planner,
            keys: Mutex::default(),
        }
    }

    pub async fn reconcile(&self, key: P::Key, context: &ReconcileContext) -> ReconcileResult {
        let mut state = self.take_state(&key);
        let mut decide = |plan: &mut Plan| {
            plan.predecessor_deadline = context.client.gate().predecessor_deadline();
            self.decide(&key, context, &mut state.remembered, plan)
        };
        let began = Instant::now();
        let execution = Execution {
            context,
            holder: &|| format!("{} {key}", context.name).into(),
            namespace: key.namespace(),
            mutators: &|object: &NewMeta| self.planner.mutators(object),
            earlier: &mut state.earlier_writes,
        };
        let (result, outcomes) = execution.run(&mut decide).await;
        self.planner
            .reconciled(&key, &outcomes, result.error.is_some(), began.elapsed());
        self.keep_state(key, state);
        result
    }

    /// What the planner would do, found out with reads alone.
    pub async fn preview(
        &self,
        key: P::Key,
        context: &ReconcileContext,
    ) -> Result<Option<Plan>, String> {
        let mut state = self.take_state(&key);
        let mut decide = |plan: &mut Plan| self.decide(&key, context, &mut state.remembered, plan);
        let plan = Reader::Preview(&context.client)
            .first_plan(&mut decide)
            .await;
        self.keep_state(key, state);
        let Some(mut plan) = plan.map_err(|error| error.to_string())? else {
            return Ok(None);
        };
        // What follows from a failed read says more about the user's rights than about the cluster.
        if let Some(error) = plan.failed_read() {
            return Ok(Some(Plan {
                indecision: Some(error.to_string()),
                waits: plan.waits,
                ..Plan::at(plan.now)
            }));
        }
        plan.answers = HashMap::default();
        Ok(Some(plan))
    }

    pub fn forget_all(&self) {
        self.keys.lock().clear();
    }

    fn take_state(&self, key: &P::Key) -> KeyState<P::Memory> {
        self.keys.lock().remove(key).unwrap_or_default()
    }

    fn keep_state(&self, key: P::Key, state: KeyState<P::Memory>) {
        if state.remembered.memory != P::Memory::default() || !state.earlier_writes.is_empty() {
            self.keys.lock().insert(key, state);
        }
    }

    /// Observes and plans once. Says whether there was anything to observe.
    fn decide(
        &self,
        key: &P::Key,
        context: &ReconcileContext,
        remembered: &mut Remembered<P::Memory>,
        plan: &mut Plan,
    ) -> bool {
        if plan.is_follow_up() && !self.planner.follows_up() {
            return true;
        }
        // Checked for each plan, since a restore may be noticed between two plans of one reconcile.
        let restores = context.client.cache().restores();
        if remembered.restores != restores {
            *remembered = Remembered {
                memory: P::Memory::default(),
                restores,
            };
        }
        let Some(snapshot) = self.planner.observe_changes(key, &mut remembered.memory) else {
            remembered.memory = P::Memory::default();
            return false;
        };
        self.planner.plan(&snapshot, &mut remembered.memory, plan);
        true
    }
}
