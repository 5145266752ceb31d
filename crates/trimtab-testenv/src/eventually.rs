//! Assertions that wait.

use std::cell::Cell;
use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};

use crate::reconciles::recent_failures;

/// How much longer a wait may take under a simulation's faults, which delay the operator.
const ALLOWANCE_FOR_FAULTS: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
struct Pace {
    longest_pause: Duration,
    allowance: Duration,
}

impl Pace {
    const REAL: Self = Self {
        longest_pause: Duration::from_millis(200),
        allowance: Duration::ZERO,
    };
}

thread_local! {
    static PACE: Cell<Pace> = const { Cell::new(Pace::REAL) };
}

/// Until it is dropped, this thread's waits are in a simulation, where only their reads cost time.
pub(crate) struct Simulated;

pub(crate) fn simulated(has_faults: bool) -> Simulated {
    PACE.set(Pace {
        longest_pause: Duration::from_secs(1),
        allowance: ALLOWANCE_FOR_FAULTS * u32::from(has_faults),
    });
    Simulated
}

impl Drop for Simulated {
    fn drop(&mut self) {
        PACE.set(Pace::REAL);
    }
}

/// Starts an assertion that something comes true. `what` describes it in the failure message.
pub fn eventually(what: impl Into<String>) -> Eventually {
    Eventually {
        what: what.into(),
        limit: Duration::from_secs(60),
    }
}

/// An assertion that waits. See [`eventually`].
#[derive(Debug)]
#[must_use = "nothing is checked before `until` is awaited"]
pub struct Eventually {
    what: String,
    limit: Duration,
}

impl Eventually {
    /// How long to wait. The default is a minute, which only a failing test pays. Under the faults
    /// of a [`Simulation`](crate::Simulation), five minutes are added.
    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Calls `read` until what it returns satisfies `holds`, and returns that. An error of `read`
    /// means "not yet".
    ///
    /// # Panics
    /// When the time is up, printing the last value or error seen, and the latest failures of
    /// the managers that the test keeps [`Running`](crate::Running).
    pub async fn until<T, E, F>(
        self,
        mut read: impl FnMut() -> F,
        mut holds: impl FnMut(&T) -> bool,
    ) -> T
    where
        T: Serialize,
        E: Display,
        F: Future<Output = Result<T, E>>,
    {
        let pace = PACE.get();
        let limit = self.limit + pace.allowance;
        let deadline = Instant::now() + limit;
        let mut pause = Duration::from_millis(10);
        let mut last = None;
        while let Ok(seen) = timeout_at(deadline, read()).await {
            match seen {
                Ok(value) if holds(&value) => return value,
                other => last = Some(other),
            }
            if Instant::now() >= deadline {
                break;
            }
            sleep(pause).await;
            pause = (pause * 2).min(pace.longest_pause);
        }
        let last = match last {
            Some(Ok(value)) => shown(&value).unwrap_or_else(|error| error.to_string()),
            Some(Err(error)) => format!("error: {error}"),
            None => "nothing: the first read never ended".into(),
        };
        panic!(
            "still not true after {limit:?}: {}\nlast seen: {last}{}",
            self.what,
            recent_failures()
        )
    }
}

/// An object's managed fields would be most of the message.
fn shown(value: &impl Serialize) -> serde_json::Result<String> {
    let mut value = serde_json::to_value(value)?;
    if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
        metadata.remove("managedFields");
    }
    serde_json::to_string_pretty(&value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn errors_mean_not_yet() {
        let mut answers = [Err("away"), Ok(1), Ok(2)].into_iter();
        let read = || std::future::ready(answers.next().unwrap());
        assert_eq!(eventually("two").until(read, |n| *n == 2).await, 2);
    }

    #[tokio::test]
    #[should_panic(expected = "it runs\nlast seen: {\n  \"phase\": \"Pending\"")]
    async fn a_failure_prints_the_last_object() {
        let read = || async { Ok::<_, String>(serde_json::json!({"phase": "Pending"})) };
        eventually("it runs")
            .within(Duration::from_millis(20))
            .until(read, |_| false)
            .await;
    }
}
