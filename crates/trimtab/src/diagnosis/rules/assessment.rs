//! What a rule makes of one object.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map::Entry},
};

use crate::diagnosis::{
    finding::{Cause, Finding, ObjectRef, Verdict},
    object::Object,
};

#[derive(Debug, Default)]
pub struct Assessment {
    pub summary: String,
    pub causes: Vec<Cause>,
    /// Whether the causes matter only to somebody who names the object. A healthy cluster has
    /// such objects: a Job that runs, or a failed pod that has long been replaced.
    pub is_routine: bool,
    /// Why it is not certain that they are routine.
    pub doubt: Option<Cause>,
}

impl From<Cause> for Assessment {
    fn from(cause: Cause) -> Self {
        Self::new("", [cause])
    }
}

impl Assessment {
    pub fn new(summary: impl Into<String>, causes: impl IntoIterator<Item = Cause>) -> Self {
        Self {
            summary: summary.into(),
            causes: causes.into_iter().collect(),
            ..Self::default()
        }
    }

    pub fn fine(summary: impl Into<String>) -> Self {
        Self::new(summary, [])
    }

    pub fn routine_if(self, is_routine: bool) -> Self {
        Self { is_routine, ..self }
    }

    /// With equal causes as one, and the worst and widest first.
    pub fn merged(mut self) -> Self {
        let mut merged = BTreeMap::new();
        for cause in self.causes {
            match merged.entry(cause.likeness()) {
                Entry::Vacant(place) => {
                    place.insert(cause);
                }
                Entry::Occupied(mut equal) => equal.get_mut().absorb(&cause),
            }
        }
        self.causes = merged.into_values().collect();
        let weight = |cause: &Cause| Reverse((cause.verdict, cause.alike.len()));
        self.causes.sort_by_key(weight);
        self
    }

    pub fn finding(&self, object: &Object, is_named: bool) -> Finding {
        let mut finding = self.finding_about(&object.reference);
        if self.is_routine && !is_named {
            finding.verdict = self.doubt.as_ref().map_or(Verdict::Fine, |it| it.verdict);
            finding.causes = Vec::from_iter(self.doubt.clone());
        }
        if object.meta.is_deleting() {
            finding.is_deleting = true;
            finding.finalizers = object.meta.finalizers().to_vec();
        }
        finding
    }

    pub fn finding_about(&self, object: &ObjectRef) -> Finding {
        let worst = self.causes.iter().map(|cause| cause.verdict).max();
        Finding {
            object: object.clone(),
            verdict: worst.unwrap_or(Verdict::Fine),
            summary: self.summary.clone(),
            causes: self.causes.clone(),
            waits: Vec::new(),
            is_deleting: false,
            finalizers: Vec::new(),
        }
    }
}
