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

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use k8s_openapi::api::core::v1::Secret;
    use parking_lot::Mutex;
    use tracing::{Event, Level, Subscriber};
    use tracing_subscriber::{Layer, layer::Context, prelude::*};
    use trimtab_runtime::webhook::{Admission, Verdict, Webhooks};

    use crate::ControlPlane;

    #[derive(Clone, Default)]
    struct Errors(Arc<Mutex<Vec<String>>>);

    impl<S: Subscriber> Layer<S> for Errors {
        fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
            if *event.metadata().level() <= Level::WARN {
                self.0.lock().push(format!("{event:?}"));
            }
        }
    }

    #[tokio::test]
    #[ignore = "slow: a control plane of its own"]
    async fn slow_waiting_for_a_control_plane_or_a_webhook_logs_no_error() {
        let errors = Errors::default();
        let _logging = tracing_subscriber::registry()
            .with(errors.clone())
            .set_default();
        let plane = ControlPlane::builder().start().await.unwrap();
        let webhooks = Webhooks::new().validating(async |_: Admission<Secret>| Verdict::allow());
        let _webhooks = plane.install([], &webhooks).await.unwrap();
        assert_eq!(*errors.0.lock(), [""; 0]);

        plane.stop_api_server();
        plane.client().get("/version").await.unwrap_err();
        assert!(!errors.0.lock().is_empty(), "a true error is logged");
    }
}
