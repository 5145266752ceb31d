//! What stands between a recommendation and a new size: stabilization windows, rate policies and
//! the bounds.

use std::{cmp::Ordering, time::Duration};

use trimtab_api::Time;

use crate::views::autoscaler::{Behavior, Policy, PolicyKind, Rules, Select, Spec};

/// The longest period that the server lets a policy have.
const LONGEST_PERIOD: i64 = 1800;

#[derive(Debug, Default, PartialEq)]
pub struct ScalingHistory {
    /// Each recommendation with the last time that it was made.
    recommendations: Vec<(i32, Time)>,
    /// By how much the size was changed, and when.
    changes: Vec<(i32, Time)>,
}

/// A size, with the reason and the message of the condition that explains it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct LimitedSize {
    pub replicas: i32,
    /// Whether a limit keeps the size from being what was wanted.
    pub holds_back: bool,
    pub reason: &'static str,
    pub message: &'static str,
}

/// A condition's reason and message.
type Explanation = (&'static str, &'static str);

const READY: Explanation = ("ReadyForNewScale", "recommended size matches current size");
const DOWN_STABILIZED: Explanation = (
    "ScaleDownStabilized",
    "recent recommendations were higher than current one, applying the highest recent \
     recommendation",
);
const UP_STABILIZED: Explanation = (
    "ScaleUpStabilized",
    "recent recommendations were lower than current one, applying the lowest recent recommendation",
);
const WITHIN: Explanation = (
    "DesiredWithinRange",
    "the desired count is within the acceptable range",
);
const TOO_MANY: Explanation = (
    "TooManyReplicas",
    "the desired replica count is more than the maximum replica count",
);
const TOO_FEW: Explanation = (
    "TooFewReplicas",
    "the desired replica count is less than the minimum replica count",
);
const UP_LIMIT: Explanation = (
    "ScaleUpLimit",
    "the desired replica count is increasing faster than the maximum scale rate",
);
const DOWN_LIMIT: Explanation = (
    "ScaleDownLimit",
    "the desired replica count is decreasing faster than the maximum scale rate",
);

fn limited(replicas: i32, (reason, message): Explanation) -> LimitedSize {
    LimitedSize {
        replicas,
        holds_back: ![READY.0, WITHIN.0].contains(&reason),
        reason,
        message,
    }
}

impl ScalingHistory {
    /// When the autoscaler is first seen, its current size counts as a recommendation.
    pub fn begin(&mut self, current: i32, now: Time) {
        if self.recommendations.is_empty() {
            self.recommendations.push((current, now));
        }
    }

    pub fn record_change(&mut self, spec: &Spec, change: i32, now: Time) {
        self.changes
            .retain(|(_, at)| *at > now.plus_seconds(-LONGEST_PERIOD));
        if spec.behavior.is_some() {
            self.changes.push((change, now));
        }
    }

    /// Records a recommendation, and follows it as far as all recent ones agree.
    pub fn stabilize(
        &mut self,
        spec: &Spec,
        usual_window: Duration,
        current: i32,
        wanted: i32,
        now: Time,
    ) -> LimitedSize {
        let start = |rules: fn(&Behavior) -> &Rules, usual: Duration| {
            let seconds = spec
                .behavior
                .as_ref()
                .and_then(|behavior| rules(behavior).window_seconds);
            seconds.map_or(now - usual, |seconds| now.plus_seconds(-i64::from(seconds)))
        };
        let up_start = start(|it| &it.up, Duration::ZERO);
        let down_start = start(|it| &it.down, usual_window);
        let since = |start| {
            self.recommendations
                .iter()
                .filter(move |(_, at)| *at > start)
                .map(|(size, _)| *size)
        };
        let lowest = since(up_start).fold(wanted, i32::min);
        let highest = since(down_start).fold(wanted, i32::max);
        self.recommendations
            .retain(|(size, at)| *size != wanted && *at > up_start.min(down_start));
        self.recommendations.push((wanted, now));

        // Without a behavior, the highest recent recommendation holds even if it is above the
        // current size.
        let stable = if spec.behavior.is_some() {
            current.clamp(lowest, highest)
        } else {
            highest
        };
        match stable.cmp(&wanted) {
            Ordering::Equal => limited(stable, READY),
            Ordering::Less => limited(stable, UP_STABILIZED),
            Ordering::Greater => limited(stable, DOWN_STABILIZED),
        }
    }

    /// Keeps `wanted` within the rate of change and the bounds. `current` is within the bounds.
    pub fn bound(&self, spec: &Spec, current: i32, wanted: i32, now: Time) -> LimitedSize {
        let (least, most) = match &spec.behavior {
            None => (0, current.saturating_mul(2).max(4)),
            Some(Behavior { up, down }) => (
                current - self.allowance(down, current, -1, now),
                current.saturating_add(self.allowance(up, current, 1, now)),
            ),
        };
        let min = spec.min_replicas.unwrap_or(1);
        let lower = if least > min {
            limited(least, DOWN_LIMIT)
        } else {
            limited(min, TOO_FEW)
        };
        let upper = if most < spec.max_replicas {
            limited(most, UP_LIMIT)
        } else {
            limited(spec.max_replicas, TOO_MANY)
        };
        if wanted < lower.replicas {
            lower
        } else if wanted > upper.replicas {
            upper
        } else {
            limited(wanted, WITHIN)
        }
    }

    /// How far the policies let the size move now, up for a `direction` of 1 and down for -1.
    fn allowance(&self, rules: &Rules, current: i32, direction: i32, now: Time) -> i32 {
        let current = f64::from(current);
        let direction = f64::from(direction);
        let allowance_of = |policy: &Policy| {
            let period_start = now.plus_seconds(-i64::from(policy.period_seconds));
            let recent = self.changes.iter().filter(|(_, at)| *at > period_start);
            let at_start = current - recent.map(|(change, _)| f64::from(*change)).sum::<f64>();
            let step = direction * f64::from(policy.value);
            let reach = match policy.kind {
                PolicyKind::Pods => at_start + step,
                // Rounded away from the start, so that a small workload moves at all.
                PolicyKind::Percent => {
                    direction * (direction * at_start * (1.0 + step / 100.0)).ceil()
                }
                PolicyKind::Unset | PolicyKind::Other => current,
            };
            (direction * (reach - current)) as i32
        };
        let allowed = rules.policies.iter().map(allowance_of);
        let chosen = match rules.select {
            Select::Disabled => None,
            Select::Min => allowed.min(),
            _ => allowed.max(),
        };
        chosen.unwrap_or(0).max(0)
    }
}
