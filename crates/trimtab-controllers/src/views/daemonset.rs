//! A DaemonSet.

use trimtab_api::{IntOrString, Selector, message};

use super::{kind, statefulset::UpdateKind, template::Template, workload::workload};

/// Counts the changes of the template. The API server keeps it.
pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";

workload!(DaemonSet, last_field: 6, shared: &[2, 2, 2], annotations: &[TEMPLATE_GENERATION]);
kind!(DaemonSet, namespaced, "apps/v1", "DaemonSet", "daemonsets");

message! {
    pub struct Spec {
        1 => pub selector: Selector,
        2 => pub template: Template,
        3 => pub strategy: Strategy,
        4 => pub min_ready_seconds: i32,
        6 => pub history_limit: Option<i32>,
    }

    pub struct Strategy {
        1 => pub kind: UpdateKind,
        2 => pub rolling: Rolling,
    }

    pub struct Rolling {
        1 => pub max_unavailable: IntOrString,
        2 => pub max_surge: IntOrString,
    }

    pub struct Status {
        1 => pub scheduled: i32,
        2 => pub misscheduled: i32,
        3 => pub desired: i32,
        4 => pub ready: i32,
        5 => pub observed_generation: i64,
        6 => pub updated: i32,
        7 => pub available: i32,
        8 => pub unavailable: i32,
        9 => pub collision_count: Option<i32>,
    }
}
