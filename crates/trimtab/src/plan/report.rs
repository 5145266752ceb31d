//! The output of `trimtab plan`, as text and as JSON.

use std::process::ExitCode;

use serde::Serialize;
use trimtab_controllers::LACKING;
use trimtab_runtime::{
    Key,
    internal::{Finding, PlanExt},
    plan::Write,
};

use crate::text::{counted, printable_lines, shortened, with_subresource};

/// The longest line of changes in text. JSON has them whole.
const MAX_CHANGE: usize = 300;
/// Its decisions rest on samples and their history, so one look never agrees with a running one.
const AUTOSCALER: &str = "horizontalpodautoscaler";

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub writes: Vec<PlannedWrite>,
    pub not_evaluated: Vec<Remark>,
    pub blockers: Vec<Remark>,
    /// What is never at rest under either manager, and so changes no exit status.
    pub notes: Vec<Remark>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PlannedWrite {
    pub controller: String,
    pub subject: String,
    pub verb: &'static str,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    /// Empty if it is yet to be generated.
    pub name: String,
    /// The version that the write was planned on; empty for a create.
    pub resource_version: String,
    pub reason: String,
    pub changes: Vec<String>,
    #[serde(skip)]
    pub is_destructive: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Remark {
    pub controller: String,
    pub subject: String,
    pub reason: String,
    /// Whether a running trimtab could not work on it either.
    #[serde(skip)]
    pub is_fatal: bool,
}

impl PlannedWrite {
    pub fn new(finding: &Finding, write: &Write) -> Self {
        Self {
            controller: finding.controller.to_string(),
            subject: finding.subject.clone(),
            verb: write.verb().as_str(),
            resource: write.kind().to_string(),
            subresource: write.subresource().into(),
            namespace: write.key().namespace.to_string(),
            name: write.key().name.to_string(),
            resource_version: write
                .planned_on()
                .map(|meta| meta.resource_version().to_string())
                .unwrap_or_default(),
            reason: write.reason().into(),
            changes: write.changes(),
            is_destructive: write.is_destructive(),
        }
    }

    /// Tells it from other writes over time. The changes are left out, since they may hold the
    /// present time. The resource version stays in, so that a write to the object makes it another.
    pub fn identity(&self) -> String {
        let mut write = self.clone();
        write.changes.clear();
        format!("{write:?}")
    }

    /// Such as `update deployments.apps/status shop/web: its pods changed`.
    pub fn headline(&self) -> String {
        let resource = with_subresource(&self.resource, &self.subresource);
        let object = match (&*self.name, &*self.namespace) {
            ("", "") => String::new(),
            ("", namespace) => format!(" in {namespace}"),
            (name, namespace) => format!(" {}", Key::new(namespace, name)),
        };
        format!("{} {resource}{object}: {}", self.verb, self.reason)
    }
}

impl Remark {
    pub fn line(&self) -> String {
        let about = format!("{} {}", self.controller, self.subject);
        format!("{}: {}", about.trim_end(), self.reason)
    }
}

impl Report {
    pub fn new(findings: &[Finding]) -> Self {
        let mut report = Self::default();
        for finding in findings {
            report.add(finding);
        }
        report
    }

    fn add(&mut self, finding: &Finding) {
        let remark = |reason: &str| Remark {
            controller: finding.controller.to_string(),
            subject: finding.subject.clone(),
            reason: reason.into(),
            is_fatal: false,
        };
        let plan = match &finding.plan {
            Ok(plan) => plan,
            Err(reason) => {
                // A kind that only the collector lists, such as a dead aggregated API's, holds up
                // upstream as well. And where an API is not served, upstream skips its controller.
                self.not_evaluated.push(Remark {
                    is_fatal: finding.controller != "cache"
                        && !reason.starts_with(Finding::AWAITS_API),
                    ..remark(reason)
                });
                return;
            }
        };
        let is_autoscaler = finding.controller == AUTOSCALER;
        let indecision = plan.indecision().or(plan.failure());
        for write in plan.writes().into_iter().chain(plan.statuses()) {
            let write = PlannedWrite::new(finding, write);
            let is_sample = |change: &String| change.starts_with("status.currentMetrics");
            let is_passing = is_autoscaler
                && write.subresource == "status"
                && (indecision.is_some() || write.changes.iter().all(is_sample));
            if !is_passing {
                self.writes.push(write);
            }
        }
        match indecision {
            Some(reason) if is_autoscaler => self.notes.push(remark(&format!(
                "only a running manager can follow its metrics: {reason}"
            ))),
            Some(reason) => self.not_evaluated.push(remark(reason)),
            None => {}
        }
        for wait in plan.waits() {
            if let Some(missing_feature) = wait.reason.strip_prefix(LACKING) {
                self.blockers.push(remark(missing_feature));
            }
        }
    }

    /// Whether it has nothing but notes.
    fn is_quiet(&self) -> bool {
        self.writes.is_empty() && self.not_evaluated.is_empty() && self.blockers.is_empty()
    }

    pub fn exit_code(&self) -> ExitCode {
        if !self.writes.is_empty() {
            ExitCode::from(2)
        } else if !self.is_quiet() {
            ExitCode::from(3)
        } else {
            ExitCode::SUCCESS
        }
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        let same_subject = |a: &PlannedWrite, b: &PlannedWrite| {
            a.controller == b.controller && a.subject == b.subject
        };
        for writes in self.writes.chunk_by(same_subject) {
            lines.push(format!("{} {}", writes[0].controller, writes[0].subject));
            for equal_writes in writes.chunk_by(PartialEq::eq) {
                let write = &equal_writes[0];
                lines.push(match equal_writes.len() {
                    1 => format!("  {}", write.headline()),
                    count => format!("  {} ({count} times)", write.headline()),
                });
                for change in &write.changes {
                    lines.push(format!("      {}", shortened(change, MAX_CHANGE)));
                }
            }
        }
        for remark in &self.not_evaluated {
            lines.push(format!("not evaluated: {}", remark.line()));
        }
        for remark in &self.blockers {
            lines.push(format!("blocker: {}", remark.line()));
        }
        for remark in &self.notes {
            lines.push(format!("note: {}", remark.line()));
        }
        printable_lines(&lines)
    }

    pub fn summary(&self) -> String {
        if self.is_quiet() {
            return "Nothing to do.".into();
        }
        let writes = counted(self.writes.len(), "write");
        let blockers = counted(self.blockers.len(), "blocker");
        format!(
            "{writes} pending, {} not evaluated, {blockers}.",
            self.not_evaluated.len()
        )
    }
}
