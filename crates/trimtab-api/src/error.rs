use std::{borrow::Cow, fmt, ops::Deref, sync::Arc};

/// Bytes from the API server, or text from a user, that cannot be read.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct DecodeError(Cow<'static, str>);

impl DecodeError {
    /// An error that says what is wrong. It may be logged, so it should not quote secret data.
    pub fn new(message: impl Into<Cow<'static, str>>) -> Self {
        Self(message.into())
    }

    /// Names the field in which the error was found.
    #[must_use]
    pub fn within(self, field: &str) -> Self {
        Self(format!("{field}: {}", self.0).into())
    }
}

impl From<serde_json::Error> for DecodeError {
    fn from(error: serde_json::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Any error, as the source of one that can be cloned. It dereferences to that error.
#[derive(Debug, Clone)]
pub struct SharedError(Arc<dyn std::error::Error + Send + Sync>);

impl SharedError {
    /// Shares an error, or makes one of a text.
    pub fn new(error: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self(error.into().into())
    }
}

// It is no `Error` itself, so that `source()` gives the very error, which can be downcast.
impl Deref for SharedError {
    type Target = dyn std::error::Error + Send + Sync;

    fn deref(&self) -> &Self::Target {
        &*self.0
    }
}

impl fmt::Display for SharedError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// The text of an error, and the error behind it if there is one. It dereferences to the text,
/// which includes all causes.
#[derive(Clone)]
pub struct ErrorMessage {
    text: String,
    source: Option<SharedError>,
}

impl ErrorMessage {
    /// What `source` says. It is kept as the [`source`](std::error::Error::source).
    pub fn of(source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        let source = SharedError::new(source);
        Self {
            text: with_causes(&*source),
            source: Some(source),
        }
    }

    /// Puts `context` and a colon before the text.
    #[must_use]
    pub fn context(self, context: impl fmt::Display) -> Self {
        self.map_text(|text| format!("{context}: {text}"))
    }

    /// Another text for the same source.
    #[must_use]
    pub fn map_text(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.text = reword(&self.text);
        self
    }

    /// The text.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl From<String> for ErrorMessage {
    fn from(text: String) -> Self {
        Self { text, source: None }
    }
}

impl From<&str> for ErrorMessage {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Deref for ErrorMessage {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for ErrorMessage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for ErrorMessage {
    // The source's fields are left out, since they may hold what a plugin or a file has of secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}

impl std::error::Error for ErrorMessage {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&**self.source.as_ref()?)
    }
}

/// An error with its causes, which libraries tend to keep out of their own message.
pub fn with_causes(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
