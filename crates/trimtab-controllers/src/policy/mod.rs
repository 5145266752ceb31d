//! The controllers that apply what administrators have laid down.

pub mod aggregation;
pub mod disruption;

use crate::registry::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("clusterrole-aggregation-controller", aggregation::start),
    ("disruption-controller", disruption::start),
];
