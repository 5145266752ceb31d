//! Metrics that each pod reports. A pod that reports none, or is still starting, can only damp a change.

use std::collections::BTreeMap;

use trimtab_api::{Str, Time, quantity::Quantity};
use trimtab_runtime::view::Object;

use super::{
    measure::{Measuring, NO_PODS, milli},
    metrics_api::{Sample, Samples},
};
use crate::views::{
    autoscaler::{Current, ResourceSource},
    pod::{Phase, Pod, RestartPolicy, Truth},
    pod_resources::{Resources, Standing},
};

type Values = BTreeMap<Str, i64>;

struct Census {
    /// The samples that are trusted.
    values: Values,
    ready: usize,
    unready: Vec<Str>,
    missing: Vec<Str>,
}

fn total<'a>(values: impl IntoIterator<Item = &'a i64>) -> i128 {
    values.into_iter().copied().map(i128::from).sum()
}

fn mean(values: &Values) -> i64 {
    (total(values.values()) / values.len().max(1) as i128) as i64
}

impl Measuring<'_> {
    pub fn by_average(&self, samples: Samples, is_cpu: bool, target: Quantity) -> Result<(i32, Current), String> {
        let (census, target) = (self.census(samples, is_cpu)?, target.milli_value());
        let current = Current { average_value: milli(mean(&census.values)), ..Current::default() };
        Ok((self.replicas(census, |values| mean(values) as f64 / target as f64, |_| target), current))
    }

    pub fn by_utilization(
        &self,
        samples: Samples,
        source: &ResourceSource,
        target: i32,
    ) -> Result<(i32, Current), String> {
        let mut census = self.census(samples, source.name == "cpu")?;
        let requests = self.pods.iter().map(|pod| Ok((pod.meta.name().clone(), request(pod, source)?)));
        let requests = requests.collect::<Result<Values, String>>()?;
        let percent = |values: &Values| {
            let asked = total(values.keys().filter_map(|pod| requests.get(pod)));
            let used = total(values.iter().filter(|(pod, _)| requests.contains_key(*pod)).map(|(_, value)| value));
            Some((used * 100).checked_div(asked)?.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
        };
        let utilization = percent(&census.values).ok_or("no metrics returned matched known pods")?;
        let known = census.values.clone().into_iter().filter(|(pod, _)| requests.contains_key(pod)).collect();
        let current =
            Current { average_utilization: Some(utilization), average_value: milli(mean(&known)), value: None };
        census.values = known;
        let ratio = |values: &Values| f64::from(percent(values).unwrap_or(target)) / f64::from(target);
        let fully_used = |pod: &Str| requests.get(pod).map_or(0, |it| it.saturating_mul(target.max(100).into()) / 100);
        Ok((self.replicas(census, ratio, fully_used), current))
    }

    fn census(&self, samples: Samples, is_cpu: bool) -> Result<Census, String> {
        if self.pods.is_empty() {
            return Err(NO_PODS.into());
        }
        let values = samples.iter().map(|(pod, sample)| (pod.clone(), sample.value)).collect();
        let mut census = Census { values, ready: 0, unready: Vec::new(), missing: Vec::new() };
        for pod in self.pods {
            let name = pod.meta.name();
            match samples.get(name) {
                _ if pod.meta.is_deleting() || pod.phase == Phase::Failed => {}
                _ if pod.phase == Phase::Pending => census.unready.push(name.clone()),
                None => census.missing.push(name.clone()),
                Some(sample) if is_cpu && self.is_starting(pod, sample) => census.unready.push(name.clone()),
                Some(_) => {
                    census.ready += 1;
                    continue;
                }
            }
            census.values.remove(name);
        }
        match census.values.is_empty() {
            true => Err("did not receive metrics for targeted pods (pods might be unready)".into()),
            false => Ok(census),
        }
    }

    /// Whether the sample may show the CPU that starting up takes.
    fn is_starting(&self, pod: &Pod, sample: &Sample) -> bool {
        let (started, unready, changed) =
            (pod.started, pod.ready == Truth::False, pod.ready_changed.unwrap_or_default());
        if started == Time::default() || pod.ready == Truth::Unset {
            true
        } else if self.now < started + self.options.cpu_initialization_period {
            unready || sample.since < changed
        } else {
            unready && changed < started + self.options.initial_readiness_delay
        }
    }

    /// `ratio` holds values against the target. `fully_used` is assumed of a silent pod before shrinking; before
    /// growing, silent and unready pods count as idle.
    fn replicas(&self, census: Census, ratio: impl Fn(&Values) -> f64, fully_used: impl Fn(&Str) -> i64) -> i32 {
        let (Census { mut values, ready, unready, missing }, current) = (census, self.scale.desired);
        let measured = ratio(&values);
        let assumed: Values = match measured {
            _ if measured > 1.0 => missing.into_iter().chain(unready).map(|pod| (pod, 0)).collect(),
            _ => missing.into_iter().map(|pod| (pod.clone(), fully_used(&pod))).collect(),
        };
        if assumed.is_empty() || measured == 1.0 {
            let settled = self.tolerates(measured);
            return if settled { current } else { (measured * ready as f64).ceil() as i32 };
        }
        values.extend(assumed);
        let cautious = ratio(&values);
        let replicas = (cautious * values.len() as f64).ceil() as i32;
        match (measured > 1.0, cautious > 1.0) {
            _ if self.tolerates(cautious) => current,
            (true, true) => replicas.max(current),
            (false, false) => replicas.min(current),
            _ => current,
        }
    }
}

fn request(pod: &Object<Pod>, ResourceSource { name, container, .. }: &ResourceSource) -> Result<i64, String> {
    let (traits, pod) = (&pod.traits, pod.meta.name());
    if container.is_empty() && !Resources::read(&traits.resources).requests.is_empty() {
        let request = Resources::of_pod(traits, &Standing::default()).requests.remove(name);
        return request
            .map(Quantity::milli_value)
            .ok_or_else(|| format!("missing pod-level request for {name} in Pod {pod}"));
    }
    let sidecars = traits.init_containers.iter().filter(|it| it.restart_policy == RestartPolicy::Always);
    let mut counted =
        traits.containers.iter().chain(sidecars).filter(|it| container.is_empty() || it.name == *container);
    counted.try_fold(0_i64, |sum, it| {
        let request = Resources::read(&it.resources).requests.remove(name);
        let request =
            request.ok_or_else(|| format!("missing request for {name} in container {} of Pod {pod}", it.name))?;
        Ok(sum.saturating_add(request.milli_value()))
    })
}
