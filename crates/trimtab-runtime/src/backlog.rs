//! The writes that are under way: whether they pile up, and whether any is urgent.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::observable::Observable;

/// Fewer writes than this are no backlog, however far away the server is.
const MANY: usize = 8;
const SLOW: Duration = Duration::from_millis(40);
/// The longest that a write makes way for urgent ones.
const LONGEST_DELAY: Duration = Duration::from_millis(50);
/// The longest that a plan waits for urgent writes before it causes more of them.
const LONGEST_BACKPRESSURE: Duration = Duration::from_millis(250);

#[derive(Debug, Clone, Copy, Default)]
struct Load {
    /// Those that have been asked for and have not ended.
    writes: usize,
    /// A moving average of how long one takes.
    typical: Duration,
}

impl Load {
    fn end_write(&mut self, took: Duration) {
        self.writes -= 1;
        self.typical = (self.typical * 31 + took) / 32;
    }

    fn is_high(self) -> bool {
        self.writes >= MANY && self.typical >= SLOW
    }
}

/// The writes of one manager that have been asked for and have not ended.
#[derive(Default)]
pub(crate) struct Backlog {
    load: Mutex<Load>,
    urgent: Observable<usize>,
}

impl Backlog {
    /// Counts a write for as long as the result lives.
    pub fn begin_write(&self) -> CountedWrite<'_> {
        self.load.lock().writes += 1;
        CountedWrite {
            backlog: self,
            began: Instant::now(),
        }
    }

    pub fn is_high(&self) -> bool {
        self.load.lock().is_high()
    }

    /// Has others [make way](Self::make_way) for as long as the result lives.
    pub fn begin_urgent(&self) -> UrgentWrite<'_> {
        self.urgent.update(|count| *count += 1);
        UrgentWrite(self)
    }

    /// Waits a moment for the urgent writes to end, so that they have the server to themselves.
    pub async fn make_way(&self) {
        // The event that led to this write may have woken a controller that has not planned yet.
        tokio::task::yield_now().await;
        self.wait_for_urgent(LONGEST_DELAY).await;
    }

    /// If many writes are under way and some are urgent, waits a moment for those to end. Says
    /// whether it has waited.
    pub async fn apply_backpressure(&self) -> bool {
        let is_congested = self.load.lock().writes >= MANY && *self.urgent.read() > 0;
        if is_congested {
            self.wait_for_urgent(LONGEST_BACKPRESSURE).await;
        }
        is_congested
    }

    async fn wait_for_urgent(&self, limit: Duration) {
        let ended = self.urgent.wait_until(|count| *count == 0);
        let _ = tokio::time::timeout(limit, ended).await;
    }
}

pub(crate) struct CountedWrite<'a> {
    backlog: &'a Backlog,
    began: Instant,
}

impl Drop for CountedWrite<'_> {
    fn drop(&mut self) {
        self.backlog.load.lock().end_write(self.began.elapsed());
    }
}

pub(crate) struct UrgentWrite<'a>(&'a Backlog);

impl Drop for UrgentWrite<'_> {
    fn drop(&mut self) {
        self.0.urgent.update(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_slow_writes_are_a_high_load() {
        for (writes, millis, is_high) in [
            (0, 900, false),
            (7, 900, false),
            (500, 10, false),
            (8, 80, true),
        ] {
            let typical = Duration::from_millis(millis);
            let load = Load { writes, typical };
            assert_eq!(load.is_high(), is_high, "{load:?}");
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_write_makes_way_until_the_urgent_one_ends_but_not_for_long() {
        for (takes, waits) in [(0, 0), (10, 10), (900, 50)] {
            let backlog = Backlog::default();
            let began = Instant::now();
            let status = async {
                backlog.make_way().await;
                began.elapsed()
            };
            // It is planned a moment after the other.
            let urgent = async {
                let _urgent = backlog.begin_urgent();
                tokio::time::sleep(Duration::from_millis(takes)).await;
            };
            let (waited, ()) = tokio::join!(biased; status, urgent);
            assert_eq!(waited, Duration::from_millis(waits));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn backpressure_needs_many_writes_and_an_urgent_one_and_is_brief() {
        for (writes, urgent_takes, waits) in [
            (7, Some(900), 0),
            (8, None, 0),
            (8, Some(30), 30),
            (8, Some(900), 250),
        ] {
            let backlog = Backlog::default();
            let _writes: Vec<_> = (0..writes).map(|_| backlog.begin_write()).collect();
            let urgent = async {
                if let Some(millis) = urgent_takes {
                    let _urgent = backlog.begin_urgent();
                    tokio::time::sleep(Duration::from_millis(millis)).await;
                }
            };
            let began = Instant::now();
            let plan = async { (backlog.apply_backpressure().await, began.elapsed()) };
            let ((), waited) = tokio::join!(biased; urgent, plan);
            assert_eq!(waited, (waits > 0, Duration::from_millis(waits)));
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
