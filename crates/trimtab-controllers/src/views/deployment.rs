//! A Deployment, with the bounds of its rollout worked out in pods.

use trimtab_api::{
    DecodeError, IntOrString, Raw, Selector, Str, Time, message, string_enum,
    wire::{self, Path, Stored},
};
use trimtab_runtime::view::{Editable, Format, View};

use super::{
    kind,
    template::{SPEC_OF_WORKLOAD, Template},
};
use crate::conditions::any_condition;

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
pub const TEMPLATE: Path<Template> = Path::new("spec.template", &[2, 3]);
pub const STATUS: Path<Status> = Path::new("status", &[3]);
const LAST_SPEC_FIELD: u32 = 9;

#[derive(Debug, Clone)]
pub struct Deployment {
    pub spec: Spec,
    pub status: Status,
    /// How many pods a rollout may add to `replicas`.
    pub max_surge: i32,
    /// How many of `replicas` a rollout may leave unavailable.
    pub max_unavailable: i32,
    /// A field of the spec that is set, and that no known release has.
    pub unknown_field: Option<u32>,
    stored: Stored,
}

kind!(
    Deployment,
    namespaced,
    "apps/v1",
    "Deployment",
    "deployments"
);

string_enum! {
    pub enum StrategyKind { RollingUpdate, Recreate }
}

message! {
    pub struct Spec {
        1 => pub replicas: Option<i32>,
        2 => pub selector: Selector,
        3 => pub template: Template,
        4 => pub strategy: Strategy,
        5 => pub min_ready_seconds: i32,
        6 => pub revision_history_limit: Option<i32>,
        7 => pub paused: bool,
        9 => pub progress_deadline_seconds: Option<i32>,
    }

    pub struct Strategy {
        1 => pub kind: StrategyKind,
        2 => pub rolling_update: RollingUpdate,
    }

    pub struct RollingUpdate {
        1 => pub max_unavailable: IntOrString,
        2 => pub max_surge: IntOrString,
    }

    pub struct Status {
        1 => pub observed_generation: i64,
        2 => pub replicas: i32,
        3 => pub updated_replicas: i32,
        4 => pub available_replicas: i32,
        5 => pub unavailable_replicas: i32,
        6 => pub conditions: Vec<Condition>,
        7 => pub ready_replicas: i32,
        8 => pub collision_count: Option<i32>,
        9 => pub terminating_replicas: Option<i32>,
    }

    pub struct Condition {
        1 => pub kind: Str,
        2 => pub status: Str,
        4 => pub reason: Str,
        5 => pub message: Str,
        6 => pub last_update: Option<Time>,
        7 => pub last_transition: Option<Time>,
    }
}
any_condition!(Condition);

impl Deployment {
    pub fn replicas(&self) -> i32 {
        self.spec.replicas.unwrap_or(1)
    }

    /// The most pods that may exist at once.
    pub fn max_pods(&self) -> i32 {
        self.replicas().saturating_add(self.max_surge)
    }

    /// The fewest pods that a rollout must leave available.
    pub fn min_available(&self) -> i32 {
        self.replicas() - self.max_unavailable
    }
}

impl Spec {
    /// `maxSurge` and `maxUnavailable`, in pods.
    fn surge_and_unavailable(&self) -> Result<(i32, i32), DecodeError> {
        if self.strategy.kind != StrategyKind::RollingUpdate {
            return Ok((0, 0));
        }
        let limits = &self.strategy.rolling_update;
        let replicas = self.replicas.unwrap_or(1);
        let surge = limits.max_surge.scaled_up(replicas)?;
        let mut unavailable = limits.max_unavailable.scaled_down(replicas)?;
        // Rounding may take both to zero, and then nothing could ever move.
        if surge == 0 && unavailable == 0 {
            unavailable = 1;
        }
        Ok((surge, unavailable.min(replicas)))
    }
}

impl View for Deployment {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        let spec = SPEC.get(object)?;
        let (max_surge, max_unavailable) = spec
            .surge_and_unavailable()
            .map_err(|error| error.within("spec.strategy"))?;
        Ok(Self {
            spec,
            max_surge,
            max_unavailable,
            status: STATUS.get(object)?,
            unknown_field: wire::unknown_field(wire::find(object, &[2])?, LAST_SPEC_FIELD),
            stored: Stored::sharing(object, SPEC_OF_WORKLOAD)?.compressed(),
        })
    }

    fn stored(&self) -> Option<&Stored> {
        Some(&self.stored)
    }
}

impl Editable for Deployment {}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::views::fixtures;

    #[test]
    fn deployment_fields_have_their_numbers() {
        let (deployment, json) = fixtures::view::<Deployment>("apps.v1.Deployment");
        let spec = &deployment.spec;
        let status = &deployment.status;
        let same = |value: Value, pointer: &str| {
            assert_eq!(Some(&value), json.pointer(pointer), "{pointer}")
        };
        same(json!(spec.replicas), "/spec/replicas");
        same(
            json!(spec.selector.match_expressions[0].values),
            "/spec/selector/matchExpressions/0/values",
        );
        same(
            json!(spec.strategy.rolling_update.max_surge.as_text()),
            "/spec/strategy/rollingUpdate/maxSurge",
        );
        same(json!(spec.min_ready_seconds), "/spec/minReadySeconds");
        same(
            json!(spec.revision_history_limit),
            "/spec/revisionHistoryLimit",
        );
        same(json!(spec.paused), "/spec/paused");
        same(
            json!(spec.progress_deadline_seconds),
            "/spec/progressDeadlineSeconds",
        );
        same(
            json!(status.observed_generation),
            "/status/observedGeneration",
        );
        same(json!(status.replicas), "/status/replicas");
        same(json!(status.updated_replicas), "/status/updatedReplicas");
        same(json!(status.ready_replicas), "/status/readyReplicas");
        same(
            json!(status.available_replicas),
            "/status/availableReplicas",
        );
        same(
            json!(status.unavailable_replicas),
            "/status/unavailableReplicas",
        );
        same(json!(status.collision_count), "/status/collisionCount");
        same(
            json!(status.terminating_replicas),
            "/status/terminatingReplicas",
        );
        same(
            json!(status.conditions[0].message),
            "/status/conditions/0/message",
        );
        same(
            json!(status.conditions[0].last_update),
            "/status/conditions/0/lastUpdateTime",
        );
        same(
            json!(status.conditions[0].last_transition),
            "/status/conditions/0/lastTransitionTime",
        );
        assert_eq!(deployment.unknown_field, None);
    }

    #[test]
    fn a_status_write_changes_no_byte_outside_the_fields_that_it_names() {
        let stored = fixtures::view::<Deployment>("apps.v1.Deployment")
            .0
            .stored
            .to_vec()
            .unwrap();
        let future_field = Path::<i32>::new("", &[3, 99]);
        let stored = future_field.set(&stored, &9).unwrap();
        let written = STATUS.merge(&stored, &Status::default()).unwrap();
        assert_eq!(
            (future_field.get(&written), STATUS.get(&written)),
            (Ok(9), Ok(Status::default()))
        );
        assert_eq!(
            [1, 2].map(|part| wire::find(&written, &[part])),
            [1, 2].map(|part| wire::find(&stored, &[part]))
        );
    }
}
