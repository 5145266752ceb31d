//! What each built-in signer agrees to sign. The refusals are worded as upstream's are.

use std::collections::BTreeSet;

use trimtab_api::{Str, string_enum};

use super::request::{NameType, ParsedRequest};

const DIGITAL_SIGNATURE: &str = "digital signature";
const KEY_ENCIPHERMENT: &str = "key encipherment";
const CLIENT_AUTH: &str = "client auth";
const SERVER_AUTH: &str = "server auth";

string_enum! {
    pub enum SignerName {
        KubeletServing = "kubernetes.io/kubelet-serving",
        KubeletClient = "kubernetes.io/kube-apiserver-client-kubelet",
        Client = "kubernetes.io/kube-apiserver-client",
        LegacyUnknown = "kubernetes.io/legacy-unknown",
    }
}

impl SignerName {
    pub fn check(self, request: &ParsedRequest, usages: &[Str]) -> Result<(), String> {
        match self {
            Self::KubeletServing => {
                require_nodes_group(request)?;
                let is_addressed =
                    request.has_name_of(NameType::Dns) || request.has_name_of(NameType::Ip);
                require(is_addressed, "DNS or IP subjectAltName is required")?;
                forbid(request, &[NameType::Email, NameType::Uri])?;
                kubelet_usages(usages, SERVER_AUTH)?;
                require_node_name(request)
            }
            Self::KubeletClient => {
                require_nodes_group(request)?;
                forbid(
                    request,
                    &[NameType::Dns, NameType::Email, NameType::Ip, NameType::Uri],
                )?;
                require_node_name(request)?;
                kubelet_usages(usages, CLIENT_AUTH)
            }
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

fn require_nodes_group(request: &ParsedRequest) -> Result<(), String> {
    require(
        request.organizations() == ["system:nodes"],
        "subject organization is not system:nodes",
    )
}

fn require_node_name(request: &ParsedRequest) -> Result<(), String> {
    require(
        request.common_name().starts_with("system:node:"),
        "subject common name does not begin with system:node:",
    )
}

fn forbid(request: &ParsedRequest, kinds: &[NameType]) -> Result<(), String> {
    let Some(kind) = kinds.iter().find(|kind| request.has_name_of(**kind)) else {
        return Ok(());
    };
    let kind = match kind {
        NameType::Dns => "DNS",
        NameType::Email => "Email",
        NameType::Ip => "IP",
        NameType::Uri => "URI",
    };
    Err(format!("{kind} subjectAltNames are not allowed"))
}

/// A kubelet has to ask for exactly these usages. It may leave out key encipherment, which only an
/// RSA key needs.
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
