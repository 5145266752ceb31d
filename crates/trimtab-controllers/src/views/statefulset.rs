//! A StatefulSet.

use std::ops::Range;

use trimtab_api::{Blob, IntOrString, NewMeta, Selector, Str, message, string_enum};

use super::{
    kind,
    template::{SPEC_OF_WORKLOAD, Template},
    workload::workload,
};

workload!(StatefulSet, last_field: 11, shared: SPEC_OF_WORKLOAD, annotations: &[]);
kind!(
    StatefulSet,
    namespaced,
    "apps/v1",
    "StatefulSet",
    "statefulsets"
);

string_enum! {
    pub enum Management { OrderedReady, Parallel }

    /// How a StatefulSet or a DaemonSet replaces its pods.
    pub enum UpdateKind { RollingUpdate, OnDelete }

    /// What becomes of the claims when their set is deleted or scaled down.
    pub enum RetentionPolicy { Retain, Delete }
}

message! {
    pub struct Spec {
        1 => pub replicas: Option<i32>,
        2 => pub selector: Selector,
        3 => pub template: Template,
        4 => pub claim_templates: Vec<ClaimTemplate>,
        5 => pub service_name: Str,
        6 => pub management: Management,
        7 => pub strategy: Strategy,
        8 => pub history_limit: Option<i32>,
        9 => pub min_ready_seconds: i32,
        10 => pub retention: Retention,
        11 => pub ordinals: Ordinals,
    }

    pub struct ClaimTemplate {
        1 => pub meta: NewMeta,
        2 => pub spec: Blob,
    }

    pub struct Strategy {
        1 => pub kind: UpdateKind,
        2 => pub rolling: Option<Rolling>,
    }

    pub struct Rolling {
        1 => pub partition: i32,
        2 => pub max_unavailable: IntOrString,
    }

    pub struct Retention {
        1 => pub when_deleted: RetentionPolicy,
        2 => pub when_scaled: RetentionPolicy,
    }

    pub struct Ordinals {
        1 => pub start: i32,
    }

    pub struct Status {
        1 => pub observed_generation: i64,
        2 => pub replicas: i32,
        3 => pub ready_replicas: i32,
        4 => pub current_replicas: i32,
        5 => pub updated_replicas: i32,
        6 => pub current_revision: Str,
        7 => pub update_revision: Str,
        9 => pub collision_count: Option<i32>,
        11 => pub available_replicas: i32,
    }
}

impl StatefulSet {
    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// The ordinals that should have a pod.
    pub fn ordinals(&self) -> Range<i32> {
        self.spec.ordinals.start..self.spec.ordinals.start.saturating_add(self.replicas())
    }

    /// The lowest ordinal that a rolling update replaces.
    pub fn first_updated(&self) -> i32 {
        let rolling = self.spec.strategy.rolling.as_ref();
        let partition = rolling.map_or(0, |rolling| rolling.partition);
        self.spec.ordinals.start.saturating_add(partition)
    }

    /// `maxUnavailable` in pods. A percentage rounds down, and the least is 1.
    pub fn max_unavailable(&self) -> usize {
        let rolling = self.spec.strategy.rolling.as_ref();
        let pods = rolling.and_then(|it| it.max_unavailable.scaled_down(self.replicas()).ok());
        usize::try_from(pods.unwrap_or(1)).unwrap_or(1).max(1)
    }
}
