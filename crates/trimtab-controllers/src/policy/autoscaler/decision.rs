//! From a scale and its metrics to a new size, with the conditions and events that explain it.

use std::{collections::BTreeSet, time::Duration};

use trimtab_api::{Selector, Str, Uid};
use trimtab_runtime::{
    discovery::Catalog,
    plan::{Plan, Scale, ScaleError, Update},
    record::Notice,
    view::{Object, Ref},
};

use super::{
    limits::History,
    measure::{Failure, Measuring, Proposal},
    metrics_api::{Fetched, MetricsApi},
};
use crate::{
    conditions::{Condition, Conditions, FALSE, TRUE},
    options,
    views::{
        autoscaler::{Autoscaler, STATUS, Status},
        pod::Pod,
    },
};

pub const ABLE: &str = "AbleToScale";
pub const ACTIVE: &str = "ScalingActive";
pub const LIMITED: &str = "ScalingLimited";
const AMBIGUOUS: &str = "AmbiguousSelector";
const AFTER_CONFLICT: Duration = Duration::from_millis(250);

#[derive(Default, PartialEq)]
pub struct Memory {
    uid: Uid,
    history: History,
    /// Whether a period has passed, in which each rival has made its selector known.
    knows_rivals: bool,
    custom_api_version: Str,
    /// A new size that is being written, and the status so far.
    rescale: Option<(i32, Status)>,
}

/// The pods of a target, and the autoscalers that select any of them.
pub struct Selected {
    pub pods: Vec<Ref<Pod>>,
    pub autoscalers: BTreeSet<Str>,
}

pub struct Decision<'a> {
    pub plan: &'a mut Plan,
    autoscaler: &'a Ref<Autoscaler>,
    options: &'a options::Autoscaler,
    memory: &'a mut Memory,
    status: Status,
}

type Select<'a> = &'a dyn Fn(&Selector) -> Selected;

impl<'a> Decision<'a> {
    pub fn new(
        autoscaler: &'a Ref<Autoscaler>,
        options: &'a options::Autoscaler,
        memory: &'a mut Memory,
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
            options,
            memory,
            status: autoscaler.status.clone(),
        }
    }

    pub fn make(
        mut self,
        scale: Result<Scale, ScaleError>,
        catalog: Option<&Catalog>,
        select: Select<'_>,
    ) {
        let scale = match scale {
            Ok(scale) => scale,
            Err(error) => {
                let target = &self.autoscaler.spec.target;
                self.plan.wait(
                    format!("the scale of {} {}: {error}", target.kind, target.name),
                    [],
                );
                self.warn("FailedGetScale", error.to_string());
                let message = format!(
                    "the HPA controller was unable to get the target's current scale: {error}"
                );
                self.set(ABLE, false, "FailedGetScale", &message);
                return self.report();
            }
        };
        self.set(
            ABLE,
            true,
            "SucceededGetScale",
            "the HPA controller was able to get the target's current scale",
        );
        self.memory.history.begin(scale.desired, self.plan.now());
        self.status.current_replicas = scale.desired;
        self.status.current_metrics = Vec::new();
        match self.size(&scale, catalog, select) {
            Some((size, reason)) if size != scale.desired => {
                return self.rescale(&scale, size, &reason);
            }
            Some((size, _)) => self.status.desired_replicas = size,
            None => {}
        }
        self.report();
    }

    /// The size that the target should have, and why. The bounds hold without any metric.
    fn size(
        &mut self,
        scale: &Scale,
        catalog: Option<&Catalog>,
        select: Select<'_>,
    ) -> Option<(i32, String)> {
        let spec = &self.autoscaler.spec;
        let current = scale.desired;
        let min = spec.min_replicas.unwrap_or(1);
        if current == 0 && min != 0 {
            let message = "scaling is disabled since the replica count of the target is zero";
            self.set(ACTIVE, false, "ScalingDisabled", message);
            self.plan.wait(
                "somebody to scale its target up from zero",
                [(scale.kind.clone(), scale.meta.key())],
            );
            return Some((0, String::new()));
        } else if current > spec.max_replicas {
            return Some((
                spec.max_replicas,
                "Current number of replicas above Spec.MaxReplicas".into(),
            ));
        } else if current < min {
            return Some((
                min,
                "Current number of replicas below Spec.MinReplicas".into(),
            ));
        }
        let Proposal { replicas, name, .. } = match self.propose(scale, catalog, select)? {
            Ok(proposal) => proposal,
            Err(cause) => {
                self.plan
                    .wait(format!("metrics that it can act on: {cause}"), []);
                self.warn("FailedComputeMetricsReplicas", cause);
                return None;
            }
        };
        let message =
            format!("the HPA was able to successfully calculate a replica count from {name}");
        self.set(ACTIVE, true, "ValidMetricFound", &message);

        let history = &mut self.memory.history;
        let now = self.plan.now();
        let stable = history.stabilize(
            spec,
            self.options.downscale_stabilization,
            current,
            replicas.max(0),
            now,
        );
        if stable.holds_back {
            self.plan
                .undecided("a change of scale has to last for the stabilization window");
        }
        let bounded = history.bound(spec, current, stable.replicas, now);
        self.set(ABLE, true, stable.reason, stable.message);
        self.set(
            LIMITED,
            bounded.replicas != stable.replicas,
            bounded.reason,
            bounded.message,
        );
        for held in [stable, bounded].into_iter().filter(|step| step.holds_back) {
            self.plan.wait(
                format!("leave to scale to {replicas} replicas: {}", held.message),
                [],
            );
        }
        let reason = match replicas.cmp(&current) {
            std::cmp::Ordering::Greater => format!("{name} above target"),
            std::cmp::Ordering::Less => "All metrics below target".into(),
            std::cmp::Ordering::Equal => String::new(),
        };
        Some((bounded.replicas, reason))
    }

    /// The highest proposal of any metric. One that fails forbids shrinking, but not growing.
    fn propose(
        &mut self,
        scale: &Scale,
        catalog: Option<&Catalog>,
        select: Select<'_>,
    ) -> Fetched<Proposal> {
        let (selector, pods) = match self.pods(scale, select)? {
            Ok(found) => found,
            Err(cause) => return Some(Err(cause)),
        };
        let namespace = self.autoscaler.meta.namespace();
        let metrics = &self.autoscaler.spec.metrics;
        let now = self.plan.now();
        let custom_version = &mut self.memory.custom_api_version;
        let api = MetricsApi {
            plan: self.plan,
            catalog,
            namespace,
            selector: &selector,
            custom_version,
        };
        let mut measuring = Measuring {
            api,
            scale,
            pods: &pods,
            options: self.options,
            now,
        };
        // All are asked for before any is missed, so that they are read side by side.
        let results: Vec<_> = metrics
            .iter()
            .map(|metric| measuring.propose(metric))
            .collect();
        let results: Vec<_> = results.into_iter().collect::<Option<_>>()?;

        let status = |result: &Result<Proposal, _>| {
            result
                .as_ref()
                .map(|it| it.status.clone())
                .unwrap_or_default()
        };
        self.status.current_metrics = results.iter().map(status).collect();
        let failures: Vec<&Failure> = results
            .iter()
            .filter_map(|result| result.as_ref().err())
            .collect();
        for failure in failures.iter() {
            self.warn(failure.reason, failure.cause.clone());
        }
        let highest = results
            .iter()
            .flatten()
            .reduce(|best, next| match best.replicas {
                most if most == 0 || next.replicas > most => next,
                _ => best,
            });
        Some(
            match (
                highest.filter(|it| failures.is_empty() || it.replicas >= scale.desired),
                failures.first(),
            ) {
                (Some(highest), _) => Ok(highest.clone()),
                (None, None) => Err("no metric is specified".into()),
                (
                    None,
                    Some(Failure {
                        reason,
                        cause,
                        subject,
                    }),
                ) => {
                    self.set(
                        ACTIVE,
                        false,
                        reason,
                        &format!("the HPA was unable to compute the replica count: {cause}"),
                    );
                    let counts = format!("{} invalid out of {}", failures.len(), results.len());
                    Err(format!(
                        "invalid metrics ({counts}), first error is: failed to get {subject} value: {cause}"
                    ))
                }
            },
        )
    }

    fn pods(&mut self, scale: &Scale, select: Select<'_>) -> Fetched<(Selector, Vec<Ref<Pod>>)> {
        let (reason, cause) = match scale.selector.parse() {
            Ok(_) if scale.selector.is_empty() => {
                self.warn("SelectorRequired", "selector is required".into());
                self.set(
                    ACTIVE,
                    false,
                    "InvalidSelector",
                    "the HPA target's scale is missing a selector",
                );
                return Some(Err("selector is required".into()));
            }
            Err(error) => (
                "InvalidSelector",
                format!(
                    "couldn't convert selector into a corresponding internal selector object: {error}"
                ),
            ),
            Ok(selector) => {
                let Selected { pods, autoscalers } = select(&selector);
                let was_ambiguous = self
                    .status
                    .conditions
                    .find(ACTIVE)
                    .is_some_and(|it| it.reason == AMBIGUOUS);
                let knew_rivals = std::mem::replace(&mut self.memory.knows_rivals, true);
                if autoscalers.len() > 1 {
                    let namespace = self.autoscaler.meta.namespace();
                    let all: Vec<_> = autoscalers
                        .iter()
                        .map(|name| format!("{namespace}/{name}"))
                        .collect();
                    let selector = &scale.selector;
                    let all = all.join(" ");
                    (
                        AMBIGUOUS,
                        format!(
                            "pods by selector {selector} are controlled by multiple HPAs: [{all}]"
                        ),
                    )
                } else if was_ambiguous && !knew_rivals {
                    self.plan.wait(
                        "one period, to see whether another autoscaler still selects its pods",
                        [],
                    );
                    self.status = self.autoscaler.status.clone();
                    return None;
                } else {
                    return Some(Ok((selector, pods)));
                }
            }
        };
        self.warn(reason, cause.clone());
        self.set(ACTIVE, false, reason, &cause);
        Some(Err(cause))
    }

    fn rescale(self, scale: &Scale, size: i32, reason: &str) {
        let event = format!("New size: {size}; reason: {reason}");
        let write = scale.set(size).because(format!(
            "autoscaler {} asks for {size}: {reason}",
            self.autoscaler.meta.name()
        ));
        let write = write.destructive_if(size < scale.desired);
        let write = write.on_failure(Notice::warning(
            self.autoscaler,
            "FailedRescale",
            format!("{event}; error: "),
        ));
        self.plan.write(write.on_success(Notice::normal(
            self.autoscaler,
            "SuccessfulRescale",
            event,
        )));
        self.memory.rescale = Some((size, self.status));
    }

    /// The status after the scale was written. Nothing is measured again, as the pods have only begun to change.
    pub fn report_rescale(mut self) {
        let (Some((size, status)), Some(outcome)) = (
            self.memory.rescale.take(),
            self.plan.outcomes().first().cloned(),
        ) else {
            return;
        };
        self.status = status;
        let now = self.plan.now();
        if outcome
            .result
            .as_ref()
            .err()
            .is_none_or(|error| error.is_outcome_unknown())
        {
            self.memory.history.record_change(
                &self.autoscaler.spec,
                size - self.status.current_replicas,
                now,
            );
        }
        match &outcome.result {
            Ok(()) => {
                let message =
                    format!("the HPA controller was able to update the target scale to {size}");
                self.set(ABLE, true, "SucceededRescale", &message);
                self.status.desired_replicas = size;
                self.status.last_scale = Some(now.truncated());
            }
            Err(_) if outcome.is_superseded() => return self.plan.wake_in(AFTER_CONFLICT),
            Err(error) => {
                let message =
                    format!("the HPA controller was unable to update the target scale: {error}");
                self.set(ABLE, false, "FailedUpdateScale", &message);
            }
        }
        self.report();
    }

    fn warn(&mut self, reason: &str, message: String) {
        self.plan
            .notice(Notice::warning(self.autoscaler, reason, message));
    }

    fn set(&mut self, kind: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { TRUE } else { FALSE };
        let old = self
            .status
            .conditions
            .find(kind)
            .filter(|old| old.status == status);
        // Go lists rival autoscalers, and picks a pod without a request, at random. That is no news.
        let gist = |text: &str| {
            [" Pod ", " HPAs: "]
                .iter()
                .find_map(|mark| Some(text.split_once(mark)?.0.to_owned()))
        };
        if old.is_some_and(|old| {
            old.reason == reason && gist(message).is_some() && gist(&old.message) == gist(message)
        }) {
            return;
        }
        let last_transition =
            old.map_or(Some(self.plan.now().truncated()), |old| old.last_transition);
        let kind = kind.into();
        let status = status.into();
        let reason = reason.into();
        let message = message.into();
        self.status.conditions.put(Condition {
            kind,
            status,
            last_transition,
            reason,
            message,
        });
    }

    fn report(self) {
        let same = |old: &Object<Autoscaler>, new: &Object<Autoscaler>| {
            old.spec == new.spec && old.status == new.status
        };
        let update = Update::of(self.autoscaler)
            .subresource("status")
            .merge(STATUS, self.status)
            .rebase_if(same);
        let failed = Notice::warning(self.autoscaler, "FailedUpdateStatus", "");
        self.plan.status(
            update
                .because("its status shows the latest measurement")
                .on_failure(failed),
        );
    }
}
