//! The findings by root cause, the widest harm first.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde::Serialize;

use crate::diagnosis::{Cause, Finding, ObjectRef};

/// Equal causes, and the objects that they hold up.
#[derive(Debug, Serialize)]
pub struct Group {
    #[serde(flatten)]
    pub cause: Cause,
    /// The roots are among them if they are in the scope.
    pub affects: BTreeSet<ObjectRef>,
}

pub fn by_cause<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Group> {
    let mut causes = Vec::new();
    for finding in findings {
        causes.extend(finding.causes.iter().map(|cause| (finding, cause)));
    }
    // A root's account of itself is the fullest, so it speaks for its group.
    causes.sort_by_key(|(finding, cause)| finding.object != cause.object);
    let mut groups = BTreeMap::new();
    for (finding, cause) in causes {
        let group = groups.entry(cause.likeness()).or_insert_with(|| Group {
            cause: cause.clone(),
            affects: BTreeSet::new(),
        });
        group.cause.via.clear();
        group.cause.absorb(cause);
        group.affects.insert(finding.object.clone());
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.cause.verdict, group.affects.len())));
    groups
}
