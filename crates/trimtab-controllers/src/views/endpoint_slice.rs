//! EndpointSlices stay encoded, which is smaller, and are decoded when they are planned.

use trimtab_api::{
    DecodeError, List, Map, Shared, Str, message,
    meta::ANNOTATIONS,
    string_enum,
    wire::{Message, Path, Stored},
};

use super::{editable, endpoints::Target, kind};

pub const ENDPOINTS: Path<Vec<Endpoint>> = Path::new("endpoints", &[2]);
pub const PORTS: Path<Vec<Port>> = Path::new("ports", &[3]);

#[derive(Debug, Clone)]
pub struct EndpointSlice(Stored);

kind!(
    EndpointSlice,
    namespaced,
    "discovery.k8s.io/v1",
    "EndpointSlice",
    "endpointslices"
);

string_enum! {
    pub enum AddressType { V4 = "IPv4", V6 = "IPv6" }
}

message! {
    /// All of a slice but its metadata.
    pub struct Content {
        2 => pub endpoints: Vec<Endpoint>,
        3 => pub ports: Vec<Port>,
        4 => pub address_type: AddressType,
    }

    pub struct Endpoint {
        1 => pub addresses: Vec<String>,
        2 => pub conditions: Conditions,
        3 => pub hostname: Option<Str>,
        4 => pub target: Option<Target>,
        6 => pub node: Option<Str>,
        7 => pub zone: Option<Str>,
        8 => pub hints: Option<Shared<Hints>>,
    }

    pub struct Conditions {
        1 => pub ready: Option<bool>,
        2 => pub serving: Option<bool>,
        3 => pub terminating: Option<bool>,
    }

    #[derive(Eq, Hash)]
    pub struct Hints {
        1 => pub for_zones: List<Named>,
        2 => pub for_nodes: List<Named>,
    }

    #[derive(Eq, Hash)]
    pub struct Named {
        1 => pub name: Str,
    }

    #[derive(Eq, PartialOrd, Ord)]
    pub struct Port {
        1 => pub name: Str,
        2 => pub protocol: Str,
        3 => pub number: Option<i32>,
        4 => pub app_protocol: Option<Str>,
    }
}

impl EndpointSlice {
    /// The whole object.
    pub fn encoded(&self) -> Result<Vec<u8>, DecodeError> {
        self.0.to_vec()
    }

    /// The content and the annotations.
    pub fn content(&self) -> Result<(Content, Map), DecodeError> {
        let object = self.encoded()?;
        Ok((Content::decode(&object)?, ANNOTATIONS.get(&object)?))
    }
}

impl Endpoint {
    /// The API reads an unknown state as ready.
    pub fn is_ready(&self) -> bool {
        self.conditions.ready != Some(false)
    }
}

editable!(EndpointSlice, 0, |object| Self(
    Stored::new(object)?.compressed()
));
