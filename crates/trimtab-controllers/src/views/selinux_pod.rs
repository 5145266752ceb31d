//! A pod as the SELinux warning controller sees it. This second view of pods is cached only while
//! that controller is on, so that the usual one need not grow.

use trimtab_api::{
    Blob, DecodeError, List, Raw, Str, message, string_enum,
    wire::{self, Message, Path},
};
use trimtab_runtime::view::{Format, View};

use super::{kind, pod::Phase, pod_claims::PodVolume};

const PHASE: Path<Phase> = Path::new("status.phase", &[3, 1]);
const VOLUME_NAME: Path<Str> = Path::new("name", &[1]);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SelinuxPod {
    /// The mounted volumes that can be in conflict. A pod that has ended has none.
    pub mounts: List<Mount>,
    /// The names of the volumes that its containers mount with different labels.
    pub ambiguous: List<Str>,
    pub change_policy: ChangePolicy,
}

kind!(SelinuxPod, namespaced, "v1", "Pod", "pods");

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Mount {
    pub volume: PodVolume,
    /// `None` if no container that mounts the volume has SELinux options.
    pub label: Option<Label>,
}

string_enum! {
    pub enum ChangePolicy { MountOption, Recursive }
}

message! {
    /// `seLinuxOptions`.
    #[derive(Eq, Hash, PartialOrd, Ord)]
    pub struct Label {
        1 => pub user: Str,
        2 => pub role: Str,
        3 => pub kind: Str,
        4 => pub level: Str,
    }

    struct Spec {
        1 => volumes: Vec<Blob>,
        2 => containers: Vec<Container>,
        14 => security: PodSecurity,
        20 => init_containers: Vec<Container>,
        34 => ephemeral_containers: Vec<EphemeralContainer>,
    }

    struct PodSecurity {
        1 => label: Option<Label>,
        13 => change_policy: ChangePolicy,
    }

    struct EphemeralContainer {
        1 => container: Container,
    }

    struct Container {
        9 => mounts: Vec<VolumeMount>,
        15 => security: ContainerSecurity,
    }

    struct ContainerSecurity {
        3 => label: Option<Label>,
    }

    struct VolumeMount {
        1 => name: Str,
    }
}

impl View for SelinuxPod {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        if matches!(PHASE.get(object)?, Phase::Succeeded | Phase::Failed) {
            return Ok(Self::default());
        }
        let spec = Spec::decode(wire::find(object, &[2])?)?;
        let mut mounts = Vec::new();
        let mut ambiguous = Vec::new();
        for volume in &spec.volumes {
            let name = VOLUME_NAME.get(volume)?;
            let Some(mut labels) = spec.labels_of(&name) else {
                continue;
            };
            if labels.len() > 1 {
                ambiguous.push(name);
            } else if let Some(volume) = PodVolume::decode(volume)? {
                let label = labels.pop().cloned();
                mounts.push(Mount { volume, label });
            }
        }
        Ok(Self {
            mounts: mounts.into(),
            ambiguous: ambiguous.into(),
            change_policy: spec.security.change_policy,
        })
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}

impl Spec {
    /// The different labels of the containers that mount a volume. `None` if none mounts it.
    fn labels_of(&self, volume: &Str) -> Option<Vec<&Label>> {
        let ephemeral = self.ephemeral_containers.iter().map(|it| &it.container);
        let regular = self.containers.iter().chain(&self.init_containers);
        let mut mounting = regular
            .chain(ephemeral)
            .filter(|container| container.mounts.iter().any(|it| it.name == *volume))
            .peekable();
        mounting.peek()?;
        let of_pod = self.security.label.as_ref();
        let mut labels: Vec<_> = mounting
            .filter_map(|container| container.security.label.as_ref().or(of_pod))
            .collect();
        labels.sort();
        labels.dedup();
        Some(labels)
    }
}
