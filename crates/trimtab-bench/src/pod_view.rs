//! What a typical operator reads of a pod: where it runs, what it runs and asks for, and its state.

#![expect(dead_code, reason = "only its size and its speed are measured")]

use std::{collections::BTreeMap, net::IpAddr};

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use trimtab_runtime::{
    api::{List, Str, Time, quantity::Quantity},
    impl_view,
};

#[derive(Deserialize)]
pub struct PodView {
    spec: Spec,
    status: Status,
}

impl_view!(PodView, of = Pod);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Str,
    service_account_name: Str,
    containers: List<Container>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Container {
    name: Str,
    image: Str,
    resources: Resources,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Resources {
    requests: BTreeMap<Str, Quantity>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    phase: Str,
    #[serde(rename = "podIP")]
    pod_ip: Option<IpAddr>,
    start_time: Option<Time>,
    conditions: List<Condition>,
    container_statuses: List<ContainerStatus>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct Condition {
    r#type: Str,
    status: Str,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
struct ContainerStatus {
    name: Str,
    ready: bool,
    restart_count: i32,
}
