//! The rights that a controller needs, beside those of its watches.

use trimtab_api::Kind;

use crate::{
    cache::{AnyInformer, Cache},
    rbac::{Namespaces, Permission, Rule, Verb, denial},
};

/// What a controller's rights follow from.
pub(crate) struct Declarations<'a> {
    pub name: &'a str,
    pub rules: &'a [Rule],
    pub informers: &'a [AnyInformer],
    pub primary: Option<&'a AnyInformer>,
    pub owned: &'a [AnyInformer],
}

impl Declarations<'_> {
    /// `cache` is that of the cluster in which the rights are to hold.
    pub fn permissions(&self, cache: &Cache) -> Vec<Permission> {
        let declarer = format!("the controller {}", self.name);
        let mut permissions = Vec::new();
        for rule in self.rules {
            let namespaces = self.namespaces_of(rule.kind(), cache);
            permissions.extend(rule.permissions(&namespaces, Some(&declarer)));
        }
        permissions.extend(event_permissions(&self.namespaces_of_events(cache)));

        // A cluster may let only those who can update an owner's finalizers block its deletion.
        let makes_children = !self.owned.is_empty() || self.rules.iter().any(Rule::creates);
        if let Some(owner) = self.primary.filter(|_| makes_children) {
            let rule = Rule::on_kind(owner.kind().clone(), [Verb::Update]);
            let rule = rule.subresource("finalizers");
            permissions.extend(rule.permissions(&owner.namespaces(), None));
        }
        permissions
    }

    /// What to do about a failed reconcile, if it failed for want of a right.
    pub fn advice(&self, error: &str, cache: &Cache) -> Option<String> {
        if !error.contains("forbidden") {
            return None;
        }
        let mut granted = self.permissions(cache);
        granted.extend(cache.permissions());
        let watched = self.informers.iter().map(AnyInformer::kind);
        let declared = self.rules.iter().map(Rule::kind);
        let kinds: Vec<_> = watched.chain(declared).cloned().collect();
        denial::advice(error, &granted, &kinds)
    }

    fn namespaces_of(&self, kind: &Kind, cache: &Cache) -> Namespaces {
        let of_kind = |informer: &&AnyInformer| informer.kind().same_resource(kind);
        let watched = self.informers.iter().filter(of_kind);
        let beside_primary = self.primary.filter(|it| it.kind().is_namespaced());
        watched
            .map(AnyInformer::namespaces)
            .reduce(Namespaces::union)
            .or_else(|| beside_primary.map(AnyInformer::namespaces))
            .unwrap_or_else(|| cache.namespaces_of(kind))
    }

    /// An event lies beside its object, and that of a cluster-scoped object in `default`.
    fn namespaces_of_events(&self, cache: &Cache) -> Namespaces {
        let subjects: Vec<_> = match self.primary {
            Some(primary) => self.owned.iter().chain([primary]).collect(),
            None => self.informers.iter().collect(),
        };
        let place = |informer: &AnyInformer| {
            if informer.kind().is_namespaced() {
                informer.namespaces()
            } else {
                Namespaces::Only(vec!["default".into()])
            }
        };
        let places = subjects.into_iter().map(place).reduce(Namespaces::union);
        places.unwrap_or_else(|| cache.namespaces_of(&EVENTS[0]))
    }
}

const EVENTS: [Kind; 2] = [
    Kind::namespaced("v1", "Event", "events"),
    Kind::namespaced("events.k8s.io/v1", "Event", "events"),
];

/// What recording events takes, in either of their APIs.
pub(crate) fn event_permissions(namespaces: &Namespaces) -> Vec<Permission> {
    let of_api = |kind| Rule::on_kind(kind, [Verb::Create, Verb::Patch]);
    let rules = EVENTS.into_iter().map(of_api);
    rules
        .flat_map(|rule| rule.permissions(namespaces, None))
        .collect()
}
