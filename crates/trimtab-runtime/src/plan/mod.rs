//! Controllers whose decisions are pure.
//!
//! A [`Planner`] reads the cache in `observe` and decides in `plan`, without a clock, randomness or
//! I/O. The executor does the rest, the same for every planner:
//!
//! 1. While a plan asks for live [`Read`]s, they are made and the key is planned again. Such a
//!    plan's writes and notices are dropped.
//! 2. The plan's [`write`](Plan::write)s are sent. A failure stops only those that depend on it. A
//!    delete waits while a cache that the controller reads may be outdated, or while an earlier
//!    delete of unknown outcome, which the plan no longer has, may land in its place.
//! 3. If there were any, the key is planned once more, now with their [`outcomes`](Plan::outcomes).
//!    Of this follow-up only the [`status`](Plan::status) is sent, so status is fresh and is
//!    written even after failures.
//! 4. The key comes back at once if work remains, after a backoff if something failed, and in any
//!    case at its [`wake_at`](Plan::wake_at) time.

mod adoption;
mod blocking;
mod create;
mod delete;
mod execution;
mod executor;
#[cfg(test)]
mod executor_tests;
pub(crate) mod extensions;
mod naming;
mod once;
mod outcome;
mod patch;
mod pending;
mod read;
mod rounds;
mod scale;
mod send;
mod step;
mod update;
mod write;

use std::time::Duration;

use trimtab_api::{Key, Kind, Meta, NewMeta, Time, collections::HashMap};

use crate::{
    Error,
    queue::QueueKey,
    record::Notice,
    view::{Object, Typed},
};

pub use crate::client::{delete::Propagation, live::Live};
pub use adoption::{Claimed, claim, claim_holding};
pub use create::Create;
pub use delete::Delete;
pub(crate) use executor::Executor;
pub(crate) use once::carry_out;
pub use outcome::Outcome;
pub use patch::Patch;
pub use read::{Answer, Read};
pub use scale::{Scale, ScaleError};
pub use step::Step;
pub use update::Update;
pub use write::Write;

/// A controller as two pure functions.
pub trait Planner: Send + Sync + 'static {
    /// What is reconciled; as a rule [`Key`].
    type Key: QueueKey;
    /// All that a decision needs from the cache.
    type Snapshot;
    /// What is kept for a key between plans. It is back at its default after a restart or a change
    /// of leader, so the default must be the cautious value. At the default it takes no memory.
    type Memory: Default + PartialEq + Send;

    /// Reads the cache. `None` means that there is nothing to do, and forgets the key's memory.
    fn observe(&self, key: &Self::Key) -> Option<Self::Snapshot>;

    /// As [`observe`](Self::observe), for a planner whose cost should follow the change and not the
    /// size of what it looks at. This is what the executor calls, and by default it observes all.
    ///
    /// Keep a [`Tracker`](crate::cache::Tracker) and running sums in `memory`, and apply the
    /// tracker's changes to the sums here. Memory that is at its default has no tracker: start one,
    /// and build the sums from the objects that come with it.
    fn observe_changes(
        &self,
        key: &Self::Key,
        _memory: &mut Self::Memory,
    ) -> Option<Self::Snapshot> {
        self.observe(key)
    }

    /// Whether a key is planned once more after its writes. A planner that has no status and no use
    /// for [`Plan::outcomes`] saves that by saying no. It then has to watch what it writes, since
    /// nothing else brings the key back for the work that remains.
    fn follows_up(&self) -> bool {
        true
    }

    /// Decides. It is called several times in one reconcile and its writes may fail, so memory
    /// should record what was seen, or what [`Plan::outcomes`] shows to have happened, and not what
    /// was asked for.
    fn plan(&self, snapshot: &Self::Snapshot, memory: &mut Self::Memory, plan: &mut Plan);

    /// Told how each reconcile went, for metrics of your own: its writes, whether it failed, and
    /// how long it took.
    fn reconciled(&self, _key: &Self::Key, _outcomes: &[Outcome], _failed: bool, _took: Duration) {}

    /// A fingerprint of the mutating admission that an object with this metadata passes, or `None`
    /// if there is none.
    ///
    /// The executor generates names itself, which would ignore a webhook's change of
    /// `generateName`. Given a fingerprint, it first lets the server name the object in a dry run:
    /// once for each owner and fingerprint, or for each object if admission does change the name.
    /// Without one, it notices such a change one object late.
    fn mutators(&self, _object: &NewMeta) -> Option<u64> {
        None
    }
}

/// Something that keeps an object from its desired state.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Wait {
    /// What is waited for, in words that follow "waits for".
    pub reason: String,
    /// The objects that it depends on.
    pub on: Vec<(Kind, Key)>,
}

/// The time and the answers that a planner is given, and the decisions that it makes.
#[derive(Debug, Default)]
pub struct Plan {
    now: Time,
    answers: HashMap<Read, Answer>,
    outcomes: Option<Vec<Outcome>>,
    reads: Vec<Read>,
    steps: Vec<Step>,
    statuses: Vec<Write>,
    notices: Vec<Notice>,
    waits: Vec<Wait>,
    wake: Option<Time>,
    guard: Option<(Kind, Meta)>,
    budgeted: Option<Kind>,
    causes_urgent_writes: bool,
    predecessor_deadline: Option<Time>,
    failure: Option<String>,
    indecision: Option<String>,
}

impl Plan {
    /// The time of this plan.
    pub fn now(&self) -> Time {
        self.now
    }

    /// The answer to a live read. If it is `None`, return: the read is made and the key planned
    /// again. Several can be asked for first. A failed read also has the key retried with backoff.
    pub fn read(&mut self, read: Read) -> Option<Answer> {
        let answer = self.answers.get(&read).cloned();
        if answer.is_none() && !self.reads.contains(&read) {
            self.reads.push(read);
        }
        answer
    }

    /// Whether this plan follows the writes of another, so that only its status will be sent.
    pub fn is_follow_up(&self) -> bool {
        self.outcomes.is_some()
    }

    /// In a follow-up, how the writes before it ended. Those that were not attempted are missing.
    pub fn outcomes(&self) -> &[Outcome] {
        self.outcomes.as_deref().unwrap_or_default()
    }

    /// Adds a write, or a [`Step`] of several, that depends on no other.
    pub fn write(&mut self, step: impl Into<Step>) {
        if let Some(step) = step.into().pruned() {
            self.steps.push(step);
        }
    }

    /// Adds a write that reports on the others. It goes last, whatever became of them.
    pub fn status(&mut self, write: Write) {
        if write.changes_something() {
            self.statuses.push(write);
        }
    }

    /// Records an event, unless this plan is a follow-up. For an event that depends on a write, see
    /// [`Write::report`].
    pub fn notice(&mut self, notice: Notice) {
        self.notices.push(notice);
    }

    /// Has the key planned again at `time`, or earlier. No backoff postpones it.
    pub fn wake_at(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |known| known.min(time)));
    }

    /// As [`wake_at`](Self::wake_at), from now.
    pub fn wake_in(&mut self, delay: Duration) {
        self.wake_at(self.now + delay);
    }

    /// Says what the object waits for, for those who ask why it is not where it should be.
    pub fn wait(&mut self, reason: impl Into<String>, on: impl IntoIterator<Item = (Kind, Key)>) {
        self.waits.push(Wait {
            reason: reason.into(),
            on: on.into_iter().take(20).collect(),
        });
    }

    /// Has the key retried with backoff, and logs why. The plan's writes are still sent.
    pub fn fail(&mut self, reason: impl Into<String>) {
        self.failure = Some(reason.into());
    }

    /// Drops the creates and deletes that have not left yet once `owner` gets a new spec, or its
    /// deletion begins.
    pub fn while_unchanged<V: Typed>(&mut self, owner: &Object<V>) {
        self.guard = Some((owner.kind_as_served(), owner.meta.clone()));
    }
}

/// For testing a planner, and for looking at what it decided.
impl Plan {
    /// An empty plan at this time.
    pub fn at(now: Time) -> Self {
        Self {
            now,
            ..Self::default()
        }
    }

    /// The plan with an answer to `read` at hand.
    #[must_use]
    pub fn answering(mut self, read: Read, answer: Answer) -> Self {
        self.answers.insert(read, answer);
        self
    }

    /// The plan as the follow-up of writes that ended so.
    #[must_use]
    pub fn following(self, outcomes: Vec<Outcome>) -> Self {
        Self {
            outcomes: Some(outcomes),
            ..self
        }
    }

    /// The reads that have no answer yet.
    pub fn pending_reads(&self) -> &[Read] {
        &self.reads
    }

    /// The steps, each independent of the others.
    pub fn steps(&self) -> &[Step] {
        &self.steps
    }

    /// Every write of every step, in order.
    pub fn writes(&self) -> Vec<&Write> {
        self.steps.iter().flat_map(Step::writes).collect()
    }

    /// The status writes.
    pub fn statuses(&self) -> &[Write] {
        &self.statuses
    }

    /// The events that do not depend on a write.
    pub fn notices(&self) -> &[Notice] {
        &self.notices
    }

    /// What the object waits for.
    pub fn waits(&self) -> &[Wait] {
        &self.waits
    }

    /// When the key wants to be planned again.
    pub fn wake(&self) -> Option<Time> {
        self.wake
    }

    pub(crate) fn says_nothing(&self) -> bool {
        self.steps.is_empty()
            && self.statuses.is_empty()
            && self.notices.is_empty()
            && self.waits.is_empty()
            && self.failure.is_none()
            && self.indecision.is_none()
    }

    fn failed_read(&self) -> Option<&Error> {
        self.answers
            .values()
            .find_map(|answer| answer.objects().err())
    }

    /// The reason given to [`fail`](Self::fail).
    pub fn failure(&self) -> Option<&str> {
        self.failure.as_deref()
    }
}
