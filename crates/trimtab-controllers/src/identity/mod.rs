//! The controllers that give out identities and credentials.

pub mod bootstrap;
pub(crate) mod ca_bundle;
pub mod certificates;
pub mod root_ca;
pub mod service_account;
pub mod tokens;
pub mod trust_bundle;

use crate::setup::Start;

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("serviceaccount-controller", service_account::start),
    ("root-ca-certificate-publisher-controller", root_ca::start),
    ("serviceaccount-token-controller", tokens::start),
    (
        "legacy-serviceaccount-token-cleaner-controller",
        tokens::legacy::start,
    ),
    (
        "certificatesigningrequest-approving-controller",
        certificates::approver::start,
    ),
    (
        "certificatesigningrequest-signing-controller",
        certificates::signer::start,
    ),
    (
        "certificatesigningrequest-cleaner-controller",
        certificates::cleaner::start,
    ),
    (
        "podcertificaterequest-cleaner-controller",
        certificates::pod_request_cleaner::start,
    ),
    (
        "kube-apiserver-serving-clustertrustbundle-publisher-controller",
        trust_bundle::start,
    ),
    ("bootstrap-signer-controller", bootstrap::signer::start),
    ("token-cleaner-controller", bootstrap::cleaner::start),
];
