//! The rights that a cache needs.

use trimtab_api::Kind;

use super::{AnyInformer, Cache};
use crate::rbac::{Namespaces, Permission, Rule, Verb};

impl Cache {
    /// What its watches take, and the reads of kinds that are set to be read directly.
    pub(crate) fn permissions(&self) -> Vec<Permission> {
        let informers = self.informers();
        let watches = informers.iter().flat_map(AnyInformer::permissions);
        let mut permissions: Vec<_> = watches.collect();
        for kind in &self.options().uncached {
            let rule = Rule::on_kind(kind.clone(), [Verb::Get, Verb::List]);
            permissions.extend(rule.permissions(&self.namespaces_of(kind), None));
        }
        permissions
    }

    /// Where it would watch this kind.
    pub(crate) fn namespaces_of(&self, kind: &Kind) -> Namespaces {
        Namespaces::selected(&self.options().selection(kind).namespaces)
    }
}

impl AnyInformer {
    pub(crate) fn namespaces(&self) -> Namespaces {
        Namespaces::selected(&self.0.selection.namespaces)
    }

    /// A conflict or a takeover has objects listed again, and an owner is read before it adopts.
    /// `get` shows nothing that `list` does not.
    fn permissions(&self) -> Vec<Permission> {
        let kinds = match &self.0.choice {
            Some(choice) => choice.kinds,
            None => std::slice::from_ref(&self.0.kind),
        };
        let only_name = self.shards().first().and_then(|shard| shard.only_name());
        let mut permissions = Vec::new();
        for kind in kinds {
            let mut rule = Rule::on_kind(kind.clone(), [Verb::Get, Verb::List, Verb::Watch]);
            if let Some(name) = only_name {
                rule = rule.named(name);
            }
            permissions.extend(rule.permissions(&self.namespaces(), None));
        }
        permissions
    }
}
