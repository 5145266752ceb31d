//! Tells when an operator has come to rest, and whether two runs left the same children.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{
    operator::Process,
    record::{Children, Record},
};

/// How far ahead a wait for rest looks.
#[derive(Clone, Copy)]
pub struct Outlook {
    /// The operator must change nothing for this long.
    quiet: Duration,
    /// A key with a timer of up to this long must come round once more.
    timers: Duration,
}

impl Outlook {
    /// A broken watch is back within this time.
    pub const NEAR: Self = Self {
        quiet: Duration::from_secs(20),
        timers: Duration::ZERO,
    };
    /// For periodic work, be it a requeue or a runnable's ticker.
    pub const FAR: Self = Self {
        quiet: Duration::from_secs(65),
        timers: Duration::from_secs(3600),
    };
}

const STEP: Duration = Duration::from_secs(1);
/// For how long an operator may go on changing objects, if it has paused a few times by then.
const PATIENCE: Duration = Duration::from_secs(600);
const PAUSES: u32 = 3;
/// The longest backoff is 1000 s.
const LONGEST_RETRY: Duration = Duration::from_secs(1200);

/// Waits until faults have run their course, the operator has stopped changing objects, and each
/// key that was to come back has been reconciled since.
pub async fn wait(process: &Process, record: &Record, outlook: Outlook) -> Result<(), String> {
    let began = Instant::now();
    let mut calm_from = began;
    let mut up_from = began;
    let mut interruptions = 0;
    loop {
        sleep(STEP).await;
        if let Some(later) = record.calm_from().filter(|it| *it > calm_from) {
            calm_from = later;
            interruptions += 1;
            if interruptions >= PAUSES && began.elapsed() > PATIENCE {
                let minutes = began.elapsed().as_secs() / 60;
                return Err(format!(
                    "the operator never falls silent: it still changes objects after {minutes} \
                     minutes"
                ));
            }
        }
        if !process.is_up() {
            up_from = Instant::now();
        }
        let unfinished = process.reconciles.unfinished(calm_from, outlook.timers);
        if unfinished.is_none() && calm_from.max(up_from).elapsed() >= outlook.quiet {
            return Ok(());
        }
        if calm_from.elapsed() > 2 * outlook.timers + LONGEST_RETRY {
            return Err(match unfinished {
                Some(subject) => format!("the reconcile of {subject} never ends"),
                None => "the operator never becomes the leader".into(),
            });
        }
    }
}

/// Only the numbers are compared, since names may be random.
pub fn compare(usual: &Children, found: &Children) -> Result<(), String> {
    let names = |children: &Children, resource: &str| -> Vec<String> {
        children
            .get(resource)
            .into_iter()
            .flatten()
            .cloned()
            .collect()
    };
    for resource in usual.keys().chain(found.keys()) {
        let (usual, found) = (names(usual, resource), names(found, resource));
        if usual.len() != found.len() {
            return Err(format!(
                "the operator leaves {} {resource} {found:?}, but without faults {} {usual:?}",
                found.len(),
                usual.len()
            ));
        }
    }
    Ok(())
}
