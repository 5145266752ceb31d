//! An operator's log lines, on standard error.

use tracing_subscriber::{filter::Targets, prelude::*};

use crate::stderr::BackgroundStderr;

/// What `RUST_LOG` lets through, or without it `info` and above.
pub(crate) fn filter_from_environment() -> Result<Targets, String> {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    wanted
        .parse()
        .map_err(|error| format!("RUST_LOG={wanted:?}: {error}"))
}

/// Logs lines of text. If the program has installed a subscriber of its own, that one stays, and
/// this gives `false`.
pub(crate) fn log_text(filter: Targets) -> bool {
    let lines = tracing_subscriber::fmt::layer().with_writer(|| BackgroundStderr);
    let subscriber = tracing_subscriber::registry().with(lines).with(filter);
    subscriber.try_init().is_ok()
}

/// As [`log_text`], with one JSON object on each line.
#[cfg(feature = "flags")]
pub(crate) fn log_json(filter: Targets) -> bool {
    let lines = tracing_subscriber::fmt::layer()
        .json()
        .flatten_event(true)
        .with_span_list(false)
        .with_writer(|| BackgroundStderr);
    let subscriber = tracing_subscriber::registry().with(lines).with(filter);
    subscriber.try_init().is_ok()
}
