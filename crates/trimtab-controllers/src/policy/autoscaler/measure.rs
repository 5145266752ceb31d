//! The size that one metric proposes.

use trimtab_api::{
    Selector, Time,
    quantity::{Format, Quantity},
};
use trimtab_runtime::{plan::Scale, view::Ref};

use super::metrics_api::{Fetched, MetricsApi};
use crate::{
    options,
    views::{
        autoscaler::*,
        pod::{Phase, Pod, is_active},
    },
};

pub const NO_PODS: &str = "no pods returned by selector while calculating replica count";

#[derive(Debug, Clone)]
pub struct Proposal {
    pub replicas: i32,
    /// The metric, as conditions and events name it.
    pub name: String,
    pub status: MetricStatus,
}

#[derive(Debug)]
pub struct Failure {
    pub reason: &'static str,
    pub subject: String,
    pub cause: String,
}

pub struct Measuring<'a> {
    pub api: MetricsApi<'a>,
    pub scale: &'a Scale,
    pub pods: &'a [Ref<Pod>],
    pub options: &'a options::Autoscaler,
    pub now: Time,
}

/// What a metric of the whole target is held against.
#[derive(Clone, Copy)]
enum Aim {
    Total(Quantity),
    PerPod(Quantity),
}

pub fn milli(value: i64) -> Option<Quantity> {
    Some(Quantity::from_milli(value, Format::DecimalSi))
}

impl Measuring<'_> {
    /// `None` until the metric has been read.
    pub fn propose(&mut self, metric: &Metric) -> Option<Result<Proposal, Failure>> {
        let (result, reason, subject) = match metric.kind {
            MetricKind::Resource => {
                let source = &metric.resource;
                (
                    self.resource(source)?,
                    "FailedGetResourceMetric",
                    format!("{} resource metric", source.name),
                )
            }
            MetricKind::ContainerResource => {
                let source = &metric.container_resource;
                let subject = format!("{} container metric", source.container);
                (
                    self.resource(source)?,
                    "FailedGetContainerResourceMetric",
                    subject,
                )
            }
            MetricKind::Pods => (
                self.each_pod(&metric.pods)?,
                "FailedGetPodsMetric",
                "pods metric".into(),
            ),
            MetricKind::Object => (
                self.object(&metric.object)?,
                "FailedGetObjectMetric",
                "object metric".into(),
            ),
            MetricKind::External => {
                let source = &metric.external;
                (
                    self.external(source)?,
                    "FailedGetExternalMetric",
                    format!("{} external metric", source.metric.name),
                )
            }
            MetricKind::Unset | MetricKind::Other => (
                Err("unknown metric source type".into()),
                "InvalidMetricSourceType",
                "a metric".into(),
            ),
        };
        let typed = |it: Proposal| Proposal {
            status: MetricStatus {
                kind: metric.kind,
                ..it.status
            },
            ..it
        };
        Some(result.map(typed).map_err(|cause| Failure {
            reason,
            subject,
            cause,
        }))
    }

    fn resource(&mut self, source: &ResourceSource) -> Fetched<Proposal> {
        let ResourceSource {
            name,
            target,
            container,
        } = source;
        let samples = self.api.resource(name, container)?;
        let samples =
            samples.map_err(|cause| format!("unable to get metrics for resource {name}: {cause}"));
        let (measured, what, described) = match (target.average_value, target.average_utilization) {
            (Some(average), _) => (
                samples.and_then(|it| self.by_average(it, name == "cpu", average)),
                "usage",
                "resource".to_owned(),
            ),
            (None, Some(percent)) => {
                let scope = if container.is_empty() {
                    ""
                } else {
                    "container "
                };
                let described = format!("{scope}resource utilization (percentage of request)");
                (
                    samples.and_then(|it| self.by_utilization(it, source, percent)),
                    "utilization",
                    described,
                )
            }
            (None, None) => {
                return Some(Err(
                    "invalid resource metric source: no average target was set".into(),
                ));
            }
        };
        Some(
            measured
                .map_err(|cause| format!("failed to get {name} {what}: {cause}"))
                .map(|(replicas, current)| {
                    let seen = Some(Box::new(ResourceStatus {
                        name: name.clone(),
                        current,
                        container: container.clone(),
                    }));
                    let (resource, container_resource) = if container.is_empty() {
                        (seen, None)
                    } else {
                        (None, seen)
                    };
                    let status = MetricStatus {
                        resource,
                        container_resource,
                        ..MetricStatus::default()
                    };
                    Proposal {
                        replicas,
                        name: format!("{name} {described}"),
                        status,
                    }
                }),
        )
    }

    fn each_pod(&mut self, NamedSource { metric, target }: &NamedSource) -> Fetched<Proposal> {
        let samples = self
            .api
            .pods(metric)?
            .map_err(|cause| format!("unable to get metric {}: {cause}", metric.name));
        let measured = samples
            .and_then(|it| self.by_average(it, false, target.average_value.unwrap_or_default()));
        Some(measured.map(|(replicas, current)| {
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

    fn object(
        &mut self,
        ObjectSource {
            object,
            target,
            metric,
        }: &ObjectSource,
    ) -> Fetched<Proposal> {
        // With an average, Go calls the metric external.
        let (aim, name) = match (target.kind, target.value, target.average_value) {
            (TargetKind::Value, Some(value), _) => (
                Aim::Total(value),
                format!("{} metric {}", object.kind, metric.name),
            ),
            (TargetKind::AverageValue, _, Some(average)) => {
                (Aim::PerPod(average), external_name(metric))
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
        Some(
            value
                .and_then(|value| self.by_whole(value, aim))
                .map(|(replicas, current)| {
                    let status = MetricStatus {
                        object: named(metric, current, Some(object)),
                        ..MetricStatus::default()
                    };
                    Proposal {
                        replicas,
                        name,
                        status,
                    }
                }),
        )
    }

    fn external(&mut self, NamedSource { metric, target }: &NamedSource) -> Fetched<Proposal> {
        let Some(aim) = target
            .average_value
            .map(Aim::PerPod)
            .or(target.value.map(Aim::Total))
        else {
            return Some(Err(no_target("external")));
        };
        let value = self.api.external(metric)?.map_err(|cause| {
            let namespace = self.api.namespace;
            let selector = as_go_prints(metric.selector.as_ref());
            format!(
                "unable to get external metric {namespace}/{}/{selector}: {cause}",
                metric.name
            )
        });
        Some(
            value
                .and_then(|value| self.by_whole(value, aim))
                .map(|(replicas, current)| {
                    let status = MetricStatus {
                        external: named(metric, current, None),
                        ..MetricStatus::default()
                    };
                    Proposal {
                        replicas,
                        name: external_name(metric),
                        status,
                    }
                }),
        )
    }

    pub fn tolerates(&self, ratio: f64) -> bool {
        (1.0 - self.options.tolerance..=1.0 + self.options.tolerance).contains(&ratio)
    }

    /// The size at which a metric meets its target, if it stands at `ratio` times that with `pods` pods.
    ///
    /// Pods beyond the scale, such as a rollout's surge, are no reason to grow. They do carry part of the load, though,
    /// so they count before shrinking. The size never moves against the metric.
    pub fn in_proportion(&self, ratio: f64, pods: usize) -> i32 {
        let current = self.scale.desired;
        if ratio > 1.0 {
            ((ratio * (pods as f64).min(current.into())).ceil() as i32).max(current)
        } else {
            ((ratio * pods as f64).ceil() as i32).min(current)
        }
    }

    fn by_whole(&self, value: i64, aim: Aim) -> Result<(i32, Current), String> {
        let (Aim::Total(target) | Aim::PerPod(target)) = aim;
        let amount = value as f64;
        let target = target.milli_value() as f64;
        if let Aim::PerPod(_) = aim {
            // The status counts a rollout's surge too.
            let existing = f64::from(self.scale.current.min(self.scale.desired));
            let replicas = if self.tolerates(amount / (target * existing)) {
                existing
            } else {
                (amount / target).ceil()
            };
            let average_value =
                milli((amount / f64::from(self.scale.current.max(1))).ceil() as i64);
            return Ok((
                replicas as i32,
                Current {
                    average_value,
                    ..Current::default()
                },
            ));
        }
        let ready = self
            .pods
            .iter()
            .filter(|pod| pod.phase == Phase::Running && pod.is_ready() && is_active(pod))
            .count();
        let replicas = match (self.scale.desired, amount / target) {
            (0, ratio) => ratio.ceil() as i32,
            (current, ratio) if self.tolerates(ratio) => current,
            _ if self.pods.is_empty() => {
                return Err(format!("unable to calculate ready pods: {NO_PODS}"));
            }
            (_, ratio) => self.in_proportion(ratio, ready),
        };
        Ok((
            replicas,
            Current {
                value: milli(value),
                ..Current::default()
            },
        ))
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
        as_go_prints(metric.selector.as_ref())
    )
}

/// It is part of a condition's message, which a handover should leave as it is.
fn as_go_prints(selector: Option<&Selector>) -> String {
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
        "&LabelSelector{{MatchLabels:map[string]string{{{labels}}},MatchExpressions:[]LabelSelectorRequirement{{{terms}}},}}"
    )
}
