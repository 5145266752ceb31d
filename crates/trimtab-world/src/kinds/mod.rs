//! The rules that kube-apiserver has for single kinds. None of them stores anything.

pub mod admission;
pub mod custom;
pub mod defaults;
pub mod quota;
mod service;
pub mod strategy;
pub mod validation;

use serde_json::Value;

use crate::json::text;

/// Whether a pod has succeeded or failed.
pub fn has_ended(pod: &Value) -> bool {
    matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")
}

/// The end of a generated name.
pub fn random_suffix() -> String {
    const LETTERS: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    (0..5)
        .map(|_| char::from(LETTERS[fastrand::usize(..LETTERS.len())]))
        .collect()
}
