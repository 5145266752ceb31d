//! What every write of one manager has in common: leadership, dry run, the journal and a lock per
//! object.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;
use trimtab_api::{Key, Kind, Str, Time, collections::HashMap};

use crate::{
    Error, Result, backlog::Backlog, clock::BootInstant, journal::Journal,
    progress::ProgressObserver, transport::call::WRITE_TIMEOUT,
};

type ObjectMutex = Arc<tokio::sync::Mutex<()>>;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) enum Leadership {
    /// There is no election.
    #[default]
    Unneeded,
    Lacking,
    Until(BootInstant),
}

#[derive(Default)]
pub(crate) struct Gate {
    pub dry_run: bool,
    pub journal: Journal,
    pub backlog: Backlog,
    /// Only a test has one.
    pub observer: OnceLock<ProgressObserver>,
    leadership: Mutex<Leadership>,
    unsettled: Mutex<UnsettledWrites>,
    predecessor_deadline: Mutex<Option<Time>>,
    object_locks: Mutex<HashMap<(Str, Key), ObjectMutex>>,
}

#[derive(Default)]
struct UnsettledWrites {
    in_flight: usize,
    /// Until when a write of unknown outcome may still take effect.
    may_land_until: Option<BootInstant>,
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

    /// A term begins. Unless the last one ended with all its writes finished, one of them may still
    /// land.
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
            Leadership::Until(deadline) if BootInstant::now() < deadline => Ok(()),
            _ => Err(Error::NotLeader),
        }
    }

    pub fn begin_write(&self) {
        self.unsettled.lock().in_flight += 1;
    }

    pub fn end_write(&self, outcome_known: bool) {
        if !outcome_known {
            self.unsettle();
        }
        self.unsettled.lock().in_flight -= 1;
    }

    /// Notes that something was cut short, and may still take effect.
    pub fn unsettle(&self) {
        self.unsettled.lock().may_land_until = Some(BootInstant::now() + WRITE_TIMEOUT);
    }

    /// Whether no write of ours can still take effect.
    pub fn is_settled(&self) -> bool {
        let unsettled = self.unsettled.lock();
        let may_land = unsettled
            .may_land_until
            .is_some_and(|until| BootInstant::now() < until);
        unsettled.in_flight == 0 && !may_land
    }

    /// Waits until no other write to this object is under way.
    pub async fn lock_object(&self, kind: &Kind, key: &Key) -> ObjectLock<'_> {
        let object = (Str::new(kind.plural()), key.clone());
        let mutex = self
            .object_locks
            .lock()
            .entry(object.clone())
            .or_default()
            .clone();
        // Made before the wait, so that a cancelled wait removes the map's entry too.
        let mut lock = ObjectLock {
            gate: self,
            object,
            held: None,
        };
        lock.held = Some(mutex.lock_owned().await);
        lock
    }
}

pub(crate) struct ObjectLock<'a> {
    gate: &'a Gate,
    object: (Str, Key),
    held: Option<OwnedMutexGuard<()>>,
}

impl Drop for ObjectLock<'_> {
    fn drop(&mut self) {
        self.held = None;
        let mut object_locks = self.gate.object_locks.lock();
        if object_locks
            .get(&self.object)
            .is_some_and(|lock| Arc::strong_count(lock) == 1)
        {
            object_locks.remove(&self.object);
        }
    }
}
