//! The server's refusals, in kube-apiserver's words.

use std::fmt::Display;

use serde_json::{Value, json};
use trimtab_api::Kind;

use crate::json::{int, push, text};

/// The result of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A request that failed: a Kubernetes `Status`.
#[derive(Debug, Clone, PartialEq)]
pub struct Error(Box<Value>);

impl Error {
    /// The HTTP status code.
    pub fn code(&self) -> u16 {
        u16::try_from(int(&self.0["code"])).unwrap_or(500)
    }

    /// Such as `NotFound`. It is `NotModelled` for a request that only a real server can answer.
    pub fn reason(&self) -> &str {
        text(&self.0["reason"])
    }

    /// A failure without details.
    pub fn new(code: u16, reason: &str, message: impl Display) -> Self {
        let mut status = json!({
            "apiVersion": "v1",
            "kind": "Status",
            "metadata": {},
            "status": "Failure",
            "code": code,
            "message": message.to_string(),
        });
        if !reason.is_empty() {
            status["reason"] = reason.into();
        }
        Self::from_status(status)
    }

    /// The `Status` object.
    pub fn into_status(self) -> Value {
        *self.0
    }

    pub(crate) fn from_status(status: Value) -> Self {
        Self(Box::new(status))
    }

    /// A 4xx, so that a client knows that nothing was stored.
    pub(crate) fn not_modelled(what: impl Display) -> Self {
        let message = format!("the in-memory server does not model {what}");
        Self::new(400, "NotModelled", message)
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(400, "BadRequest", message)
    }

    pub(crate) fn expired(version: u64, oldest: u64) -> Self {
        let message = format!("too old resource version: {version} ({oldest})");
        Self::new(410, "Expired", message)
    }

    pub(crate) fn too_new(version: u64, current: u64) -> Self {
        let message = format!("Timeout: Too large resource version: {version}, current: {current}");
        Self::new(504, "Timeout", message).with_cause(json!({
            "reason": "ResourceVersionTooLarge",
            "message": "Too large resource version",
        }))
    }

    pub(crate) fn not_found(kind: &Kind, name: &str) -> Self {
        Self::new(404, "NotFound", format!("{kind} {name:?} not found")).about(kind, name)
    }

    pub(crate) fn already_exists(kind: &Kind, name: &str, is_deleting: bool) -> Self {
        let prefix = if is_deleting {
            "object is being deleted: "
        } else {
            ""
        };
        let message = format!("{prefix}{kind} {name:?} already exists");
        Self::new(409, "AlreadyExists", message).about(kind, name)
    }

    pub(crate) fn conflict(kind: &Kind, name: &str, cause: impl Display) -> Self {
        let message = format!("Operation cannot be fulfilled on {kind} {name:?}: {cause}");
        Self::new(409, "Conflict", message).about(kind, name)
    }

    pub(crate) fn forbidden(kind: &Kind, name: &str, cause: impl Display) -> Self {
        let message = format!("{kind} {name:?} is forbidden: {cause}");
        Self::new(403, "Forbidden", message).about(kind, name)
    }

    pub(crate) fn invalid(kind: &Kind, name: &str, field: &str, cause: impl Display) -> Self {
        let qualified = format!("{}.{}", kind.name(), kind.group());
        let qualified = qualified.trim_end_matches('.');
        let message = format!("{qualified} {name:?} is invalid: {field}: {cause}");
        let mut error = Self::new(422, "Invalid", message).about(kind, name);
        error.0["details"]["kind"] = kind.name().into();
        error.with_cause(json!({"field": field, "message": cause.to_string()}))
    }

    pub(crate) fn with_cause(mut self, cause: Value) -> Self {
        push(&mut self.0["details"]["causes"], cause);
        self
    }

    fn about(mut self, kind: &Kind, name: &str) -> Self {
        self.0["details"] = details(kind, name);
        self
    }
}

/// The part of a `Status` that names an object.
pub(crate) fn details(kind: &Kind, name: &str) -> Value {
    let mut details = json!({"name": name, "kind": kind.plural()});
    if !kind.group().is_empty() {
        details["group"] = kind.group().into();
    }
    details
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let message = text(&self.0["message"]);
        write!(f, "{message} ({} {})", self.code(), self.reason())
    }
}

impl std::error::Error for Error {}
