//! The rights that a manager needs.

use trimtab_api::Kind;

use super::{Manager, Options};
use crate::{
    Config, Error, Result,
    controller::event_permissions,
    election::Election,
    rbac::{Namespaces, Permission, Rule, Verb},
};

const LEASES: Kind = Kind::namespaced("coordination.k8s.io/v1", "Lease", "leases");
const CANDIDATES: Kind = Kind::namespaced(
    "coordination.k8s.io/v1beta1",
    "LeaseCandidate",
    "leasecandidates",
);

impl Manager {
    /// A manager without a cluster, which is set up only to be asked for its
    /// [`permissions`](Self::permissions). Each of its requests fails.
    pub fn offline(options: Options) -> Result<Self> {
        Self::new(Config::offline(), options)
    }

    /// Declares requests that are no controller's and no [`Runnable`](super::Runnable)'s own, such
    /// as a webhook's.
    pub fn add_rbac(&mut self, rule: Rule) {
        self.rules.push(("the manager".into(), rule));
    }

    /// All that it needs in its own cluster, as it is set up now: for its watches, its election and
    /// its events, and for the [`Rule`]s that were declared. It fails on a mistake in the set-up.
    pub fn permissions(&self) -> Result<Vec<Permission>> {
        if let Some(mistake) = &self.setup_error {
            return Err(Error::config(mistake.clone()));
        }
        let cache = self.cluster.cache();
        let mut permissions = cache.permissions();
        for controller in self.controllers() {
            let declarations = controller.declarations();
            for rule in declarations.rules {
                rule.validate().map_err(Error::config)?;
            }
            permissions.extend(declarations.permissions(cache));
        }
        for (declarer, rule) in &self.rules {
            rule.validate().map_err(Error::config)?;
            let namespaces = cache.namespaces_of(rule.kind());
            permissions.extend(rule.permissions(&namespaces, Some(declarer)));
        }
        permissions.extend(self.options.election.iter().flat_map(election_permissions));
        permissions.sort();
        permissions.dedup();
        Ok(permissions)
    }
}

fn election_permissions(election: &Election) -> Vec<Permission> {
    use Verb::{Create, Get, List, Update, Watch};

    let home = Namespaces::Only(vec![election.lease.namespace.clone()]);
    let verbs = [Get, List, Watch, Create, Update];
    let lease = Rule::on_kind(LEASES, verbs).named(&election.lease.name);
    let mut permissions = lease.permissions(&home, None);
    permissions.extend(event_permissions(&home));
    if election.coordinated.is_some() {
        // A candidate is named after its process, so its name is not known beforehand.
        permissions.extend(Rule::on_kind(CANDIDATES, verbs).permissions(&home, None));
    }
    permissions
}
