//! What events say of an object. They are hints: they expire, and are not sent when a fault ends.

use std::time::Duration;

use trimtab_api::Time;

use super::{Gap, Judge};
use crate::diagnosis::{
    facts::{Part, Term},
    kinds,
    object::Object,
};

/// A controller retries after 17 minutes at most, and may hold back a repeated event for 5 more.
const LONGEST_SILENCE: Duration = Duration::from_secs(25 * 60);

/// They judge other people's objects, and say so in events.
const POLICY_ENGINES: [&str; 3] = ["gatekeeper", "kubewarden", "kyverno"];
/// The reasons by which such engines report a breach of a rule.
const BREACHES: [&str; 3] = ["AuditViolation", "DryrunViolation", "PolicyViolation"];

#[derive(Debug, Clone, Copy)]
pub struct Event<'a> {
    /// The component that sent it, or nothing.
    pub sender: &'a str,
    pub reason: &'a str,
    pub message: &'a str,
    pub first: Time,
    pub last: Time,
    pub count: usize,
}

impl<'a> Event<'a> {
    /// The two APIs for events fill in different fields.
    fn new(event: &'a Object) -> Self {
        let first = event.time("/firstTimestamp").or(event.time("/eventTime"));
        let first = first.unwrap_or(event.meta.created());
        let last = event.time("/lastTimestamp");
        let last = last.max(event.time("/series/lastObservedTime"));
        let sender = match event.text("/reportingComponent") {
            "" => event.text("/source/component"),
            sender => sender,
        };
        Self {
            sender,
            reason: event.text("/reason"),
            message: event.text("/message"),
            first,
            last: last.unwrap_or(first),
            count: event.count("/count").max(event.count("/series/count")),
        }
    }

    /// Whether its sender is named after the object's kind, or as a writer of its status is. An
    /// operator may choose any other name, so `false` proves nothing.
    pub fn is_from_operator_of(&self, object: &Object) -> bool {
        let sender = self.sender.to_lowercase();
        let resembles = |name: &str| {
            let name = name.to_lowercase();
            !name.is_empty() && (sender.contains(&name) || name.contains(&sender))
        };
        !sender.is_empty()
            && (resembles(&object.reference.kind)
                || object.reporters().iter().any(|it| resembles(it)))
    }

    /// Whether it is an auditor's opinion of the object, and says nothing of how that fares. A
    /// policy engine's other Warnings count only on the engine's own kinds.
    fn is_audit_of(&self, object: &Object) -> bool {
        let is_breach = BREACHES.contains(&self.reason);
        match POLICY_ENGINES.iter().find(|it| self.sender.contains(**it)) {
            Some(engine) => is_breach || !object.reference.group.contains(engine),
            None => is_breach && !self.is_from_operator_of(object),
        }
    }

    /// Whether its fault may well go on. Retries back off, so the silence between two events grows
    /// with the time since the first. A silence shorter than `least` never counts as the end.
    pub fn goes_on(&self, now: Time, least: Duration) -> bool {
        let span = self.last.since(self.first);
        now.since(self.last) <= (span + least).min(LONGEST_SILENCE)
    }
}

impl<'a> Judge<'a> {
    /// The recent events about an object, the latest first.
    fn events(&self, object: &Object, part: Part) -> Result<Vec<Event<'a>>, Gap> {
        let home = match object.namespace() {
            "" => "default",
            namespace => namespace,
        };
        let about = object.reference.clone();
        let term = Term::About(about.kind, about.namespace, about.name);
        let mut events = self.table(kinds::EVENT, home, part)?.find(&term);
        if !events.is_empty() {
            // A kubelet gives its node's name as the uid.
            let uid = object.meta.uid().to_string();
            let uids = ["", &uid, object.name()];
            events.retain(|event| uids.contains(&event.text("/involvedObject/uid")));
        }
        events.sort_by_key(|event| event.meta.resource_version().number());
        let mut events: Vec<_> = events.into_iter().map(Event::new).collect();
        events.retain(|event| self.now.since(event.last) <= LONGEST_SILENCE);
        events.sort_by_key(|event| event.last);
        events.reverse();
        Ok(events)
    }

    /// The recent Warnings but for those of audits, the latest first.
    pub(super) fn warnings(&self, object: &Object) -> Result<Vec<Event<'a>>, Gap> {
        let mut warnings = self.events(object, Part::Where("type", "Warning"))?;
        warnings.retain(|warning| !warning.is_audit_of(object));
        Ok(warnings)
    }

    /// The latest recent Warning with one of these reasons.
    pub(super) fn warning(&self, object: &Object, reasons: &[&str]) -> Option<Event<'a>> {
        let mut warnings = self.warnings(object).ok()?.into_iter();
        warnings.find(|event| reasons.contains(&event.reason))
    }

    /// The latest recent event of any type with this reason.
    pub(super) fn event(&self, object: &Object, reason: &'static str) -> Option<Event<'a>> {
        let events = self.events(object, Part::Where("reason", reason)).ok()?;
        events.first().copied()
    }
}
