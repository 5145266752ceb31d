//! A kubelet's request for a pod's certificate. Only its age matters.

use trimtab_api::{DecodeError, Kind, Raw};

use super::versioned;

#[derive(Debug, Clone)]
pub struct PodCertificateRequest {
    pub kind: &'static Kind,
}

versioned!(
    PodCertificateRequest,
    namespaced,
    [
        "certificates.k8s.io/v1",
        "certificates.k8s.io/v1beta1",
        "certificates.k8s.io/v1alpha1",
    ],
    "PodCertificateRequest",
    "podcertificaterequests",
    Metadata,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }
    }
);

impl PodCertificateRequest {
    fn decode_as(_: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        Ok(Self { kind })
    }
}
