//! Metrics that each pod reports. A pod that reports none, or is still starting, can only damp a
//! change.

use std::collections::BTreeMap;

use trimtab_api::{Str, Time, quantity::Quantity};
use trimtab_runtime::view::Object;

use super::{
    calculator::{Measurement, NO_PODS, ReplicaCalculator, milli},
    metrics_api::{PodSample, PodSamples},
};
use crate::{
    conditions::ConditionStatus,
    views::{
        autoscaler::{Current, ResourceSource},
        pod::{Phase, Pod, is_active},
        pod_resources::{Accounting, ResourceState, Resources},
        pod_spec::RestartPolicy,
    },
};

/// A number for each pod, by its name.
type PodValues = BTreeMap<Str, i64>;

/// The active pods, by whether their sample can be used.
struct GroupedPods {
    /// The samples that are trusted.
    values: PodValues,
    unready: Vec<Str>,
    missing: Vec<Str>,
}

fn total<'a>(values: impl IntoIterator<Item = &'a i64>) -> i128 {
    values.into_iter().copied().map(i128::from).sum()
}

fn mean(values: &PodValues) -> i64 {
    (total(values.values()) / values.len().max(1) as i128) as i64
}

impl ReplicaCalculator<'_> {
    pub fn by_average(
        &self,
        samples: PodSamples,
        is_cpu: bool,
        target: Quantity,
    ) -> Result<Measurement, String> {
        let grouped = self.group_pods(samples, is_cpu)?;
        let target = target.milli_value();
        let current = Current {
            average_value: milli(mean(&grouped.values)),
            ..Current::default()
        };
        let ratio = |values: &PodValues| mean(values) as f64 / target as f64;
        let replicas = self.replicas(grouped, ratio, |_| target);
        Ok(Measurement { replicas, current })
    }

    pub fn by_utilization(
        &self,
        samples: PodSamples,
        source: &ResourceSource,
        target: i32,
    ) -> Result<Measurement, String> {
        let grouped = self.group_pods(samples, source.name == "cpu")?;
        let active = self.pods.iter().filter(|pod| is_active(pod));
        let pod_level = self.settings.uses_pod_level_requests;
        let requests =
            active.map(|pod| Ok((pod.meta.name().clone(), request(pod, source, pod_level)?)));
        let requests = requests.collect::<Result<PodValues, String>>()?;
        let percent = |values: &PodValues| {
            let asked = total(values.keys().filter_map(|pod| requests.get(pod)));
            let used = total(values.values());
            let percent = (used * 100).checked_div(asked)?;
            Some(percent.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
        };
        let utilization =
            percent(&grouped.values).ok_or("no metrics returned matched known pods")?;
        let current = Current {
            average_utilization: Some(utilization),
            average_value: milli(mean(&grouped.values)),
            value: None,
        };
        let ratio =
            |values: &PodValues| f64::from(percent(values).unwrap_or(target)) / f64::from(target);
        let fully_used = |pod: &Str| {
            requests
                .get(pod)
                .map_or(0, |it| it.saturating_mul(target.max(100).into()) / 100)
        };
        let replicas = self.replicas(grouped, ratio, fully_used);
        Ok(Measurement { replicas, current })
    }

    fn group_pods(&self, samples: PodSamples, is_cpu: bool) -> Result<GroupedPods, String> {
        if self.pods.is_empty() {
            return Err(NO_PODS.into());
        }
        let mut grouped = GroupedPods {
            values: PodValues::new(),
            unready: Vec::new(),
            missing: Vec::new(),
        };
        for pod in self.pods.iter().filter(|pod| is_active(pod)) {
            let name = pod.meta.name().clone();
            if pod.phase == Phase::Pending {
                grouped.unready.push(name);
                continue;
            }
            match samples.get(&name) {
                None => grouped.missing.push(name),
                Some(sample) if is_cpu && self.is_starting(pod, sample) => {
                    grouped.unready.push(name)
                }
                Some(sample) => {
                    grouped.values.insert(name, sample.value);
                }
            }
        }
        if grouped.values.is_empty() {
            return Err("did not receive metrics for targeted pods (pods might be unready)".into());
        }
        Ok(grouped)
    }

    /// Whether the sample may show the CPU that starting up takes.
    fn is_starting(&self, pod: &Pod, sample: &PodSample) -> bool {
        let started = pod.started;
        let unready = pod.ready == ConditionStatus::False;
        let changed = pod.ready_changed.unwrap_or_default();
        if started == Time::default() || pod.ready == ConditionStatus::Unset {
            true
        } else if self.now < started + self.settings.options.cpu_initialization_period {
            unready || sample.since < changed
        } else {
            unready && changed < started + self.settings.options.initial_readiness_delay
        }
    }

    /// The size for these samples, where `ratio` compares values with the target.
    ///
    /// Before shrinking, a pod without a sample is assumed to be `fully_used`. Before growing, such
    /// pods and unready ones count as idle, except for those beyond the scale: a surge will not
    /// stay to help.
    fn replicas(
        &self,
        grouped: GroupedPods,
        ratio: impl Fn(&PodValues) -> f64,
        fully_used: impl Fn(&Str) -> i64,
    ) -> i32 {
        let GroupedPods {
            mut values,
            unready,
            missing,
        } = grouped;
        let measured = ratio(&values);
        if measured > 1.0 {
            let room = usize::try_from(self.scale.desired)
                .unwrap_or(0)
                .saturating_sub(values.len());
            for pod in missing.into_iter().chain(unready).take(room) {
                values.insert(pod, 0);
            }
        } else if measured < 1.0 {
            for pod in missing {
                let value = fully_used(&pod);
                values.insert(pod, value);
            }
        }
        let cautious = ratio(&values);
        if self.tolerates(cautious) || (measured > 1.0) != (cautious > 1.0) {
            return self.scale.desired;
        }
        self.in_proportion(cautious, values.len())
    }
}

/// How much of the resource the pod, or the container that the source names, requests.
fn request(pod: &Object<Pod>, source: &ResourceSource, pod_level: bool) -> Result<i64, String> {
    let ResourceSource {
        name, container, ..
    } = source;
    let shared_spec = &pod.shared_spec;
    let pod = pod.meta.name();
    let has_own_requests = || !Resources::read(&shared_spec.resources).requests.is_empty();
    if pod_level && container.is_empty() && has_own_requests() {
        let request = Resources::of_pod(shared_spec, &ResourceState::default(), Accounting::SPEC)
            .requests
            .remove(name);
        return request
            .map(Quantity::milli_value)
            .ok_or_else(|| format!("missing pod-level request for {name} in Pod {pod}"));
    }
    let sidecars = shared_spec
        .init_containers
        .iter()
        .filter(|it| it.restart_policy == RestartPolicy::Always);
    let mut counted = shared_spec
        .containers
        .iter()
        .chain(sidecars)
        .filter(|it| container.is_empty() || it.name == *container);
    counted.try_fold(0_i64, |sum, it| {
        let request = Resources::read(&it.resources).requests.remove(name);
        let request = request.ok_or_else(|| {
            format!(
                "missing request for {name} in container {} of Pod {pod}",
                it.name
            )
        })?;
        Ok(sum.saturating_add(request.milli_value()))
    })
}
