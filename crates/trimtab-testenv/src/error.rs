use std::fmt::Display;

/// The result of everything in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The message always holds the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server refused a request.
    #[error("{message} ({code} {reason})")]
    #[non_exhaustive]
    Api {
        /// The HTTP status.
        code: u16,
        /// The status's reason, such as `NotFound`.
        reason: String,
        /// The server's explanation.
        message: String,
    },
    /// A file, a process, a download or a connection failed.
    #[error("{0}")]
    Other(String),
}

impl Error {
    /// The HTTP status, if the API server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Api { code, .. } => Some(*code),
            Self::Other(_) => None,
        }
    }
}

pub(crate) trait Context<T> {
    fn context(self, what: impl Display) -> Result<T>;
}

impl<T, E: std::error::Error> Context<T> for Result<T, E> {
    fn context(self, what: impl Display) -> Result<T> {
        self.map_err(|error| {
            let mut text = format!("{what}: {error}");
            for cause in std::iter::successors(error.source(), |cause| cause.source()) {
                let cause = cause.to_string();
                if !text.contains(&cause) {
                    text = format!("{text}: {cause}");
                }
            }
            Error::Other(text)
        })
    }
}
