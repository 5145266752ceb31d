//! Walks several sets of ordinals as one.

use std::{
    collections::BTreeSet,
    ops::{Bound, RangeBounds},
};

/// The ordinals within a range that are in any of some sets, in order and each once. A step costs
/// one look-up in each set, however large they are.
pub(super) struct Union<'a> {
    sets: Vec<&'a BTreeSet<i32>>,
    low: Bound<i32>,
    high: Bound<i32>,
}

impl<'a> Union<'a> {
    /// The range may end before it starts.
    pub fn new(
        sets: impl IntoIterator<Item = &'a BTreeSet<i32>>,
        range: impl RangeBounds<i32>,
    ) -> Self {
        Self {
            sets: sets.into_iter().collect(),
            low: range.start_bound().cloned(),
            high: range.end_bound().cloned(),
        }
    }

    fn is_in_range(&self, ordinal: i32) -> bool {
        (self.low, self.high).contains(&ordinal)
    }
}

impl Iterator for Union<'_> {
    type Item = i32;

    fn next(&mut self) -> Option<i32> {
        let above = (self.low, Bound::Unbounded);
        let firsts = self.sets.iter().filter_map(|set| set.range(above).next());
        let lowest = firsts.copied().min().filter(|it| self.is_in_range(*it))?;
        self.low = Bound::Excluded(lowest);
        Some(lowest)
    }
}

impl DoubleEndedIterator for Union<'_> {
    fn next_back(&mut self) -> Option<i32> {
        let below = (Bound::Unbounded, self.high);
        let sets = self.sets.iter();
        let lasts = sets.filter_map(|set| set.range(below).next_back());
        let highest = lasts.copied().max().filter(|it| self.is_in_range(*it))?;
        self.high = Bound::Excluded(highest);
        Some(highest)
    }
}
