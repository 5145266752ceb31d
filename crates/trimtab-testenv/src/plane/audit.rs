//! The API server's audit log.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::Path;
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;
use crate::error::Context;

/// The stage that only long requests have.
const WATCH_OPENED: &str = "ResponseStarted";

pub fn policy() -> Value {
    json!({
        "apiVersion": "audit.k8s.io/v1",
        "kind": "Policy",
        "omitStages": ["RequestReceived"],
        "rules": [{"level": "None", "userGroups": ["system:masters"]}, {"level": "Metadata"}],
    })
}

/// One finished request, as the API server recorded it. What does not apply is empty.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct AuditEntry {
    /// Who sent it, such as `system:serviceaccount:kube-system:replicaset-controller`.
    pub user: String,
    /// Such as `list`, `create` or `deletecollection`.
    pub verb: String,
    /// Such as `pods`.
    pub resource: String,
    /// Such as `status`.
    pub subresource: String,
    /// The object's namespace.
    pub namespace: String,
    /// The object's name.
    pub name: String,
    /// The HTTP status of the answer.
    pub code: u16,
    /// Whether its URL has `dryRun=All`, so that nothing was stored.
    pub is_dry_run: bool,
    /// The path and the query.
    pub uri: String,
    /// When the server recorded it.
    pub time: SystemTime,
}

impl AuditEntry {
    /// Whether the request asked for a change, successfully or not.
    pub fn is_write(&self) -> bool {
        matches!(
            &*self.verb,
            "create" | "update" | "patch" | "delete" | "deletecollection"
        )
    }
}

/// Reads the requests of everybody but administrators (the group `system:masters`, which includes
/// [`ControlPlane::client`](crate::ControlPlane::client)). An entry appears a moment after its
/// answer was sent.
#[derive(Debug)]
pub struct AuditLog {
    file: BufReader<File>,
    line: Vec<u8>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "camelCase", default)]
struct Line {
    stage: String,
    stage_timestamp: jiff::Timestamp,
    verb: String,
    #[serde(rename = "requestURI")]
    request_uri: String,
    user: Value,
    object_ref: Value,
    response_status: Value,
}

impl AuditLog {
    pub(super) fn open(path: &Path) -> Result<Self> {
        let file =
            File::open(path).context("no audit log: start the control plane with `audit()`")?;
        Ok(Self {
            file: BufReader::new(file),
            line: Vec::new(),
        })
    }

    /// The entries written since the last call.
    pub fn read(&mut self) -> Result<Vec<AuditEntry>> {
        self.read_where(|line| line.stage != WATCH_OPENED)
    }

    /// As [`read`](Self::read), but a watch appears when it opens, and not when it ends.
    pub fn read_with_open_watches(&mut self) -> Result<Vec<AuditEntry>> {
        self.read_where(|line| (line.verb == "watch") == (line.stage == WATCH_OPENED))
    }

    /// Passes over all that has been written so far.
    pub fn skip(&mut self) -> Result<()> {
        self.line.clear();
        let end = self.file.seek(SeekFrom::End(0));
        end.map(drop).context("cannot read the audit log")
    }

    fn read_where(&mut self, is_wanted: impl Fn(&Line) -> bool) -> Result<Vec<AuditEntry>> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let mut entries = Vec::new();
        loop {
            self.file
                .read_until(b'\n', &mut self.line)
                .context("cannot read the audit log")?;
            if !self.line.ends_with(b"\n") {
                return Ok(entries);
            }
            // A server that was killed may leave half a line.
            if let Ok(line) = serde_json::from_slice::<Line>(&self.line)
                && is_wanted(&line)
            {
                entries.push(AuditEntry {
                    user: text(&line.user["username"]),
                    is_dry_run: line
                        .request_uri
                        .split(['?', '&'])
                        .any(|it| it == "dryRun=All"),
                    uri: line.request_uri,
                    time: line.stage_timestamp.into(),
                    verb: line.verb,
                    resource: text(&line.object_ref["resource"]),
                    subresource: text(&line.object_ref["subresource"]),
                    namespace: text(&line.object_ref["namespace"]),
                    name: text(&line.object_ref["name"]),
                    code: u16::deserialize(&line.response_status["code"]).unwrap_or_default(),
                });
            }
            self.line.clear();
        }
    }
}
