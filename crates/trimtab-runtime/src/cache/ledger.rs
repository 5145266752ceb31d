//! Creates whose outcome is not known yet. Each holds its name and its slot.

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{Key, Str, Uid, collections::HashMap};

use crate::client::call::WRITE_TIMEOUT;

/// On whose behalf an object is being created.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Claim {
    /// The controller and the key that it was reconciling.
    pub holder: Str,
    pub owner: Uid,
    /// Which of the owner's objects this is, where they are not interchangeable.
    pub slot: Str,
}

struct Entry {
    claim: Claim,
    in_flight: bool,
    /// Until when an earlier attempt may still take effect.
    doubt: Option<Instant>,
}

#[derive(Default)]
pub(crate) struct Ledger(Mutex<HashMap<Key, Entry>>);

impl Ledger {
    pub fn hold(&self, key: &Key, claim: &Claim) {
        let mut entries = self.0.lock();
        entries
            .entry(key.clone())
            .or_insert_with(|| Entry {
                claim: claim.clone(),
                in_flight: true,
                doubt: None,
            })
            .in_flight = true;
    }

    /// An attempt ended. Returns until when the create stays in doubt, if it does.
    pub fn end_attempt(&self, key: &Key, outcome_known: bool, exists: bool) -> Option<Instant> {
        let mut entries = self.0.lock();
        let entry = entries.get_mut(key)?;
        entry.in_flight = false;
        if !outcome_known {
            entry.doubt = Some(Instant::now() + WRITE_TIMEOUT);
        }
        // The refusal of a retry says nothing about the attempt before it.
        let doubt = entry.doubt.filter(|_| !exists);
        if doubt.is_none() {
            entries.remove(key);
        }
        doubt
    }

    pub fn seen(&self, key: impl FnOnce() -> Key) {
        let mut entries = self.0.lock();
        if !entries.is_empty() {
            entries.remove(&key());
        }
    }

    /// A consistent read that began at `time` missed the object. Returns when to look again, if need be.
    pub fn missed(&self, key: &Key, time: Instant) -> Option<Instant> {
        let mut entries = self.0.lock();
        let entry = entries.get(key)?;
        let until = if entry.in_flight {
            Instant::now() + WRITE_TIMEOUT
        } else {
            entry.doubt?
        };
        if until <= time {
            entries.remove(key);
        }
        (until > time).then_some(until)
    }

    pub fn count(&self, owner: &Uid) -> usize {
        self.0
            .lock()
            .values()
            .filter(|entry| entry.claim.owner == *owner)
            .count()
    }

    pub fn held_by(&self, holder: &Str) -> Vec<(Key, Claim)> {
        let entries = self.0.lock();
        let held = entries
            .iter()
            .filter(|(_, entry)| entry.claim.holder == *holder);
        held.map(|(key, entry)| (key.clone(), entry.claim.clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_create_of_unknown_outcome_holds_its_slot_until_a_read_after_its_timeout_misses_it() {
        let ledger = Ledger::default();
        let key = Key::new("a", "b");
        let claim = Claim {
            holder: "h".into(),
            owner: "o".into(),
            slot: Str::default(),
        };
        ledger.hold(&key, &claim);
        let until = ledger.end_attempt(&key, false, false).unwrap();
        ledger.hold(&key, &claim);
        assert_eq!(
            ledger.end_attempt(&key, true, false),
            Some(until),
            "a refused retry settles nothing"
        );
        assert_eq!(ledger.missed(&key, Instant::now()), Some(until));
        assert_eq!(
            ledger.held_by(&claim.holder),
            [(key.clone(), claim.clone())]
        );
        assert_eq!(ledger.missed(&key, until), None);
        assert_eq!(ledger.count(&claim.owner), 0);
    }
}
