use std::{
    collections::{BTreeMap, VecDeque, hash_map::Entry},
    hash::Hash,
};

use trimtab_api::collections::HashMap;

/// How soon a key should be reconciled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Start-up and resync work, when nothing is known to have changed.
    Low,
    /// A real change, a timer or a retry.
    #[default]
    Normal,
    /// Ahead of the others, which still get a share of the turns.
    High,
}

/// The order in which waiting keys are handed out. The queue itself still de-duplicates and delays
/// them.
pub trait Order<K>: Send + 'static {
    /// A key starts to wait. It is pushed again if its priority rises; the surplus copy is skipped
    /// when popped.
    fn push(&mut self, key: K, priority: Priority);

    /// The next key.
    fn pop(&mut self) -> Option<K>;

    /// The next key of high priority, for a built-in controller's spare workers.
    #[doc(hidden)]
    fn pop_urgent(&mut self) -> Option<K> {
        None
    }
}

/// One turn in this many goes to the lowest priority, so that a busy cluster cannot starve start-up
/// work.
const FAIR_TURN: usize = 16;
/// One turn in this many goes to the normal priority, so that urgent keys cannot starve it.
const NORMAL_TURN: usize = 4;
/// A lane that has run empty keeps room for this many keys.
const KEPT_CAPACITY: usize = 64;

/// By priority, and first in, first out within each.
pub(crate) struct ByPriority<K> {
    low: VecDeque<K>,
    normal: IndexedLane<K>,
    high: VecDeque<K>,
    turns: usize,
}

impl<K> Default for ByPriority<K> {
    fn default() -> Self {
        Self {
            low: VecDeque::new(),
            normal: IndexedLane::default(),
            high: VecDeque::new(),
            turns: 0,
        }
    }
}

impl<K: Clone + Eq + Hash + Send + 'static> Order<K> for ByPriority<K> {
    fn push(&mut self, key: K, priority: Priority) {
        match priority {
            Priority::Low => self.low.push_back(key),
            Priority::Normal => self.normal.push(key),
            Priority::High => {
                // Surplus copies would pile up ahead of the normal keys while urgent ones keep
                // coming.
                self.normal.remove(&key);
                self.high.push_back(key);
            }
        }
    }

    fn pop_urgent(&mut self) -> Option<K> {
        pop_front(&mut self.high)
    }

    fn pop(&mut self) -> Option<K> {
        use Priority::{High, Low, Normal};

        self.turns += 1;
        let priorities = if self.turns.is_multiple_of(FAIR_TURN) {
            [Low, Normal, High]
        } else if self.turns.is_multiple_of(NORMAL_TURN) {
            [Normal, High, Low]
        } else {
            [High, Normal, Low]
        };
        priorities.into_iter().find_map(|priority| match priority {
            Low => pop_front(&mut self.low),
            Normal => self.normal.pop(),
            High => pop_front(&mut self.high),
        })
    }
}

fn pop_front<K>(lane: &mut VecDeque<K>) -> Option<K> {
    let key = lane.pop_front()?;
    if lane.is_empty() {
        lane.shrink_to(KEPT_CAPACITY);
    }
    Some(key)
}

/// First in, first out, and a key can be taken from the middle without a scan.
struct IndexedLane<K> {
    by_serial: BTreeMap<u64, K>,
    serials: HashMap<K, u64>,
    last_serial: u64,
}

impl<K> Default for IndexedLane<K> {
    fn default() -> Self {
        Self {
            by_serial: BTreeMap::new(),
            serials: HashMap::default(),
            last_serial: 0,
        }
    }
}

impl<K: Clone + Eq + Hash> IndexedLane<K> {
    /// A key that is there already keeps its place.
    fn push(&mut self, key: K) {
        if let Entry::Vacant(entry) = self.serials.entry(key) {
            self.last_serial += 1;
            self.by_serial.insert(self.last_serial, entry.key().clone());
            entry.insert(self.last_serial);
        }
    }

    fn remove(&mut self, key: &K) {
        if let Some(serial) = self.serials.remove(key) {
            self.by_serial.remove(&serial);
        }
    }

    fn pop(&mut self) -> Option<K> {
        let (_, key) = self.by_serial.pop_first()?;
        self.serials.remove(&key);
        if self.serials.is_empty() {
            self.serials.shrink_to(KEPT_CAPACITY);
        }
        Some(key)
    }
}

#[cfg(test)]
mod tests {
    use std::{cell::Cell, hash::Hasher};

    use super::*;

    thread_local! {
        static COMPARISONS: Cell<usize> = const { Cell::new(0) };
    }

    /// A key that counts its comparisons.
    #[derive(Clone, Debug)]
    struct Compared(usize);

    impl PartialEq for Compared {
        fn eq(&self, other: &Self) -> bool {
            COMPARISONS.set(COMPARISONS.get() + 1);
            self.0 == other.0
        }
    }

    impl Eq for Compared {}

    impl Hash for Compared {
        fn hash<H: Hasher>(&self, state: &mut H) {
            self.0.hash(state);
        }
    }

    #[test]
    fn a_raised_key_leaves_the_normal_ones_without_a_scan_and_in_their_order() {
        let mut order = ByPriority::default();
        for number in (0..1000).chain([0]) {
            order.push(Compared(number), Priority::Normal);
        }
        COMPARISONS.set(0);

        order.push(Compared(500), Priority::High);

        assert!(COMPARISONS.get() < 10);
        let taken = std::iter::from_fn(|| order.pop()).map(|key| key.0);
        assert!(taken.eq([500].into_iter().chain(0..500).chain(501..1000)));
    }

    #[test]
    fn urgent_keys_go_first_and_starve_no_other() {
        let mut order = ByPriority::default();
        for _ in 0..1000 {
            order.push("listed", Priority::Low);
        }
        let turn = |order: &mut ByPriority<&'static str>| {
            order.push("urgent", Priority::Normal);
            order.push("urgent", Priority::High);
            order.pop()
        };
        order.push("early", Priority::Normal);
        assert_eq!(turn(&mut order), Some("urgent"));
        let taken: Vec<_> = (0..100).filter_map(|_| turn(&mut order)).collect();
        assert!(taken.contains(&"early"));
        assert!(taken.contains(&"listed"));

        order.push("late", Priority::Normal);
        assert!((0..2 * NORMAL_TURN).any(|_| turn(&mut order) == Some("late")));
    }
}
