//! The size that an autoscaler's metrics propose together.

use trimtab_api::Selector;
use trimtab_runtime::{discovery::Catalog, plan::Scale, view::Ref};

use super::{ACTIVE, Decision, SelectPods, Selected};
use crate::{
    conditions::{Conditions, FALSE},
    policy::autoscaler::{
        calculator::ReplicaCalculator,
        measure::{MetricEvaluator, MetricFailure, Proposal},
        metrics::{Action, Computation, ErrorKind},
        metrics_api::{MetricRead, MetricsClient},
    },
    views::{
        autoscaler::{MetricKind, MetricStatus},
        pod::Pod,
    },
};

const AMBIGUOUS: &str = "AmbiguousSelector";

impl Decision<'_> {
    /// Reads every metric, and returns the proposal that counts.
    pub(super) fn propose(
        &mut self,
        scale: &Scale,
        catalog: Option<&Catalog>,
        select: SelectPods<'_>,
    ) -> MetricRead<Proposal> {
        let (selector, pods) = match self.pods(scale, select)? {
            Ok(found) => found,
            Err(cause) => return Some(Err(cause)),
        };
        let namespace = self.autoscaler.meta.namespace();
        let metrics = &self.autoscaler.spec.metrics;
        let now = self.plan.now();
        self.report.asked.get_or_insert(now);
        let custom_version = &mut self.memory.custom_api_version;
        let api = MetricsClient {
            plan: self.plan,
            catalog,
            namespace,
            selector: &selector,
            custom_version,
        };
        let calculator = ReplicaCalculator {
            scale,
            pods: &pods,
            settings: self.settings,
            tolerated: self.settings.tolerated(&self.autoscaler.spec),
            now,
        };
        let mut evaluator = MetricEvaluator { api, calculator };
        // Every metric is asked for before any is waited for, so that they are read in parallel.
        let results: Vec<_> = metrics.iter().map(|it| evaluator.propose(it)).collect();
        let results: Vec<_> = results.into_iter().collect::<Option<_>>()?;
        self.count_computations(&results, scale.desired);
        Some(self.choose(&results, scale.desired))
    }

    fn count_computations(&mut self, results: &[Result<Proposal, MetricFailure>], current: i32) {
        self.report.answered = self.plan.now();
        self.report.computations.clear();
        for (metric, result) in self.autoscaler.spec.metrics.iter().zip(results) {
            let (action, error) = match (result, metric.kind) {
                (Ok(proposal), _) => (Action::between(current, proposal.replicas), ErrorKind::None),
                (Err(_), MetricKind::Unset | MetricKind::Other) => (Action::None, ErrorKind::Spec),
                (Err(_), _) => (Action::None, ErrorKind::Internal),
            };
            self.report.fail(error);
            self.report.computations.push(Computation {
                metric: metric.kind,
                action,
                error,
            });
        }
    }

    /// The highest proposal of any metric. A metric that fails forbids shrinking, but not growing.
    fn choose(
        &mut self,
        results: &[Result<Proposal, MetricFailure>],
        current: i32,
    ) -> Result<Proposal, String> {
        self.status.current_metrics = Vec::new();
        let mut highest: Option<&Proposal> = None;
        let mut failures = Vec::new();
        for result in results {
            match result {
                Ok(proposal) => {
                    self.status.current_metrics.push(proposal.status.clone());
                    if highest.is_none_or(|it| it.replicas == 0 || proposal.replicas > it.replicas)
                    {
                        highest = Some(proposal);
                    }
                }
                Err(failure) => {
                    self.status.current_metrics.push(MetricStatus::default());
                    self.warn(failure.reason, failure.cause.clone());
                    failures.push(failure);
                }
            }
        }
        if let Some(highest) = highest
            && (failures.is_empty() || highest.replicas >= current)
        {
            return Ok(highest.clone());
        }
        let Some(first) = failures.first() else {
            return Err("no metric is specified".into());
        };
        let cause = &first.cause;
        let message = format!("the HPA was unable to compute the replica count: {cause}");
        self.set(ACTIVE, FALSE, first.reason, &message);
        let counts = format!("{} invalid out of {}", failures.len(), results.len());
        Err(format!(
            "invalid metrics ({counts}), first error is: failed to get {} value: {cause}",
            first.subject
        ))
    }

    /// The target's selector and its pods, unless another autoscaler selects some of them too.
    fn pods(
        &mut self,
        scale: &Scale,
        select: SelectPods<'_>,
    ) -> MetricRead<(Selector, Vec<Ref<Pod>>)> {
        let selector = match scale.selector.parse() {
            Ok(_) if scale.selector.is_empty() => {
                self.warn("SelectorRequired", "selector is required".into());
                let message = "the HPA target's scale is missing a selector";
                self.set(ACTIVE, FALSE, "InvalidSelector", message);
                return Some(Err("selector is required".into()));
            }
            Ok(selector) => selector,
            Err(error) => {
                let cause = format!(
                    "couldn't convert selector into a corresponding internal selector object: \
                     {error}"
                );
                self.deactivate("InvalidSelector", &cause);
                return Some(Err(cause));
            }
        };
        let Selected { pods, autoscalers } = select(&selector);
        let active = self.status.conditions.find(ACTIVE);
        let was_ambiguous = active.is_some_and(|it| it.reason == AMBIGUOUS);
        let knew_others = std::mem::replace(&mut self.memory.knows_others, true);
        if autoscalers.len() > 1 {
            let namespace = self.autoscaler.meta.namespace();
            let all: Vec<_> = autoscalers
                .iter()
                .map(|name| format!("{namespace}/{name}"))
                .collect();
            let cause = format!(
                "pods by selector {} are controlled by multiple HPAs: [{}]",
                scale.selector,
                all.join(" ")
            );
            self.deactivate(AMBIGUOUS, &cause);
            return Some(Err(cause));
        }
        if was_ambiguous && !knew_others {
            self.plan.wait(
                "one period, to see whether another autoscaler still selects its pods",
                [],
            );
            self.status = self.autoscaler.status.clone();
            return None;
        }
        Some(Ok((selector, pods)))
    }

    fn deactivate(&mut self, reason: &str, cause: &str) {
        self.warn(reason, cause.into());
        self.set(ACTIVE, FALSE, reason, cause);
    }
}
