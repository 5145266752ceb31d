//! A key's deletes and updates of unknown outcome, which count as made until that is ruled out.
//!
//! A planner cannot see them in the cache. So if its next plan no longer has such a write, that
//! plan was made as if the write will never land, and the writes that would take its place are held
//! back. Creates have their own bookkeeping, in the cache.

use tokio::time::Instant;
use trimtab_api::{Key, Kind};

use super::Write;
use crate::{
    cache::Scope,
    client::{Verb, checkpoint::PendingWrite},
};

#[derive(Default)]
pub(super) struct PendingWrites(Vec<PendingWrite>);

impl PendingWrite {
    fn is_about(&self, write: &Write) -> bool {
        self.shard.kind.same_resource(write.kind()) && self.object.key() == *write.key()
    }

    /// Whether both are of one kind, and either both are deletes or neither is.
    fn is_like(&self, write: &Write) -> bool {
        let is_delete = self.verb == Verb::Delete;
        self.shard.kind.same_resource(write.kind()) && (write.verb() == Verb::Delete) == is_delete
    }

    /// Whether the server has given up on it, and the cache has been brought up to date since.
    async fn is_ruled_out(&self) -> bool {
        let scope = Scope::Object(self.object.key());
        self.until <= Instant::now() && self.shard.refresh(&scope).await.is_ok()
    }

    /// Whether the cache shows that it has landed, or that it no longer can.
    fn is_settled(&self) -> bool {
        let store = self.shard.store.read();
        let Some(now) = store
            .meta(&self.object.key())
            .filter(|now| now.uid() == self.object.uid())
        else {
            return true;
        };
        match self.verb {
            Verb::Delete => now.is_deleting(),
            _ => now.resource_version() != self.object.resource_version(),
        }
    }
}

impl PendingWrites {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes in the writes of a reconcile. Updates matter only for the kind that shares a budget.
    pub fn add(&mut self, writes: Vec<PendingWrite>, budgeted: Option<&Kind>) {
        for write in writes {
            if write.verb == Verb::Delete || budgeted == Some(&write.shard.kind) {
                self.0.retain(|known| {
                    known.verb != write.verb || known.object.uid() != write.object.uid()
                });
                self.0.push(write);
            }
        }
    }

    /// Forgets those whose outcome the cache shows by now. Call it before the cache is read for a
    /// plan.
    pub async fn settle(&mut self) {
        for write in std::mem::take(&mut self.0) {
            if !write.is_settled() && !write.is_ruled_out().await {
                self.0.push(write);
            }
        }
    }

    /// The objects among `planned` that must not be written yet.
    pub fn held_back(&self, planned: &[&Write]) -> Vec<(Kind, Key)> {
        let is_pending = |write: &Write| self.0.iter().any(|pending| pending.is_about(write));
        let mut others = planned.to_vec();
        others.retain(|write| write.subresource().is_empty() && !is_pending(write));
        let mut held = Vec::new();
        for pending in &self.0 {
            let is_planned_again = planned
                .iter()
                .any(|write| pending.is_like(write) && pending.is_about(write));
            if is_planned_again {
                continue;
            }
            if pending.verb != Verb::Delete {
                held.extend(others.extract_if(.., |write| pending.is_like(write)));
            } else if let Some(last) = others.iter().rposition(|write| pending.is_like(write)) {
                // It takes the place of one delete: the last, which the planner wants least.
                held.push(others.remove(last));
            }
        }
        held.into_iter()
            .map(|write| (write.kind().clone(), write.key().clone()))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::core::v1::ConfigMap;
    use serde_json::json;
    use trimtab_api::Meta;

    use super::*;
    use crate::{
        plan::{Delete, Patch},
        testing::Fake,
        transport::call::WRITE_TIMEOUT,
        view::Typed,
    };

    fn seed(fake: &Fake, name: &str) -> Meta {
        let map = serde_json::from_value(json!({"metadata": {"namespace": "test", "name": name}}))
            .unwrap();
        fake.seed::<ConfigMap>(&map).meta.clone()
    }

    fn pending(fake: &Fake, verb: Verb, object: Meta) -> PendingWrite {
        let shard = fake.informer::<ConfigMap>().shards()[0].clone();
        PendingWrite {
            verb,
            shard,
            object,
            until: Instant::now() + WRITE_TIMEOUT,
        }
    }

    /// A word is `-name` for a delete and `~name` for an update.
    fn held_back(unknown: &str, planned: &str) -> String {
        let fake = Fake::new();
        let parse = |word: &str| {
            let verb = if word.starts_with('-') {
                Verb::Delete
            } else {
                Verb::Update
            };
            (verb, seed(&fake, &word[1..]))
        };
        let mut writes = PendingWrites::default();
        let unknown = unknown
            .split(' ')
            .map(parse)
            .map(|(verb, meta)| pending(&fake, verb, meta));
        writes.add(unknown.collect(), Some(&ConfigMap::kind()));
        let write = |(verb, meta)| match verb {
            Verb::Delete => Delete::of(ConfigMap::kind(), &meta).because(""),
            _ => Patch::merge(ConfigMap::kind(), &meta, json!({})).because(""),
        };
        let planned: Vec<_> = planned.split(' ').map(parse).map(write).collect();
        let held = writes.held_back(&planned.iter().collect::<Vec<_>>());
        held.iter().map(|(_, key)| key.name.as_str()).collect()
    }

    #[test]
    fn a_write_that_may_land_takes_the_place_of_those_planned_without_it() {
        for (unknown, planned, held) in [
            ("-b", "-a", "a"),
            ("-b", "-b", ""),
            ("-b", "-a -b -c", ""),
            ("-b", "-a -c -d", "d"),
            ("-b -c", "-a -d -e", "ed"),
            ("-b -c", "-a -c", "a"),
            ("-b", "~a", ""),
            ("~b", "~a ~c -d", "ac"),
            ("~b", "~a ~b", ""),
        ] {
            assert_eq!(
                held_back(unknown, planned),
                held,
                "{unknown} is unknown and {planned} is planned"
            );
        }
    }

    #[tokio::test]
    async fn an_update_is_settled_by_any_later_version_and_a_delete_only_by_the_deletion() {
        let fake = Fake::new();
        let object = seed(&fake, "a");
        let mut writes = PendingWrites::default();
        let both = [Verb::Update, Verb::Delete].map(|verb| pending(&fake, verb, object.clone()));
        writes.add(both.into(), Some(&ConfigMap::kind()));
        writes.settle().await;
        assert_eq!(writes.0.len(), 2);

        let client = fake.client();
        let map = client
            .get::<ConfigMap>(&object.key())
            .await
            .unwrap()
            .unwrap();
        client
            .modify(&map, |map| map.immutable = Some(true))
            .await
            .unwrap();
        writes.settle().await;
        assert_eq!(
            writes.0.iter().map(|write| write.verb).collect::<Vec<_>>(),
            [Verb::Delete]
        );

        client.delete(&map).await.unwrap();
        writes.settle().await;
        assert!(writes.is_empty());
    }
}
