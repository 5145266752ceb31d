//! A ClusterTrustBundle, of which only the API server's own matter.

use serde_json::Value;
use trimtab_api::{DecodeError, Kind, Raw};

use super::{json, versioned};

pub const SERVING_SIGNER: &str = "kubernetes.io/kube-apiserver-serving";

#[derive(Debug, Clone)]
pub struct TrustBundle {
    pub kind: &'static Kind,
    /// The whole object, if its signer is [`SERVING_SIGNER`].
    pub ours: Option<Value>,
}

versioned!(
    TrustBundle,
    cluster,
    [
        "certificates.k8s.io/v1",
        "certificates.k8s.io/v1beta1",
        "certificates.k8s.io/v1alpha1",
    ],
    "ClusterTrustBundle",
    "clustertrustbundles",
    Json,
    {
        fn keeps_annotation(_: &str) -> bool {
            false
        }
    }
);

impl TrustBundle {
    fn decode_as(object: Raw<'_>, kind: &'static Kind) -> Result<Self, DecodeError> {
        let object = json::whole(object)?;
        let is_ours = object["spec"]["signerName"] == SERVING_SIGNER;
        Ok(Self {
            kind,
            ours: is_ours.then_some(object),
        })
    }
}
