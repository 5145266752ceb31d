//! What a validating webhook answers.

use serde_json::{Value, json};
use trimtab_api::Kind;

use super::field_error::FieldError;

/// A validating webhook's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    denial: Option<String>,
    field_errors: Vec<FieldError>,
    warnings: Vec<String>,
}

impl Verdict {
    /// The request may go on.
    pub fn allow() -> Self {
        Self {
            denial: None,
            field_errors: Vec::new(),
            warnings: Vec::new(),
        }
    }

    /// The request is refused as `Forbidden`, and its author is shown `reason`.
    pub fn deny(reason: impl Into<String>) -> Self {
        Self {
            denial: Some(reason.into()),
            ..Self::allow()
        }
    }

    /// The request may go on if there are no errors. Otherwise it is refused as `Invalid`, with a
    /// cause for each, as the API server's own validation refuses an object.
    pub fn from_errors(errors: impl IntoIterator<Item = FieldError>) -> Self {
        let field_errors: Vec<_> = errors.into_iter().collect();
        let texts: Vec<_> = field_errors.iter().map(FieldError::to_string).collect();
        let denial = match &texts[..] {
            [] => None,
            [only] => Some(only.clone()),
            several => Some(format!("[{}]", several.join(", "))),
        };
        Self {
            denial,
            field_errors,
            ..Self::allow()
        }
    }

    /// Shows the request's author a warning, whether or not it is allowed.
    pub fn warn(mut self, warning: impl Into<String>) -> Self {
        self.warnings.push(warning.into());
        self
    }

    /// Why the request is refused, if it is.
    pub fn denial(&self) -> Option<&str> {
        self.denial.as_deref()
    }

    /// What was given to [`from_errors`](Self::from_errors).
    pub fn field_errors(&self) -> &[FieldError] {
        &self.field_errors
    }

    /// The warnings.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The `response` of a review about the object `name`.
    pub(super) fn into_response(self, kind: &Kind, name: &str) -> Value {
        let status = self.denial.as_ref().map(|denial| {
            if self.field_errors.is_empty() {
                return json!({"code": 403, "reason": "Forbidden", "message": denial});
            }
            let causes: Vec<_> = self.field_errors.iter().map(FieldError::cause).collect();
            let group = kind.group();
            let kind = kind.name();
            let dot = if group.is_empty() { "" } else { "." };
            json!({
                "code": 422,
                "reason": "Invalid",
                "message": format!("{kind}{dot}{group} {name:?} is invalid: {denial}"),
                "details": {"group": group, "kind": kind, "name": name, "causes": causes},
            })
        });
        json!({"allowed": self.denial.is_none(), "status": status, "warnings": self.warnings})
    }
}
