//! Creates whose outcome is not known yet. Each holds its name and its slot.

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{Key, Str, Uid, collections::HashMap};

use crate::transport::call::WRITE_TIMEOUT;

/// Makes a [`Reservation::holder`], which most reconciles never need.
pub(crate) type Holder<'a> = &'a (dyn Fn() -> Str + Sync);

/// On whose behalf an object is being created.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Reservation {
    /// The controller and the key that it was reconciling.
    pub holder: Str,
    pub owner: Uid,
    /// Which of the owner's objects this is, where they are not interchangeable.
    pub slot: Str,
}

struct PendingCreate {
    reservation: Reservation,
    in_flight: bool,
    /// Until when an earlier attempt may still take effect.
    may_land_until: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct PendingCreates(Mutex<HashMap<Key, PendingCreate>>);

impl PendingCreates {
    pub fn begin_attempt(&self, key: &Key, reservation: &Reservation) {
        let mut entries = self.0.lock();
        let entry = entries.entry(key.clone()).or_insert_with(|| PendingCreate {
            reservation: reservation.clone(),
            in_flight: false,
            may_land_until: None,
        });
        entry.in_flight = true;
    }

    /// An attempt ended. Returns until when the create may still land, if it may.
    pub fn end_attempt(&self, key: &Key, outcome_known: bool, exists: bool) -> Option<Instant> {
        let mut entries = self.0.lock();
        let entry = entries.get_mut(key)?;
        entry.in_flight = false;
        if !outcome_known {
            entry.may_land_until = Some(Instant::now() + WRITE_TIMEOUT);
        }
        // The refusal of a retry says nothing about the attempt before it.
        if exists || entry.may_land_until.is_none() {
            entries.remove(key);
            return None;
        }
        entry.may_land_until
    }

    pub fn seen(&self, key: impl FnOnce() -> Key) {
        let mut entries = self.0.lock();
        if !entries.is_empty() {
            entries.remove(&key());
        }
    }

    /// A consistent read that began at `time` missed the object. Returns when to look again, if
    /// need be.
    pub fn missed(&self, key: &Key, time: Instant) -> Option<Instant> {
        let mut entries = self.0.lock();
        let entry = entries.get(key)?;
        let until = if entry.in_flight {
            Instant::now() + WRITE_TIMEOUT
        } else {
            entry.may_land_until?
        };
        if until > time {
            return Some(until);
        }
        entries.remove(key);
        None
    }

    pub fn count(&self, owner: &Uid) -> usize {
        self.0
            .lock()
            .values()
            .filter(|entry| entry.reservation.owner == *owner)
            .count()
    }

    pub fn reserved_by(&self, holder: Holder<'_>) -> Vec<(Key, Reservation)> {
        if self.0.lock().is_empty() {
            return Vec::new();
        }
        let holder = holder();
        let entries = self.0.lock();
        let held = entries
            .iter()
            .filter(|(_, entry)| entry.reservation.holder == holder);
        held.map(|(key, entry)| (key.clone(), entry.reservation.clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_create_of_unknown_outcome_holds_its_slot_until_a_read_after_its_timeout_misses_it() {
        let pending_creates = PendingCreates::default();
        let key = Key::new("a", "b");
        let reservation = Reservation {
            holder: "h".into(),
            owner: "o".into(),
            slot: Str::default(),
        };
        pending_creates.begin_attempt(&key, &reservation);
        let until = pending_creates.end_attempt(&key, false, false).unwrap();
        pending_creates.begin_attempt(&key, &reservation);
        assert_eq!(
            pending_creates.end_attempt(&key, true, false),
            Some(until),
            "a refused retry settles nothing"
        );
        assert_eq!(pending_creates.missed(&key, Instant::now()), Some(until));
        assert_eq!(
            pending_creates.reserved_by(&|| reservation.holder.clone()),
            [(key.clone(), reservation.clone())]
        );
        assert_eq!(pending_creates.missed(&key, until), None);
        assert_eq!(pending_creates.count(&reservation.owner), 0);
    }
}
