//! Endpoints stay encoded, which is smaller, and are decoded when they are planned.

use trimtab_api::{
    DecodeError, Map, Str, Uid, message,
    meta::ANNOTATIONS,
    wire::{Path, Stored},
};

use super::{editable, kind};

pub const SUBSETS: Path<Vec<Subset>> = Path::new("subsets", &[2]);

#[derive(Debug, Clone)]
pub struct Endpoints(Stored);

kind!(Endpoints, namespaced, "v1", "Endpoints", "endpoints");

message! {
    pub struct Subset {
        1 => pub ready: Vec<Address>,
        2 => pub not_ready: Vec<Address>,
        3 => pub ports: Vec<Port>,
    }

    #[derive(Eq, Hash, PartialOrd, Ord)]
    pub struct Address {
        1 => pub ip: String,
        2 => pub target: Option<Target>,
        3 => pub hostname: Str,
        4 => pub node: Option<Str>,
    }

    #[derive(Eq, Hash, PartialOrd, Ord)]
    pub struct Port {
        1 => pub name: Str,
        2 => pub number: i32,
        3 => pub protocol: Str,
        4 => pub app_protocol: Option<Str>,
    }

    /// The object behind an address.
    #[derive(Eq, Hash, PartialOrd, Ord)]
    pub struct Target {
        1 => pub kind: Str,
        2 => pub namespace: Str,
        3 => pub name: Str,
        4 => pub uid: Uid,
        5 => pub api_version: Str,
        6 => pub resource_version: Str,
        7 => pub field_path: Str,
    }
}

impl Endpoints {
    /// The whole object.
    pub fn encoded(&self) -> Result<Vec<u8>, DecodeError> {
        self.0.to_vec()
    }

    /// The subsets and the annotations.
    pub fn content(&self) -> Result<(Vec<Subset>, Map), DecodeError> {
        let object = self.encoded()?;
        Ok((SUBSETS.get(&object)?, ANNOTATIONS.get(&object)?))
    }
}

editable!(Endpoints, 0, |object| Self(
    Stored::new(object)?.compressed()
));
