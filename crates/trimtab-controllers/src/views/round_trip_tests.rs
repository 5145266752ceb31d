//! Every view, with the check that arbitrary bytes must pass. The fuzz target `protobuf` includes this file too.

use trimtab_api::Raw;
use trimtab_runtime::view::{Object, View};

use super::*;

/// What decodes and can be edited must decode again from the bytes that an update would send.
fn check<V: View>(bytes: &[u8]) {
    let Ok(object) = Object::<V>::decode(Raw::Protobuf(bytes)) else {
        return;
    };
    if let Some(Ok(stored)) = object.stored().map(|stored| stored.to_vec()) {
        assert!(
            Object::<V>::decode(Raw::Protobuf(&stored)).is_ok(),
            "{}",
            std::any::type_name::<V>()
        );
    }
}

pub const VIEWS: &[fn(&[u8])] = &[
    check::<admission_policy::AdmissionPolicy>,
    check::<autoscaler::Autoscaler>,
    check::<certificate_request::CertificateRequest>,
    check::<cluster_role::ClusterRole>,
    check::<config_map::ConfigMap>,
    check::<cronjob::CronJob>,
    check::<daemonset::DaemonSet>,
    check::<deployment::Deployment>,
    check::<devices::ResourceSlice>,
    check::<device_class::DeviceClass>,
    check::<disruption_budget::DisruptionBudget>,
    check::<endpoint_slice::EndpointSlice>,
    check::<endpoints::Endpoints>,
    check::<job::Job>,
    check::<lease::Lease>,
    check::<namespace::Namespace>,
    check::<node::Node>,
    check::<pod::Pod>,
    check::<pod_group::PodGroup>,
    check::<replicaset::Replicated<false>>,
    check::<replicaset::Replicated<true>>,
    check::<resource_claim::ResourceClaim>,
    check::<resource_claim::ResourceClaimTemplate>,
    check::<resource_quota::Quota>,
    check::<secret::BootstrapToken>,
    check::<secret::TokenSecret>,
    check::<selinux_pod::SelinuxPod>,
    check::<service::Service>,
    check::<service_account::ServiceAccount>,
    check::<service_cidr::ServiceCidr>,
    check::<statefulset::StatefulSet>,
    check::<storage::Attachment>,
    check::<storage::AttributesClass>,
    check::<storage::CsiDriver>,
    check::<storage::StorageClass>,
    check::<volume::Volume>,
    check::<volume_claim::VolumeClaim>,
];
