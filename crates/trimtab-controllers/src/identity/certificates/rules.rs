//! What each built-in signer agrees to sign. The refusals are worded as Go's are.

use std::collections::BTreeSet;

use trimtab_api::{Str, string_enum};

use super::request::{NameType, Request};

const DIGITAL_SIGNATURE: &str = "digital signature";
const KEY_ENCIPHERMENT: &str = "key encipherment";
const CLIENT_AUTH: &str = "client auth";
const SERVER_AUTH: &str = "server auth";

string_enum! {
    pub enum Signer {
        KubeletServing = "kubernetes.io/kubelet-serving",
        KubeletClient = "kubernetes.io/kube-apiserver-client-kubelet",
        Client = "kubernetes.io/kube-apiserver-client",
        LegacyUnknown = "kubernetes.io/legacy-unknown",
    }
}

impl Signer {
    pub fn check(self, request: &Request, usages: &[Str]) -> Result<(), String> {
        let forbid = |kinds: &[NameType]| {
            let refusal = |kind: &NameType| {
                let kind = match kind {
                    NameType::Dns => "DNS",
                    NameType::Email => "Email",
                    NameType::Ip => "IP",
                    NameType::Uri => "URI",
                };
                Err(format!("{kind} subjectAltNames are not allowed"))
            };
            kinds
                .iter()
                .find(|kind| request.names(**kind))
                .map_or(Ok(()), refusal)
        };
        let in_nodes = require(
            request.organizations() == ["system:nodes"],
            "subject organization is not system:nodes",
        );
        let is_node = require(
            request.common_name().starts_with("system:node:"),
            "subject common name does not begin with system:node:",
        );
        match self {
            Self::KubeletServing => {
                let addressed = request.names(NameType::Dns) || request.names(NameType::Ip);
                in_nodes
                    .and(require(addressed, "DNS or IP subjectAltName is required"))
                    .and(forbid(&[NameType::Email, NameType::Uri]))
                    .and(kubelet_usages(usages, SERVER_AUTH))
                    .and(is_node)
            }
            Self::KubeletClient => in_nodes
                .and(forbid(&[
                    NameType::Dns,
                    NameType::Email,
                    NameType::Ip,
                    NameType::Uri,
                ]))
                .and(is_node)
                .and(kubelet_usages(usages, CLIENT_AUTH)),
            Self::Client => {
                let allowed = [DIGITAL_SIGNATURE, KEY_ENCIPHERMENT, CLIENT_AUTH];
                if let Some(usage) = usages
                    .iter()
                    .find(|usage| !allowed.contains(&usage.as_str()))
                {
                    return Err(format!("invalid usage for client certificate: {usage}"));
                }
                let missing = "missing required usage for client certificate: client auth";
                require(usages.iter().any(|usage| usage == CLIENT_AUTH), missing)
            }
            Self::LegacyUnknown => Ok(()),
            Self::Unset | Self::Other => Err("the signer is not built in".into()),
        }
    }
}

fn require(holds: bool, refusal: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(refusal.into()) }
}

/// Exactly these, though only an RSA key needs key encipherment.
fn kubelet_usages(usages: &[Str], purpose: &str) -> Result<(), String> {
    let expected = BTreeSet::from([DIGITAL_SIGNATURE, KEY_ENCIPHERMENT, purpose]);
    let asked: BTreeSet<_> = usages
        .iter()
        .map(Str::as_str)
        .chain([KEY_ENCIPHERMENT])
        .collect();
    require(
        asked == expected,
        &format!(
            "usages did not match [{}]",
            Vec::from_iter(expected).join(" ")
        ),
    )
}
