//! What a pod asks of its node. Amounts are interned as the server's bytes, and parsed only for a
//! quota or an autoscaler.

use std::collections::BTreeMap;

use trimtab_api::{
    Blob, DecodeError, List, Shared, Str, message,
    quantity::Quantity,
    string_enum,
    wire::{self, Message},
};

use super::pod_spec::{Container, RestartPolicy, SharedSpec};

pub type Amounts = BTreeMap<Str, Quantity>;

string_enum! {
    pub enum QosClass { Guaranteed, Burstable, BestEffort }
}

message! {
    pub struct Resources {
        1 => pub limits: Amounts,
        2 => pub requests: Amounts,
    }

    /// What the kubelet has given a container. During a resize it differs from the spec.
    #[derive(Eq, Hash)]
    pub struct Granted {
        1 => name: Str,
        10 => allocated: List<Blob>,
        11 => resources: Option<Blob>,
    }

    struct GrantedToAll {
        8 => containers: Vec<Granted>,
        10 => init_containers: Vec<Granted>,
    }

    struct Affinity {
        2 => towards: Terms,
        3 => away: Terms,
    }

    struct Terms {
        1 => required: Vec<Term>,
        2 => preferred: Vec<WeightedTerm>,
    }

    struct WeightedTerm {
        2 => term: Term,
    }

    struct Term {
        2 => namespaces: Vec<Str>,
        4 => namespace_selector: Option<Blob>,
    }
}

/// What a quota needs to know of a pod besides its [`SharedSpec`]. Siblings nearly always share it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct ResourceState {
    pub qos: QosClass,
    /// Whether its affinity to other pods reaches beyond its namespace.
    pub crosses_namespaces: bool,
    /// Whether the kubelet has refused a resize for good, so that the spec says nothing of its use.
    pub resize_is_infeasible: bool,
    pub granted: Vec<Granted>,
}

impl ResourceState {
    pub fn decode(
        spec: &[u8],
        status: &[u8],
        resize_is_infeasible: bool,
    ) -> Result<Shared<Self>, DecodeError> {
        let Affinity { towards, away } = Affinity::decode(wire::find(spec, &[18])?)?;
        let mut terms = [&towards, &away].into_iter().flat_map(|terms| {
            terms
                .required
                .iter()
                .chain(terms.preferred.iter().map(|weighted| &weighted.term))
        });
        let GrantedToAll {
            containers,
            init_containers,
        } = GrantedToAll::decode(status)?;
        Ok(Shared::new(Self {
            qos: QosClass::parse(wire::find(status, &[9])?),
            crosses_namespaces: terms
                .any(|term| !term.namespaces.is_empty() || term.namespace_selector.is_some()),
            resize_is_infeasible,
            granted: containers
                .into_iter()
                .chain(init_containers)
                .filter(|it| it.resources.is_some())
                .collect(),
        }))
    }

    /// Until a resize is done, a container holds the larger of the old and the new.
    fn held_by(&self, container: &Container) -> Resources {
        let mut held = Resources::read(&container.resources);
        if let Some(granted) = self
            .granted
            .iter()
            .find(|granted| granted.name == container.name)
        {
            if self.resize_is_infeasible {
                held = Resources::default();
            }
            held.raise(&Resources::read(
                granted.resources.as_deref().unwrap_or_default(),
            ));
            held.raise(&Resources {
                requests: entries(&granted.allocated),
                ..Resources::default()
            });
        }
        held
    }
}

/// The entries of a resource list that were kept as bytes.
fn entries(entries: &[Blob]) -> Amounts {
    let mut list = Vec::new();
    for entry in entries {
        wire::put_bytes(2, entry, &mut list);
    }
    Resources::read(&list).requests
}

/// Adds each amount of `more`.
pub fn add(total: &mut Amounts, more: impl IntoIterator<Item = (Str, Quantity)>) {
    for (name, amount) in more {
        *total.entry(name).or_default() += amount;
    }
}

impl Resources {
    /// The server has parsed these quantities itself, so they can be read.
    pub fn read(bytes: &[u8]) -> Self {
        Self::decode(bytes).unwrap_or_default()
    }

    /// What the whole pod holds at its peak. That is either all containers and sidecars together,
    /// or one init container beside the sidecars that started before it.
    pub fn of_pod(shared_spec: &SharedSpec, resource_state: &ResourceState) -> Self {
        let mut running = Self::default();
        let mut starting = Self::default();
        let mut sidecars = Self::default();
        for container in shared_spec.containers.iter() {
            running.add(resource_state.held_by(container));
        }
        for container in shared_spec.init_containers.iter() {
            if container.restart_policy == RestartPolicy::Always {
                running.add(resource_state.held_by(container));
                sidecars.add(resource_state.held_by(container));
            } else {
                let mut step = Self::read(&container.resources);
                step.add(sidecars.clone());
                starting.raise(&step);
            }
        }
        running.raise(&starting);
        // Amounts that are set for the pod as a whole replace those of its containers.
        let whole = Self::read(&shared_spec.resources);
        running.requests.extend(whole.requests);
        running.limits.extend(whole.limits);

        // The overhead adds to each request, but only to those limits that are set.
        let overhead = entries(&shared_spec.overhead);
        let limited = |name: &Str| {
            running
                .limits
                .get(name)
                .is_some_and(|limit| !limit.is_zero())
        };
        let limits = overhead
            .clone()
            .into_iter()
            .filter(|(name, _)| limited(name))
            .collect();
        running.add(Self {
            requests: overhead,
            limits,
        });
        running
    }

    fn add(&mut self, more: Self) {
        add(&mut self.requests, more.requests);
        add(&mut self.limits, more.limits);
    }

    /// Raises each amount to at least that of `least`.
    fn raise(&mut self, least: &Self) {
        for (amounts, least) in [
            (&mut self.requests, &least.requests),
            (&mut self.limits, &least.limits),
        ] {
            for (name, least) in least {
                let amount = amounts.entry(name.clone()).or_insert(*least);
                if *amount < *least {
                    *amount = *least;
                }
            }
        }
    }
}
