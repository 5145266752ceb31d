//! The answer, and the exit status that sums it up.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Serialize, Serializer};

use super::objects::Id;

/// What a change would bring about.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Forecast {
    pub created: Vec<Entry>,
    /// Claims and volumes first.
    pub deleted: Vec<Entry>,
    pub stuck: Reasons,
    pub not_evaluated: Reasons,
    /// The objects that the command itself edits.
    pub changed: Reasons,
    pub restarts: Vec<Restart>,
    pub endpoints: Vec<Endpoints>,
    /// What is worth knowing, and changes no exit status.
    pub notes: Reasons,
    /// The manifests' objects that may not be read, so that it is unknown whether they are new.
    #[serde(skip)]
    pub unread: BTreeSet<Id>,
}

#[derive(Debug, Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub id: Id,
    pub why: String,
    #[serde(skip)]
    pub weight: Weight,
}

/// How much an object that comes or goes matters.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Weight {
    /// A claim or a volume.
    Data,
    Ordinary,
    /// The text leaves it out, since another line covers it.
    Detail,
}

/// Pods of one workload that are replaced.
#[derive(Debug, Serialize)]
pub struct Restart {
    #[serde(flatten)]
    pub workload: Id,
    pub pods: usize,
    pub why: String,
}

/// A Service's ready endpoints.
#[derive(Debug, Clone, Serialize)]
pub struct Endpoints {
    #[serde(flatten)]
    pub service: Id,
    pub before: usize,
    pub fewest: usize,
    pub after: usize,
}

/// Objects, each once and with all its reasons.
#[derive(Debug, Default, Clone)]
pub struct Reasons(BTreeMap<Id, Vec<String>>);

impl Reasons {
    pub fn add(&mut self, id: Id, why: impl Into<String>) {
        let why = why.into();
        let known = self.0.entry(id).or_default();
        if !known.contains(&why) {
            known.push(why);
        }
    }

    pub fn append(&mut self, others: Self) {
        for (id, reasons) in others.0 {
            for why in reasons {
                self.add(id.clone(), why);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn entries(&self) -> Vec<Entry> {
        let entry = |(id, reasons): (&Id, &Vec<String>)| Entry {
            id: id.clone(),
            why: reasons.join("; "),
            weight: Weight::Ordinary,
        };
        self.0.iter().map(entry).collect()
    }
}

impl Serialize for Reasons {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.entries().serialize(serializer)
    }
}

impl Forecast {
    pub fn exit_status(&self) -> u8 {
        if self.deleted.iter().any(|it| it.weight == Weight::Data) {
            6
        } else if !self.stuck.is_empty() {
            3
        } else if !self.not_evaluated.is_empty() {
            5
        } else {
            0
        }
    }
}
