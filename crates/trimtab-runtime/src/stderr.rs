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

struct Backlog {
    bytes: Vec<u8>,
    dropped_lines: u64,
    is_being_written: bool,
}

static BACKLOG: Mutex<Backlog> = Mutex::new(Backlog {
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
            drop(
                std::thread::Builder::new()
                    .name("stderr".into())
                    .spawn(write_backlog),
            )
        });
        let mut backlog = BACKLOG.lock();
        if backlog.bytes.len() < CAPACITY {
            backlog.bytes.extend_from_slice(line);
        } else {
            backlog.dropped_lines += 1;
        }
        CHANGED.notify_all();
        Ok(line.len())
    }

    /// Waits until everything is written, but for a second at most.
    fn flush(&mut self) -> io::Result<()> {
        let is_busy = |backlog: &mut Backlog| backlog.is_being_written || !backlog.bytes.is_empty();
        match CHANGED
            .wait_while_for(&mut BACKLOG.lock(), is_busy, FLUSH_TIMEOUT)
            .timed_out()
        {
            true => Err(io::ErrorKind::TimedOut.into()),
            false => Ok(()),
        }
    }
}

fn write_backlog() {
    loop {
        let mut backlog = BACKLOG.lock();
        backlog.is_being_written = false;
        CHANGED.notify_all();
        CHANGED.wait_while(&mut backlog, |backlog| backlog.bytes.is_empty());
        backlog.is_being_written = true;
        let bytes = std::mem::take(&mut backlog.bytes);
        let lines = std::mem::take(&mut backlog.dropped_lines);
        drop(backlog);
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
