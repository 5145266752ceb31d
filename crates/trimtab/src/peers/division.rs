//! Decides which of this manager's controllers another one runs already.
//!
//! Upstream never gives way, so trimtab does. It gives way only to a manager that is alive, and
//! only for the controllers that this one runs.
//!
//! Under the usual Lease it stands where upstream stood, and only warns. Otherwise a static pod on
//! any node, or a stray Lease, could stop the cluster's controllers.

use trimtab_runtime::Key;

use super::{
    lease::Held,
    role::{Controllers, Role, usual_lease},
};
use crate::text::counted;

/// A pod of a manager.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ManagerPod {
    pub name: String,
    pub node: String,
    pub role: Role,
    /// Whether it surely manages this cluster, and not one that is hosted here.
    pub is_local: bool,
    /// Whether its container runs and its kubelet, which says so, is alive.
    pub is_running: bool,
    pub is_trimtab: bool,
}

/// What the cluster shows of its managers.
#[derive(Debug, Default)]
pub struct Sighting {
    pub leases: Vec<Held>,
    pub pods: Vec<ManagerPod>,
}

/// Another manager that runs some of this one's controllers, or may.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Peer {
    /// Who it is, for people.
    pub name: String,
    /// This manager's controllers that it runs.
    pub left: Controllers,
    /// Whether this manager runs them all the same.
    pub is_defied: bool,
    /// Whether the cluster does not show what it runs.
    pub is_hidden: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Division {
    /// What this manager is to run.
    pub own: Controllers,
    pub peers: Vec<Peer>,
}

/// `set_apart` is what this manager keeps beside one whose command line is hidden.
pub fn divide(role: &Role, set_apart: &Controllers, sighting: &Sighting) -> Division {
    let is_defied = role.has_usual_lease();
    let mut peers = Vec::new();
    let mut add = |name: String, theirs: &Controllers, is_hidden: bool| {
        let left = &role.controllers & theirs;
        if is_hidden || !left.is_empty() {
            peers.push(Peer {
                name,
                left,
                is_defied,
                is_hidden,
            });
        }
    };
    let (own_leases, other_leases): (Vec<_>, Vec<_>) = sighting
        .leases
        .iter()
        .partition(|held| role.lease.as_ref() == Some(&held.key));
    for held in other_leases {
        let name = format!("the holder of the Lease {}", held.key);
        if let Some(announced) = &held.announced {
            if is_defied {
                // That one is a trimtab, and gives way.
                continue;
            }
            let kept = kept_from(held, own_leases.first().copied());
            add(name, &(announced - &kept), false);
        } else if let Some(theirs) = by_command_line(held, &sighting.pods) {
            add(name, &theirs, false);
        } else if held.key == usual_lease() {
            add(name, &(&role.controllers - set_apart), true);
        }
    }
    for pod in unelected(role, &sighting.pods) {
        let name = format!("the unelected pod kube-system/{}", pod.name);
        add(name, &pod.role.controllers, false);
    }
    let is_left = |name: &&str| !is_defied && peers.iter().any(|peer| peer.left.contains(name));
    let own = role.controllers.iter().copied();
    Division {
        own: own.filter(|name| !is_left(name)).collect(),
        peers,
    }
}

/// Two trimtabs may begin the same controller at the same moment. Then the one with the usual
/// Lease keeps it, or else the one whose Lease comes first by name.
fn kept_from(other: &Held, own: Option<&Held>) -> Controllers {
    let rank = |key: &Key| (*key != usual_lease(), key.to_string());
    own.filter(|own| rank(&own.key) < rank(&other.key))
        .and_then(|own| own.announced.clone())
        .unwrap_or_default()
}

/// What the holder's pod runs. If any of several pods could be the holder, what they all run.
fn by_command_line(held: &Held, pods: &[ManagerPod]) -> Option<Controllers> {
    let host = held.holder.split('_').next().unwrap_or_default();
    let is_host = |name: &str| name.eq_ignore_ascii_case(host);
    let candidates = pods
        .iter()
        .filter(|pod| pod.role.lease.as_ref() == Some(&held.key));
    let (on_host, mut elsewhere): (Vec<_>, Vec<_>) =
        candidates.partition(|pod| is_host(&pod.node) || is_host(&pod.name));
    // A node's name need not be its host's.
    elsewhere.retain(|pod| pod.is_local);
    let holders = if on_host.is_empty() {
        elsewhere
    } else {
        on_host
    };
    let sets = holders.into_iter().map(|pod| pod.role.controllers.clone());
    sets.reduce(|all, next| &all & &next)
}

/// The pods without an election that this manager gives way to.
///
/// A pod with this manager's own role may be this very process. Then the others can see it, and
/// only one of each pair may give way: trimtab to upstream, or else by their names.
fn unelected<'a>(role: &Role, pods: &'a [ManagerPod]) -> impl Iterator<Item = &'a ManagerPod> {
    let rank = |pod: &'a ManagerPod| (pod.is_trimtab, &pod.name);
    let own_pods = pods.iter().filter(|pod| pod.role == *role);
    let own_rank = own_pods.filter(|_| role.lease.is_none()).map(rank).min();
    pods.iter()
        .filter(|pod| pod.role.lease.is_none() && pod.is_local && pod.is_running)
        .filter(move |pod| own_rank.is_none_or(|own| rank(pod) < own))
}

impl Peer {
    /// What happens because of it, and what the user can do.
    pub fn describe(&self) -> String {
        format!("{}; {}", self.overlap(), self.remedy())
    }

    pub fn overlap(&self) -> String {
        let name = &self.name;
        let left = Vec::from_iter(self.left.iter().copied()).join(", ");
        let count = counted(self.left.len(), "controller");
        if self.is_defied {
            return format!("{count} run twice, here and in {name}: {left}");
        }
        match (self.is_hidden, self.left.is_empty()) {
            (false, _) => format!("Leaving {count} to {name}, which runs the same: {left}"),
            (true, false) => format!(
                "Leaving {count} to {name}, whose command line the cluster does not show, since \
                 no list sets them apart: {left}"
            ),
            (true, true) => format!("The cluster does not show the command line of {name}"),
        }
    }

    pub fn remedy(&self) -> &'static str {
        if self.left.is_empty() {
            return "see to it that its --controllers leaves out those of this manager";
        }
        "name each controller in only one manager's --controllers, and mind that a repeated \
         --controllers adds to the earlier one"
    }
}
