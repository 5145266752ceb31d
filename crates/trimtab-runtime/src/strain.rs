//! Notices when many writes wait for a slow server or a rate limit. Like the metrics, this is of the whole process.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Fewer writes than this are no backlog, however far away the server is.
const MANY: usize = 8;
const SLOW: Duration = Duration::from_millis(40);
const LONGEST_NAP: Duration = Duration::from_millis(25);

static LOAD: Mutex<Load> = Mutex::new(Load {
    writes: 0,
    typical: Duration::ZERO,
});

#[derive(Debug, Clone, Copy, Default)]
struct Load {
    /// Those that have been asked for and have not ended.
    writes: usize,
    /// A moving average of how long one takes.
    typical: Duration,
}

impl Load {
    fn end_write(&mut self, took: Duration) {
        self.writes = self.writes - 1;
        self.typical = (self.typical * 31 + took) / 32;
    }

    fn is_strain(self) -> bool {
        self.writes >= MANY && self.typical >= SLOW
    }

    fn nap(self) -> Option<Duration> {
        self.is_strain().then(|| LONGEST_NAP.min(self.typical / 8))
    }
}

/// Counts a write for as long as it lives.
pub(crate) struct Pending(Instant);

impl Pending {
    pub fn begin() -> Self {
        LOAD.lock().writes += 1;
        Self(Instant::now())
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        LOAD.lock().end_write(self.0.elapsed());
    }
}

pub(crate) fn is_present() -> bool {
    LOAD.lock().is_strain()
}

/// A Tokio runtime that spends the least CPU: it has one thread, so nothing on it may block.
///
/// Waking with cold CPU caches costs more than handling an event. So while many writes wait for a slow server, the
/// thread sleeps for an eighth of a write's time, 25 ms at most, and takes together what has arrived meanwhile.
/// Otherwise it reacts at once.
pub fn frugal_runtime() -> std::io::Result<tokio::runtime::Runtime> {
    let nap = || {
        let load = *LOAD.lock();
        load.nap().into_iter().for_each(std::thread::sleep);
    };
    tokio::runtime::Builder::new_current_thread()
        .on_thread_park(nap)
        .enable_all()
        .build()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_slow_writes_are_a_strain() {
        for (writes, millis, nap) in [
            (0, 900, None),
            (7, 900, None),
            (500, 10, None),
            (8, 80, Some(10)),
            (8, 900, Some(25)),
        ] {
            let load = Load {
                writes,
                typical: Duration::from_millis(millis),
            };
            assert_eq!(
                (load.nap(), load.is_strain()),
                (nap.map(Duration::from_millis), nap.is_some()),
                "{load:?}"
            );
        }
    }

    #[test]
    fn a_strain_takes_several_slow_writes_and_ends_with_quick_ones() {
        let mut load = Load {
            writes: 1000,
            ..Load::default()
        };
        for (count, millis, strained) in [(1, 500, false), (10, 500, true), (100, 5, false)] {
            for _ in 0..count {
                load.end_write(Duration::from_millis(millis));
            }
            assert_eq!(load.is_strain(), strained, "{load:?}");
        }
    }
}
