//! The output of `trimtab explain`, as text and as JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use trimtab_runtime::{api::Time, journal::Entry};

use super::groups::{self, Group};
use crate::{
    diagnosis::{Cause, Diagnosis, Finding, ObjectRef, Scope, Unread, Verdict},
    text::{age, counted},
};

/// The most causes that the text shows of one object, or of those that are not stuck.
const MAX_CAUSES: usize = 8;
/// The most names in one line.
const MAX_NAMES: usize = 4;

#[derive(Debug, Serialize)]
pub struct Report<'a> {
    verdict: Verdict,
    time: Time,
    causes: Vec<Group>,
    objects: &'a [Finding],
    unlisted: &'a [Unread],
    unread: &'a [Unread],
    #[serde(skip_serializing_if = "Option::is_none")]
    pub journal: Option<Vec<Entry>>,
    #[serde(skip)]
    scope: &'a Scope,
}

impl<'a> Report<'a> {
    pub fn new(diagnosis: &'a Diagnosis, scope: &'a Scope) -> Self {
        let is_survey = scope.targets.is_empty();
        let findings = diagnosis.findings.iter();
        Self {
            verdict: diagnosis.verdict,
            time: diagnosis.now,
            causes: groups::by_cause(findings.filter(|it| !(is_survey && it.is_silent()))),
            objects: &diagnosis.findings,
            unlisted: &diagnosis.unlisted,
            unread: &diagnosis.unread,
            journal: None,
            scope,
        }
    }

    pub fn lines(&self) -> Vec<String> {
        let has_names = self.scope.targets.iter().any(|it| it.name.is_some());
        let mut lines = if has_names {
            self.objects.iter().flat_map(|it| self.object(it)).collect()
        } else {
            self.overview()
        };
        for (why, resources) in by_reason(self.unlisted) {
            lines.push(format!(
                "Could not list, and so did not judge, {resources}: {why}"
            ));
        }
        for (why, resources) in by_reason(self.unread) {
            lines.push(format!(
                "A deeper cause may lie in {resources}, which cannot be read: {why}"
            ));
        }
        lines
    }

    fn object(&self, finding: &Finding) -> Vec<String> {
        let state = match finding.verdict {
            Verdict::Fine => "is fine",
            Verdict::Moving => "is still moving",
            Verdict::Unknown => "could not be judged",
            Verdict::Stuck => "is stuck",
        };
        let mut lines = vec![match finding.summary.as_str() {
            "" => format!("{} {state}", finding.object),
            summary => format!("{} {state}: {summary}", finding.object),
        }];
        lines.extend(
            finding
                .waits
                .iter()
                .map(|it| format!("  It waits for {it}")),
        );
        for cause in finding.causes.iter().take(MAX_CAUSES) {
            lines.push(format!("  {}", self.headline(cause)));
            let mut details = Vec::from_iter(detail(cause));
            if !cause.via.is_empty() {
                let via: Vec<_> = cause
                    .via
                    .iter()
                    .map(|it| format!("{} {}", it.kind, it.name))
                    .collect();
                details.push(format!("By way of {}", via.join(", ")));
            }
            details.push(next_step(cause));
            lines.extend(details.iter().map(|line| format!("    {line}")));
        }
        if let Some(more) = beyond(finding.causes.len(), MAX_CAUSES) {
            lines.push(format!(
                "  And {}: see -o json",
                counted(more, "more cause")
            ));
        }
        lines
    }

    /// Such as `Pod shop/web-0 (and 2 more) keeps crashing: ... [crash-loop, 4m]`.
    fn headline(&self, cause: &Cause) -> String {
        let others = match cause.alike.len() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let age = cause
            .since
            .map(|since| format!(", {}", age(self.time.since(since))));
        let age = age.unwrap_or_default();
        format!(
            "{}{others} {} [{}{age}]",
            cause.object, cause.what, cause.code
        )
    }

    fn overview(&self) -> Vec<String> {
        let mut lines = vec![self.totals()];
        let with = |verdict| {
            self.causes
                .iter()
                .filter(move |it| it.cause.verdict == verdict)
        };
        for group in with(Verdict::Stuck) {
            lines.push(String::new());
            lines.push(self.headline(&group.cause));
            let details = [
                detail(&group.cause),
                held_up(group),
                Some(next_step(&group.cause)),
            ];
            lines.extend(details.iter().flatten().map(|line| format!("  {line}")));
        }
        for (verdict, title) in [
            (Verdict::Unknown, "Not judged:"),
            (Verdict::Moving, "Still moving:"),
        ] {
            let groups: Vec<_> = with(verdict).collect();
            if !groups.is_empty() {
                lines.extend([String::new(), title.into()]);
            }
            let shown = groups.iter().take(MAX_CAUSES);
            lines.extend(shown.map(|group| format!("  {}", self.headline(&group.cause))));
            if let Some(more) = beyond(groups.len(), MAX_CAUSES) {
                lines.push(format!("  And {more} more: see -o json"));
            }
        }
        lines
    }

    fn totals(&self) -> String {
        let is_survey = self.scope.targets.is_empty();
        let is_silent = |finding: &&Finding| is_survey && finding.is_silent();
        let count = |verdict| {
            let judged = self.objects.iter().filter(|it| !is_silent(it));
            judged.filter(|it| it.verdict == verdict).count()
        };
        let all = counted(self.objects.len(), "object");
        let causes = self
            .causes
            .iter()
            .filter(|it| it.cause.verdict == Verdict::Stuck);
        let mut line = match (self.verdict, count(Verdict::Stuck)) {
            _ if self.objects.is_empty() && self.unlisted.is_empty() => "No object matches.".into(),
            (Verdict::Fine, _) => format!("Nothing is stuck among {all}."),
            (Verdict::Moving, _) => {
                format!(
                    "Nothing is stuck among {all}. Still moving: {}.",
                    count(Verdict::Moving)
                )
            }
            (Verdict::Unknown, _) => format!(
                "Could not judge everything. Fine: {} of {all}.",
                count(Verdict::Fine)
            ),
            (Verdict::Stuck, stuck) => {
                format!(
                    "Stuck: {stuck} of {all}, for {}.",
                    counted(causes.count(), "root cause")
                )
            }
        };
        let silent: Vec<_> = self
            .objects
            .iter()
            .filter(is_silent)
            .map(|it| &it.object)
            .collect();
        if !silent.is_empty() {
            line += &format!(
                " Not judged, for lack of any state: {}.",
                listed(by_kind(&silent))
            );
        }
        line
    }
}

fn beyond(count: usize, limit: usize) -> Option<usize> {
    (count > limit).then(|| count - limit)
}

fn detail(cause: &Cause) -> Option<String> {
    (!cause.detail.is_empty()).then(|| cause.detail.clone())
}

fn next_step(cause: &Cause) -> String {
    match cause.command.as_str() {
        "" => format!("Next: {}", cause.next),
        command => format!("Next: {}: {command}", cause.next),
    }
}

/// The first few, and how many more there are.
fn listed(mut items: Vec<String>) -> String {
    if let Some(more) = beyond(items.len(), MAX_NAMES) {
        items.truncate(MAX_NAMES);
        items.push(format!("{more} more"));
    }
    items.join(", ")
}

/// Such as `3 Pods`.
fn by_kind(objects: &[&ObjectRef]) -> Vec<String> {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for object in objects {
        *counts.entry(object.kind.as_str()).or_default() += 1;
    }
    let plural = |(kind, count): (&str, usize)| match kind.strip_suffix('y') {
        _ if count == 1 => format!("1 {kind}"),
        Some(stem) if !stem.ends_with(['a', 'e']) => format!("{count} {stem}ies"),
        _ if kind.ends_with('s') => format!("{count} {kind}es"),
        _ => counted(count, kind),
    };
    counts.into_iter().map(plural).collect()
}

/// The objects that people know by name, and a count of the pods.
fn held_up(group: &Group) -> Option<String> {
    let cause = &group.cause;
    let is_root = |object: &ObjectRef| *object == cause.object || cause.alike.contains(object);
    let others = group.affects.iter().filter(|it| !is_root(it));
    let (pods, mut others): (Vec<_>, Vec<_>) = others.partition(|it| it.kind == "Pod");
    if others.iter().any(|it| it.kind == "Deployment") {
        others.retain(|it| it.kind != "ReplicaSet");
    }
    let mut parts = vec![listed(others.iter().map(ToString::to_string).collect())];
    match pods[..] {
        [only] => parts.push(only.to_string()),
        _ => parts.extend(by_kind(&pods)),
    }
    parts.retain(|part| !part.is_empty());
    (!parts.is_empty()).then(|| format!("Holds up: {}", parts.join(", ")))
}

fn by_reason(unread: &[Unread]) -> Vec<(&str, String)> {
    let mut resources: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for Unread { resource, why } in unread {
        resources.entry(why).or_default().push(resource.clone());
    }
    let line = |(why, resources)| (why, listed(resources));
    resources.into_iter().map(line).collect()
}
