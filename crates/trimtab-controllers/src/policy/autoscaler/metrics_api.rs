//! The three metrics APIs. Each call gives `None` until its answer is there. Errors are worded as
//! upstream's, since they end up in conditions. Values are in thousandths.

use std::{collections::BTreeMap, time::Duration};

use serde::{Deserialize, de::DeserializeOwned};
use trimtab_api::{Selector, Str, Time, duration, quantity::Quantity};
use trimtab_runtime::{
    Error,
    discovery::Catalog,
    internal::ReadExt,
    plan::{Plan, Read},
};

use crate::{
    policy::group_of,
    views::autoscaler::{Identifier, Reference},
};

const CUSTOM: &str = "custom.metrics.k8s.io";

/// `None` while the read is pending. An error is a text for a condition.
pub type MetricRead<T> = Option<Result<T, String>>;

/// By the name of the pod.
pub type PodSamples = BTreeMap<Str, PodSample>;

#[derive(Debug, Clone, Copy, Default)]
pub struct PodSample {
    pub value: i64,
    /// When the span that it averages over began.
    pub since: Time,
}

pub struct MetricsClient<'a> {
    pub plan: &'a mut Plan,
    pub catalog: Option<&'a Catalog>,
    pub namespace: &'a Str,
    /// The selector of the target's pods.
    pub selector: &'a Selector,
    /// The version of the custom metrics API that answered last, or empty.
    pub custom_version: &'a mut Str,
}

#[derive(Deserialize)]
struct Items<T> {
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ObjectName {
    name: Str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodUsage {
    metadata: ObjectName,
    timestamp: Option<Time>,
    window: String,
    containers: Option<Vec<ContainerUsage>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ContainerUsage {
    name: Str,
    usage: Option<BTreeMap<Str, Quantity>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reading {
    described_object: ObjectName,
    value: Quantity,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ApiGroup {
    preferred_version: ApiGroupVersion,
    versions: Vec<ApiGroupVersion>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ApiGroupVersion {
    version: Str,
}

/// Words a failed read, and makes an empty answer an error too.
fn non_empty<T>(api: &str, fetched: Result<Vec<T>, String>) -> Result<Vec<T>, String> {
    let items = fetched
        .map_err(|cause| format!("unable to fetch metrics from {api} metrics API: {cause}"))?;
    if items.is_empty() {
        Err(format!("no metrics returned from {api} metrics API"))
    } else {
        Ok(items)
    }
}

fn query(selector: Option<&Selector>) -> String {
    selector.map(Selector::to_string).unwrap_or_default()
}

/// What client-go makes of an answer that is no `Status`, as when the API is not registered or is
/// down.
fn describe(error: &Error, request: &str) -> String {
    match error
        .status()
        .filter(|status| status.reason.is_empty())
        .map(|status| status.code)
    {
        Some(404) => format!("the server could not find the requested resource (get {request})"),
        Some(503) => {
            format!("the server is currently unable to handle the request (get {request})")
        }
        _ => error.to_string(),
    }
}

impl MetricsClient<'_> {
    fn items<T: DeserializeOwned>(
        &mut self,
        path: &[&str],
        query: &[(&str, &str)],
        request: &str,
    ) -> MetricRead<Vec<T>> {
        let answer = self.plan.read(Read::path(path.iter().copied(), query))?;
        let list = match answer.object() {
            Ok(Some(list)) => list.json::<Items<T>>().map_err(|error| error.to_string()),
            Ok(None) => return Some(Ok(Vec::new())),
            Err(error) => Err(describe(error, request)),
        };
        Some(list.map(|list| list.items.unwrap_or_default()))
    }

    /// The use of a resource by each pod, or by its container of this name. A pod that reports only
    /// part is left out.
    pub fn resource(&mut self, resource: &str, container: &str) -> MetricRead<PodSamples> {
        let path = [
            "apis",
            "metrics.k8s.io",
            "v1beta1",
            "namespaces",
            self.namespace,
            "pods",
        ];
        let pods = self.items(
            &path,
            &[("labelSelector", &self.selector.to_string())],
            "pods.metrics.k8s.io",
        )?;
        let sample = |pod: PodUsage| {
            let counted = pod
                .containers
                .iter()
                .flatten()
                .filter(|it| container.is_empty() || it.name == container);
            let values = counted.map(|it| Some(it.usage.as_ref()?.get(resource)?.milli_value()));
            let value = values
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(i64::saturating_add)?;
            let window = duration::parse(&pod.window)
                .ok()
                .and_then(|window| Duration::try_from(window).ok());
            let since = pod.timestamp.unwrap_or_default() - window.unwrap_or_default();
            Some((pod.metadata.name, PodSample { value, since }))
        };
        Some(non_empty("resource", pods).map(|pods| pods.into_iter().filter_map(sample).collect()))
    }

    pub fn pods(&mut self, metric: &Identifier) -> MetricRead<PodSamples> {
        let readings = self.custom(&["pods", "*", &metric.name], Some(self.selector), metric)?;
        let sample = |it: Reading| {
            (
                it.described_object.name,
                PodSample {
                    value: it.value.milli_value(),
                    ..PodSample::default()
                },
            )
        };
        Some(
            non_empty("custom", readings)
                .map(|readings| readings.into_iter().map(sample).collect()),
        )
    }

    pub fn object(&mut self, object: &Reference, metric: &Identifier) -> MetricRead<i64> {
        let group = group_of(&object.api_version);
        let readings = if group.is_empty() && object.kind == "Namespace" {
            // Whatever name it gives, an autoscaler sees only its own namespace.
            self.custom(&["metrics", &metric.name], None, metric)?
        } else if let Some(resource) = super::resolve(self.catalog, object) {
            let resource = resource.kind.to_string();
            self.custom(&[&resource, &object.name, &metric.name], None, metric)?
        } else {
            self.plan.read(Read::discovery())?;
            let kind = &object.kind;
            let qualified = format!("{kind}.{group}");
            let qualified = qualified.trim_end_matches('.');
            Err(format!(
                "unable to map kind {qualified} to resource: no matches for kind {kind:?} in \
                 group {group:?}"
            ))
        };
        let one = readings.and_then(|readings| match readings.len() {
            1 => Ok(readings),
            count => Err(format!(
                "the custom metrics API server returned {count} results when we asked for \
                 exactly one"
            )),
        });
        Some(non_empty("custom", one).map(total))
    }

    /// The sum of the series that the metric selects.
    pub fn external(&mut self, metric: &Identifier) -> MetricRead<i64> {
        // The name stands in the place of a resource, which client-go writes in lower case.
        let name = metric.name.to_lowercase();
        let path = [
            "apis",
            "external.metrics.k8s.io",
            "v1beta1",
            "namespaces",
            self.namespace,
            &name,
        ];
        let request = format!("{}.external.metrics.k8s.io", metric.name);
        let readings = self.items(
            &path,
            &[("labelSelector", &query(metric.selector.as_ref()))],
            &request,
        )?;
        Some(non_empty("external", readings).map(total))
    }

    fn custom(
        &mut self,
        rest: &[&str],
        objects: Option<&Selector>,
        metric: &Identifier,
    ) -> MetricRead<Vec<Reading>> {
        let version = match self.custom_version()? {
            Ok(version) => version,
            Err(cause) => return Some(Err(cause)),
        };
        let path = [
            &["apis", CUSTOM, &version, "namespaces", self.namespace],
            rest,
        ]
        .concat();
        let objects = query(objects);
        let series = query(metric.selector.as_ref());
        let request = format!("{}.{CUSTOM} {}", rest[0], rest[1]);
        let readings = self.items(
            &path,
            &[
                ("labelSelector", &objects),
                ("metricLabelSelector", &series),
            ],
            &request,
        )?;
        *self.custom_version = if readings.is_ok() {
            version
        } else {
            Str::default()
        };
        Some(readings)
    }

    fn custom_version(&mut self) -> MetricRead<Str> {
        if !self.custom_version.is_empty() {
            return Some(Ok(self.custom_version.clone()));
        }
        let answer = self.plan.read(Read::path(["apis", CUSTOM], &[]))?;
        let group = match answer.object() {
            Ok(group) => group,
            Err(error) if error.is_not_found() => {
                return Some(Err(format!("no custom metrics API ({CUSTOM}) registered")));
            }
            Err(error) => return Some(Err(error.to_string())),
        };
        let group: ApiGroup = group
            .and_then(|group| group.json().ok())
            .unwrap_or_default();
        let mut versions = [group.preferred_version]
            .into_iter()
            .chain(group.versions)
            .map(|it| it.version);
        let known = versions.find(|version| ["v1beta1", "v1beta2"].contains(&version.as_str()));
        Some(known.ok_or_else(|| "no known available metric versions found".into()))
    }
}

fn total(readings: Vec<Reading>) -> i64 {
    readings
        .iter()
        .map(|reading| reading.value.milli_value())
        .fold(0, i64::saturating_add)
}
