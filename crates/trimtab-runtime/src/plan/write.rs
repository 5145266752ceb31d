use std::{fmt, sync::Arc, time::Duration};

use trimtab_api::{Key, Kind, Meta, NewMeta, Str, wire::Path, wire::Wire};

use super::{Create, Delete, Patch, Update};
use crate::{Error, Result, client::Verb, record::Notice};

type Report = Arc<dyn Fn(&Outcome) -> Option<Notice> + Send + Sync>;

/// One request with its reason. [`Create`], [`Update`], [`Patch`] and [`Delete`] each end in `because`, which gives one.
#[derive(Clone)]
pub struct Write {
    pub(super) kind: Kind,
    pub(super) key: Key,
    pub(super) subresource: &'static str,
    pub(super) action: Action,
    pub(super) reports: Vec<Report>,
    pub(super) window: Option<Duration>,
    pub(super) window_under_strain: Option<Duration>,
    destructive: bool,
    reason: String,
}

#[derive(Clone)]
pub(super) enum Action {
    Create(Create),
    Update(Update),
    Patch(Patch),
    Delete(Delete),
}

impl Write {
    pub(super) fn new(
        kind: Kind,
        key: Key,
        subresource: &'static str,
        action: Action,
        reason: String,
    ) -> Self {
        let destructive = matches!(action, Action::Delete(_));
        Self {
            kind,
            key,
            subresource,
            action,
            reason,
            destructive,
            reports: Vec::new(),
            window: None,
            window_under_strain: None,
        }
    }

    /// Records the event that `report` gives once the write has succeeded or failed. It is not called for a write that
    /// was [superseded](Outcome::is_superseded), nor in a namespace that is being deleted.
    #[must_use]
    pub fn report(
        mut self,
        report: impl Fn(&Outcome) -> Option<Notice> + Send + Sync + 'static,
    ) -> Self {
        self.reports.push(Arc::new(report));
        self
    }

    /// Records `notice` if the write succeeds.
    #[must_use]
    pub fn on_success(self, notice: Notice) -> Self {
        self.report(move |outcome| outcome.result.is_ok().then(|| notice.clone()))
    }

    /// Records `notice`, with the error added to its message, if the write fails.
    #[must_use]
    pub fn on_failure(self, notice: Notice) -> Self {
        self.report(move |outcome| {
            let error = outcome.result.as_ref().err()?;
            Some(Notice {
                message: format!("{}{error}", notice.message),
                ..notice.clone()
            })
        })
    }

    /// Holds the write back if the key sent coalesced writes less than `window` ago, and plans again when that is over.
    /// So the first change of a burst goes at once, and the rest go together.
    #[must_use]
    pub fn coalesced(self, window: Duration) -> Self {
        Self {
            window: Some(window),
            ..self
        }
    }

    /// The window of a [`coalesced`](Self::coalesced) write while many of this process's writes wait for a slow server
    /// or a rate limit. It is for reports of progress, which would then only hold up the work that they report on.
    #[must_use]
    pub fn under_strain(self, window: Duration) -> Self {
        Self {
            window_under_strain: Some(window),
            ..self
        }
    }

    /// Says whether the write leads to the destruction of something, as a scale-down does. Like a delete, it then waits
    /// while a cache that the controller reads may be outdated.
    #[must_use]
    pub fn destructive_if(self, destructive: bool) -> Self {
        Self {
            destructive: self.destructive || destructive,
            ..self
        }
    }

    /// Whether it is a delete, or was [marked](Self::destructive_if) as leading to one.
    pub fn is_destructive(&self) -> bool {
        self.destructive
    }

    /// What it does.
    pub fn verb(&self) -> Verb {
        match &self.action {
            Action::Create(_) => Verb::Create,
            Action::Update(_) => Verb::Update,
            Action::Patch(_) => Verb::Patch,
            Action::Delete(_) if self.key.name.is_empty() => Verb::DeleteCollection,
            Action::Delete(_) => Verb::Delete,
        }
    }

    /// The kind of the object.
    pub fn kind(&self) -> &Kind {
        &self.kind
    }

    /// The object. The name is empty if it is yet to be generated.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The subresource, or empty.
    pub fn subresource(&self) -> &str {
        self.subresource
    }

    /// Why it is made.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// The version of the object that it was planned on.
    pub fn planned_on(&self) -> Option<&Meta> {
        match &self.action {
            Action::Create(_) => None,
            Action::Update(update) => update.planned_on(),
            Action::Patch(patch) => Some(&patch.meta),
            Action::Delete(delete) => delete.meta.as_ref(),
        }
    }

    /// The fields that it changes, for people. A Secret's are left out.
    pub fn changes(&self) -> Vec<String> {
        match &self.action {
            _ if self.kind.plural() == "secrets" => Vec::new(),
            Action::Update(update) => update.describe(),
            Action::Patch(patch) => vec![patch.body().to_string()],
            Action::Create(_) | Action::Delete(_) => Vec::new(),
        }
    }

    /// The metadata of the object that it creates.
    pub fn new_meta(&self) -> Option<&NewMeta> {
        self.as_create().map(|create| &create.meta)
    }

    /// The [`slot`](Create::slot) of a create, or empty.
    pub fn slot(&self) -> &str {
        self.as_create().map_or("", |create| &create.slot)
    }

    /// Whether it is a [dry run](Create::dry_run), which makes nothing.
    pub fn is_dry_run(&self) -> bool {
        self.as_create().is_some_and(|create| create.dry_run)
    }

    pub(super) fn as_create(&self) -> Option<&Create> {
        match &self.action {
            Action::Create(create) => Some(create),
            _ => None,
        }
    }

    /// The object as a protobuf create or update leaves it.
    pub fn protobuf(&self) -> Option<Vec<u8>> {
        match &self.action {
            Action::Create(create) => create.as_protobuf(&self.key.name)?.ok(),
            Action::Update(update) => update.result(),
            Action::Patch(_) | Action::Delete(_) => None,
        }
    }

    /// A field of [`protobuf`](Self::protobuf).
    pub fn field<T: Wire>(&self, path: Path<T>) -> Option<T> {
        path.get(&self.protobuf()?).ok()
    }

    /// The body of a patch, or of a create or update in JSON.
    pub fn json(&self) -> Option<serde_json::Value> {
        match &self.action {
            Action::Create(create) => create.as_json(&self.key.name),
            Action::Update(update) => update.as_json().cloned(),
            Action::Patch(patch) => Some(patch.body()),
            Action::Delete(_) => None,
        }
    }

    /// How the write would be reported had it ended so, for a test to pass to [`Plan::following`](super::Plan::following).
    pub fn outcome(&self, result: Result<()>) -> Outcome {
        let slot = self
            .as_create()
            .map(|create| create.slot.clone())
            .unwrap_or_default();
        let Self {
            kind,
            key,
            subresource,
            ..
        } = self;
        Outcome {
            verb: self.verb(),
            kind: kind.clone(),
            key: key.clone(),
            subresource,
            slot,
            result,
        }
    }

    pub(super) fn changes_something(&self) -> bool {
        match &self.action {
            Action::Update(update) => update.changes_something(),
            _ => true,
        }
    }
}

impl fmt::Debug for Write {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            kind,
            key,
            subresource,
            reason,
            ..
        } = self;
        write!(
            f,
            "{} {kind} {key} {subresource} ({reason}) {:?}",
            self.verb().as_str(),
            self.changes()
        )
    }
}

/// How a write ended.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Outcome {
    /// What it did.
    pub verb: Verb,
    /// The kind of the object.
    pub kind: Kind,
    /// The object, with the name that was generated for it.
    pub key: Key,
    /// The subresource, or empty.
    pub subresource: &'static str,
    /// The [`slot`](Create::slot) of a create.
    pub slot: Str,
    /// The result.
    pub result: Result<()>,
}

impl Outcome {
    /// Whether the write only found that the world had moved on: a conflict, a name taken, an object gone. By then the
    /// cache shows the newer state, and the key is planned again.
    pub fn is_superseded(&self) -> bool {
        self.result.as_ref().is_err_and(|error| {
            matches!(
                error,
                Error::Stale | Error::NotLeader | Error::CacheBehind(_)
            ) || error.code() == Some(409)
                || (self.verb != Verb::Create && error.is_absence_of(&self.key))
        })
    }

    /// The error, if it is one that users should hear of.
    pub fn failure(&self) -> Option<&Error> {
        self.result
            .as_ref()
            .err()
            .filter(|error| !self.is_superseded() && !error.is_namespace_terminating())
    }
}

/// Writes, and how they depend on each other.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Step {
    /// One write.
    Write(Box<Write>),
    /// Steps that run side by side. It succeeds if they all do.
    All(Vec<Step>),
    /// Each step runs only if the one before it succeeded. Deleting what is gone already is a success.
    Sequence(Vec<Step>),
    /// Batches of 1, 2, 4 and so on, which end with the first that has a failure. When all would fail alike, as
    /// under a full quota, few are sent.
    SlowStart(Vec<Step>),
}

impl Step {
    /// See [`Step::All`].
    pub fn all<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self::All(steps.into_iter().map(Into::into).collect())
    }

    /// See [`Step::Sequence`].
    pub fn sequence<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self::Sequence(steps.into_iter().map(Into::into).collect())
    }

    /// See [`Step::SlowStart`].
    pub fn slow_start<S: Into<Step>>(steps: impl IntoIterator<Item = S>) -> Self {
        Self::SlowStart(steps.into_iter().map(Into::into).collect())
    }

    /// Every write, in order.
    pub fn writes(&self) -> Vec<&Write> {
        match self {
            Self::Write(write) => vec![write],
            Self::All(steps) | Self::Sequence(steps) | Self::SlowStart(steps) => {
                steps.iter().flat_map(Self::writes).collect()
            }
        }
    }

    /// The step without the writes that change nothing, if any is left.
    pub(super) fn pruned(mut self) -> Option<Self> {
        match &mut self {
            Self::Write(write) => write.changes_something(),
            Self::All(steps) | Self::Sequence(steps) | Self::SlowStart(steps) => {
                *steps = std::mem::take(steps)
                    .into_iter()
                    .filter_map(Self::pruned)
                    .collect();
                !steps.is_empty()
            }
        }
        .then_some(self)
    }
}

impl From<Write> for Step {
    fn from(write: Write) -> Self {
        Self::Write(Box::new(write))
    }
}
