//! The Website resource, in two versions.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{CustomResource, CustomResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use trimtab_runtime::{conditions::Condition, manifests::complete_crd};

#[derive(CustomResource, Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "Website",
    namespaced,
    status = "Status"
)]
#[serde(rename_all = "camelCase")]
pub struct WebsiteSpec {
    pub image: String,
    /// The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Goes back to the image of this revision. The operator clears it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback_to: Option<i64>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub revision: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub collision_count: Option<i32>,
    pub conditions: Vec<Condition>,
}

/// The first version, which had other names for the same things.
pub mod v1alpha1 {
    use super::*;

    #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
    #[kube(
        group = "example.com",
        version = "v1alpha1",
        kind = "Website",
        namespaced,
        status = "Status"
    )]
    pub struct WebsiteSpec {
        pub container: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub size: Option<i32>,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub undo: Option<i64>,
    }
}

/// Both versions, with v1 as the stored one.
pub fn crd() -> CustomResourceDefinition {
    let versions = vec![Website::crd(), v1alpha1::Website::crd()];
    let merged = kube::core::crd::merge_crds(versions, "v1");
    complete_crd(merged.expect("the versions fit together"))
}
