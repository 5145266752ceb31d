//! Logs in a test.

use tracing::{instrument::WithSubscriber, subscriber::NoSubscriber};
use tracing_subscriber::{filter::Targets, fmt::format::Writer, prelude::*};
use trimtab_runtime::api::Time;

/// Shows the logs of the whole process with the tests' output. `RUST_LOG` takes a level or a list
/// such as `info,my_operator=debug`, and the default is `info`.
///
/// Every test may call it. It does nothing if logging is set up already. In a simulation the lines
/// have the simulated time.
///
/// # Panics
/// If `RUST_LOG` cannot be read.
pub fn show_logs() {
    let wanted = std::env::var("RUST_LOG").unwrap_or_else(|_| "info".into());
    let filter: Targets = wanted
        .parse()
        .unwrap_or_else(|error| panic!("RUST_LOG={wanted:?}: {error}"));
    let clock: fn(&mut Writer<'_>) -> std::fmt::Result =
        |out| write!(out, "{}", Time::now().timestamp().strftime("%T%.3f"));
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_timer(clock)
        .with_test_writer();
    let subscriber = tracing_subscriber::registry().with(lines).with(filter);
    let _ = subscriber.try_init();
}

/// Runs a poll that is meant to fail for a while. kube would log each failure as an error.
pub(crate) async fn unlogged<T>(poll: impl Future<Output = T>) -> T {
    poll.with_subscriber(NoSubscriber::default()).await
}
