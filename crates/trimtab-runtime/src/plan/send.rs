//! Carries out the steps of one plan.

use std::time::Duration;

use futures::{FutureExt, StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use trimtab_api::{Key, Kind, Meta, ResourceVersion, Str, Uid, collections::HashMap};

use super::{Create, Outcome, Step, Write, naming::Naming, write::Action};
use crate::{
    Error, Result,
    cache::{Claim, stamp},
    client::{Verb, call::Call, writer::Mutation},
    controller::Run,
};

/// How many requests of one plan may be under way at once.
const WIDTH: usize = 32;
/// How many bytes of new objects one plan may have under way at once. Their replies are as large again.
const BYTES_IN_FLIGHT: u32 = 2 << 20;

/// A name that an earlier create of unknown outcome holds.
pub(super) type Held = (Kind, Key, Claim);

pub(super) struct Sender<'a> {
    pub run: &'a Run,
    pub holder: &'a Str,
    pub guard: Option<&'a (Kind, Meta)>,
    /// When this key last sent coalesced writes.
    pub last_coalesced: Option<Instant>,
    pub naming: Naming<'a>,
    pub bytes_in_flight: Semaphore,
    pub tally: Mutex<Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub held: Vec<Held>,
    pub outcomes: Vec<Outcome>,
    /// The version that this plan's own writes left each object at.
    pub versions: HashMap<Uid, ResourceVersion>,
    pub changed_something: bool,
    pub sent_coalesced: bool,
    /// How long until the writes that were held back are due.
    pub deferred: Option<Duration>,
}

impl<'a> Sender<'a> {
    pub fn new(run: &'a Run, holder: &'a Str) -> Self {
        Self {
            run,
            holder,
            guard: None,
            last_coalesced: None,
            naming: Naming::default(),
            bytes_in_flight: Semaphore::new(BYTES_IN_FLIGHT as usize),
            tally: Mutex::default(),
        }
    }

    /// Says whether every write succeeded.
    pub async fn all(&self, steps: &[Step]) -> bool {
        let sends: Vec<_> = steps.iter().map(|step| self.step(step)).collect();
        futures::stream::iter(sends)
            .buffer_unordered(WIDTH)
            .fold(true, async |all, one| all && one)
            .await
    }

    fn step<'s>(&'s self, step: &'s Step) -> BoxFuture<'s, bool> {
        async move {
            let (mut rest, growth) = match step {
                // Boxed, so that the many that wait for their turn are small.
                Step::Write(write) => return self.write(write).boxed().await,
                Step::All(steps) => return self.all(steps).await,
                Step::Sequence(steps) => (steps.as_slice(), 1),
                Step::SlowStart(steps) => (steps.as_slice(), 2),
            };
            let mut size = 1_usize;
            while let Some((batch, later)) = rest
                .split_at_checked(size.min(rest.len()))
                .filter(|_| !rest.is_empty())
            {
                if !self.all(batch).await {
                    return false;
                }
                rest = later;
                size = size.saturating_mul(growth);
            }
            true
        }
        .boxed()
    }

    pub async fn write(&self, write: &Write) -> bool {
        if self.defers(write) {
            return false;
        }
        let size = write
            .as_create()
            .map_or(0, |create| u32::try_from(create.size).unwrap_or(u32::MAX));
        let _room = self
            .bytes_in_flight
            .acquire_many(size.min(BYTES_IN_FLIGHT))
            .await;
        let (mut key, claim, reused) = self.name(write);
        let newly_named = write
            .as_create()
            .filter(|create| write.key.name.is_empty() && !reused && !create.dry_run);
        let admitted = match newly_named {
            Some(create) if self.naming.needs_dry_run(create) => {
                self.ask_for_name(write, create, &mut key).await
            }
            _ => Ok(()),
        };
        let planned_on = write.planned_on();
        let mutation = Mutation {
            subresource: write.subresource,
            reason: write.reason(),
            uid: planned_on.map(Meta::uid),
            claim,
            destructive: write.is_destructive(),
            abandon: Some(&self.run.stop),
            ..Mutation::new(write.verb(), &write.kind, &key)
        };
        let result = match admitted {
            Ok(()) => {
                self.run
                    .client
                    .mutate(&mutation, &|| self.call(write, &key, mutation.uid))
                    .await
            }
            Err(error) => Err(error),
        };
        if let (Some(create), Ok(Ok(stored))) =
            (newly_named, result.as_ref().map(|reply| reply.object()))
        {
            self.naming.note_created(create, stored);
        }
        let result = match result {
            // The earlier attempt got through after all.
            Err(error) if reused && error.is_already_exists() => Ok(None),
            // Admission comes before the check of the name.
            Err(error) if write.is_dry_run() && error.is_already_exists() => Ok(None),
            other => {
                other.map(|reply| reply.object().ok().and_then(|raw| stamp::version(raw).ok()))
            }
        };
        let left = result.as_ref().ok().cloned().flatten();
        let outcome = Outcome {
            key: key.clone(),
            ..write.outcome(result.map(drop))
        };
        if outcome.result.is_ok() || outcome.failure().is_some() {
            for notice in write.reports.iter().filter_map(|report| report(&outcome)) {
                self.run.client.record(notice);
            }
        }
        let gone = outcome.verb == Verb::Delete
            && outcome
                .result
                .as_ref()
                .is_err_and(|error| error.is_absence_of(&key));
        let succeeded = outcome.result.is_ok() || gone;
        let mut tally = self.tally.lock();
        tally.changed_something |= succeeded
            && !write.is_dry_run()
            && outcome.verb != Verb::DeleteCollection
            && (outcome.verb == Verb::Delete
                || left.is_none()
                || left.as_ref() != planned_on.map(Meta::resource_version));
        // A patch may have landed on changes that the plan has not seen, so only an update vouches for its result.
        tally.versions.extend(
            mutation
                .uid
                .filter(|_| outcome.verb == Verb::Update)
                .cloned()
                .zip(left),
        );
        tally.sent_coalesced |= write.window.is_some() && succeeded;
        tally.outcomes.push(outcome);
        succeeded
    }

    fn defers(&self, write: &Write) -> bool {
        let window = write.window.max(
            write
                .window_under_strain
                .filter(|_| self.run.client.gate().backlog.is_strain()),
        );
        let remaining = window
            .zip(self.last_coalesced)
            .and_then(|(window, last)| window.checked_sub(last.elapsed()));
        let Some(remaining) = remaining.filter(|remaining| !remaining.is_zero()) else {
            return false;
        };
        let mut tally = self.tally.lock();
        tally.deferred = Some(
            tally
                .deferred
                .map_or(remaining, |known| known.min(remaining)),
        );
        true
    }

    /// The key to write to, the claim of a create, and whether its name is that of an earlier attempt.
    fn name(&self, write: &Write) -> (Key, Option<Claim>, bool) {
        let Action::Create(create) = &write.action else {
            return (write.key.clone(), None, false);
        };
        if create.dry_run {
            return (write.key.clone(), None, false);
        }
        let owner = create
            .meta
            .owner_references
            .iter()
            .find(|owner| owner.controller == Some(true));
        let owner = owner.map(|owner| owner.uid.clone()).unwrap_or_default();
        let claim = Claim {
            holder: self.holder.clone(),
            owner,
            slot: create.slot.clone(),
        };
        if !write.key.name.is_empty() {
            return (write.key.clone(), Some(claim), false);
        }
        let held = &mut self.tally.lock().held;
        let fits = |(kind, key, held): &Held| {
            *kind == write.kind && key.namespace == write.key.namespace && *held == claim
        };
        match held.iter().position(fits) {
            Some(position) => (held.swap_remove(position).1, Some(claim), true),
            None => (
                Key::new(&write.key.namespace, create.generate_name()),
                Some(claim),
                false,
            ),
        }
    }

    /// Gives `key` the name that the server generates in a dry run.
    async fn ask_for_name(&self, write: &Write, create: &Create, key: &mut Key) -> Result<()> {
        let mutation = Mutation {
            reason: "a dry run shows what admission makes of its name",
            abandon: Some(&self.run.stop),
            ..Mutation::new(Verb::Create, &write.kind, &write.key)
        };
        let call = || {
            self.check_guard()
                .and_then(|()| create.clone().dry_run().call(&write.key.name))
        };
        let reply = self.run.client.mutate(&mutation, &call).await?;
        if let Some(name) = self.naming.note_dry_run(create, reply.object()?) {
            key.name = name;
        }
        Ok(())
    }

    fn call(&self, write: &Write, key: &Key, uid: Option<&Uid>) -> Result<Call> {
        let cache = self.run.client.cache();
        match &write.action {
            Action::Create(create) => self.check_guard().and_then(|()| create.call(&key.name)),
            Action::Delete(delete) => self.check_guard().and_then(|()| delete.call()),
            Action::Patch(patch) => patch.call(cache),
            Action::Update(update) => {
                let ours = uid.and_then(|uid| self.tally.lock().versions.get(uid).cloned());
                update.call(cache, ours.as_ref())
            }
        }
    }

    fn check_guard(&self) -> Result<()> {
        let Some((kind, planned_on)) = self.guard else {
            return Ok(());
        };
        let Some(informer) = self
            .run
            .informers
            .iter()
            .find(|informer| informer.kind() == kind)
        else {
            return Ok(());
        };
        let spec = |meta: &Meta| (meta.uid().clone(), meta.generation(), meta.is_deleting());
        if informer.meta(&planned_on.key()).as_ref().map(spec) == Some(spec(planned_on)) {
            Ok(())
        } else {
            Err(Error::Stale)
        }
    }
}
