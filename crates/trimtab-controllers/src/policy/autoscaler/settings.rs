//! What the flags and the release in force say to every autoscaler.

use std::ops::RangeInclusive;

use trimtab_api::quantity::{Format, Quantity};

use crate::{features::Features, options, views::autoscaler::Spec};

pub struct Settings {
    pub options: options::Autoscaler,
    pub zero: ZeroRule,
    pub observes_generation: bool,
    pub uses_pod_level_requests: bool,
    allows_own_tolerance: bool,
    shows_binary_memory: bool,
}

/// How a target that its autoscaler has taken to zero is told from one that a user has paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ZeroRule {
    /// It is not paused if `minReplicas` is 0. Only the API server heeds `HPAScaleToZero` then.
    ByMinimum,
    /// It is not paused if the condition `ScaledToZero` is true.
    ByCondition,
    AlwaysPaused,
}

impl Settings {
    pub fn new(options: options::Autoscaler, features: Features) -> Self {
        let zero = if !features.scaled_to_zero_condition {
            ZeroRule::ByMinimum
        } else if features.autoscaler_scale_to_zero {
            ZeroRule::ByCondition
        } else {
            ZeroRule::AlwaysPaused
        };
        Self {
            options,
            zero,
            observes_generation: features.autoscaler_generation,
            uses_pod_level_requests: features.pod_level_resources
                && features.autoscaler_pod_level_requests,
            allows_own_tolerance: features.autoscaler_tolerance,
            shows_binary_memory: features.autoscaler_binary_memory,
        }
    }

    /// The ratios of a metric to its target that are no reason to scale.
    pub fn tolerated(&self, spec: &Spec) -> RangeInclusive<f64> {
        let behavior = spec.behavior.as_ref().filter(|_| self.allows_own_tolerance);
        let or_flag = |own: Option<Quantity>| own.map_or(self.options.tolerance, Quantity::to_f64);
        let down = or_flag(behavior.and_then(|it| it.down.tolerance));
        let up = or_flag(behavior.and_then(|it| it.up.tolerance));
        1.0 - down..=1.0 + up
    }

    /// How the status shows an amount of this resource.
    pub fn format_of(&self, resource: &str) -> Format {
        if self.shows_binary_memory && resource == "memory" {
            Format::BinarySi
        } else {
            Format::DecimalSi
        }
    }
}
