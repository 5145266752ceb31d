use std::collections::VecDeque;

/// How soon a key should be reconciled.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Start-up and resync work, when nothing is known to have changed.
    Low,
    /// A real change, a timer or a retry.
    #[default]
    Normal,
    /// Ahead of everything else.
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
}

/// One turn in this many goes to the lowest priority, so that a busy cluster cannot starve start-up
/// work.
const FAIR_TURN: usize = 16;

/// By priority, and first in, first out within each.
pub(crate) struct ByPriority<K> {
    lanes: [VecDeque<K>; 3],
    turns: usize,
}

impl<K> Default for ByPriority<K> {
    fn default() -> Self {
        Self {
            lanes: Default::default(),
            turns: 0,
        }
    }
}

impl<K: Send + 'static> Order<K> for ByPriority<K> {
    fn push(&mut self, key: K, priority: Priority) {
        self.lanes[priority as usize].push_back(key);
    }

    fn pop(&mut self) -> Option<K> {
        self.turns += 1;
        let mut lanes = self.lanes.iter_mut().filter(|lane| !lane.is_empty());
        let lane = if self.turns.is_multiple_of(FAIR_TURN) {
            lanes.next()
        } else {
            lanes.next_back()
        }?;
        let key = lane.pop_front();
        if lane.is_empty() {
            lane.shrink_to(64);
        }
        key
    }
}
