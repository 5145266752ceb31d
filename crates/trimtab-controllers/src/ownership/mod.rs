//! The controllers that remove what has lost its owner or its namespace.

pub mod garbage;
pub mod namespace;

use trimtab_api::{Kind, Meta};

use crate::{setup::Start, views::pod::Pod};

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("namespace-controller", namespace::start),
    ("garbage-collector-controller", garbage::start),
];

/// What holds up the deletion of an object, in words that follow "waits for".
fn deletion_blocker(kind: &Kind, object: &Meta) -> String {
    let name = format!("{} {}", kind.name(), object.name());
    match (object.finalizers(), object.deleted()) {
        ([], Some(due)) if *kind == Pod::KIND => {
            format!(
                "the kubelet to confirm that {name} has stopped; its grace period ends at {due}"
            )
        }
        ([], _) => format!("{name} to go"),
        ([one], _) => format!("the finalizer {one} to be removed from {name}"),
        (several, _) => format!(
            "the finalizers {} to be removed from {name}",
            several.join(", ")
        ),
    }
}
