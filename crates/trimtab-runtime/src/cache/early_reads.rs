//! Bounds the reads of single namespaces that a shard makes before its first list has ended.
//!
//! They compete with that list for the server. So however many workloads have changed, together
//! they fetch about as much as one large page of it.

use tokio::time::Instant;
use trimtab_api::{Str, collections::HashMap};

/// A namespace with more objects of one kind waits for the list.
pub(super) const LARGEST_NAMESPACE: usize = 500;
const MAX_OBJECTS: usize = 2000;
const MAX_READS: usize = 40;
/// Keeps one busy namespace from using up the others' reads.
const MAX_READS_OF_A_NAMESPACE: usize = 5;

#[derive(Default)]
pub(crate) struct EarlyReads {
    namespaces: HashMap<Str, Reads>,
    objects: usize,
}

#[derive(Default)]
struct Reads {
    count: usize,
    /// When the last one began, if it succeeded.
    last: Option<Instant>,
}

impl EarlyReads {
    /// When the last read of this namespace began, if it succeeded.
    pub fn last(&self, namespace: &Str) -> Option<Instant> {
        self.namespaces.get(namespace)?.last
    }

    /// Counts a read, if another is allowed. A namespace whose read has failed gets no other.
    pub fn begin(&mut self, namespace: &Str) -> bool {
        let total: usize = self.namespaces.values().map(|reads| reads.count).sum();
        let is_done =
            |reads: &Reads| reads.last.is_none() || reads.count >= MAX_READS_OF_A_NAMESPACE;
        if total >= MAX_READS
            || self.objects >= MAX_OBJECTS
            || self.namespaces.get(namespace).is_some_and(is_done)
        {
            return false;
        }
        let reads = self.namespaces.entry(namespace.clone()).or_default();
        reads.count += 1;
        reads.last = None;
        true
    }

    /// Counts what a read has fetched, whether or not that was of use.
    pub fn fetched(&mut self, objects: usize) {
        self.objects += objects;
    }

    pub fn succeeded(&mut self, namespace: &Str, began: Instant) {
        self.namespaces.entry(namespace.clone()).or_default().last = Some(began);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_end_at_the_first_limit() {
        for (namespaces, objects, succeeds, expected) in [
            (100, 1, true, MAX_READS),
            (100, LARGEST_NAMESPACE, false, 4),
            (1, 1, true, MAX_READS_OF_A_NAMESPACE),
            (1, 0, false, 1),
        ] {
            let mut reads = EarlyReads::default();
            let mut made = 0;
            for attempt in 0..100 {
                let namespace = Str::new(&(attempt % namespaces).to_string());
                if reads.begin(&namespace) {
                    made += 1;
                    reads.fetched(objects);
                    if succeeds {
                        reads.succeeded(&namespace, Instant::now());
                    }
                }
            }
            assert_eq!(made, expected, "{namespaces} namespaces of {objects}");
        }
    }
}
