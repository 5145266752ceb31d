//! What a manager does, by its command line.

use std::collections::BTreeSet;

use trimtab_controllers::{
    features::Release,
    registry::{DESCRIPTORS, Presence, Selection},
};
use trimtab_runtime::Key;

use crate::flags::Settings;

/// Controllers, by their full names.
pub type Controllers = BTreeSet<&'static str>;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Role {
    /// `None` without an election.
    pub lease: Option<Key>,
    pub port: Option<u16>,
    pub controllers: Controllers,
}

impl Role {
    pub fn new(settings: &Settings, server: Release) -> Self {
        let election = settings.leader_election.as_ref();
        let features = settings.features.features_on(server);
        let working = settings.selection.working(&settings.options, &features);
        Self {
            lease: election.map(|it| Key::new(&it.namespace, &it.name)),
            port: settings.serving.as_ref().map(|it| it.address.port()),
            controllers: working.into_iter().collect(),
        }
    }

    /// Whether it stands where upstream stood, and so gives way to nobody.
    pub fn has_usual_lease(&self) -> bool {
        self.lease == Some(usual_lease())
    }
}

/// Upstream's Lease, unless it is told otherwise.
pub fn usual_lease() -> Key {
    Key::new("kube-system", "kube-controller-manager")
}

/// The controllers that a command line sets apart for this manager, judged by its last
/// `--controllers`. A `*` that it merely shares with the other manager sets none apart.
pub fn set_apart(settings: &Settings) -> Controllers {
    let last = settings.values.last_use("controllers");
    let is_exclusion = |entry: &String| entry.starts_with('-');
    let has_star = last.iter().any(|entry| entry == "*");
    if !has_star && !last.iter().all(is_exclusion) {
        let named = Selection::parse(last).unwrap_or_default();
        return named.enabled.into_iter().collect();
    }
    // Beside a `*`, the only reason to name a default controller is that the list was copied from
    // the other manager and added to.
    let is_default = |name: &&str| {
        DESCRIPTORS
            .iter()
            .any(|it| it.name == *name && it.presence == Presence::Default)
    };
    let names = last
        .iter()
        .filter(|entry| *entry != "*" && !is_exclusion(entry));
    let named = Selection::parse(&Vec::from_iter(names)).unwrap_or_default();
    let added: Controllers = named.enabled.into_iter().filter(is_default).collect();
    if !added.is_empty() {
        return added;
    }
    let with_star = [last, &["*".to_owned()]].concat();
    let kept = Selection::parse(&with_star).unwrap_or_default().enabled;
    let mut defaults = DESCRIPTORS
        .iter()
        .filter(|it| it.presence == Presence::Default);
    if defaults.all(|it| kept.contains(&it.name)) {
        return Controllers::new();
    }
    settings.selection.enabled.iter().copied().collect()
}
