//! The server's account of a failed request.

use serde::{Deserialize, Serialize};

use crate::{DecodeError, Raw, message, wire::Message};

message! {
    /// A `Status` object.
    #[derive(Eq, Serialize, Deserialize)]
    #[serde(default)]
    #[non_exhaustive]
    pub struct Status {
        /// What went wrong, for people.
        3 => pub message: String,
        /// What went wrong, for programs: `NotFound`, `Conflict` and so on.
        4 => pub reason: String,
        /// The object concerned, and the causes.
        5 => pub details: Details,
        /// The HTTP status code.
        6 => pub code: i32,
    }

    /// What a [`Status`] is about.
    #[derive(Eq, Serialize, Deserialize)]
    #[serde(default)]
    #[non_exhaustive]
    pub struct Details {
        /// The object's name.
        1 => pub name: String,
        /// The object's group.
        2 => pub group: String,
        /// The object's resource or kind.
        3 => pub kind: String,
        /// The causes.
        4 => pub causes: Vec<Cause>,
    }

    /// One cause of a failure.
    #[derive(Eq, Serialize, Deserialize)]
    #[serde(default)]
    #[non_exhaustive]
    pub struct Cause {
        /// Such as `NamespaceTerminating` or `FieldValueInvalid`.
        1 => pub reason: String,
        /// The cause, for people.
        2 => pub message: String,
        /// The field at fault.
        3 => pub field: String,
    }
}

impl Status {
    /// A failure without details.
    pub fn new(code: i32, reason: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code,
            reason: reason.into(),
            message: message.into(),
            details: Details::default(),
        }
    }

    /// Reads a `Status` in either format.
    pub fn read(raw: Raw<'_>) -> Result<Self, DecodeError> {
        match raw {
            Raw::Protobuf(bytes) => Self::decode(bytes),
            Raw::Json(bytes) => Ok(serde_json::from_slice(bytes)?),
        }
    }
}
