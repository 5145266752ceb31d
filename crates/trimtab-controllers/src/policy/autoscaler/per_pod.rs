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
    pod::{Phase, Pod, RestartPolicy, Truth, is_active},
    pod_resources::{Resources, Standing},
};

type Values = BTreeMap<Str, i64>;

struct Census {
    /// The samples that are trusted.
    values: Values,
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
    pub fn by_average(
        &self,
        samples: Samples,
        is_cpu: bool,
        target: Quantity,
    ) -> Result<(i32, Current), String> {
        let census = self.census(samples, is_cpu)?;
        let target = target.milli_value();
        let current = Current {
            average_value: milli(mean(&census.values)),
            ..Current::default()
        };
        Ok((
            self.replicas(
                census,
                |values| mean(values) as f64 / target as f64,
                |_| target,
            ),
            current,
        ))
    }

    pub fn by_utilization(
        &self,
        samples: Samples,
        source: &ResourceSource,
        target: i32,
    ) -> Result<(i32, Current), String> {
        let census = self.census(samples, source.name == "cpu")?;
        let active = self.pods.iter().filter(|pod| is_active(pod));
        let requests = active.map(|pod| Ok((pod.meta.name().clone(), request(pod, source)?)));
        let requests = requests.collect::<Result<Values, String>>()?;
        let percent = |values: &Values| {
            let asked = total(values.keys().filter_map(|pod| requests.get(pod)));
            let used = total(values.values());
            Some(
                (used * 100)
                    .checked_div(asked)?
                    .clamp(i32::MIN.into(), i32::MAX.into()) as i32,
            )
        };
        let utilization =
            percent(&census.values).ok_or("no metrics returned matched known pods")?;
        let current = Current {
            average_utilization: Some(utilization),
            average_value: milli(mean(&census.values)),
            value: None,
        };
        let ratio =
            |values: &Values| f64::from(percent(values).unwrap_or(target)) / f64::from(target);
        let fully_used = |pod: &Str| {
            requests
                .get(pod)
                .map_or(0, |it| it.saturating_mul(target.max(100).into()) / 100)
        };
        Ok((self.replicas(census, ratio, fully_used), current))
    }

    fn census(&self, samples: Samples, is_cpu: bool) -> Result<Census, String> {
        if self.pods.is_empty() {
            return Err(NO_PODS.into());
        }
        let mut census = Census {
            values: Values::new(),
            unready: Vec::new(),
            missing: Vec::new(),
        };
        for pod in self.pods.iter().filter(|pod| is_active(pod)) {
            let name = pod.meta.name().clone();
            match samples.get(&name) {
                _ if pod.phase == Phase::Pending => census.unready.push(name),
                None => census.missing.push(name),
                Some(sample) if is_cpu && self.is_starting(pod, sample) => {
                    census.unready.push(name)
                }
                Some(sample) => _ = census.values.insert(name, sample.value),
            }
        }
        match census.values.is_empty() {
            true => Err("did not receive metrics for targeted pods (pods might be unready)".into()),
            false => Ok(census),
        }
    }

    /// Whether the sample may show the CPU that starting up takes.
    fn is_starting(&self, pod: &Pod, sample: &Sample) -> bool {
        let started = pod.started;
        let unready = pod.ready == Truth::False;
        let changed = pod.ready_changed.unwrap_or_default();
        if started == Time::default() || pod.ready == Truth::Unset {
            true
        } else if self.now < started + self.options.cpu_initialization_period {
            unready || sample.since < changed
        } else {
            unready && changed < started + self.options.initial_readiness_delay
        }
    }

    /// `ratio` holds values against the target. `fully_used` is assumed of a silent pod before shrinking. Before
    /// growing, silent and unready pods count as idle, but for those beyond the scale: a surge will not stay to help.
    fn replicas(
        &self,
        census: Census,
        ratio: impl Fn(&Values) -> f64,
        fully_used: impl Fn(&Str) -> i64,
    ) -> i32 {
        let Census {
            mut values,
            unready,
            missing,
        } = census;
        let measured = ratio(&values);
        if measured > 1.0 {
            let room = usize::try_from(self.scale.desired)
                .unwrap_or(0)
                .saturating_sub(values.len());
            values.extend(
                missing
                    .into_iter()
                    .chain(unready)
                    .take(room)
                    .map(|pod| (pod, 0)),
            );
        } else if measured < 1.0 {
            values.extend(
                missing
                    .into_iter()
                    .map(|pod| (pod.clone(), fully_used(&pod))),
            );
        }
        let cautious = ratio(&values);
        if self.tolerates(cautious) || (measured > 1.0) != (cautious > 1.0) {
            return self.scale.desired;
        }
        self.in_proportion(cautious, values.len())
    }
}

fn request(
    pod: &Object<Pod>,
    ResourceSource {
        name, container, ..
    }: &ResourceSource,
) -> Result<i64, String> {
    let traits = &pod.traits;
    let pod = pod.meta.name();
    if container.is_empty() && !Resources::read(&traits.resources).requests.is_empty() {
        let request = Resources::of_pod(traits, &Standing::default())
            .requests
            .remove(name);
        return request
            .map(Quantity::milli_value)
            .ok_or_else(|| format!("missing pod-level request for {name} in Pod {pod}"));
    }
    let sidecars = traits
        .init_containers
        .iter()
        .filter(|it| it.restart_policy == RestartPolicy::Always);
    let mut counted = traits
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
