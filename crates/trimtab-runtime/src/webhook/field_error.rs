//! What is wrong with one field, in the words of the API server's own validation.

use std::fmt;

use serde::Serialize;
use serde_json::{Value, json};

/// A mistake in one field of an object, for [`Verdict::from_errors`](super::Verdict::from_errors).
///
/// A field is named by its path in the object's JSON, such as `spec.ports[0].name`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FieldError {
    field: String,
    reason: &'static str,
    message: String,
}

impl FieldError {
    /// The value breaks the rule that `detail` states, such as `must be positive`.
    pub fn invalid(field: impl Into<String>, value: impl Serialize, detail: &str) -> Self {
        let summary = format!("Invalid value: {}", shown(value));
        Self::new(field.into(), "FieldValueInvalid", summary, detail)
    }

    /// The field is missing. `detail` may be empty.
    pub fn required(field: impl Into<String>, detail: &str) -> Self {
        let summary = "Required value".into();
        Self::new(field.into(), "FieldValueRequired", summary, detail)
    }

    /// The field may not be set, or may not change. Its value is not shown.
    pub fn forbidden(field: impl Into<String>, detail: &str) -> Self {
        Self::new(
            field.into(),
            "FieldValueForbidden",
            "Forbidden".into(),
            detail,
        )
    }

    /// The value is none of those that are `supported`.
    pub fn not_supported(
        field: impl Into<String>,
        value: impl Serialize,
        supported: &[impl Serialize],
    ) -> Self {
        let summary = format!("Unsupported value: {}", shown(value));
        let supported: Vec<_> = supported.iter().map(shown).collect();
        let detail = match supported.is_empty() {
            true => String::new(),
            false => format!("supported values: {}", supported.join(", ")),
        };
        Self::new(field.into(), "FieldValueNotSupported", summary, &detail)
    }

    /// The value must be unique, and is not.
    pub fn duplicate(field: impl Into<String>, value: impl Serialize) -> Self {
        let summary = format!("Duplicate value: {}", shown(value));
        Self::new(field.into(), "FieldValueDuplicate", summary, "")
    }

    /// The value refers to something that does not exist.
    pub fn not_found(field: impl Into<String>, value: impl Serialize) -> Self {
        let summary = format!("Not found: {}", shown(value));
        Self::new(field.into(), "FieldValueNotFound", summary, "")
    }

    /// The field's path.
    pub fn field(&self) -> &str {
        &self.field
    }

    fn new(field: String, reason: &'static str, summary: String, detail: &str) -> Self {
        let message = match detail {
            "" => summary,
            _ => format!("{summary}: {detail}"),
        };
        Self {
            field,
            reason,
            message,
        }
    }

    /// An entry for a Status's `details.causes`.
    pub(super) fn cause(&self) -> Value {
        json!({"field": self.field, "reason": self.reason, "message": self.message})
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.field, self.message)
    }
}

fn shown(value: impl Serialize) -> String {
    serde_json::to_string(&value).unwrap_or_else(|_| "?".into())
}
