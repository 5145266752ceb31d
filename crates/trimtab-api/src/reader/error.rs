use std::fmt;

use serde::de::{self, Expected, Unexpected};

use crate::DecodeError;

/// Why a value does not fit its type, and where.
#[derive(Debug, Clone)]
pub struct Error(Box<Details>);

#[derive(Debug, Clone)]
struct Details {
    cause: Cause,
    message: String,
    /// The innermost key first.
    path: Vec<String>,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Cause {
    WrongType,
    /// A struct, not yet known which, has no default for this field.
    Missing(&'static str),
    /// The object has to be read again, with a zero for this field.
    NeedsZero(Undefaulted),
    Other,
}

/// A field for which its struct has no default.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Undefaulted {
    pub of: StructId,
    pub key: &'static str,
}

/// Tells structs apart, and the variants of one enum.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct StructId {
    pub type_name: &'static str,
    pub keys: &'static [&'static str],
}

impl Error {
    fn new(cause: Cause, message: String) -> Self {
        Self(Box::new(Details {
            cause,
            message,
            path: Vec::new(),
        }))
    }

    /// Whether the value is of another JSON type than the Rust type takes.
    pub fn is_wrong_type(&self) -> bool {
        matches!(self.0.cause, Cause::WrongType)
    }

    /// The key of the outermost field that leads to the value.
    pub fn outermost_key(&self) -> Option<&str> {
        self.0.path.last().map(String::as_str)
    }

    pub(super) fn cause(&self) -> Cause {
        self.0.cause
    }

    /// The error as it leaves a struct. If that struct is what misses a field, it needs a zero.
    pub(super) fn leaving(mut self, of: StructId) -> Self {
        if let Cause::Missing(key) = self.0.cause
            && self.0.path.is_empty()
        {
            self.0.cause = Cause::NeedsZero(Undefaulted { of, key });
        }
        self
    }

    /// The error of a zero, whose own words would speak of a value that the object does not have.
    pub(super) fn of_absence(mut self) -> Self {
        self.0.message = "it is absent, and its type has no zero".into();
        self
    }

    pub(super) fn within(mut self, key: impl fmt::Display) -> Self {
        self.0.path.push(key.to_string());
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, key) in self.0.path.iter().enumerate().rev() {
            let separator = if depth == 0 { ": " } else { "." };
            write!(f, "{key}{separator}")?;
        }
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::new(Cause::Other, message.to_string())
    }

    /// It does not quote the value, which may be secret.
    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) => "an integer",
            Unexpected::Float(_) => "a fraction",
            Unexpected::Str(_) => "a string",
            Unexpected::Seq => "a list",
            Unexpected::Map => "an object",
            _ => "another type",
        };
        let message = format!("expected {expected}, found {found}");
        Self::new(Cause::WrongType, message)
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(Cause::Missing(key), format!("{key} is absent"))
    }
}

impl From<DecodeError> for Error {
    fn from(error: DecodeError) -> Self {
        de::Error::custom(error)
    }
}

impl From<Error> for DecodeError {
    fn from(error: Error) -> Self {
        Self::new(error.to_string())
    }
}
