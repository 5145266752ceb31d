//! A target without replicas: either a user has paused it, or its autoscaler will wake it.

use super::{ACTIVE, Decision};
use crate::{
    conditions::{Conditions, FALSE, TRUE},
    policy::autoscaler::settings::ZeroRule,
    views::autoscaler::MetricKind,
};

pub const SCALED_TO_ZERO: &str = "ScaledToZero";

impl Decision<'_> {
    /// Whether a target at zero is to stay there.
    pub(super) fn is_paused(&self) -> bool {
        let spec = &self.autoscaler.spec;
        let allows_zero = spec.min_replicas == Some(0);
        match self.settings.zero {
            ZeroRule::ByMinimum => !allows_zero,
            ZeroRule::AlwaysPaused => true,
            ZeroRule::ByCondition => {
                let mut kinds = spec.metrics.iter().map(|metric| metric.kind);
                let needs_no_pod =
                    kinds.any(|kind| matches!(kind, MetricKind::Object | MetricKind::External));
                let can_wake = needs_no_pod || !allows_zero;
                !(can_wake && self.status.conditions.is_true(SCALED_TO_ZERO))
            }
        }
    }

    /// Brings the condition up to date for a target that is at zero.
    pub(super) fn note_target_at_zero(&mut self) {
        // Up to 1.35 an autoscaler went to zero without the condition.
        let conditions = &self.status.conditions;
        let is_from_earlier_release = conditions.find(SCALED_TO_ZERO).is_none()
            && conditions.is_true(ACTIVE)
            && self.autoscaler.spec.min_replicas == Some(0)
            && self.status.desired_replicas == 0;
        // The status write after the rescale may have failed, and the target would never wake.
        if self.memory.scaled_to_zero
            || is_from_earlier_release
            || self.settings.zero == ZeroRule::AlwaysPaused
        {
            self.note_rescale(0);
        }
    }

    /// Somebody else may have woken the target. If they pause it later, it must stay paused.
    pub(super) fn note_target_awake(&mut self) {
        self.memory.scaled_to_zero = false;
        if self.status.conditions.is_true(SCALED_TO_ZERO) {
            self.note_rescale(self.status.current_replicas);
        }
    }

    /// Says in the condition whether a rescale went to zero.
    pub(super) fn note_rescale(&mut self, size: i32) {
        match self.settings.zero {
            ZeroRule::ByMinimum => {}
            ZeroRule::AlwaysPaused => {
                self.status.conditions.unset(SCALED_TO_ZERO);
            }
            ZeroRule::ByCondition if size == 0 => {
                let message = "the HPA controller scaled the workload to zero";
                self.set(SCALED_TO_ZERO, TRUE, "ScaledToZero", message);
            }
            ZeroRule::ByCondition => {
                let message = "the HPA controller did not scale the workload to zero";
                self.set(SCALED_TO_ZERO, FALSE, "NotScaledToZero", message);
            }
        }
    }
}
