//! Carries out the steps of one plan.

use std::time::Duration;

use futures::{FutureExt, StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{sync::Semaphore, time::Instant};
use trimtab_api::{Key, Kind, Meta, ResourceVersion, Str, Uid, collections::HashMap};

use super::{
    Create, Outcome, Step, Write,
    naming::Naming,
    write::{Body, Precedence},
};
use crate::{
    Error, Result,
    cache::{Holder, Reservation, peek},
    client::{Verb, mutation::Mutation},
    reconcile::ReconcileContext,
    transport::call::{Call, Reply},
};

/// How many requests of one plan may be under way at once.
const WIDTH: usize = 32;
/// How many bytes of new objects one plan may have under way at once. Their replies are as large
/// again.
const BYTES_IN_FLIGHT: u32 = 2 << 20;

/// A name that an earlier create of unknown outcome holds.
pub(super) struct ReservedName {
    pub kind: Kind,
    pub key: Key,
    pub reservation: Reservation,
}

/// The object that a write goes to.
struct Destination {
    key: Key,
    /// Only a create has one.
    reservation: Option<Reservation>,
    name: NameSource,
}

#[derive(PartialEq)]
enum NameSource {
    Plan,
    Generated,
    /// It was generated for an earlier attempt, whose outcome is unknown.
    Reused,
}

pub(super) struct Sender<'a> {
    pub context: &'a ReconcileContext,
    pub holder: Holder<'a>,
    /// The owner whose change stops the creates and deletes that have not left yet.
    pub guard: Option<&'a (Kind, Meta)>,
    /// When this key last sent coalesced writes.
    pub last_coalesced: Option<Instant>,
    pub naming: Naming<'a>,
    pub reserved: Mutex<Vec<ReservedName>>,
    pub bytes_in_flight: Semaphore,
    pub progress: Mutex<Progress>,
}

/// What has become of a plan's writes so far.
#[derive(Default)]
pub(super) struct Progress {
    pub outcomes: Vec<Outcome>,
    /// The version that this plan's own writes left each object at.
    pub versions: HashMap<Uid, ResourceVersion>,
    pub changed_something: bool,
    pub sent_coalesced: bool,
    /// How long until the writes that were held back are due.
    pub deferred: Option<Duration>,
}

impl Progress {
    /// Takes in how a write ended, and the version that it left its object at. Says whether it
    /// succeeded.
    fn add(
        &mut self,
        write: &Write,
        outcome: Outcome,
        new_version: Option<ResourceVersion>,
    ) -> bool {
        let succeeded = match &outcome.result {
            Ok(()) => true,
            Err(error) => outcome.verb == Verb::Delete && error.is_absence_of(&outcome.key),
        };
        let planned_on = write.planned_on();
        let had_effect = match outcome.verb {
            Verb::Delete => true,
            Verb::DeleteCollection => false,
            _ => {
                new_version.is_none()
                    || new_version.as_ref() != planned_on.map(Meta::resource_version)
            }
        };
        self.changed_something |= succeeded && had_effect && !write.is_dry_run();
        self.sent_coalesced |= succeeded && write.window.is_some();
        // A patch may have landed on changes that the plan has not seen, so only an update's result
        // is known in full.
        if outcome.verb == Verb::Update
            && let (Some(object), Some(version)) = (planned_on, new_version)
        {
            self.versions.insert(object.uid().clone(), version);
        }
        self.outcomes.push(outcome);
        succeeded
    }
}

impl<'a> Sender<'a> {
    pub fn new(context: &'a ReconcileContext, holder: Holder<'a>) -> Self {
        Self {
            context,
            holder,
            guard: None,
            last_coalesced: None,
            naming: Naming::default(),
            reserved: Mutex::default(),
            bytes_in_flight: Semaphore::new(BYTES_IN_FLIGHT as usize),
            progress: Mutex::default(),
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
        // The outer future is small, since many of them wait for their turn.
        async move {
            match step {
                Step::Write(write) => self.write(write).boxed().await,
                Step::All(steps) => self.all(steps).await,
                Step::Sequence(steps) => self.in_batches(steps, 1).await,
                Step::SlowStart(steps) => self.in_batches(steps, 2).await,
            }
        }
        .boxed()
    }

    /// Sends one step, and then batches that grow by the factor `growth`, until one has a failure.
    async fn in_batches(&self, mut steps: &[Step], growth: usize) -> bool {
        let mut size = 1_usize;
        while !steps.is_empty() {
            let (batch, later) = steps.split_at(size.min(steps.len()));
            if !self.all(batch).await {
                return false;
            }
            steps = later;
            size = size.saturating_mul(growth);
        }
        true
    }

    /// Says whether the write succeeded.
    pub async fn write(&self, write: &Write) -> bool {
        if let Some(remaining) = self.remaining_window(write) {
            let deferred = &mut self.progress.lock().deferred;
            *deferred = Some(deferred.map_or(remaining, |known| known.min(remaining)));
            return false;
        }
        let backlog = &self.context.client.gate().backlog;
        let _urgent = match write.precedence {
            Precedence::Urgent => Some(backlog.begin_urgent()),
            Precedence::Normal => None,
            Precedence::AfterUrgent => {
                backlog.make_way().await;
                None
            }
        };
        let size = write.as_create().map_or(0, |create| create.size);
        let size = size.min(BYTES_IN_FLIGHT as usize) as u32;
        let _room = self.bytes_in_flight.acquire_many(size).await;

        let mut destination = self.destination(write);
        let mut new_version = None;
        let result = match self.send(write, &mut destination).await {
            Ok(reply) => {
                new_version = reply.object().ok().and_then(|raw| peek::version(raw).ok());
                Ok(())
            }
            // The earlier attempt got through after all.
            Err(error) if destination.name == NameSource::Reused && error.is_already_exists() => {
                Ok(())
            }
            // Admission comes before the check of the name.
            Err(error) if write.is_dry_run() && error.is_already_exists() => Ok(()),
            Err(error) => Err(error),
        };
        let outcome = Outcome {
            key: destination.key,
            ..write.outcome(result)
        };
        if outcome.result.is_ok() || outcome.failure().is_some() {
            for notice in write.reports.iter().filter_map(|report| report(&outcome)) {
                self.context.client.record(notice);
            }
        }
        self.progress.lock().add(write, outcome, new_version)
    }

    async fn send(&self, write: &Write, destination: &mut Destination) -> Result<Reply> {
        let newly_named = match destination.name {
            NameSource::Generated => write.as_create(),
            NameSource::Plan | NameSource::Reused => None,
        };
        if let Some(create) = newly_named
            && self.naming.needs_dry_run(create)
            && let Some(name) = self.ask_for_name(write, create).await?
        {
            destination.key.name = name;
        }
        let key = &destination.key;
        let mutation = Mutation {
            subresource: write.subresource,
            reason: write.reason(),
            uid: write.planned_on().map(Meta::uid),
            reservation: destination.reservation.take(),
            destructive: write.is_destructive(),
            notable: write.notable,
            dry_run: write.is_dry_run(),
            stop: Some(&self.context.stop),
            ..Mutation::new(write.verb(), &write.kind, key)
        };
        let prepare = || self.call(write, key, mutation.uid);
        let reply = self.context.client.mutate(&mutation, &prepare).await?;
        if let Some(create) = newly_named
            && let Ok(stored) = reply.object()
        {
            self.naming.note_created(create, stored);
        }
        Ok(reply)
    }

    /// How long a coalesced write still has to wait, if at all.
    fn remaining_window(&self, write: &Write) -> Option<Duration> {
        let mut window = write.window;
        if write.window_under_load.is_some() && self.context.client.gate().backlog.is_high() {
            window = window.max(write.window_under_load);
        }
        let remaining = window?.saturating_sub(self.last_coalesced?.elapsed());
        (!remaining.is_zero()).then_some(remaining)
    }

    /// Chooses the name of a new object. That of an earlier attempt comes first, so that no
    /// duplicate can be made.
    fn destination(&self, write: &Write) -> Destination {
        let mut destination = Destination {
            key: write.key.clone(),
            reservation: None,
            name: NameSource::Plan,
        };
        let Some(create) = write.as_create().filter(|create| !create.dry_run) else {
            return destination;
        };
        let reservation = Reservation {
            holder: (self.holder)(),
            owner: create.controller().cloned().unwrap_or_default(),
            slot: create.slot.clone(),
        };
        if write.key.name.is_empty() {
            let mut reserved = self.reserved.lock();
            let fits = |name: &ReservedName| {
                name.kind == write.kind
                    && name.key.namespace == write.key.namespace
                    && name.reservation == reservation
            };
            if let Some(position) = reserved.iter().position(fits) {
                destination.key = reserved.swap_remove(position).key;
                destination.name = NameSource::Reused;
            } else {
                destination.key.name = create.generate_name();
                destination.name = NameSource::Generated;
            }
        }
        destination.reservation = Some(reservation);
        destination
    }

    /// The name that the server generates in a dry run.
    async fn ask_for_name(&self, write: &Write, create: &Create) -> Result<Option<Str>> {
        let mutation = Mutation {
            reason: "a dry run shows what admission makes of its name",
            dry_run: true,
            stop: Some(&self.context.stop),
            ..Mutation::new(Verb::Create, &write.kind, &write.key)
        };
        let prepare = || {
            self.check_guard()?;
            create.clone().dry_run().call(&write.key.name)
        };
        let reply = self.context.client.mutate(&mutation, &prepare).await?;
        Ok(self.naming.note_dry_run(create, reply.object()?))
    }

    fn call(&self, write: &Write, key: &Key, uid: Option<&Uid>) -> Result<Call> {
        let cache = self.context.client.cache();
        match &write.body {
            Body::Create(create) => self.check_guard().and_then(|()| create.call(&key.name)),
            Body::Delete(delete) => self.check_guard().and_then(|()| delete.call()),
            Body::Patch(patch) => patch.call(cache),
            Body::Update(update) => {
                let ours = uid.and_then(|uid| self.progress.lock().versions.get(uid).cloned());
                update.call(cache, ours.as_ref())
            }
        }
    }

    fn check_guard(&self) -> Result<()> {
        let Some((kind, planned_on)) = self.guard else {
            return Ok(());
        };
        let Some(informer) = self
            .context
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
