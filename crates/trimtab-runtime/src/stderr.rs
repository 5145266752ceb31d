//! Standard error, written by a thread of its own, so that a log reader that stalls holds up
//! nothing else.

use std::{
    io::{self, Write},
    sync::Once,
    time::Duration,
};

use parking_lot::{Condvar, Mutex};

/// Lines beyond this many unwritten bytes are dropped, and counted.
const CAPACITY: usize = 1 << 20;
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

struct Unwritten {
    bytes: Vec<u8>,
    dropped_lines: u64,
    is_being_written: bool,
}

static UNWRITTEN: Mutex<Unwritten> = Mutex::new(Unwritten {
    bytes: Vec::new(),
    dropped_lines: 0,
    is_being_written: false,
});
static CHANGED: Condvar = Condvar::new();

/// A writer to standard error that never blocks. Give it one whole line at a time, and flush it
/// before the process exits.
///
/// While nobody reads, it keeps 1 MiB of lines and drops the rest. It logs how many once it can
/// write again.
#[derive(Debug, Clone, Copy, Default)]
pub struct BackgroundStderr;

impl BackgroundStderr {
    /// Has panics logged through `tracing`. By default they are written straight to standard error,
    /// which may block.
    pub fn log_panics() {
        std::panic::set_hook(Box::new(|panic| {
            let backtrace = std::backtrace::Backtrace::capture();
            match backtrace.status() {
                std::backtrace::BacktraceStatus::Captured => tracing::error!(%backtrace, "{panic}"),
                _ => tracing::error!("{panic}"),
            }
        }));
    }
}

impl Write for BackgroundStderr {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        static THREAD: Once = Once::new();
        THREAD.call_once(|| {
            let thread = std::thread::Builder::new().name("stderr".into());
            let _ = thread.spawn(write_forever);
        });
        let mut unwritten = UNWRITTEN.lock();
        if unwritten.bytes.len() < CAPACITY {
            unwritten.bytes.extend_from_slice(line);
        } else {
            unwritten.dropped_lines += 1;
        }
        CHANGED.notify_all();
        Ok(line.len())
    }

    /// Waits until everything is written, but for a second at most.
    fn flush(&mut self) -> io::Result<()> {
        let is_busy =
            |unwritten: &mut Unwritten| unwritten.is_being_written || !unwritten.bytes.is_empty();
        let wait = CHANGED.wait_while_for(&mut UNWRITTEN.lock(), is_busy, FLUSH_TIMEOUT);
        if wait.timed_out() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(())
    }
}

fn write_forever() {
    loop {
        let mut unwritten = UNWRITTEN.lock();
        unwritten.is_being_written = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut unwritten, |unwritten| unwritten.bytes.is_empty());
        unwritten.is_being_written = true;
        let bytes = std::mem::take(&mut unwritten.bytes);
        let lines = std::mem::take(&mut unwritten.dropped_lines);
        drop(unwritten);
        // A closed standard error is no reason to stop managing a cluster.
        let _ = io::stderr().write_all(&bytes);
        if lines > 0 {
            tracing::warn!(
                lines,
                "Dropped log lines, since standard error was not being read"
            );
        }
    }
}
