//! The volumes and devices of a pod, as far as a controller has work with them.

use trimtab_api::{
    Blob, DecodeError, Key, Meta, Shared, Str, message,
    wire::{self, Fields, Message, Path},
};

use super::{resource_claim::ClaimTemplate, volume::Plugin};

// Protobuf field numbers.
const VOLUMES: u32 = 1;
const CLAIM_SOURCE: u32 = 10;
const EPHEMERAL_SOURCE: u32 = 29;
/// In a pod's status: its regular, init and ephemeral containers.
const CONTAINER_STATUSES: [u32; 3] = [8, 10, 13];
/// In a container's state.
const WAITING_OR_TERMINATED: [u32; 2] = [1, 3];

const RESOURCES: Path<Vec<Resource>> = Path::new("spec.resourceClaims", &[39]);
const GENERATED: Path<Vec<Generated>> = Path::new("status.resourceClaimStatuses", &[15]);
const EXTENDED: Path<Str> = Path::new(
    "status.extendedResourceClaimStatus.resourceClaimName",
    &[18, 2],
);

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Claims {
    /// Secrets, ConfigMaps, empty folders and the like are left out.
    pub volumes: Vec<PodVolume>,
    pub resources: Vec<Resource>,
    pub generated: Vec<Generated>,
    /// The claim that the scheduler made for the pod's extended resources, or empty.
    pub extended: Str,
    /// Whether a container neither waits nor has ended.
    pub running: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PodVolume {
    pub name: Str,
    pub source: Source,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Source {
    /// The name of a PersistentVolumeClaim.
    Claim(Str),
    Ephemeral(ClaimTemplate),
    /// One that is attached or migrated, with its encoded [source](super::volume_source).
    InTree(Plugin, Blob),
}

message! {
    /// An entry of `spec.resourceClaims`. It names a claim or a template.
    #[derive(Eq, Hash)]
    pub struct Resource {
        1 => pub name: Str,
        3 => pub claim: Str,
        4 => pub template: Str,
    }

    /// An entry of `status.resourceClaimStatuses`.
    #[derive(Eq, Hash)]
    pub struct Generated {
        1 => pub name: Str,
        /// Empty if no claim is needed.
        2 => pub claim: Str,
    }
}

impl Claims {
    /// `None` for the many pods that have none.
    pub(super) fn decode(spec: &[u8], status: &[u8]) -> Result<Option<Shared<Self>>, DecodeError> {
        let mut volumes = Vec::new();
        for field in Fields::new(spec)
            .flatten()
            .filter(|field| field.number() == VOLUMES)
        {
            volumes.extend(PodVolume::decode(field.bytes()?)?);
        }
        let resources = RESOURCES.get(spec)?;
        let extended = EXTENDED.get(status)?;
        if volumes.is_empty() && resources.is_empty() && extended.is_empty() {
            return Ok(None);
        }
        let mut running = false;
        for container in Fields::new(status)
            .flatten()
            .filter(|field| CONTAINER_STATUSES.contains(&field.number()))
        {
            let mut state = Fields::new(wire::find(container.bytes()?, &[2])?).flatten();
            running |= !state.any(|field| WAITING_OR_TERMINATED.contains(&field.number()));
        }
        Ok(Some(Shared::new(Self {
            volumes,
            resources,
            generated: GENERATED.get(status)?,
            extended,
            running,
        })))
    }
}

impl PodVolume {
    pub(super) fn decode(volume: &[u8]) -> Result<Option<Self>, DecodeError> {
        let Some(field) = Fields::new(wire::find(volume, &[2])?).next().transpose()? else {
            return Ok(None);
        };
        let source = match (field.number(), Plugin::of_pod_field(field.number())) {
            (CLAIM_SOURCE, _) => Source::Claim(Path::new("claimName", &[1]).get(field.bytes()?)?),
            (EPHEMERAL_SOURCE, _) => {
                Source::Ephemeral(ClaimTemplate::decode(wire::find(field.bytes()?, &[1])?)?)
            }
            (_, plugin) if plugin.is_migrated() || plugin.has_attacher() => {
                Source::InTree(plugin, plugin.kept_source(field.bytes()?))
            }
            _ => return Ok(None),
        };
        Ok(Some(Self {
            name: Path::new("name", &[1]).get(volume)?,
            source,
        }))
    }

    /// The PersistentVolumeClaim that the volume stands for in `pod`.
    pub fn claim(&self, pod: &Meta) -> Option<Key> {
        match &self.source {
            Source::Claim(name) => Some(Key::new(pod.namespace(), name)),
            Source::Ephemeral(_) => Some(Key::new(
                pod.namespace(),
                format!("{}-{}", pod.name(), self.name),
            )),
            Source::InTree(..) => None,
        }
    }

    /// Whether the volume stands for this very claim in `pod`. An ephemeral volume never uses a
    /// claim that merely has the right name.
    pub fn uses(&self, claim: &Meta, pod: &Meta) -> bool {
        self.claim(pod) == Some(claim.key())
            && (!self.is_ephemeral() || claim.is_controlled_by(pod))
    }

    pub fn is_ephemeral(&self) -> bool {
        matches!(self.source, Source::Ephemeral(_))
    }
}
