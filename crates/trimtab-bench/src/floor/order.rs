//! What the benchmark tells the floor's process, and what that answers. Each is a line of JSON.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Order {
    List(List),
    Send(Request),
    /// Answer with a [`Tally`], once all earlier requests have ended and their watches are open.
    Report,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct List {
    /// Without `limit` and `continue`.
    pub uri: String,
    pub accept: String,
    /// The `limit` of each page, where 0 is none. A list that is watched is read to its end.
    pub limits: Vec<usize>,
    pub watch: Option<Watch>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Watch {
    /// Without `resourceVersion`.
    pub uri: String,
    pub accept: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub uri: String,
    pub accept: String,
    pub body: Option<Body>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Body {
    pub media_type: String,
    /// The floor reads each file once.
    pub file: PathBuf,
}

/// What the floor has done since it started.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub requests: usize,
    /// Of all answers' bodies, the watches' included.
    pub bytes: usize,
    /// Requests that were refused, and watches that ended.
    pub failures: Vec<String>,
}

/// Adds a parameter whose value needs no escaping.
pub fn with_parameter(uri: &str, name: &str, value: impl std::fmt::Display) -> String {
    let separator = if uri.contains('?') { '&' } else { '?' };
    format!("{uri}{separator}{name}={value}")
}
