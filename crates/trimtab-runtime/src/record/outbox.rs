//! The events that wait to be sent.

use std::collections::VecDeque;

use trimtab_api::{Key, Time};

use super::{Notice, batch::Batch};

const MAX_QUEUED: usize = 2000;
/// From this many waiting events on, the server counts as not keeping up.
const BATCH_FROM: usize = 16;
/// How many batches may wait for one object and reason.
const MAX_BATCHES: usize = 2;

pub(super) struct Queued<E> {
    pub key: Key,
    pub event: E,
    pub needs_leadership: bool,
}

pub(super) enum Waiting<E> {
    Ready(Queued<E>),
    /// It becomes an Event when its turn comes.
    Batch {
        batch: Batch,
        needs_leadership: bool,
    },
}

pub(super) struct Outbox<E> {
    queue: VecDeque<Waiting<E>>,
}

impl<E> Default for Outbox<E> {
    fn default() -> Self {
        let queue = VecDeque::new();
        Self { queue }
    }
}

impl<E> Outbox<E> {
    /// Has the notice wait in a batch if the queue is long. Otherwise gives it back.
    ///
    /// `admit` is asked before a batch is begun. If it were asked at the batch's turn, later
    /// notices could have used up the object's budget.
    pub fn batch(
        &mut self,
        notice: Notice,
        time: Time,
        needs_leadership: bool,
        admit: impl FnOnce(&Notice) -> bool,
    ) -> Option<Notice> {
        if self.queue.len() < BATCH_FROM || !Batch::may_hold(&notice) {
            return Some(notice);
        }
        let batches = self.queue.iter_mut().filter_map(|waiting| match waiting {
            Waiting::Batch {
                batch,
                needs_leadership: same,
            } if *same == needs_leadership && batch.is_for(&notice) => Some(batch),
            _ => None,
        });
        let mut full = 0;
        for batch in batches {
            if batch.holds(&notice.message) {
                return Some(notice);
            }
            if batch.add(&notice.message, time) {
                return None;
            }
            full += 1;
        }
        // One object's flood is left to the correlator, which limits it.
        if full >= MAX_BATCHES || self.queue.len() >= MAX_QUEUED || !admit(&notice) {
            return Some(notice);
        }
        self.queue.push_back(Waiting::Batch {
            batch: Batch::new(notice, time),
            needs_leadership,
        });
        None
    }

    pub fn push(&mut self, queued: Queued<E>) {
        if let Some(queued) = self.replace(queued)
            && self.queue.len() < MAX_QUEUED
        {
            self.queue.push_back(Waiting::Ready(queued));
        }
    }

    /// Raises the count of the same Event, if that still waits. Otherwise gives `queued` back.
    pub fn replace(&mut self, queued: Queued<E>) -> Option<Queued<E>> {
        for waiting in self.queue.iter_mut().rev() {
            if let Waiting::Ready(earlier) = waiting
                && earlier.key == queued.key
            {
                earlier.event = queued.event;
                return None;
            }
        }
        Some(queued)
    }

    pub fn pop(&mut self) -> Option<Waiting<E>> {
        let next = self.queue.pop_front();
        if next.is_none() {
            self.queue.shrink_to_fit();
        }
        next
    }
}
