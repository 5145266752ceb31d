//! ReplicaSets and ReplicationControllers, which differ only in the form of their selector.

use trimtab_api::{
    DecodeError, Map, Raw, Selector, message,
    wire::{self, Message, Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, View};

use super::{
    kind,
    template::{SPEC_OF_WORKLOAD, Template},
};
use crate::conditions::Condition;

/// On a Deployment's ReplicaSet: the Deployment's `replicas` when the set was last resized.
pub const DESIRED_REPLICAS: &str = "deployment.kubernetes.io/desired-replicas";

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const REPLICAS: Path<Option<i32>> = Path::new("spec.replicas", &[2, 1]);
pub const MIN_READY_SECONDS: Path<i32> = Path::new("spec.minReadySeconds", &[2, 4]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);
const LAST_SPEC_FIELD: u32 = 4;

pub type ReplicaSet = Replicated<false>;
pub type ReplicationController = Replicated<true>;

#[derive(Debug, Clone, Default)]
pub struct Replicated<const MAP_SELECTOR: bool> {
    pub spec: Spec,
    pub status: Status,
    /// A field of the spec that is set, and that no known release has.
    pub unknown_field: Option<u32>,
    stored: Stored,
}

kind!(
    ReplicaSet,
    namespaced,
    "apps/v1",
    "ReplicaSet",
    "replicasets"
);
kind!(
    ReplicationController,
    namespaced,
    "v1",
    "ReplicationController",
    "replicationcontrollers"
);

message! {
    pub struct Spec {
        1 => pub replicas: Option<i32>,
        2 => pub selector: Selector,
        3 => pub template: Template,
        4 => pub min_ready_seconds: i32,
    }

    struct MapSpec {
        1 => replicas: Option<i32>,
        2 => selector: Map,
        3 => template: Template,
        4 => min_ready_seconds: i32,
    }

    pub struct Status {
        1 => pub replicas: i32,
        2 => pub fully_labeled_replicas: i32,
        3 => pub observed_generation: i64,
        4 => pub ready_replicas: i32,
        5 => pub available_replicas: i32,
        6 => pub conditions: Vec<Condition>,
        /// ReplicationControllers lack it.
        7 => pub terminating_replicas: Option<i32>,
    }
}

impl<const MAP_SELECTOR: bool> Replicated<MAP_SELECTOR> {
    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }
}

impl<const MAP_SELECTOR: bool> View for Replicated<MAP_SELECTOR> {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let bytes = wire::find(object, &[2])?;
        let spec = if MAP_SELECTOR {
            let MapSpec {
                replicas,
                selector,
                template,
                min_ready_seconds,
            } = MapSpec::decode(bytes)?;
            Spec {
                replicas,
                selector: selector.into(),
                template,
                min_ready_seconds,
            }
        } else {
            Spec::decode(bytes)?
        };
        Ok(Self {
            spec,
            status: STATUS.get(object)?,
            unknown_field: wire::unknown_field(bytes, LAST_SPEC_FIELD),
            stored: Stored::sharing(object, SPEC_OF_WORKLOAD)?.compressed(),
        })
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for ReplicaSet {}
impl Editable for ReplicationController {}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::views::fixtures;

    fn check<const MAP_SELECTOR: bool>(name: &str, selector: &str) {
        let (set, json) = fixtures::view::<Replicated<MAP_SELECTOR>>(name);
        let spec = &set.spec;
        let status = &set.status;
        let same = |value: Value, pointer: &str| {
            assert_eq!(Some(&value), json.pointer(pointer), "{pointer}")
        };
        same(json!(spec.replicas), "/spec/replicas");
        same(json!(spec.min_ready_seconds), "/spec/minReadySeconds");
        same(json!(spec.selector.match_labels), selector);
        same(
            json!(spec.template.labels),
            "/spec/template/metadata/labels",
        );
        same(json!(status.replicas), "/status/replicas");
        same(
            json!(status.fully_labeled_replicas),
            "/status/fullyLabeledReplicas",
        );
        same(json!(status.ready_replicas), "/status/readyReplicas");
        same(
            json!(status.available_replicas),
            "/status/availableReplicas",
        );
        same(
            json!(status.observed_generation),
            "/status/observedGeneration",
        );
        same(
            json!(status.conditions[0].reason),
            "/status/conditions/0/reason",
        );
        same(
            json!(status.conditions[0].last_transition),
            "/status/conditions/0/lastTransitionTime",
        );
        assert_eq!(
            json!(status.terminating_replicas),
            json["status"]["terminatingReplicas"]
        );
        assert_eq!(set.unknown_field, None);
    }

    #[test]
    fn replica_set_and_replication_controller_fields_have_their_numbers() {
        check::<false>("apps.v1.ReplicaSet", "/spec/selector/matchLabels");
        check::<true>("core.v1.ReplicationController", "/spec/selector");
    }
}
