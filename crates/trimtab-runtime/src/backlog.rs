//! Notices when many writes wait for a slow server or a rate limit.

use std::{cell::Cell, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// Fewer writes than this are no backlog, however far away the server is.
const MANY: usize = 8;
const SLOW: Duration = Duration::from_millis(40);
const LONGEST_DELAY: Duration = Duration::from_millis(25);

thread_local! {
    /// How long this thread may sleep when it has nothing to do, going by its latest write.
    static BATCHING_DELAY: Cell<Option<Duration>> = const { Cell::new(None) };
}

#[derive(Debug, Clone, Copy, Default)]
struct Load {
    /// Those that have been asked for and have not ended.
    writes: usize,
    /// A moving average of how long one takes.
    typical: Duration,
    /// Whether other clusters have work on the same thread, which a sleep would delay.
    shares_thread: bool,
}

impl Load {
    fn end_write(&mut self, took: Duration) {
        self.writes -= 1;
        self.typical = (self.typical * 31 + took) / 32;
    }

    fn is_high(self) -> bool {
        self.writes >= MANY && self.typical >= SLOW
    }

    fn batching_delay(self) -> Option<Duration> {
        let may_sleep = self.is_high() && !self.shares_thread;
        may_sleep.then(|| LONGEST_DELAY.min(self.typical / 8))
    }
}

/// The writes of one manager that have been asked for and have not ended.
#[derive(Default)]
pub(crate) struct Backlog(Mutex<Load>);

impl Backlog {
    /// Counts a write for as long as the result lives.
    pub fn begin_write(&self) -> CountedWrite<'_> {
        self.change(|load| load.writes += 1);
        CountedWrite {
            backlog: self,
            began: Instant::now(),
        }
    }

    /// Keeps this backlog from ever making the thread sleep.
    pub fn share_thread(&self) {
        self.0.lock().shares_thread = true;
    }

    pub fn is_high(&self) -> bool {
        self.0.lock().is_high()
    }

    fn change(&self, change: impl FnOnce(&mut Load)) {
        let mut load = self.0.lock();
        change(&mut load);
        BATCHING_DELAY.set(load.batching_delay());
    }
}

pub(crate) struct CountedWrite<'a> {
    backlog: &'a Backlog,
    began: Instant,
}

impl Drop for CountedWrite<'_> {
    fn drop(&mut self) {
        self.backlog
            .change(|load| load.end_write(self.began.elapsed()));
    }
}

/// A Tokio runtime that spends the least CPU: it has one thread, so nothing on it may block.
///
/// Waking with cold CPU caches costs more than handling an event. So while many writes wait for a
/// slow server, the thread sleeps for an eighth of a write's time, 25 ms at most, and takes
/// together what has arrived meanwhile. Otherwise, and in a manager with member clusters, it
/// reacts at once.
pub fn frugal_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let batching_delay = || {
        if let Some(batching_delay) = BATCHING_DELAY.get() {
            std::thread::sleep(batching_delay);
        }
    };
    tokio::runtime::Builder::new_current_thread()
        .on_thread_park(batching_delay)
        .enable_all()
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_slow_writes_are_a_high_load() {
        for (writes, millis, batching_delay) in [
            (0, 900, None),
            (7, 900, None),
            (500, 10, None),
            (8, 80, Some(10)),
            (8, 900, Some(25)),
        ] {
            let load = Load {
                writes,
                typical: Duration::from_millis(millis),
                shares_thread: false,
            };
            let shared = Load {
                shares_thread: true,
                ..load
            };
            assert_eq!(shared.batching_delay(), None);
            assert_eq!(
                (load.batching_delay(), load.is_high()),
                (
                    batching_delay.map(Duration::from_millis),
                    batching_delay.is_some()
                ),
                "{load:?}"
            );
        }
    }

    #[test]
    fn a_high_load_takes_several_slow_writes_and_ends_with_quick_ones() {
        let mut load = Load {
            writes: 1000,
            ..Load::default()
        };
        for (count, millis, is_high) in [(1, 500, false), (10, 500, true), (100, 5, false)] {
            for _ in 0..count {
                load.end_write(Duration::from_millis(millis));
            }
            assert_eq!(load.is_high(), is_high, "{load:?}");
        }
    }
}
