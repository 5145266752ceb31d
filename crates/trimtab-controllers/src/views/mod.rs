//! One view per kind, shared by all controllers: the fields that somebody reads, decoded straight
//! from protobuf.
//!
//! The numbers in a `message!` or a `Path` are those of the kind's `generated.proto` in Kubernetes.
//! To read a further field, add it under its number. A field that is not listed is skipped.
//!
//! A view that is updated by PUT also keeps its [`Stored`](trimtab_api::wire::Stored) bytes.

pub mod admission_policy;
pub mod affinity;
pub mod autoscaler;
pub mod certificate_request;
pub mod cluster_role;
#[cfg(test)]
mod cluster_tests;
pub mod config_map;
pub mod cronjob;
pub mod daemonset;
pub mod deployment;
pub mod device_class;
pub mod devices;
pub mod disruption_budget;
pub mod endpoint_slice;
pub mod endpoints;
#[cfg(test)]
pub(crate) mod fixtures;
#[cfg(test)]
mod fuzz_tests;
pub mod ip;
pub mod job;
mod json;
pub mod lease;
pub mod mutating_webhooks;
pub mod namespace;
pub mod node;
pub mod pod;
pub mod pod_certificate_request;
pub mod pod_claims;
pub mod pod_group;
pub mod pod_resources;
pub mod pod_spec;
#[cfg(test)]
mod policy_tests;
pub mod replicaset;
pub mod resource_claim;
pub mod resource_quota;
#[cfg(test)]
mod round_trip_tests;
pub mod secret;
pub mod selinux_pod;
pub mod service;
pub mod service_account;
pub mod service_cidr;
pub mod statefulset;
pub mod storage;
#[cfg(test)]
mod storage_tests;
pub mod stored_versions;
pub mod template;
pub mod termination;
pub mod trust_bundle;
pub mod volume;
pub mod volume_claim;
pub mod volume_source;
mod workload;

/// Gives a view its `KIND`: `kind!(Pod, namespaced, "v1", "Pod", "pods")`.
macro_rules! kind {
    ($view:ty, $scope:ident, $api_version:literal, $name:literal, $plural:literal) => {
        impl $view {
            pub const KIND: trimtab_api::Kind =
                trimtab_api::Kind::$scope($api_version, $name, $plural);
        }

        impl trimtab_runtime::view::Typed for $view {
            fn kind() -> trimtab_api::Kind {
                Self::KIND
            }
        }
    };
}
pub(crate) use kind;

/// Makes a view editable that keeps its stored bytes and caches no annotation. `|object| …` decodes
/// it from protobuf, and `stored` is the field with the bytes.
macro_rules! editable {
    ($view:ty, $stored:tt, |$object:ident| $decode:expr) => {
        impl trimtab_runtime::view::View for $view {
            const FORMAT: trimtab_runtime::view::Format = trimtab_runtime::view::Format::Protobuf;

            fn decode(object: trimtab_api::Raw<'_>) -> Result<Self, trimtab_api::DecodeError> {
                let $object = object.protobuf()?;
                Ok($decode)
            }

            fn keeps_annotation(_: &str) -> bool {
                false
            }

            fn stored(&self) -> Option<&trimtab_api::wire::Stored> {
                Some(&self.$stored)
            }
        }

        impl trimtab_runtime::view::Editable for $view {}
    };
}
pub(crate) use editable;

/// Makes a view of a kind that servers serve in different API versions, the most wanted first.
/// `Setup::informer` then follows whichever is served; see
/// [`Versions`](trimtab_runtime::internal::Versions).
///
/// The view needs a field `kind: &'static Kind` and a function `decode_as(object: Raw, kind)`.
/// Further items of its `View` go in the braces. `Update::of` and events use an object's own
/// version by themselves. For any other request, take `object.kind` or the informer's
/// `served_kind()`, and not `KIND`, which is merely the first of `KINDS`.
macro_rules! versioned {
    (
        $view:ty, $scope:ident, [$newest:literal $(, $older:literal)* $(,)?],
        $name:literal, $plural:literal, $format:ident, { $($item:item)* }
    ) => {
        $crate::views::kind!($view, $scope, $newest, $name, $plural);

        impl $view {
            pub const KINDS: &'static [trimtab_api::Kind] =
                &[Self::KIND $(, trimtab_api::Kind::$scope($older, $name, $plural))*];
        }

        impl trimtab_runtime::view::View for $view {
            const FORMAT: trimtab_runtime::view::Format = trimtab_runtime::view::Format::$format;
            const VERSIONS: Option<trimtab_runtime::internal::Versions<Self>> =
                Some(trimtab_runtime::internal::Versions {
                    kinds: Self::KINDS,
                    decode: Self::decode_as,
                    kind_of: |view| view.kind,
                });

            fn decode(object: trimtab_api::Raw<'_>) -> Result<Self, trimtab_api::DecodeError> {
                Self::decode_as(object, &Self::KINDS[0])
            }

            $($item)*
        }
    };
}
pub(crate) use versioned;
