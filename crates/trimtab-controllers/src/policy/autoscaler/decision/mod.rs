//! From a scale and its metrics to a new size, with the conditions and events that explain it.

mod proposal;
mod status;
pub mod zero;

use std::{cmp::Ordering, collections::BTreeSet, time::Duration};

use trimtab_api::{Selector, Str, Uid};
use trimtab_runtime::{
    discovery::Catalog,
    internal::PlanExt,
    plan::{Plan, Scale, ScaleError},
    record::Notice,
    view::Ref,
};

use super::{
    limits::ScalingHistory,
    measure::Proposal,
    metrics::{Action, ErrorKind, Report},
    settings::Settings,
};
use crate::{
    conditions::{FALSE, TRUE},
    views::{
        autoscaler::{Autoscaler, Status},
        pod::Pod,
    },
};

pub const ABLE: &str = "AbleToScale";
pub const ACTIVE: &str = "ScalingActive";
pub const LIMITED: &str = "ScalingLimited";
const BELOW_MINIMUM: &str = "Current number of replicas below Spec.MinReplicas";
const AFTER_CONFLICT: Duration = Duration::from_millis(250);

#[derive(Default, PartialEq)]
pub struct Memory {
    uid: Uid,
    history: ScalingHistory,
    /// Whether a period has passed, in which every other autoscaler has made its selector known.
    knows_others: bool,
    custom_api_version: Str,
    /// A new size that is being written, and the status so far.
    rescale: Option<(i32, Status)>,
    /// Whether we have set the target to zero, or may have, and not seen it above that since.
    scaled_to_zero: bool,
}

/// The pods of a target, and the autoscalers that select any of them.
pub struct Selected {
    pub pods: Vec<Ref<Pod>>,
    pub autoscalers: BTreeSet<Str>,
}

/// One autoscaler's work in one period. It builds up the status as it goes.
pub struct Decision<'a> {
    pub plan: &'a mut Plan,
    autoscaler: &'a Ref<Autoscaler>,
    settings: &'a Settings,
    memory: &'a mut Memory,
    report: &'a mut Report,
    status: Status,
}

type SelectPods<'a> = &'a dyn Fn(&Selector) -> Selected;

impl<'a> Decision<'a> {
    pub fn new(
        autoscaler: &'a Ref<Autoscaler>,
        settings: &'a Settings,
        memory: &'a mut Memory,
        report: &'a mut Report,
        plan: &'a mut Plan,
    ) -> Self {
        if memory.uid != *autoscaler.meta.uid() {
            *memory = Memory {
                uid: autoscaler.meta.uid().clone(),
                ..Memory::default()
            };
        }
        Self {
            plan,
            autoscaler,
            settings,
            memory,
            report,
            status: autoscaler.status.clone(),
        }
    }

    pub fn make(
        mut self,
        scale: Result<Scale, ScaleError>,
        catalog: Option<&Catalog>,
        select: SelectPods<'_>,
    ) {
        let scale = match scale {
            Ok(scale) => scale,
            Err(error) => {
                let target = &self.autoscaler.spec.target;
                if target.api_version.matches('/').count() > 1 {
                    self.report.fail(ErrorKind::Spec);
                }
                self.report.fail(ErrorKind::Internal);
                self.plan.wait(
                    format!("the scale of {} {}: {error}", target.kind, target.name),
                    [],
                );
                self.warn("FailedGetScale", error.to_string());
                let message = format!(
                    "the HPA controller was unable to get the target's current scale: {error}"
                );
                self.set(ABLE, FALSE, "FailedGetScale", &message);
                self.write_status();
                return;
            }
        };
        self.set(
            ABLE,
            TRUE,
            "SucceededGetScale",
            "the HPA controller was able to get the target's current scale",
        );
        self.memory.history.begin(scale.desired, self.plan.now());
        self.status.current_replicas = scale.desired;
        self.status.current_metrics = Vec::new();
        let generation = self.autoscaler.meta.generation();
        self.status.observed_generation = self.settings.observes_generation.then_some(generation);
        if scale.desired == 0 {
            self.note_target_at_zero();
        } else {
            self.note_target_awake();
        }
        match self.size(&scale, catalog, select) {
            Some((size, reason)) if size != scale.desired => {
                self.rescale(&scale, size, &reason);
                return;
            }
            Some((size, _)) => self.status.desired_replicas = size,
            None => {}
        }
        self.write_status();
    }

    /// The size that the target should have, and why. The bounds hold without any metric.
    fn size(
        &mut self,
        scale: &Scale,
        catalog: Option<&Catalog>,
        select: SelectPods<'_>,
    ) -> Option<(i32, String)> {
        let spec = &self.autoscaler.spec;
        let current = scale.desired;
        let min = spec.min_replicas.unwrap_or(1);
        if current == 0 && self.is_paused() {
            let message = "scaling is disabled since the replica count of the target is zero";
            self.set(ACTIVE, FALSE, "ScalingDisabled", message);
            self.plan.wait(
                "somebody to scale its target up from zero",
                [(scale.kind.clone(), scale.meta.key())],
            );
            return Some((0, String::new()));
        }
        if current > spec.max_replicas {
            let reason = "Current number of replicas above Spec.MaxReplicas";
            return Some((spec.max_replicas, reason.into()));
        }
        // A target that is woken from zero may need more than the minimum at once.
        if 0 < current && current < min {
            return Some((min, BELOW_MINIMUM.into()));
        }
        let Proposal { replicas, name, .. } = match self.propose(scale, catalog, select)? {
            Ok(proposal) => proposal,
            Err(cause) => {
                self.plan
                    .wait(format!("metrics that it can act on: {cause}"), []);
                self.warn("FailedComputeMetricsReplicas", cause);
                self.report.fail(ErrorKind::Internal);
                return (current < min).then(|| (min, BELOW_MINIMUM.into()));
            }
        };
        let message =
            format!("the HPA was able to successfully calculate a replica count from {name}");
        self.set(ACTIVE, TRUE, "ValidMetricFound", &message);
        let reason = match replicas.cmp(&current) {
            Ordering::Greater => format!("{name} above target"),
            Ordering::Less => "All metrics below target".into(),
            // Only the minimum can then change the size.
            Ordering::Equal => BELOW_MINIMUM.into(),
        };
        Some((self.limit(current, replicas).max(min), reason))
    }

    /// Applies the stabilization windows, the rate policies and the bounds to a proposed size.
    fn limit(&mut self, current: i32, replicas: i32) -> i32 {
        let spec = &self.autoscaler.spec;
        let history = &mut self.memory.history;
        let now = self.plan.now();
        let stable = history.stabilize(
            spec,
            self.settings.options.downscale_stabilization,
            current,
            replicas.max(0),
            now,
        );
        if stable.holds_back {
            self.plan
                .undecided("a change of scale has to last for the stabilization window");
        }
        let bounded = history.bound(spec, current, stable.replicas, now);
        self.set(ABLE, TRUE, stable.reason, stable.message);
        let is_limited = if bounded.replicas == stable.replicas {
            FALSE
        } else {
            TRUE
        };
        self.set(LIMITED, is_limited, bounded.reason, bounded.message);
        for held in [stable, bounded].into_iter().filter(|step| step.holds_back) {
            self.plan.wait(
                format!("leave to scale to {replicas} replicas: {}", held.message),
                [],
            );
        }
        bounded.replicas
    }

    fn rescale(self, scale: &Scale, size: i32, reason: &str) {
        let event = format!("New size: {size}; reason: {reason}");
        let name = self.autoscaler.meta.name();
        let failed = Notice::warning(
            self.autoscaler,
            "FailedRescale",
            format!("{event}; error: "),
        );
        let write = scale
            .set(size)
            .because(format!("autoscaler {name} asks for {size}: {reason}"))
            .destructive_if(size < scale.desired)
            .on_failure(failed)
            .on_success(Notice::normal(self.autoscaler, "SuccessfulRescale", event));
        self.plan.write(write);
        self.memory.rescale = Some((size, self.status));
    }

    /// Writes the status after the scale was written. Nothing is measured again, as the pods have
    /// only begun to change.
    pub fn report_rescale(mut self) {
        let Some((size, status)) = self.memory.rescale.take() else {
            return;
        };
        let Some(outcome) = self.plan.outcomes().first().cloned() else {
            return;
        };
        self.status = status;
        let now = self.plan.now();
        let may_have_landed = match &outcome.result {
            Ok(()) => true,
            Err(error) => error.is_outcome_unknown(),
        };
        if may_have_landed {
            let change = size - self.status.current_replicas;
            self.memory
                .history
                .record_change(&self.autoscaler.spec, change, now);
            self.memory.scaled_to_zero = size == 0;
        }
        match &outcome.result {
            Ok(()) => {
                let message =
                    format!("the HPA controller was able to update the target scale to {size}");
                self.set(ABLE, TRUE, "SucceededRescale", &message);
                self.note_rescale(size);
                self.report.action = Action::between(self.status.current_replicas, size);
                self.status.desired_replicas = size;
                self.status.last_scale = Some(now.truncated());
            }
            Err(_) if outcome.is_superseded() => {
                self.plan.wake_in(AFTER_CONFLICT);
                return;
            }
            Err(error) => {
                let message =
                    format!("the HPA controller was unable to update the target scale: {error}");
                self.set(ABLE, FALSE, "FailedUpdateScale", &message);
            }
        }
        self.write_status();
    }
}
