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

impl<K: PartialEq + Send + 'static> Order<K> for ByPriority<K> {
    fn push(&mut self, key: K, priority: Priority) {
        if priority == Priority::High {
            // Surplus copies would pile up ahead of the normal keys while urgent ones keep coming.
            self.lanes[Priority::Normal as usize].retain(|waiting| *waiting != key);
        }
        self.lanes[priority as usize].push_back(key);
    }

    fn pop_urgent(&mut self) -> Option<K> {
        self.lanes[Priority::High as usize].pop_front()
    }

    fn pop(&mut self) -> Option<K> {
        self.turns += 1;
        let [low, normal, high] = &mut self.lanes;
        let lanes = if self.turns.is_multiple_of(FAIR_TURN) {
            [low, normal, high]
        } else if self.turns.is_multiple_of(NORMAL_TURN) {
            [normal, high, low]
        } else {
            [high, normal, low]
        };
        let lane = lanes.into_iter().find(|lane| !lane.is_empty())?;
        let key = lane.pop_front();
        if lane.is_empty() {
            lane.shrink_to(64);
        }
        key
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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
