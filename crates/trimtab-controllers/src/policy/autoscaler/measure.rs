//! The size that one metric proposes.

use trimtab_api::{Selector, quantity::Quantity};

use super::{
    calculator::{Measurement, ReplicaCalculator},
    metrics_api::{MetricRead, MetricsClient},
};
use crate::views::autoscaler::{
    Current, Identifier, Metric, MetricKind, MetricStatus, NamedSource, NamedStatus, ObjectSource,
    Reference, ResourceSource, ResourceStatus, TargetKind,
};

#[derive(Debug, Clone)]
pub struct Proposal {
    pub replicas: i32,
    /// The metric, as conditions and events name it.
    pub name: String,
    pub status: MetricStatus,
}

#[derive(Debug)]
pub struct MetricFailure {
    /// The reason of the event and of the condition.
    pub reason: &'static str,
    /// The metric, as the message names it.
    pub subject: String,
    pub cause: String,
}

pub struct MetricEvaluator<'a> {
    pub api: MetricsClient<'a>,
    pub calculator: ReplicaCalculator<'a>,
}

/// The target of a metric of the whole workload.
#[derive(Clone, Copy)]
enum WholeTarget {
    Total(Quantity),
    PerPod(Quantity),
}

impl MetricFailure {
    fn new(metric: &Metric, cause: String) -> Self {
        let (reason, subject) = match metric.kind {
            MetricKind::Resource => (
                "FailedGetResourceMetric",
                format!("{} resource metric", metric.resource.name),
            ),
            MetricKind::ContainerResource => (
                "FailedGetContainerResourceMetric",
                format!("{} container metric", metric.container_resource.container),
            ),
            MetricKind::Pods => ("FailedGetPodsMetric", "pods metric".into()),
            MetricKind::Object => ("FailedGetObjectMetric", "object metric".into()),
            MetricKind::External => (
                "FailedGetExternalMetric",
                format!("{} external metric", metric.external.metric.name),
            ),
            MetricKind::Unset | MetricKind::Other => ("InvalidMetricSourceType", "a metric".into()),
        };
        Self {
            reason,
            subject,
            cause,
        }
    }
}

impl MetricEvaluator<'_> {
    /// `None` until the metric has been read.
    pub fn propose(&mut self, metric: &Metric) -> Option<Result<Proposal, MetricFailure>> {
        let result = match metric.kind {
            MetricKind::Resource => self.resource(&metric.resource)?,
            MetricKind::ContainerResource => self.resource(&metric.container_resource)?,
            MetricKind::Pods => self.each_pod(&metric.pods)?,
            MetricKind::Object => self.object(&metric.object)?,
            MetricKind::External => self.external(&metric.external)?,
            MetricKind::Unset | MetricKind::Other => Err("unknown metric source type".into()),
        };
        Some(match result {
            Ok(mut proposal) => {
                proposal.status.kind = metric.kind;
                Ok(proposal)
            }
            Err(cause) => Err(MetricFailure::new(metric, cause)),
        })
    }

    fn resource(&mut self, source: &ResourceSource) -> MetricRead<Proposal> {
        let ResourceSource {
            name,
            target,
            container,
        } = source;
        let samples = self.api.resource(name, container)?;
        let samples =
            samples.map_err(|cause| format!("unable to get metrics for resource {name}: {cause}"));
        let calculator = &self.calculator;
        let (measured, described) = if let Some(average) = target.average_value {
            let is_cpu = name == "cpu";
            let measured = samples
                .and_then(|samples| calculator.by_average(samples, is_cpu, average))
                .map_err(|cause| format!("failed to get {name} usage: {cause}"));
            (measured, format!("{name} resource"))
        } else if let Some(percent) = target.average_utilization {
            let measured = samples
                .and_then(|samples| calculator.by_utilization(samples, source, percent))
                .map_err(|cause| format!("failed to get {name} utilization: {cause}"));
            let scope = if container.is_empty() {
                ""
            } else {
                "container "
            };
            (
                measured,
                format!("{name} {scope}resource utilization (percentage of request)"),
            )
        } else {
            let cause = "invalid resource metric source: no average target was set";
            return Some(Err(cause.into()));
        };
        Some(measured.map(
            |Measurement {
                 replicas,
                 mut current,
             }| {
                let format = calculator.settings.format_of(name);
                let shown = |average: Quantity| Quantity::from_milli(average.milli_value(), format);
                current.average_value = current.average_value.map(shown);
                let seen = Some(Box::new(ResourceStatus {
                    name: name.clone(),
                    current,
                    container: container.clone(),
                }));
                let mut status = MetricStatus::default();
                if container.is_empty() {
                    status.resource = seen;
                } else {
                    status.container_resource = seen;
                }
                Proposal {
                    replicas,
                    name: described,
                    status,
                }
            },
        ))
    }

    fn each_pod(&mut self, NamedSource { metric, target }: &NamedSource) -> MetricRead<Proposal> {
        let samples = self
            .api
            .pods(metric)?
            .map_err(|cause| format!("unable to get metric {}: {cause}", metric.name));
        let average = target.average_value.unwrap_or_default();
        let measured = samples.and_then(|it| self.calculator.by_average(it, false, average));
        Some(measured.map(|Measurement { replicas, current }| {
            let status = MetricStatus {
                pods: named(metric, current, None),
                ..MetricStatus::default()
            };
            Proposal {
                replicas,
                name: format!("pods metric {}", metric.name),
                status,
            }
        }))
    }

    fn object(&mut self, source: &ObjectSource) -> MetricRead<Proposal> {
        let ObjectSource {
            object,
            target,
            metric,
        } = source;
        // With an average as its target, upstream's messages call the metric external.
        let (whole_target, name) = match (target.kind, target.value, target.average_value) {
            (TargetKind::Value, Some(value), _) => (
                WholeTarget::Total(value),
                format!("{} metric {}", object.kind, metric.name),
            ),
            (TargetKind::AverageValue, _, Some(average)) => {
                (WholeTarget::PerPod(average), external_name(metric))
            }
            _ => return Some(Err(no_target("object"))),
        };
        let value = self.api.object(object, metric)?.map_err(|cause| {
            let name = &metric.name;
            let namespace = self.api.namespace;
            format!(
                "unable to get metric {name}: {} on {namespace} {}/{cause}",
                object.kind, object.name
            )
        });
        let measured = value.and_then(|value| self.by_whole(value, whole_target));
        Some(measured.map(|Measurement { replicas, current }| {
            let status = MetricStatus {
                object: named(metric, current, Some(object)),
                ..MetricStatus::default()
            };
            Proposal {
                replicas,
                name,
                status,
            }
        }))
    }

    fn external(&mut self, NamedSource { metric, target }: &NamedSource) -> MetricRead<Proposal> {
        let whole_target = match (target.average_value, target.value) {
            (Some(average), _) => WholeTarget::PerPod(average),
            (None, Some(total)) => WholeTarget::Total(total),
            (None, None) => return Some(Err(no_target("external"))),
        };
        let value = self.api.external(metric)?.map_err(|cause| {
            let namespace = self.api.namespace;
            let selector = format_selector(metric.selector.as_ref());
            format!(
                "unable to get external metric {namespace}/{}/{selector}: {cause}",
                metric.name
            )
        });
        let measured = value.and_then(|value| self.by_whole(value, whole_target));
        Some(measured.map(|Measurement { replicas, current }| {
            let status = MetricStatus {
                external: named(metric, current, None),
                ..MetricStatus::default()
            };
            Proposal {
                replicas,
                name: external_name(metric),
                status,
            }
        }))
    }

    fn by_whole(&self, value: i64, target: WholeTarget) -> Result<Measurement, String> {
        match target {
            WholeTarget::Total(target) => self.calculator.by_total(value, target),
            WholeTarget::PerPod(target) => Ok(self.calculator.by_share(value, target)),
        }
    }
}

fn named(
    metric: &Identifier,
    current: Current,
    object: Option<&Reference>,
) -> Option<Box<NamedStatus>> {
    Some(Box::new(NamedStatus {
        metric: metric.clone(),
        current,
        object: object.cloned().unwrap_or_default(),
    }))
}

fn no_target(source: &str) -> String {
    format!(
        "invalid {source} metric source: neither a value target nor an average value target was set"
    )
}

fn external_name(metric: &Identifier) -> String {
    format!(
        "external metric {}({})",
        metric.name,
        format_selector(metric.selector.as_ref())
    )
}

/// A selector as upstream prints it. It is part of a condition's message, which should not change
/// when trimtab takes over.
fn format_selector(selector: Option<&Selector>) -> String {
    let Some(Selector {
        match_labels,
        match_expressions,
        ..
    }) = selector
    else {
        return "nil".into();
    };
    let labels: String = match_labels
        .entries()
        .iter()
        .map(|(key, value)| format!("{key}: {value},"))
        .collect();
    let terms = match_expressions.iter().map(|term| {
        let key = &term.key;
        let operator = term.operator.as_str();
        let values = term.values.join(" ");
        format!("LabelSelectorRequirement{{Key:{key},Operator:{operator},Values:[{values}],}},")
    });
    let terms: String = terms.collect();
    format!(
        "&LabelSelector{{MatchLabels:map[string]string{{{labels}}},\
         MatchExpressions:[]LabelSelectorRequirement{{{terms}}},}}"
    )
}
