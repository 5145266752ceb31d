//! Assertions that wait.

use std::fmt::Display;
use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, sleep, timeout_at};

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
    /// How long to wait. The default is a minute, which only a failing test pays.
    pub fn within(self, limit: Duration) -> Self {
        Self { limit, ..self }
    }

    /// Calls `read` until what it returns satisfies `holds`, and returns that. An error of `read`
    /// means "not yet".
    ///
    /// # Panics
    /// When the time is up, printing the last value or error seen.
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
        let deadline = Instant::now() + self.limit;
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
            pause = (pause * 2).min(Duration::from_millis(200));
        }
        let last = match last {
            Some(Ok(value)) => {
                serde_json::to_string_pretty(&value).unwrap_or_else(|error| error.to_string())
            }
            Some(Err(error)) => format!("error: {error}"),
            None => "nothing: the first read never ended".into(),
        };
        panic!(
            "still not true after {:?}: {}\nlast seen: {last}",
            self.limit, self.what
        )
    }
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
