//! Sets of completion indexes, which a Job's status spells as `0-2,4,5`.

use std::{fmt, ops::RangeInclusive};

use trimtab_api::Str;

/// Sorted ranges with gaps between them. An Indexed Job may have a million indexes, but has few
/// ranges.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Indexes(Vec<RangeInclusive<i32>>);

impl Indexes {
    /// The indexes below `completions`. A part that cannot be read is skipped.
    pub fn parse(text: &str, completions: i32) -> Self {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let first: i32 = first.parse().ok()?;
            let last: i32 = last.parse().ok()?;
            Some(first..=last.min(completions.saturating_sub(1)))
        };
        Self::merged(text.split(',').filter_map(range).collect())
    }

    pub fn with(self, more: impl IntoIterator<Item = i32>) -> Self {
        let mut ranges = self.0;
        let before = ranges.len();
        ranges.extend(more.into_iter().map(|index| index..=index));
        if ranges.len() == before {
            return Self(ranges);
        }
        Self::merged(ranges)
    }

    pub fn insert(&mut self, index: i32) {
        // The ranges that hold it or border on it.
        let from = self
            .0
            .partition_point(|range| *range.end() < index.saturating_sub(1));
        let to = self
            .0
            .partition_point(|range| *range.start() <= index.saturating_add(1));
        let joined = self.0[from..to]
            .iter()
            .fold(index..=index, |joined, range| {
                *joined.start().min(range.start())..=*joined.end().max(range.end())
            });
        self.0.splice(from..to, [joined]);
    }

    pub fn remove(&mut self, index: i32) {
        let position = self.0.partition_point(|range| *range.end() < index);
        let Some(range) = self.0.get(position).filter(|range| range.contains(&index)) else {
            return;
        };
        let below = (*range.start() < index).then(|| *range.start()..=index - 1);
        let above = (index < *range.end()).then(|| index + 1..=*range.end());
        self.0
            .splice(position..=position, below.into_iter().chain(above));
    }

    fn merged(mut ranges: Vec<RangeInclusive<i32>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        // The stable sort merges runs that are sorted already in linear time.
        ranges.sort_by_key(|range| *range.start());
        ranges.dedup_by(|next, kept| {
            let touches = *next.start() - 1 <= *kept.end();
            if touches {
                *kept = *kept.start()..=*kept.end().max(next.end());
            }
            touches
        });
        Self(ranges)
    }

    fn range_of(&self, index: i32) -> Option<&RangeInclusive<i32>> {
        let position = self.0.partition_point(|range| *range.end() < index);
        self.0.get(position).filter(|range| range.contains(&index))
    }

    pub fn contains(&self, index: i32) -> bool {
        self.range_of(index).is_some()
    }

    pub fn count(&self) -> i32 {
        self.0
            .iter()
            .map(|range| range.end() - range.start() + 1)
            .sum()
    }

    /// How many indexes are in both.
    pub fn overlap(&self, other: &Self) -> i32 {
        self.count() - self.union(other).count() + other.count()
    }

    pub fn union(&self, other: &Self) -> Self {
        Self::merged([&self.0[..], &other.0[..]].concat())
    }

    /// The indexes below `completions` that are not in the set, in order.
    pub fn missing(&self, completions: i32) -> impl Iterator<Item = i32> {
        let first_missing_from = |index: i32| match self.range_of(index) {
            Some(range) => range.end() + 1,
            None => index,
        };
        let next = move |index: &i32| index.checked_add(1).map(first_missing_from);
        std::iter::successors(Some(first_missing_from(0)), next)
            .take_while(move |index| *index < completions)
    }
}

impl fmt::Display for Indexes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, range) in self.0.iter().enumerate() {
            let separator = if at == 0 { "" } else { "," };
            write!(f, "{separator}{}", range.start())?;
            match range.end() - range.start() {
                0 => {}
                1 => write!(f, ",{}", range.end())?,
                _ => write!(f, "-{}", range.end())?,
            }
        }
        Ok(())
    }
}

/// A field of the status that holds indexes. Pods that end out of order make its text long, and
/// most plans find it as the last one did. So the last text read and the last one spelt are kept.
#[derive(Debug, Default, PartialEq)]
pub struct IndexField {
    /// The text and the Job's completions, and the indexes that they give.
    read: ((Str, i32), Indexes),
    spelt: (Indexes, Str),
}

impl IndexField {
    /// As [`Indexes::parse`].
    pub fn read(&mut self, text: &Str, completions: i32) -> &Indexes {
        let (source, indexes) = &mut self.read;
        if source.0 != *text || source.1 != completions {
            *source = (text.clone(), completions);
            *indexes = Indexes::parse(text, completions);
        }
        indexes
    }

    pub fn spell(&mut self, indexes: &Indexes) -> Str {
        let (source, text) = &mut self.spelt;
        if source != indexes {
            source.clone_from(indexes);
            *text = indexes.to_string().into();
        }
        text.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_is_read_leniently_and_written_as_upstream_does() {
        for (text, spelt) in [
            ("", ""),
            ("0,1,2,4-5", "0-2,4,5"),
            ("7-99,3", "3,7-9"),
            ("x,-1,5-2,1-,8,12", "8"),
        ] {
            assert_eq!(Indexes::parse(text, 10).to_string(), spelt);
        }
        assert_eq!(
            Indexes::parse("0-2147483647", i32::MAX)
                .missing(i32::MAX)
                .next(),
            None
        );
    }

    proptest! {
        #[test]
        fn it_behaves_as_a_set(
            a in prop::collection::vec(0..20, 0..30),
            b in prop::collection::vec(0..20, 0..30),
        ) {
            let set = BTreeSet::from_iter(a.clone());
            let other = BTreeSet::from_iter(b.clone());
            let indexes = Indexes::default().with(a);
            prop_assert_eq!(&Indexes::parse(&indexes.to_string(), 20), &indexes);
            prop_assert!(indexes.missing(20).eq((0..20).filter(|index| !set.contains(index))));
            let mut edited = indexes.clone();
            b.iter().for_each(|index| edited.insert(*index));
            prop_assert_eq!(&edited, &indexes.clone().with(b.clone()));
            b.iter().for_each(|index| edited.remove(*index));
            prop_assert_eq!(edited, Indexes::default().with(&set - &other));
            let overlap = indexes.overlap(&Indexes::default().with(b));
            prop_assert_eq!(overlap as usize, set.intersection(&other).count());
        }
    }
}
