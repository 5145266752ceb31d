//! What a diagnosis says.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;
use trimtab_api::{Key, Kind, Str, Time};

use super::{code::Code, kinds};
use crate::text::shell_word;

/// How an object fares, from the best to the worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// It is where it should be.
    Fine,
    /// It is not there yet, and nothing says that it will not get there.
    Moving,
    /// It could not be judged.
    Unknown,
    /// It will not get there unless something changes.
    Stuck,
}

/// An object, which need not exist.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct ObjectRef {
    /// Such as `Deployment`.
    pub kind: Str,
    /// Such as `apps`. It is empty for the core group.
    pub group: Str,
    /// It is empty for a kind without namespaces.
    pub namespace: Str,
    pub name: Str,
}

impl ObjectRef {
    /// `kind` is spelled as `Deployment.apps` or `Pod`.
    pub(crate) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        let (kind, group) = kinds::split(kind);
        Self {
            kind: kind.into(),
            group: group.into(),
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn key(&self) -> Key {
        Key::new(&self.namespace, &self.name)
    }

    pub fn is(&self, kind: &Kind) -> bool {
        self.kind == kind.name() && self.group == kind.group()
    }

    /// A command about it that is safe to paste, such as `kubectl describe pod/web -n shop`.
    pub(super) fn kubectl(&self, verb: &str) -> String {
        let mut kind = self.kind.to_lowercase();
        if !kinds::is_built_in(&self.group) {
            kind = format!("{kind}.{}", self.group);
        }
        let target = shell_word(&format!("{kind}/{}", self.name));
        match self.namespace.as_str() {
            "" => format!("kubectl {verb} {target}"),
            namespace => format!("kubectl {verb} {target} -n {}", shell_word(namespace)),
        }
    }
}

/// `Deployment shop/web`.
impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.key())
    }
}

/// The root of what holds an object up.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Cause {
    pub code: Code,
    /// Never `Fine`.
    pub verdict: Verdict,
    /// The object at the root.
    pub object: ObjectRef,
    /// What is the matter with it, in words that follow its name.
    pub what: String,
    /// A further sentence, often the cluster's own, or nothing.
    pub detail: String,
    pub since: Option<Time>,
    /// The next step.
    pub next: String,
    /// A command for that step, or nothing.
    pub command: String,
    /// The objects between the one that is held up and the root.
    pub via: Vec<ObjectRef>,
    /// Other objects of which the same holds.
    pub alike: BTreeSet<ObjectRef>,
    /// The name of the root's controller. Causes of different workloads are never equal.
    #[serde(skip)]
    pub(super) family: Str,
}

impl Cause {
    pub(crate) fn new(code: Code, object: ObjectRef, what: impl Into<String>) -> Self {
        Self {
            code,
            verdict: Verdict::Stuck,
            object,
            what: what.into(),
            detail: String::new(),
            since: None,
            next: String::new(),
            command: String::new(),
            via: Vec::new(),
            alike: BTreeSet::new(),
            family: Str::default(),
        }
    }

    pub(super) fn verdict(self, verdict: Verdict) -> Self {
        Self { verdict, ..self }
    }

    pub(super) fn since(self, since: impl Into<Option<Time>>) -> Self {
        let since = since.into();
        Self { since, ..self }
    }

    pub(super) fn detail(self, detail: &str) -> Self {
        let detail = crate::text::excerpt(detail);
        Self { detail, ..self }
    }

    pub(super) fn next(self, next: impl Into<String>) -> Self {
        let next = next.into();
        Self { next, ..self }
    }

    pub(super) fn command(self, command: String) -> Self {
        Self { command, ..self }
    }

    /// Suggests a kubectl command about the root.
    pub(super) fn kubectl(self, verb: &str) -> Self {
        let command = self.object.kubectl(verb);
        self.command(command)
    }

    pub(super) fn is_stuck(&self) -> bool {
        self.verdict == Verdict::Stuck
    }

    /// What equal causes have in common.
    pub fn likeness(&self) -> (Code, Verdict, [Str; 3], String) {
        let root = &self.object;
        let place = [&root.kind, &root.namespace, &self.family].map(Str::clone);
        (self.code, self.verdict, place, self.what.clone())
    }

    /// Takes in an equal cause.
    pub fn absorb(&mut self, other: &Cause) {
        let roots = std::iter::once(&other.object).chain(&other.alike);
        self.alike
            .extend(roots.filter(|it| **it != self.object).cloned());
        self.since = self.since.into_iter().chain(other.since).min();
    }
}

/// `Pod shop/web-0 keeps crashing: ...`.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.object, self.what)
    }
}

/// The verdict on one object.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    #[serde(flatten)]
    pub object: ObjectRef,
    pub verdict: Verdict,
    /// Its state in a few words, such as `2 of 3 pods are ready`, or nothing.
    pub summary: String,
    /// The worst first. There is none if, and only if, it is fine.
    pub causes: Vec<Cause>,
    /// What its controller waits for, if the caller has asked the planners.
    pub waits: Vec<String>,
    #[serde(skip)]
    pub is_deleting: bool,
    /// Its finalizers, once it is being deleted.
    #[serde(skip)]
    pub finalizers: Vec<Str>,
}

impl Finding {
    /// Whether it reports nothing to judge it by, as most objects of configuration do.
    pub fn is_silent(&self) -> bool {
        matches!(&self.causes[..], [only] if only.code == Code::NoEvidence)
    }
}

/// Why something cannot be read, if it is for lack of rights.
pub const FORBIDDEN: &str = "forbidden";

/// A kind that could not be read.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Unread {
    /// As RBAC names it, such as `deployments.apps`.
    pub resource: String,
    /// `forbidden`, or the error.
    pub why: String,
}

/// The findings of a scope.
#[derive(Debug, Clone, PartialEq)]
pub struct Diagnosis {
    /// The verdict on the whole. A survey's leaves out the objects that are
    /// [silent](Finding::is_silent).
    pub verdict: Verdict,
    /// The time of the cluster, from which ages count.
    pub now: Time,
    pub findings: Vec<Finding>,
    /// The kinds in the scope whose objects are missing from the findings.
    pub unlisted: Vec<Unread>,
    /// The kinds in which a deeper cause may lie.
    pub unread: Vec<Unread>,
}

impl Diagnosis {
    /// Whether a read failed that may work at the next try.
    pub fn has_failed_read(&self) -> bool {
        let mut causes = self.findings.iter().flat_map(|it| &it.causes);
        // Only a refusal comes without the error's words.
        causes.any(|cause| cause.code == Code::Unreadable && !cause.detail.is_empty())
            || self.unlisted.iter().any(|it| it.why != FORBIDDEN)
    }
}
