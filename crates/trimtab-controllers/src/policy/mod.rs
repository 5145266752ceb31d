//! The controllers that apply what administrators have laid down.

pub mod admission;
pub mod aggregation;
pub mod autoscaler;
pub mod disruption;
pub mod quota;

use crate::setup::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("clusterrole-aggregation-controller", aggregation::start),
    ("disruption-controller", disruption::start),
    ("horizontal-pod-autoscaler-controller", autoscaler::start),
    ("resourcequota-controller", quota::start),
    (
        "validatingadmissionpolicy-status-controller",
        admission::start,
    ),
];
