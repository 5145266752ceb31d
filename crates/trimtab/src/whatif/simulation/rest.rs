//! When the controllers count as being at rest, and when to give up.

use std::{collections::HashSet, time::Duration};

use serde_json::Value;
use tokio::time::Instant;

use super::history::History;
use crate::{
    json::{items, text},
    text::age,
    whatif::kinds::{self, JOB, NODE, POD},
};

/// Longer than any backoff, and than the 100 s between the evictions of a large, failing zone.
const QUIET: Duration = Duration::from_secs(110);
const LONGEST_JOB_BACKOFF: u64 = 600;
/// A pod that tolerates a taint for longer is taken to stay.
const LONGEST_TOLERATION: u64 = 3600;
const MOST_TIME: Duration = Duration::from_secs(12 * 3600);
/// A new pod takes about four. Each copied object adds [`WRITES_PER_OBJECT`].
const MOST_WRITES: usize = 25_000;
const WRITES_PER_OBJECT: usize = 12;

pub struct Patience {
    began: Instant,
    most_commits: usize,
    commits: usize,
    last_commit: Instant,
    /// How long the present silence has to last, once that has been worked out.
    needed: Option<Duration>,
}

impl Patience {
    /// `loaded` is the number of copied objects.
    pub fn new(loaded: usize) -> Self {
        Self {
            began: Instant::now(),
            most_commits: MOST_WRITES + WRITES_PER_OBJECT * loaded,
            commits: 0,
            last_commit: Instant::now(),
            needed: None,
        }
    }

    /// Takes the number of stored changes so far, and says whether it has grown.
    pub fn note(&mut self, commits: usize) -> bool {
        let has_grown = commits != self.commits;
        if has_grown {
            self.commits = commits;
            self.last_commit = Instant::now();
            self.needed = None;
        }
        has_grown
    }

    pub fn is_at_rest(&mut self, history: &History) -> bool {
        let silence = self.last_commit.elapsed();
        silence >= QUIET
            && silence
                >= *self
                    .needed
                    .get_or_insert_with(|| QUIET + longest_timer(history))
    }

    pub fn most_commits(&self) -> usize {
        self.most_commits
    }

    pub fn limit_reached(&self, history: &History) -> Option<String> {
        if history.is_looping() {
            return Some("making and deleting pods over and over".into());
        }
        if self.commits > self.most_commits {
            return Some(format!("{} writes", self.most_commits));
        }
        (self.began.elapsed() > MOST_TIME).then(|| format!("a simulated {}", age(MOST_TIME)))
    }
}

/// The longest that a controller may be waiting for, going by the objects.
fn longest_timer(history: &History) -> Duration {
    let is_evicting = |node: &Value| {
        items(node, "/spec/taints")
            .iter()
            .any(|it| it["effect"] == "NoExecute")
    };
    let nodes = history
        .existing()
        .filter(|it| kinds::is(it, &NODE) && is_evicting(it));
    let evicting: HashSet<_> = nodes.map(|it| it.name()).collect();
    let timers = history
        .existing()
        .filter(|it| !it.is_deleting())
        .filter_map(|object| {
            let number = |pointer| object.pointer(pointer).and_then(Value::as_u64).unwrap_or(0);
            let ready = number("/status/readyReplicas") + number("/status/numberReady");
            let available = number("/status/availableReplicas") + number("/status/numberAvailable");
            if kinds::is(object, &POD) && evicting.contains(text(object, "/spec/nodeName")) {
                let tolerations = items(object, "/spec/tolerations").iter();
                let seconds = tolerations.filter_map(|it| it["tolerationSeconds"].as_u64());
                seconds.filter(|it| *it <= LONGEST_TOLERATION).max()
            } else if kinds::is(object, &JOB) {
                (number("/status/failed") > 0).then_some(LONGEST_JOB_BACKOFF)
            } else {
                (available < ready).then(|| number("/spec/minReadySeconds"))
            }
        });
    Duration::from_secs(timers.max().unwrap_or(0))
}
