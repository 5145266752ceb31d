//! A ClusterRole, for the aggregation of rules.

use serde::Serialize;
use trimtab_api::{DecodeError, List, Raw, Selector, Shared, Str, message, wire::Path};
use trimtab_runtime::view::{Format, View};

use super::kind;

/// The field manager that applies aggregated rules.
pub const AGGREGATOR: &str = "clusterrole-aggregation-controller";

pub const RULES: Path<Vec<Shared<Rule>>> = Path::new("rules", &[2]);
const AGGREGATION: Path<Option<Aggregation>> = Path::new("aggregationRule", &[3]);
const MANAGERS: Path<Vec<Manager>> = Path::new("metadata.managedFields", &[1, 17]);

#[derive(Debug, Clone, Default)]
pub struct ClusterRole {
    pub rules: Vec<Shared<Rule>>,
    /// Which roles it takes its rules from, if it is an aggregate.
    pub aggregates: Option<Vec<Selector>>,
    /// Whether the [`AGGREGATOR`] owns its rules.
    pub rules_are_applied: bool,
}

kind!(
    ClusterRole,
    cluster,
    "rbac.authorization.k8s.io/v1",
    "ClusterRole",
    "clusterroles"
);

message! {
    #[derive(Eq, Hash, Serialize)]
    #[serde(rename_all = "camelCase")]
    pub struct Rule {
        #[serde(serialize_with = "texts")]
        1 => pub verbs: List<Str>,
        #[serde(serialize_with = "texts", skip_serializing_if = "<[Str]>::is_empty")]
        2 => pub api_groups: List<Str>,
        #[serde(serialize_with = "texts", skip_serializing_if = "<[Str]>::is_empty")]
        3 => pub resources: List<Str>,
        #[serde(serialize_with = "texts", skip_serializing_if = "<[Str]>::is_empty")]
        4 => pub resource_names: List<Str>,
        #[serde(rename = "nonResourceURLs")]
        #[serde(serialize_with = "texts", skip_serializing_if = "<[Str]>::is_empty")]
        5 => pub non_resource_urls: List<Str>,
    }

    struct Aggregation {
        1 => selectors: Vec<Selector>,
    }

    struct Manager {
        1 => name: String,
    }
}

fn texts<S: serde::Serializer>(texts: &[Str], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(texts)
}

impl View for ClusterRole {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            rules: RULES.get(object)?,
            aggregates: AGGREGATION
                .get(object)?
                .map(|aggregation| aggregation.selectors),
            rules_are_applied: MANAGERS
                .get(object)?
                .iter()
                .any(|manager| manager.name == AGGREGATOR),
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}
