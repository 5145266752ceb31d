//! The kinds that are about how objects are encoded in etcd.

use serde::Deserialize;
use serde_json::Value;
use trimtab_api::{DecodeError, Kind, Raw, Str};

use super::{json, versioned};
use crate::conditions::{Conditions, Standard};

pub const RUNNING: &str = "Running";
pub const SUCCEEDED: &str = "Succeeded";
pub const FAILED: &str = "Failed";

/// A StorageVersionMigration.
#[derive(Debug, Clone)]
pub struct Migration {
    pub kind: &'static Kind,
    pub resource: MigratedResource,
    pub conditions: Vec<Standard>,
    /// `status.resourceVersion`: whatever was written later needs no migration. It is empty until
    /// the migration has begun.
    pub checkpoint: Str,
    pub object: Value,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct MigratedResource {
    pub group: Str,
    /// Only `v1alpha1` names one.
    pub version: Str,
    #[serde(rename = "resource")]
    pub plural: Str,
}

/// How each API server encodes one resource.
#[derive(Debug, Clone)]
pub struct StorageVersion {
    pub kind: &'static Kind,
    /// The entries of `status.storageVersions`.
    pub servers: Vec<Value>,
    pub conditions: Vec<Standard>,
    pub object: Value,
}

versioned!(
    Migration,
    cluster,
    [
        "storagemigration.k8s.io/v1",
        "storagemigration.k8s.io/v1beta1",
        "storagemigration.k8s.io/v1alpha1",
    ],
    "StorageVersionMigration",
    "storageversionmigrations",
    Json,
    {}
);

versioned!(
    StorageVersion,
    cluster,
    ["internal.apiserver.k8s.io/v1alpha1"],
    "StorageVersion",
    "storageversions",
    Json,
    {}
);

impl Migration {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let object = json::whole(object)?;
        Ok(Self {
            kind,
            resource: json::field(&object, "/spec/resource")?,
            conditions: json::field(&object, "/status/conditions")?,
            checkpoint: json::field(&object, "/status/resourceVersion")?,
            object,
        })
    }

    pub fn is_alpha(&self) -> bool {
        self.kind.version() == "v1alpha1"
    }

    pub fn is_running(&self) -> bool {
        self.conditions.is_true(RUNNING)
    }

    pub fn has_ended(&self) -> bool {
        self.conditions.is_true(SUCCEEDED) || self.conditions.is_true(FAILED)
    }
}

impl MigratedResource {
    /// As RBAC and CustomResourceDefinitions name it, such as `deployments.apps`.
    pub fn name(&self) -> String {
        match self.group.as_str() {
            "" => self.plural.to_string(),
            group => format!("{}.{group}", self.plural),
        }
    }
}

impl StorageVersion {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let object = json::whole(object)?;
        Ok(Self {
            kind,
            servers: json::field(&object, "/status/storageVersions")?,
            conditions: json::field(&object, "/status/conditions")?,
            object,
        })
    }
}
