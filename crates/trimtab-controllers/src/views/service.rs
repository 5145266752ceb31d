//! A Service, as far as its endpoints and quotas depend on it.

use trimtab_api::{
    DecodeError, IntOrString, List, Map, Raw, Selector, Str, message, string_enum, wire::Path,
};
use trimtab_runtime::view::{Format, View};

use super::{endpoint_slice::AddressType, kind};

pub const SPEC: Path<Spec> = Path::new("spec", &[2]);
/// The annotations that ask for topology-aware hints. The first one that is present decides.
pub const TOPOLOGY_MODES: [&str; 2] = [
    "service.kubernetes.io/topology-aware-hints",
    "service.kubernetes.io/topology-mode",
];

#[derive(Debug, Clone)]
pub struct Service {
    pub spec: Spec,
    /// Which pods back it. Without one, its endpoints are somebody else's to write.
    pub selector: Option<Selector>,
}

kind!(Service, namespaced, "v1", "Service", "services");

string_enum! {
    pub enum ServiceKind { ClusterIp = "ClusterIP", NodePort, LoadBalancer, ExternalName }

    pub enum Distribution { PreferClose, PreferSameZone, PreferSameNode }
}

message! {
    pub struct Spec {
        1 => pub ports: List<Port>,
        2 => pub selector: Map,
        3 => pub cluster_ip: Str,
        4 => pub kind: ServiceKind,
        13 => pub publish_not_ready_addresses: bool,
        19 => pub families: List<AddressType>,
        20 => pub allocates_node_ports: Option<bool>,
        23 => pub distribution: Distribution,
    }

    #[derive(Eq, Hash)]
    pub struct Port {
        1 => pub name: Str,
        2 => pub protocol: Str,
        4 => pub target: IntOrString,
        5 => pub node_port: i32,
        6 => pub app_protocol: Option<Str>,
    }
}

impl Service {
    pub fn is_headless(&self) -> bool {
        matches!(self.spec.cluster_ip.as_str(), "" | "None")
    }
}

impl View for Service {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let spec = SPEC.get(object.protobuf()?)?;
        let selects = !spec.selector.is_empty() && spec.kind != ServiceKind::ExternalName;
        Ok(Self {
            selector: selects.then(|| spec.selector.clone().into()),
            spec,
        })
    }

    fn keeps_annotation(key: &str) -> bool {
        TOPOLOGY_MODES.contains(&key)
    }
}
