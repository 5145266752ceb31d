//! The parts of a pod's spec that come from its template, and so are the same in its siblings.

use trimtab_api::{Blob, List, Str, message, string_enum};

use super::node::Toleration;

string_enum! {
    pub enum RestartPolicy { Always, OnFailure, Never }
}

message! {
    /// It is interned, so a thousand siblings hold one copy.
    #[derive(Eq, Hash)]
    pub struct SharedSpec {
        2 => pub containers: List<Container>,
        5 => pub active_deadline_seconds: Option<i64>,
        17 => pub subdomain: Str,
        20 => pub init_containers: List<Container>,
        22 => pub tolerations: List<Toleration>,
        24 => pub priority_class: Str,
        32 => pub overhead: List<Blob>,
        40 => pub resources: Blob,
        43 => pub scheduling_group: SchedulingGroup,
    }

    #[derive(Eq, Hash)]
    pub struct SchedulingGroup {
        /// The pod's PodGroup, or empty.
        1 => pub name: Str,
    }

    #[derive(Eq, Hash)]
    pub struct Container {
        1 => pub name: Str,
        6 => pub ports: List<Port>,
        8 => pub resources: Blob,
        24 => pub restart_policy: RestartPolicy,
    }

    #[derive(Eq, Hash)]
    pub struct Port {
        1 => pub name: Str,
        3 => pub number: i32,
        4 => pub protocol: Str,
    }
}

impl SharedSpec {
    /// The number of a port of a container or a sidecar.
    pub fn port(&self, name: &Str, protocol: &Str) -> Option<i32> {
        let sidecars = self
            .init_containers
            .iter()
            .filter(|it| it.restart_policy == RestartPolicy::Always);
        let mut ports = self
            .containers
            .iter()
            .chain(sidecars)
            .flat_map(|container| container.ports.iter());
        ports
            .find(|port| port.name == *name && port.protocol == *protocol)
            .map(|port| port.number)
    }

    pub(super) fn is_sidecar(&self, name: &Str) -> bool {
        self.init_containers
            .iter()
            .any(|it| it.name == *name && it.restart_policy == RestartPolicy::Always)
    }
}
