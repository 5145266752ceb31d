use std::{fmt, sync::Arc, time::Duration};

use trimtab_api::{
    Key, Kind, Meta, NewMeta,
    wire::{Path, Wire},
};

use super::{Create, Delete, Outcome, Patch, Update};
use crate::{Result, client::Verb, record::Notice};

type Report = Arc<dyn Fn(&Outcome) -> Option<Notice> + Send + Sync>;

/// One request with its reason. [`Create`], [`Update`], [`Patch`] and [`Delete`] each end in
/// `because`, which gives one.
#[derive(Clone)]
pub struct Write {
    pub(super) kind: Kind,
    pub(super) key: Key,
    pub(super) subresource: &'static str,
    pub(super) body: Body,
    pub(super) reports: Vec<Report>,
    pub(super) window: Option<Duration>,
    pub(super) window_under_load: Option<Duration>,
    pub(super) precedence: Precedence,
    pub(super) notable: bool,
    destructive: bool,
    reason: String,
}

/// How a write stands to those of other controllers that are due at the same moment.
#[derive(Clone, Copy)]
pub(super) enum Precedence {
    Urgent,
    Normal,
    AfterUrgent,
}

#[derive(Clone)]
pub(super) enum Body {
    Create(Create),
    Update(Update),
    Patch(Patch),
    Delete(Delete),
}

impl Write {
    fn new(kind: Kind, key: Key, subresource: &'static str, body: Body, reason: String) -> Self {
        let destructive = matches!(body, Body::Delete(_));
        Self {
            kind,
            key,
            subresource,
            body,
            reason,
            destructive,
            precedence: Precedence::Normal,
            notable: false,
            reports: Vec::new(),
            window: None,
            window_under_load: None,
        }
    }

    /// Records the event that `report` gives once the write has succeeded or failed. It is not
    /// called for a write that was [superseded](Outcome::is_superseded), nor in a namespace that is
    /// being deleted.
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

    /// Holds the write back if the key sent coalesced writes less than `window` ago, and plans
    /// again when that is over. So the first change of a burst goes at once, and the rest go
    /// together.
    #[must_use]
    pub fn coalesced(self, window: Duration) -> Self {
        Self {
            window: Some(window),
            ..self
        }
    }

    /// Says whether the write leads to the destruction of something, as a scale-down does. Like a
    /// delete, it then waits while a cache that the controller reads may be outdated.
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
        match &self.body {
            Body::Create(_) => Verb::Create,
            Body::Update(_) => Verb::Update,
            Body::Patch(_) => Verb::Patch,
            Body::Delete(_) if self.key.name.is_empty() => Verb::DeleteCollection,
            Body::Delete(_) => Verb::Delete,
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
        match &self.body {
            Body::Create(_) => None,
            Body::Update(update) => update.planned_on(),
            Body::Patch(patch) => Some(&patch.meta),
            Body::Delete(delete) => delete.meta.as_ref(),
        }
    }

    /// The fields that it changes, for people. A Secret's are left out.
    pub fn changes(&self) -> Vec<String> {
        match &self.body {
            _ if self.kind.plural() == "secrets" => Vec::new(),
            Body::Update(update) => update.describe(),
            Body::Patch(patch) => vec![patch.body().to_string()],
            Body::Create(_) | Body::Delete(_) => Vec::new(),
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
        match &self.body {
            Body::Create(create) => Some(create),
            _ => None,
        }
    }

    /// The object as a protobuf create or update leaves it.
    pub fn protobuf(&self) -> Option<Vec<u8>> {
        match &self.body {
            Body::Create(create) => create.as_protobuf(&self.key.name)?.ok(),
            Body::Update(update) => update.result(),
            Body::Patch(_) | Body::Delete(_) => None,
        }
    }

    /// A field of [`protobuf`](Self::protobuf).
    pub fn field<T: Wire>(&self, path: Path<T>) -> Option<T> {
        path.get(&self.protobuf()?).ok()
    }

    /// The body of a patch, or of a create or update in JSON.
    pub fn json(&self) -> Option<serde_json::Value> {
        match &self.body {
            Body::Create(create) => create.as_json(&self.key.name),
            Body::Update(update) => update.as_json().cloned(),
            Body::Patch(patch) => Some(patch.body()),
            Body::Delete(_) => None,
        }
    }

    /// How the write would be reported had it ended so, for a test to pass to
    /// [`Plan::following`](super::Plan::following).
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
        match &self.body {
            Body::Update(update) => update.changes_something(),
            _ => true,
        }
    }
}

impl Create {
    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        Write::new(
            self.kind.clone(),
            self.key(),
            "",
            Body::Create(self),
            reason.into(),
        )
    }
}

impl Update {
    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        Write::new(
            self.kind.clone(),
            self.key.clone(),
            self.subresource,
            Body::Update(self),
            reason.into(),
        )
    }
}

impl Patch {
    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        Write::new(
            self.kind.clone(),
            self.meta.key(),
            self.subresource,
            Body::Patch(self),
            reason.into(),
        )
    }
}

impl Delete {
    /// The write, with its reason.
    pub fn because(self, reason: impl Into<String>) -> Write {
        Write::new(
            self.kind.clone(),
            self.key.clone(),
            "",
            Body::Delete(self),
            reason.into(),
        )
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
