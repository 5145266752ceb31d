//! What a survey found, for people and for programs.

use std::process::ExitCode;

use serde::Serialize;
use trimtab_controllers::LACKING;
use trimtab_runtime::{Key, plan::Write, survey::Finding};

use crate::text::{counted, printable};

/// The longest line of changes in text. JSON has them whole.
const MAX_CHANGE: usize = 300;

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub writes: Vec<Pending>,
    pub not_evaluated: Vec<Remark>,
    pub blockers: Vec<Remark>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pending {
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
}

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Remark {
    pub controller: String,
    pub subject: String,
    pub reason: String,
}

impl Pending {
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
        }
    }

    /// Such as `update deployments.apps/status shop/web: its pods changed`.
    pub fn headline(&self) -> String {
        let part = if self.subresource.is_empty() {
            String::new()
        } else {
            format!("/{}", self.subresource)
        };
        let object = match (&*self.name, &*self.namespace) {
            ("", "") => String::new(),
            ("", namespace) => format!(" in {namespace}"),
            (name, namespace) => format!(" {}", Key::new(namespace, name)),
        };
        format!(
            "{} {}{part}{object}: {}",
            self.verb, self.resource, self.reason
        )
    }
}

impl Report {
    pub fn new(findings: &[Finding]) -> Self {
        let mut report = Self::default();
        for finding in findings {
            let remark = |reason: &str| Remark {
                controller: finding.controller.to_string(),
                subject: finding.subject.clone(),
                reason: reason.into(),
            };
            match &finding.plan {
                Err(reason) => report.not_evaluated.push(remark(reason)),
                Ok(plan) => {
                    let writes = plan.writes().into_iter().chain(plan.statuses());
                    report
                        .writes
                        .extend(writes.map(|write| Pending::new(finding, write)));
                    report
                        .not_evaluated
                        .extend(plan.indecision().or(plan.failure()).map(remark));
                    let lacks = plan
                        .waits()
                        .iter()
                        .filter_map(|wait| wait.reason.strip_prefix(LACKING));
                    report.blockers.extend(lacks.map(remark));
                }
            }
        }
        report
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(match self.writes.is_empty() {
            false => 2,
            true if self.is_empty() => 0,
            true => 3,
        })
    }

    pub fn text(&self) -> String {
        let mut lines = Vec::new();
        for writes in self
            .writes
            .chunk_by(|a, b| (&a.controller, &a.subject) == (&b.controller, &b.subject))
        {
            lines.push(format!("{} {}", writes[0].controller, writes[0].subject));
            for alike in writes.chunk_by(PartialEq::eq) {
                let times = if alike.len() > 1 {
                    format!(" ({} times)", alike.len())
                } else {
                    String::new()
                };
                lines.push(format!("  {}{times}", alike[0].headline()));
                lines.extend(alike[0].changes.iter().map(|change| {
                    match change.char_indices().nth(MAX_CHANGE) {
                        Some((end, _)) => format!("      {} ...", &change[..end]),
                        None => format!("      {change}"),
                    }
                }));
            }
        }
        for (title, remarks) in [
            ("not evaluated", &self.not_evaluated),
            ("blocker", &self.blockers),
        ] {
            lines.extend(remarks.iter().map(
                |Remark {
                     controller,
                     subject,
                     reason,
                 }| {
                    format!(
                        "{title}: {}: {reason}",
                        format!("{controller} {subject}").trim_end()
                    )
                },
            ));
        }
        lines.iter().map(|line| printable(line) + "\n").collect()
    }

    pub fn summary(&self) -> String {
        if self.is_empty() {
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
