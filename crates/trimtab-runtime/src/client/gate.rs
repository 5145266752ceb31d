//! What every write of one process has in common: leadership, dry run, the journal and a turn per object.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use trimtab_api::{Key, Kind, Str, Time, collections::HashMap};

use super::call::WRITE_TIMEOUT;
use crate::{Error, Result, election::Moment, journal::Journal, strain::Backlog};

type TurnLock = Arc<tokio::sync::Mutex<()>>;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Leadership {
    /// There is no election.
    #[default]
    Unneeded,
    Lacking,
    Until(Moment),
}

#[derive(Default)]
pub(crate) struct Gate {
    pub dry_run: bool,
    pub journal: Journal,
    pub backlog: Backlog,
    leadership: Mutex<Leadership>,
    flights: Mutex<Flights>,
    predecessor_deadline: Mutex<Option<Time>>,
    turns: Mutex<HashMap<(Str, Key), TurnLock>>,
}

#[derive(Default)]
struct Flights {
    in_the_air: usize,
    /// Until when a write of unknown outcome may still take effect.
    doubt: Option<Moment>,
}

impl Gate {
    pub fn new(dry_run: bool) -> Self {
        Self {
            dry_run,
            ..Self::default()
        }
    }

    pub fn set_leadership(&self, leadership: Leadership) {
        *self.leadership.lock() = leadership;
    }

    /// A term begins. Unless the last one ended with all its writes finished, one of them may still land.
    pub fn begin_term(&self, predecessor_finished: bool) {
        *self.predecessor_deadline.lock() =
            (!predecessor_finished).then(|| Time::now() + WRITE_TIMEOUT);
    }

    pub fn predecessor_deadline(&self) -> Option<Time> {
        *self.predecessor_deadline.lock()
    }

    pub fn check(&self) -> Result<()> {
        match *self.leadership.lock() {
            Leadership::Unneeded => Ok(()),
            Leadership::Until(deadline) if Moment::now() < deadline => Ok(()),
            _ => Err(Error::NotLeader),
        }
    }

    pub fn take_off(&self) {
        self.flights.lock().in_the_air += 1;
    }

    pub fn land(&self, outcome_known: bool) {
        let mut flights = self.flights.lock();
        flights.in_the_air -= 1;
        if !outcome_known {
            flights.doubt = Some(Moment::now() + WRITE_TIMEOUT);
        }
    }

    /// Whether no write of ours can still take effect.
    pub fn is_settled(&self) -> bool {
        let flights = self.flights.lock();
        flights.in_the_air == 0 && flights.doubt.is_none_or(|until| until <= Moment::now())
    }

    /// Waits until no other write to this object is under way.
    pub async fn turn(&self, kind: &Kind, key: &Key) -> Turn<'_> {
        let object = (Str::new(kind.plural()), key.clone());
        let lock = self.turns.lock().entry(object.clone()).or_default().clone();
        let mut turn = Turn {
            gate: self,
            object,
            held: None,
        };
        turn.held = Some(lock.lock_owned().await);
        turn
    }
}

pub(crate) struct Turn<'a> {
    gate: &'a Gate,
    object: (Str, Key),
    held: Option<OwnedMutexGuard<()>>,
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.held = None;
        let mut turns = self.gate.turns.lock();
        if turns
            .get(&self.object)
            .is_some_and(|lock| Arc::strong_count(lock) == 1)
        {
            turns.remove(&self.object);
        }
    }
}
