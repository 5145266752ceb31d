//! The events that wait to be sent.

use std::collections::VecDeque;

use trimtab_api::{Key, Time, collections::HashMap};

use super::{
    Notice,
    batch::{Batch, Topic},
};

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

/// An entry's serial is the number of those that were queued before it.
pub(super) struct Outbox<E> {
    queue: VecDeque<Waiting<E>>,
    first_serial: usize,
    /// The serial of each Event that is ready.
    ready: HashMap<Key, usize>,
    /// The serials of the batches, oldest first, by their topic and their need for leadership.
    batches: HashMap<(Topic, bool), Vec<usize>>,
}

impl<E> Default for Outbox<E> {
    fn default() -> Self {
        Self {
            queue: VecDeque::new(),
            first_serial: 0,
            ready: HashMap::default(),
            batches: HashMap::default(),
        }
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
        let topic = (Topic::of(&notice), needs_leadership);
        let serials = self.batches.get(&topic).map_or(&[][..], Vec::as_slice);
        for serial in serials {
            if let Waiting::Batch { batch, .. } = &mut self.queue[serial - self.first_serial] {
                if batch.holds(&notice.message) {
                    return Some(notice);
                }
                if batch.add(&notice.message, time) {
                    return None;
                }
            }
        }
        // One object's flood is left to the correlator, which limits it.
        if serials.len() >= MAX_BATCHES || self.queue.len() >= MAX_QUEUED || !admit(&notice) {
            return Some(notice);
        }
        let serial = self.next_serial();
        self.batches.entry(topic).or_default().push(serial);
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
            self.ready.insert(queued.key.clone(), self.next_serial());
            self.queue.push_back(Waiting::Ready(queued));
        }
    }

    /// Raises the count of the same Event, if that still waits. Otherwise gives `queued` back.
    pub fn replace(&mut self, queued: Queued<E>) -> Option<Queued<E>> {
        if let Some(serial) = self.ready.get(&queued.key)
            && let Waiting::Ready(earlier) = &mut self.queue[serial - self.first_serial]
        {
            earlier.event = queued.event;
            return None;
        }
        Some(queued)
    }

    pub fn pop(&mut self) -> Option<Waiting<E>> {
        let Some(next) = self.queue.pop_front() else {
            // This frees what a burst has taken.
            *self = Self::default();
            return None;
        };
        self.first_serial += 1;
        match &next {
            Waiting::Ready(queued) => _ = self.ready.remove(&queued.key),
            Waiting::Batch {
                batch,
                needs_leadership,
            } => self.forget_oldest_batch((Topic::of(&batch.notice), *needs_leadership)),
        }
        Some(next)
    }

    fn forget_oldest_batch(&mut self, topic: (Topic, bool)) {
        if let Some(mut serials) = self.batches.remove(&topic)
            && serials.len() > 1
        {
            serials.remove(0);
            self.batches.insert(topic, serials);
        }
    }

    fn next_serial(&self) -> usize {
        self.first_serial + self.queue.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::Subject;

    fn push(outbox: &mut Outbox<String>, name: usize, text: &str) {
        outbox.push(Queued {
            key: Key::new("default", name.to_string()),
            event: text.into(),
            needs_leadership: true,
        });
    }

    /// Two such messages fill a batch.
    fn join(outbox: &mut Outbox<String>, letter: &str) {
        let notice = Notice::normal(Subject::default(), "Made", letter.repeat(400));
        assert_eq!(outbox.batch(notice, Time::default(), true, |_| true), None);
    }

    /// The text of an event, or the letters of a batch.
    fn pop(outbox: &mut Outbox<String>) -> Option<String> {
        Some(match outbox.pop()? {
            Waiting::Ready(queued) => queued.event,
            Waiting::Batch { batch, .. } => {
                let messages = batch.notice.message.split("; ");
                messages.map(|message| &message[..1]).collect()
            }
        })
    }

    #[test]
    fn a_repeat_finds_its_event_while_that_waits_and_no_longer() {
        let mut outbox = Outbox::default();
        for name in 0..3 {
            push(&mut outbox, name, "first");
        }
        pop(&mut outbox);

        push(&mut outbox, 0, "anew");
        push(&mut outbox, 1, "raised");

        let rest: Vec<_> = std::iter::from_fn(|| pop(&mut outbox)).collect();
        assert_eq!(rest, ["raised", "first", "anew"]);
    }

    #[test]
    fn a_notice_finds_the_batches_that_still_wait() {
        let mut outbox = Outbox::default();
        for name in 0..BATCH_FROM {
            push(&mut outbox, name, "");
        }
        for letter in ["a", "b", "c"] {
            join(&mut outbox, letter);
        }
        for name in 0..BATCH_FROM {
            pop(&mut outbox);
            push(&mut outbox, name, "");
        }
        assert_eq!(pop(&mut outbox).unwrap(), "ab");

        for letter in ["d", "e"] {
            join(&mut outbox, letter);
        }

        let rest = std::iter::from_fn(|| pop(&mut outbox));
        let batches: Vec<_> = rest.filter(|text| !text.is_empty()).collect();
        assert_eq!(batches, ["cd", "e"]);
    }
}
