//! Starts a controller's sources.

use std::{any::Any, convert::Infallible, time::Duration};

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::{Feed, workers::Controller};
use crate::{
    cache::event::Existing,
    queue::{Priority, Queue, QueueKey},
};

/// After a start that took longer than this, the thread's other tasks are given a pause.
const LONG_START: Duration = Duration::from_millis(5);

impl<K: QueueKey> Controller<K> {
    /// Feeds the queue until it is dropped.
    pub(super) async fn run_sources(&self, queue: &Queue<K>) -> Infallible {
        let early_source = self.feed_until_listed(queue).await;
        // Telling the handlers of every cached object holds the thread. If all controllers of a
        // large cluster did that in a row, the Lease would be renewed too late.
        let turn = self.client.cache().replay_turn().await;
        let began = Instant::now();
        let _sources = self.feed(queue);
        let _warnings = self.warn_of_set_aside();
        drop(early_source);
        // No source tells of one that is gone by now, and its planner has to forget it.
        for key in self.take_early_keys() {
            queue.add_with(key, Priority::Low);
        }
        let took = began.elapsed();
        if took > LONG_START {
            tokio::time::sleep(took / 8).await;
        }
        drop(turn);
        std::future::pending().await
    }

    /// Starts the sources. They stop when the result is dropped.
    pub(super) fn feed(&self, queue: &Queue<K>) -> Vec<Box<dyn Any + Send>> {
        let existing = |feed: &Feed<K>| match feed {
            Feed::Informer(informer, _) if self.settings.changes_only.contains(informer) => {
                Existing::Skip
            }
            Feed::Informer(..) | Feed::Task(_) => Existing::Replay,
        };
        let start = |feed: &Feed<K>| -> Box<dyn Any + Send> {
            let filters = self.settings.filters.clone();
            match feed {
                Feed::Informer(_, start) => Box::new(start(queue.clone(), filters, existing(feed))),
                Feed::Task(start) => {
                    let source = start(queue.clone(), filters);
                    let name = format!("a source of {}", self.settings.name.as_str());
                    let task = self.client.cache().supervisor().spawn(name, source);
                    Box::new(AbortOnDropHandle::new(task))
                }
            }
        };
        // These go first, or they would miss a change that follows a key's first reconcile.
        let mut feeds: Vec<_> = self.settings.feeds.iter().collect();
        feeds.sort_by_key(|feed| existing(feed) == Existing::Replay);
        feeds.into_iter().map(start).collect()
    }
}
