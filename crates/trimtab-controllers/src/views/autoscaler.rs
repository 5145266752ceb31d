//! A HorizontalPodAutoscaler.

use trimtab_api::{
    Selector, Str, Time, message,
    quantity::Quantity,
    string_enum,
    wire::{Path, Stored},
};

use super::{editable, kind};
use crate::conditions::Condition;

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);

#[derive(Debug, Clone)]
pub struct Autoscaler {
    pub spec: Spec,
    pub status: Status,
    stored: Stored,
}

kind!(
    Autoscaler,
    namespaced,
    "autoscaling/v2",
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers"
);

string_enum! {
    pub enum MetricKind { Object, Pods, Resource, ContainerResource, External }

    pub enum TargetKind { Utilization, Value, AverageValue }

    pub enum Select { Max, Min, Disabled }

    pub enum PolicyKind { Pods, Percent }
}

message! {
    pub struct Spec {
        1 => pub target: Reference,
        2 => pub min_replicas: Option<i32>,
        3 => pub max_replicas: i32,
        4 => pub metrics: Vec<Metric>,
        5 => pub behavior: Option<Behavior>,
    }

    pub struct Reference {
        1 => pub kind: Str,
        2 => pub name: Str,
        3 => pub api_version: Str,
    }

    pub struct Metric {
        1 => pub kind: MetricKind,
        2 => pub object: Box<ObjectSource>,
        3 => pub pods: Box<NamedSource>,
        4 => pub resource: Box<ResourceSource>,
        5 => pub external: Box<NamedSource>,
        7 => pub container_resource: Box<ResourceSource>,
    }

    pub struct ObjectSource {
        1 => pub object: Reference,
        2 => pub target: Target,
        3 => pub metric: Identifier,
    }

    pub struct NamedSource {
        1 => pub metric: Identifier,
        2 => pub target: Target,
    }

    pub struct ResourceSource {
        1 => pub name: Str,
        2 => pub target: Target,
        3 => pub container: Str,
    }

    pub struct Identifier {
        1 => pub name: Str,
        2 => pub selector: Option<Selector>,
    }

    pub struct Target {
        1 => pub kind: TargetKind,
        2 => pub value: Option<Quantity>,
        3 => pub average_value: Option<Quantity>,
        4 => pub average_utilization: Option<i32>,
    }

    pub struct Behavior {
        1 => pub up: Rules,
        2 => pub down: Rules,
    }

    pub struct Rules {
        1 => pub select: Select,
        2 => pub policies: Vec<Policy>,
        3 => pub window_seconds: Option<i32>,
        4 => pub tolerance: Option<Quantity>,
    }

    pub struct Policy {
        1 => pub kind: PolicyKind,
        2 => pub value: i32,
        3 => pub period_seconds: i32,
    }

    pub struct Status {
        1 => pub observed_generation: Option<i64>,
        2 => pub last_scale: Option<Time>,
        3 => pub current_replicas: i32,
        4 => pub desired_replicas: i32,
        /// One for each metric of the spec. That of a metric which failed is empty.
        5 => pub current_metrics: Vec<MetricStatus>,
        6 => pub conditions: Vec<Condition>,
    }

    pub struct MetricStatus {
        1 => pub kind: MetricKind,
        2 => pub object: Option<Box<NamedStatus>>,
        3 => pub pods: Option<Box<NamedStatus>>,
        4 => pub resource: Option<Box<ResourceStatus>>,
        5 => pub external: Option<Box<NamedStatus>>,
        7 => pub container_resource: Option<Box<ResourceStatus>>,
    }

    pub struct NamedStatus {
        1 => pub metric: Identifier,
        2 => pub current: Current,
        3 => pub object: Reference,
    }

    pub struct ResourceStatus {
        1 => pub name: Str,
        2 => pub current: Current,
        3 => pub container: Str,
    }

    pub struct Current {
        1 => pub value: Option<Quantity>,
        2 => pub average_value: Option<Quantity>,
        3 => pub average_utilization: Option<i32>,
    }
}

editable!(Autoscaler, stored, |object| Self {
    spec: SPEC.get(object)?,
    status: STATUS.get(object)?,
    stored: Stored::new(object)?
});
