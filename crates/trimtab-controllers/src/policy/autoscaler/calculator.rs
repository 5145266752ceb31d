//! The arithmetic from a metric's value to a size, for metrics of the whole target. `per_pod` adds
//! that for metrics which each pod reports.

use std::ops::RangeInclusive;

use trimtab_api::{
    Time,
    quantity::{Format, Quantity},
};
use trimtab_runtime::{plan::Scale, view::Ref};

use super::settings::Settings;
use crate::views::{
    autoscaler::Current,
    pod::{Phase, Pod, is_active},
};

pub const NO_PODS: &str = "no pods returned by selector while calculating replica count";

pub struct ReplicaCalculator<'a> {
    pub scale: &'a Scale,
    pub pods: &'a [Ref<Pod>],
    pub settings: &'a Settings,
    /// The ratios of a metric to its target that are no reason to scale.
    pub tolerated: RangeInclusive<f64>,
    pub now: Time,
}

/// The size that a metric asks for, and its current value for the status.
pub struct Measurement {
    pub replicas: i32,
    pub current: Current,
}

pub fn milli(value: i64) -> Option<Quantity> {
    Some(Quantity::from_milli(value, Format::DecimalSi))
}

impl ReplicaCalculator<'_> {
    /// Whether a metric that stands at `ratio` times its target is close enough to it.
    pub fn tolerates(&self, ratio: f64) -> bool {
        self.tolerated.contains(&ratio)
    }

    /// The size at which a metric meets its target, if it stands at `ratio` times that with `pods`
    /// pods.
    ///
    /// Pods beyond the scale, such as a rollout's surge, are no reason to grow. They do carry part
    /// of the load, though, so they count before shrinking. The size never moves against the
    /// metric.
    pub fn in_proportion(&self, ratio: f64, pods: usize) -> i32 {
        let current = self.scale.desired;
        if ratio > 1.0 {
            ((ratio * (pods as f64).min(current.into())).ceil() as i32).max(current)
        } else {
            ((ratio * pods as f64).ceil() as i32).min(current)
        }
    }

    /// For a target that the value itself should meet.
    pub fn by_total(&self, value: i64, target: Quantity) -> Result<Measurement, String> {
        let ratio = value as f64 / target.milli_value() as f64;
        let replicas = if self.scale.desired == 0 {
            ratio.ceil() as i32
        } else if self.tolerates(ratio) {
            self.scale.desired
        } else if self.pods.is_empty() {
            return Err(format!("unable to calculate ready pods: {NO_PODS}"));
        } else {
            let ready = self
                .pods
                .iter()
                .filter(|pod| pod.phase == Phase::Running && pod.is_ready() && is_active(pod))
                .count();
            self.in_proportion(ratio, ready)
        };
        let current = Current {
            value: milli(value),
            ..Current::default()
        };
        Ok(Measurement { replicas, current })
    }

    /// For a target that each pod's share of the value should meet.
    pub fn by_share(&self, value: i64, target: Quantity) -> Measurement {
        let amount = value as f64;
        let target = target.milli_value() as f64;
        // The scale's status counts a rollout's surge too, which is left out here.
        let existing = f64::from(self.scale.current.min(self.scale.desired));
        let replicas = if self.tolerates(amount / (target * existing)) {
            existing
        } else {
            (amount / target).ceil()
        };
        let average_value = milli((amount / f64::from(self.scale.current.max(1))).ceil() as i64);
        let current = Current {
            average_value,
            ..Current::default()
        };
        Measurement {
            replicas: replicas as i32,
            current,
        }
    }
}
