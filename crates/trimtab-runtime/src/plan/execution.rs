//! One reconcile of a planner: plan, write, plan again, write the status. [`plan`](super) has the
//! rules.

use std::{mem::take, sync::Arc, time::Duration};

use tokio::time::Instant;
use trimtab_api::{Str, Time};

use super::{
    Outcome, Plan,
    naming::{Mutators, Naming, Observation},
    pending::PendingWrites,
    rounds::{Decide, Reader},
    send::{Progress, ReservedName, Sender},
};
use crate::{
    Error, Result,
    cache::Holder,
    client::checkpoint::{CHECKPOINT, CacheCheckpoint},
    queue::Requeue,
    reconcile::{ReconcileContext, ReconcileResult},
};

/// How often one reconcile plans anew because its caches had to be verified.
const MAX_PLANS: usize = 5;
/// A timer may fire a little early by the wall clock, and must not spin then.
const SHORTEST_WAKE: Duration = Duration::from_millis(5);

/// What a key's earlier writes mean for its next.
#[derive(Default)]
pub(super) struct EarlierWrites {
    last_coalesced: Option<Instant>,
    pending: PendingWrites,
    naming: Option<Observation>,
}

impl EarlierWrites {
    pub fn is_empty(&self) -> bool {
        self.last_coalesced.is_none() && self.pending.is_empty() && self.naming.is_none()
    }
}

pub(super) struct Execution<'a> {
    pub context: &'a ReconcileContext,
    /// The controller and the key, for which the names of new objects are reserved.
    pub holder: Holder<'a>,
    pub namespace: Option<&'a Str>,
    pub mutators: Mutators<'a>,
    pub earlier: &'a mut EarlierWrites,
}

/// A plan, and what it was made on.
struct Planned {
    plan: Plan,
    checkpoint: CacheCheckpoint,
    reserved: Vec<ReservedName>,
}

impl Execution<'_> {
    /// Gives how the reconcile ended, and how each of its writes did.
    pub async fn run(mut self, decide: Decide<'_>) -> (ReconcileResult, Vec<Outcome>) {
        let mut wake = None;
        let result = match self.plan_on_verified_caches(decide, &mut wake).await {
            Ok(Some(planned)) => match self.carry_out(planned, decide).await {
                Ok(ended) => return ended,
                Err(error) => ReconcileResult::failed(&error),
            },
            Ok(None) => {
                *self.earlier = EarlierWrites::default();
                ReconcileResult::default()
            }
            Err(error) => match wake {
                Some(time) => ReconcileResult::failed(&error).no_later_than(delay_until(time)),
                None => ReconcileResult::failed(&error),
            },
        };
        (result, Vec::new())
    }

    /// Verifying costs reads, so it is done only for a plan that writes, which is then made again.
    /// `wake` keeps the timer of the last plan, for the case of a failure.
    async fn plan_on_verified_caches(
        &mut self,
        decide: Decide<'_>,
        wake: &mut Option<Time>,
    ) -> Result<Option<Planned>> {
        let context = self.context;
        let mut catches_up = false;
        let mut has_waited = false;
        let mut plans = 0;
        loop {
            // All of these are taken before the cache is read, since another worker may verify it
            // meanwhile. And a reserved name that turns up in between is tried again and found to
            // exist, where it would else be made twice.
            let checkpoint = if catches_up {
                context.caught_up_checkpoint(self.namespace).await
            } else {
                context.checkpoint()
            };
            let unverified = context.unverified_kind(self.namespace);
            self.earlier.pending.settle().await;
            let reserved = self.reserved_names();

            let Some(plan) = Reader::Controller(&context.client)
                .first_plan(decide)
                .await?
            else {
                return Ok(None);
            };
            *wake = plan.wake;
            let backlog = &context.client.gate().backlog;
            if plan.causes_urgent_writes && !has_waited && backlog.apply_backpressure().await {
                // It is planned again, since what it would destroy may be wanted by now.
                has_waited = true;
                continue;
            }
            let writes = !plan.steps.is_empty() || !plan.statuses.is_empty();
            let outdated_kind = if writes && let Some(kind) = unverified {
                context.verify(self.namespace).await?;
                kind
            } else if !catches_up
                && let Some(kind) = &checkpoint.behind
                && plan.writes().iter().any(|write| write.is_destructive())
            {
                catches_up = true;
                kind.clone()
            } else {
                return Ok(Some(Planned {
                    plan,
                    checkpoint,
                    reserved,
                }));
            };
            plans += 1;
            if plans == MAX_PLANS {
                return Err(Error::CacheBehind(Box::new(outdated_kind)));
            }
        }
    }

    fn reserved_names(&self) -> Vec<ReservedName> {
        let mut names = Vec::new();
        for shard in self.context.shards() {
            for (key, reservation) in shard.pending_creates.reserved_by(self.holder) {
                names.push(ReservedName {
                    kind: shard.served_kind().clone(),
                    key,
                    reservation,
                });
            }
        }
        names
    }

    async fn carry_out(
        &mut self,
        planned: Planned,
        decide: Decide<'_>,
    ) -> Result<(ReconcileResult, Vec<Outcome>)> {
        let Planned {
            mut plan,
            mut checkpoint,
            reserved,
        } = planned;
        let client = &self.context.client;
        for notice in plan.notices.drain(..) {
            client.record(notice);
        }
        if !self.earlier.pending.is_empty() {
            checkpoint.held_back = self.earlier.pending.held_back(&plan.writes());
        }
        let checkpoint = Arc::new(checkpoint);

        let guard = plan.guard.take();
        let sender = Sender {
            guard: guard.as_ref(),
            last_coalesced: self.earlier.last_coalesced,
            naming: Naming::new(self.mutators, self.earlier.naming.take()),
            reserved: reserved.into(),
            ..Sender::new(self.context, self.holder)
        };
        CHECKPOINT
            .scope(checkpoint.clone(), sender.all(&take(&mut plan.steps)))
            .await;
        self.earlier.naming = sender.naming.observation();
        self.earlier
            .pending
            .add(checkpoint.take_pending(), plan.budgeted.as_ref());

        let outcomes = sender.progress.lock().outcomes.clone();
        if !outcomes.is_empty() {
            let answers = take(&mut plan.answers);
            let failure = plan.failure;
            let follow_up = Reader::Controller(client).follow_up(decide, answers, outcomes);
            plan = follow_up.await?.unwrap_or_default();
            plan.failure = plan.failure.or(failure);
        }
        // Taken before the status is written, which is no progress in the work itself.
        let progressed = sender.progress.lock().changed_something;
        for status in &plan.statuses {
            sender.write(status).await;
        }

        let progress = sender.progress.into_inner();
        if progress.sent_coalesced {
            self.earlier.last_coalesced = Some(Instant::now());
        }
        let result = conclude(&plan, &progress, progressed).soon_if_withheld(&checkpoint);
        Ok((result, progress.outcomes))
    }
}

fn delay_until(time: Time) -> Duration {
    time.since(Time::now()).max(SHORTEST_WAKE)
}

/// When the key is to come back, given its last plan and what became of its writes.
fn conclude(plan: &Plan, progress: &Progress, progressed: bool) -> ReconcileResult {
    let outcomes = &progress.outcomes;
    let error = first_error(plan, outcomes);
    let is_namespace_terminating = outcomes
        .iter()
        .filter_map(|outcome| outcome.result.as_ref().err())
        .any(Error::is_namespace_terminating);
    let work_remains =
        !plan.steps.is_empty() && progress.deferred.is_none() && !is_namespace_terminating;
    // Going on at once is safe only while writes take effect. Otherwise the same plan would spin.
    let goes_on = work_remains && progressed && error.is_none();
    let is_unfinished = work_remains || outcomes.iter().any(Outcome::is_superseded);
    let retry = error.is_some() || (is_unfinished && !goes_on);
    let timers = [
        plan.wake.map(delay_until),
        progress.deferred,
        goes_on.then_some(Duration::ZERO),
    ];
    let after = timers.into_iter().flatten().min();
    ReconcileResult {
        requeue: Requeue { retry, after },
        error,
        routine: false,
    }
}

fn first_error(plan: &Plan, outcomes: &[Outcome]) -> Option<String> {
    for outcome in outcomes {
        if let Some(error) = outcome.failure() {
            let verb = outcome.verb.as_str();
            return Some(format!("cannot {verb} {}: {error}", outcome.kind));
        }
    }
    match plan.failed_read() {
        Some(error) => Some(format!("cannot read: {error}")),
        None => plan.failure.clone(),
    }
}
