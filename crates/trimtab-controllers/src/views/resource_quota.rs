//! A ResourceQuota.

use trimtab_api::{
    Str, message,
    selector::Operator,
    string_enum,
    wire::{Path, Stored},
};

use super::{editable, kind, pod_resources::Amounts};

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);

#[derive(Debug, Clone)]
pub struct Quota {
    pub spec: Spec,
    pub status: Status,
    stored: Stored,
}

kind!(Quota, namespaced, "v1", "ResourceQuota", "resourcequotas");

string_enum! {
    pub enum Scope {
        Terminating,
        NotTerminating,
        BestEffort,
        NotBestEffort,
        PriorityClass,
        CrossNamespacePodAffinity,
        VolumeAttributesClass,
    }
}

message! {
    pub struct Spec {
        1 => pub hard: Amounts,
        2 => pub scopes: Vec<Scope>,
        3 => pub selector: ScopeSelector,
    }

    pub struct ScopeSelector {
        1 => pub terms: Vec<ScopeTerm>,
    }

    pub struct ScopeTerm {
        1 => pub scope: Scope,
        2 => pub operator: Operator,
        3 => pub values: Vec<Str>,
    }

    pub struct Status {
        1 => pub hard: Amounts,
        2 => pub used: Amounts,
    }
}

impl Spec {
    /// What an object must meet to be counted.
    pub fn terms(&self) -> Vec<ScopeTerm> {
        let exists = |scope: &Scope| ScopeTerm {
            scope: *scope,
            operator: Operator::Exists,
            values: Vec::new(),
        };
        self.scopes
            .iter()
            .map(exists)
            .chain(self.selector.terms.iter().cloned())
            .collect()
    }
}

editable!(Quota, stored, |object| Self {
    spec: SPEC.get(object)?,
    status: STATUS.get(object)?,
    stored: Stored::new(object)?
});
