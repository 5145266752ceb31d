//! Follows a manager's reconciles, so that a test can show their failures and fail on them.

use std::{
    cell::RefCell,
    collections::{BTreeMap, VecDeque},
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_runtime::{
    Manager,
    internal::{Ending, ManagerExt, Progress, Stage},
};

/// An error that has come this often in a row is not passing.
const LASTING: u32 = 3;
/// Conflicts come in short runs whenever two writers meet.
const LASTING_IF_ROUTINE: u32 = 8;
/// The most failures that a message lists.
const LISTED: usize = 10;

thread_local! {
    /// The managers that this thread's test has started.
    static OF_THIS_TEST: RefCell<Vec<Weak<Mutex<State>>>> = const { RefCell::new(Vec::new()) };
    static ALLOWED: Arc<Mutex<Vec<String>>> = Arc::default();
}

/// Says that this test expects reconciles to fail with an error or a panic whose message contains
/// `text`, so that they do not fail the test. The empty text allows all.
///
/// It holds for the managers that the calling thread starts, before or after, on a real server or
/// in a [`Simulation`](crate::Simulation).
pub fn allow_failure(text: &str) {
    ALLOWED.with(|allowed| allowed.lock().push(text.into()));
}

/// What the test on the thread that made this allows.
struct Allowed(Arc<Mutex<Vec<String>>>);

impl Default for Allowed {
    fn default() -> Self {
        Self(ALLOWED.with(Arc::clone))
    }
}

#[derive(Clone, Default)]
pub struct Reconciles(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// By controller and key. One that is done and has no timer is left out.
    keys: BTreeMap<String, KeyState>,
    /// The first of each key.
    panics: BTreeMap<String, String>,
    allowed: Allowed,
    recent: VecDeque<String>,
}

#[derive(Default)]
struct KeyState {
    running_since: Option<Instant>,
    /// When the last reconcile that has ended began.
    last_began: Option<Instant>,
    /// After how long it comes back unasked.
    timer: Option<Duration>,
    failing: Option<Failing>,
}

struct Failing {
    error: String,
    times: u32,
    is_routine: bool,
    is_retried: bool,
}

impl Failing {
    fn is_lasting(&self) -> bool {
        let limit = if self.is_routine {
            LASTING_IF_ROUTINE
        } else {
            LASTING
        };
        !self.is_retried || self.times >= limit
    }
}

impl State {
    fn is_allowed(&self, error: &str) -> bool {
        self.allowed
            .0
            .lock()
            .iter()
            .any(|text| error.contains(text))
    }

    /// The keys whose last reconcile failed in a way that the test does not allow.
    fn failing(&self) -> impl Iterator<Item = (&String, &KeyState, &Failing)> {
        let all = self.keys.iter();
        all.filter_map(|(subject, key)| Some((subject, key, key.failing.as_ref()?)))
            .filter(|(.., failing)| !self.is_allowed(&failing.error))
    }

    /// Gives a line to show, if the reconcile failed in a way that is news.
    fn end(&mut self, subject: &str, ending: &Ending<'_>) -> Option<String> {
        let before = self.keys.remove(subject).unwrap_or_default();
        let failing = ending.error.map(|error| Failing {
            error: error.into(),
            times: before
                .failing
                .as_ref()
                .map_or(1, |it| it.times.saturating_add(1)),
            is_routine: ending.is_routine,
            is_retried: ending.is_retried,
        });
        let is_news = failing.as_ref().is_some_and(|now| match &before.failing {
            _ if now.is_routine && now.is_retried => now.times == LASTING_IF_ROUTINE,
            Some(earlier) => earlier.error != now.error,
            None => true,
        });
        let timer = ending.requeue_after;
        if failing.is_some() || timer.is_some() {
            let key = KeyState {
                running_since: None,
                last_began: before.running_since,
                timer,
                failing,
            };
            self.keys.insert(subject.into(), key);
        }
        let line = format!("the reconcile of {subject} failed: {}", ending.error?);
        if ending.has_panicked() {
            self.panics
                .entry(subject.into())
                .or_insert(ending.error?.into());
        }
        if !is_news {
            return None;
        }
        if self.recent.len() == LISTED {
            self.recent.pop_front();
        }
        self.recent.push_back(line.clone());
        Some(line)
    }
}

impl Reconciles {
    /// `show` gets a line for each failure, but not for one that repeats or for a passing conflict.
    pub fn follow(&self, manager: &Manager, show: impl Fn(String) + Send + Sync + 'static) {
        let state = self.0.clone();
        manager.observe_reconciles(move |Progress { controller, stage }| {
            let prefix = format!("{controller} for ");
            match stage {
                Stage::Began(key) => {
                    let mut state = state.lock();
                    let key = state.keys.entry(prefix + key).or_default();
                    key.running_since = Some(Instant::now());
                }
                Stage::Ended(key, ending) => {
                    let line = state.lock().end(&(prefix + key), ending);
                    line.into_iter().for_each(&show);
                }
                Stage::Stopped => state.lock().keys.retain(|it, _| !it.starts_with(&prefix)),
            }
        });
    }

    /// Has a wait that fails on this thread list the failures, for as long as they are followed.
    pub fn show_in_failed_waits(&self) {
        OF_THIS_TEST.with_borrow_mut(|all| {
            all.retain(|it| it.strong_count() > 0);
            all.push(Arc::downgrade(&self.0));
        });
    }

    /// The manager is gone, and its queues with it.
    pub fn forget_keys(&self) {
        self.0.lock().keys.clear();
    }

    /// Whether a key has failed and will be tried again, so that time may mend it.
    pub fn awaits_retry(&self) -> bool {
        let state = self.0.lock();
        let mut failing = state.failing();
        failing.any(|(_, key, failing)| failing.is_retried || key.running_since.is_some())
    }

    /// A key that comes back, and is yet to be reconciled from beginning to end after `since`. One
    /// with a timer of up to `longest_timer` must be reconciled a whole period after then.
    pub fn unfinished(&self, since: Instant, longest_timer: Duration) -> Option<String> {
        let is_unfinished = |key: &KeyState| {
            let is_retried = key.failing.as_ref().is_some_and(|it| it.is_retried);
            let timer = key.timer.filter(|period| *period <= longest_timer);
            let is_running = key.running_since.is_some();
            let due = since + timer.unwrap_or_default();
            match key.last_began {
                Some(began) => began < due && (is_running || is_retried || timer.is_some()),
                // A member cluster's manager reports its failures, and no beginning.
                None => is_running,
            }
        };
        let state = self.0.lock();
        let (subject, _) = state.keys.iter().find(|(_, key)| is_unfinished(key))?;
        Some(subject.clone())
    }

    /// Fails if a reconcile has panicked, or an error lasts. A key that is being reconciled gets
    /// the benefit of the doubt, since the test may have seen its writes before it returned.
    pub fn verdict(&self) -> Result<(), String> {
        let state = self.0.lock();
        let panics = state.panics.iter();
        let panics = panics.filter(|(_, error)| !state.is_allowed(error));
        let panics = panics.map(|(subject, error)| format!("the reconcile of {subject} {error}"));
        let lasting = state
            .failing()
            .filter(|(_, key, failing)| failing.is_lasting() && key.running_since.is_none())
            .map(|(subject, _, Failing { error, .. })| {
                format!("the reconcile of {subject} is still failing: {error}")
            });
        let lines: Vec<_> = panics.chain(lasting).take(LISTED).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let way_out = "If the test expects that, call `trimtab_testenv::allow_failure` with a \
                       part of the message.";
        Err(format!("{}\n{way_out}", lines.join("\n")))
    }
}

/// The latest failures of the managers that this thread's test runs, each on a new line.
pub fn recent_failures() -> String {
    let mut text = String::new();
    for state in OF_THIS_TEST
        .with_borrow(|all| all.clone())
        .iter()
        .filter_map(Weak::upgrade)
    {
        text.extend(state.lock().recent.iter().flat_map(|line| ["\n", line]));
    }
    text
}
