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

/// The group of an `apiVersion`, which is empty for the core group.
fn group_of(api_version: &str) -> &str {
    api_version.split_once('/').map_or("", |(group, _)| group)
}
