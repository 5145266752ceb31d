//! How rules read facts. What has not been read yet is noted as wanted.
//!
//! A rule that cannot do without a fact passes the [`Gap`] on, and its object cannot be judged. One
//! that only looks for a deeper cause goes on without it.

use trimtab_api::{Selector, Str};

use super::{Gap, Judge};
use crate::diagnosis::{
    facts::{Part, Source, Table, Term},
    kinds,
    object::Object,
};

impl<'a> Judge<'a> {
    pub(super) fn table(&self, kind: &str, namespace: &str, part: Part) -> Result<&'a Table, Gap> {
        let source = Source::new(kind, namespace, part);
        match self.facts.table(&source) {
            Some(Ok(table)) => Ok(table),
            Some(Err(unread)) => {
                self.unread.borrow_mut().insert(unread.clone());
                Err(Gap(Some(unread.clone())))
            }
            None => {
                self.wanted.borrow_mut().insert(source);
                Err(Gap(None))
            }
        }
    }

    pub(super) fn get(
        &self,
        kind: &str,
        namespace: &str,
        name: &str,
    ) -> Result<Option<&'a Object>, Gap> {
        if name.is_empty() {
            return Ok(None);
        }
        let table = self.table(kind, namespace, Part::Named(name.into()))?;
        Ok(table.get(namespace, name))
    }

    /// Whether the object is known not to exist.
    pub(super) fn lacks(&self, kind: &str, namespace: &str, name: &str) -> bool {
        matches!(self.get(kind, namespace, name), Ok(None))
    }

    /// The objects of a namespace, or of the cluster if that is empty.
    pub(super) fn list(&self, kind: &str, namespace: &str) -> Result<Vec<&'a Object>, Gap> {
        let objects = self.table(kind, namespace, Part::All)?.within(namespace);
        Ok(objects.iter().map(|it| &**it).collect())
    }

    pub(super) fn find(
        &self,
        kind: &str,
        namespace: &str,
        term: &Term,
    ) -> Result<Vec<&'a Object>, Gap> {
        Ok(self.table(kind, namespace, Part::All)?.find(term))
    }

    /// The objects of this kind that have `owner` among their owners.
    pub(super) fn dependents(&self, kind: &str, owner: &Object) -> Result<Vec<&'a Object>, Gap> {
        let term = Term::Owner(owner.meta.uid().clone());
        self.find(kind, owner.namespace(), &term)
    }

    /// The objects of this kind that `owner` controls.
    pub(super) fn children(&self, kind: &str, owner: &Object) -> Result<Vec<&'a Object>, Gap> {
        let mut children = self.dependents(kind, owner)?;
        children.retain(|child| child.meta.is_controlled_by(&owner.meta));
        Ok(children)
    }

    pub(super) fn selected_pods(
        &self,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<&'a Object>, Gap> {
        let table = self.table(kinds::POD, namespace, Part::All)?;
        let term =
            |(key, value): &(Str, Str)| Term::Label(namespace.into(), key.clone(), value.clone());
        let terms = selector.match_labels.entries().iter().map(term);
        let mut pods = match terms.min_by_key(|term| table.count(term)) {
            Some(rarest) => table.find(&rarest),
            None => self.list(kinds::POD, namespace)?,
        };
        pods.retain(|pod| selector.matches(pod.meta.labels()));
        Ok(pods)
    }

    /// The pods that use a claim, and have not ended.
    pub(super) fn users(&self, claim: &Object) -> Result<Vec<&'a Object>, Gap> {
        let term = Term::Claim(claim.meta.namespace().clone(), claim.meta.name().clone());
        let mut pods = self.find(kinds::POD, claim.namespace(), &term)?;
        pods.retain(|it| it.pod().is_some_and(|pod| !pod.has_ended()));
        Ok(pods)
    }

    /// Whether a pod of this namespace is within its grace period, and so about to make room.
    pub(super) fn has_leaving_pod(&self, namespace: &str) -> bool {
        let deleted = Term::Deleted(namespace.into());
        let pods = self
            .find(kinds::POD, namespace, &deleted)
            .unwrap_or_default();
        pods.iter().any(|pod| pod.meta.deleted() > Some(self.now))
    }

    /// The kinds that can be in a namespace, or all kinds if that is empty.
    pub(super) fn kinds_within(&self, namespace: &str) -> Vec<&'a str> {
        let mut found = Vec::new();
        for (name, served) in &self.facts.served {
            let is_within = served.kind.is_namespaced() || namespace.is_empty();
            if is_within && served.is_stored && !kinds::is_event(name) {
                found.push(name.as_str());
            }
        }
        found
    }
}
