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

/// What counts toward a pod's resources.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Accounting {
    pub resize: ResizeRule,
    /// Whether amounts that are set for the pod as a whole replace those of its containers.
    pub pod_level: bool,
}

impl Accounting {
    /// All that the spec asks for.
    pub const SPEC: Self = Self {
        resize: ResizeRule::SpecOnly,
        pod_level: true,
    };
}

/// What a pod holds while its spec differs from what the kubelet has granted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ResizeRule {
    SpecOnly,
    /// The larger of the old and the new, for each container.
    LargestPerContainer,
    /// The larger of the old total and the new, so an amount that moves from one container to
    /// another counts once.
    LargestTotal,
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
                .filter(|it| it.resources.is_some() || !it.allocated.is_empty())
                .collect(),
        }))
    }

    fn granted_to(&self, container: &Container) -> Option<&Granted> {
        self.granted.iter().find(|it| it.name == container.name)
    }

    /// The container's spec, unless the kubelet has refused that for good.
    fn wanted_by(&self, container: &Container) -> Resources {
        if self.resize_is_infeasible {
            return Resources::default();
        }
        Resources::read(&container.resources)
    }

    /// The largest of what the container wants, what is set aside for it, and what it runs with.
    fn held_by(&self, container: &Container, is_resizable: bool) -> Resources {
        let granted = self.granted_to(container).filter(|_| is_resizable);
        let Some(granted) = granted.filter(|granted| granted.resources.is_some()) else {
            return Resources::read(&container.resources);
        };
        let mut held = self.wanted_by(container);
        held.raise(&granted.in_force());
        held.raise(&granted.set_aside());
        held
    }

    /// The largest of those three for the whole pod. What the status lacks is taken from the step
    /// before.
    fn largest_total(&self, shared_spec: &SharedSpec) -> Resources {
        let set_aside = |container: &Container| {
            let granted = self.granted_to(container).map(Granted::set_aside);
            granted.unwrap_or_default().or(self.wanted_by(container))
        };
        let in_force = |container: &Container| {
            let granted = self.granted_to(container).map(Granted::in_force);
            granted.unwrap_or_default().or(set_aside(container))
        };
        let mut total = Resources::peak(shared_spec, |it, _| self.wanted_by(it));
        total.raise(&Resources::peak(shared_spec, |it, _| set_aside(it)));
        total.raise(&Resources::peak(shared_spec, |it, _| in_force(it)));
        total
    }
}

impl Granted {
    fn set_aside(&self) -> Resources {
        Resources {
            requests: entries(&self.allocated),
            ..Resources::default()
        }
    }

    fn in_force(&self) -> Resources {
        Resources::read(self.resources.as_deref().unwrap_or_default())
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

    /// What the whole pod holds at its peak.
    pub fn of_pod(shared_spec: &SharedSpec, state: &ResourceState, accounting: Accounting) -> Self {
        let mut running = match accounting.resize {
            ResizeRule::SpecOnly => Self::peak(shared_spec, |it, _| Self::read(&it.resources)),
            ResizeRule::LargestPerContainer => {
                Self::peak(shared_spec, |it, lasts| state.held_by(it, lasts))
            }
            ResizeRule::LargestTotal => state.largest_total(shared_spec),
        };
        if accounting.pod_level {
            let whole = Self::read(&shared_spec.resources);
            running.requests.extend(whole.requests);
            running.limits.extend(whole.limits);
        }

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

    /// Either all containers and sidecars together, or one init container beside the sidecars that
    /// started before it. `amounts` is told whether the container lasts as long as the pod.
    fn peak(shared_spec: &SharedSpec, amounts: impl Fn(&Container, bool) -> Self) -> Self {
        let mut running = Self::default();
        let mut starting = Self::default();
        let mut sidecars = Self::default();
        for container in shared_spec.containers.iter() {
            running.add(amounts(container, true));
        }
        for container in shared_spec.init_containers.iter() {
            if container.restart_policy == RestartPolicy::Always {
                sidecars.add(amounts(container, true));
            } else {
                let mut step = amounts(container, false);
                step.add(sidecars.clone());
                starting.raise(&step);
            }
        }
        running.add(sidecars);
        running.raise(&starting);
        running
    }

    /// Takes the requests, and likewise the limits, from `fallback` if there are none.
    fn or(self, fallback: Self) -> Self {
        let either = |own: Amounts, other| if own.is_empty() { other } else { own };
        Self {
            requests: either(self.requests, fallback.requests),
            limits: either(self.limits, fallback.limits),
        }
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
