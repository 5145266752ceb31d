//! Protobuf: the envelope, fields, splicing and every view.

#![no_main]

use trimtab_api::wire::{Fields, Path};
use trimtab_api::{Encoding, Raw};
use trimtab_controllers::views::*;
use trimtab_runtime::view::{Object, View};

const REPLICAS: Path<Option<i32>> = Path::new("spec.replicas", &[2, 1]);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let object = Encoding::Protobuf
        .open(input)
        .and_then(Raw::protobuf)
        .unwrap_or(input);
    let Ok(fields) = Fields::new(object).collect::<Result<Vec<_>, _>>() else {
        assert!(
            REPLICAS.set(object, &Some(3)).is_err(),
            "a malformed object is never written back"
        );
        return;
    };
    assert_eq!(
        fields
            .iter()
            .flat_map(|field| field.encoded())
            .copied()
            .collect::<Vec<_>>(),
        object
    );

    if let Ok(edited) = REPLICAS.set(object, &Some(3)) {
        assert_eq!(REPLICAS.get(&edited), Ok(Some(3)));
        assert_eq!(outside_spec(&edited), outside_spec(object));
    }
    for check in VIEWS.iter() { check(object); }
});

fn outside_spec(object: &[u8]) -> Vec<&[u8]> {
    Fields::new(object)
        .flatten()
        .filter(|field| field.number() != 2)
        .map(|field| field.encoded())
        .collect()
}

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

const VIEWS: &[fn(&[u8])] = &[
    check::<admission_policy::AdmissionPolicy>,
    check::<autoscaler::Autoscaler>,
    check::<certificate_request::CertificateRequest>,
    check::<cluster_role::ClusterRole>,
    check::<config_map::ConfigMap>,
    check::<cronjob::CronJob>,
    check::<daemonset::DaemonSet>,
    check::<deployment::Deployment>,
    check::<disruption_budget::DisruptionBudget>,
    check::<endpoint_slice::EndpointSlice>,
    check::<endpoints::Endpoints>,
    check::<job::Job>,
    check::<lease::Lease>,
    check::<namespace::Namespace>,
    check::<node::Node>,
    check::<pod::Pod>,
    check::<replicaset::Replicated<false>>,
    check::<replicaset::Replicated<true>>,
    check::<resource_claim::ResourceClaim>,
    check::<resource_claim::ResourceClaimTemplate>,
    check::<resource_quota::Quota>,
    check::<secret::BootstrapToken>,
    check::<secret::TokenSecret>,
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
