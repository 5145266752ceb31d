//! A PodDisruptionBudget.

use std::collections::BTreeMap;

use trimtab_api::{
    IntOrString, Selector, Str, Time, message,
    wire::{Path, Stored},
};

use super::{editable, kind};
use crate::conditions::Standard;

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);

#[derive(Debug, Clone)]
pub struct DisruptionBudget {
    pub spec: Spec,
    pub status: Status,
    stored: Stored,
}

kind!(
    DisruptionBudget,
    namespaced,
    "policy/v1",
    "PodDisruptionBudget",
    "poddisruptionbudgets"
);

message! {
    pub struct Spec {
        1 => pub min_available: Option<IntOrString>,
        2 => pub selector: Option<Selector>,
        3 => pub max_unavailable: Option<IntOrString>,
    }

    pub struct Status {
        1 => pub observed_generation: i64,
        /// The pods whose eviction the API server has allowed, and when.
        2 => pub disrupted_pods: BTreeMap<Str, Time>,
        3 => pub disruptions_allowed: i32,
        4 => pub current_healthy: i32,
        5 => pub desired_healthy: i32,
        6 => pub expected_pods: i32,
        7 => pub conditions: Vec<Standard>,
    }
}

editable!(DisruptionBudget, stored, |object| Self {
    spec: SPEC.get(object)?,
    status: STATUS.get(object)?,
    stored: Stored::new(object)?
});
