//! What the garbage collector would take along, and the pods that would hold a claim back.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use anyhow::Result;
use futures::{StreamExt, stream};
use trimtab_api::{Kind, Meta};
use trimtab_runtime::internal::Listing;

use super::{Copier, needs::Need};
use crate::{
    json::items,
    whatif::{
        change::Step,
        kinds::{self, CLAIM, ENDPOINTS, NAMESPACE, POD, SERVICE, STATEFUL_SET},
        objects::{self, Id, Item},
        remote::{CONCURRENCY, Unread},
    },
};

impl Copier<'_> {
    pub(super) async fn add_dependents(&mut self, steps: &[Step]) -> Result<()> {
        let deleted = steps.iter().filter(|it| matches!(it, Step::Delete { .. }));
        let targets: Vec<_> = deleted.map(Step::subject).collect();
        let mut by_owner = self.index_by_owner(&targets).await;
        let mut owners: Vec<_> = targets.iter().map(|it| it.uid().to_owned()).collect();
        // A generation at a time, since a workload brings all its pods by one list.
        while !owners.is_empty() {
            let generation: Vec<_> = owners
                .iter()
                .filter_map(|uid| by_owner.remove(uid))
                .flatten()
                .collect();
            owners = generation
                .iter()
                .map(|(_, meta)| meta.uid().to_string())
                .collect();
            for (kind, meta) in generation {
                if kind == SERVICE {
                    self.pending.insert(Need::One(ENDPOINTS, meta.key()));
                } else if kind == NAMESPACE {
                    self.add_namespace(meta.name());
                }
                if kinds::is_modelled(&kind) {
                    self.pending.insert(Need::One(kind, meta.key()));
                } else {
                    self.add([Item::from_meta(&kind, &meta)]);
                }
            }
            self.complete().await?;
        }
        self.add_claims_of_pods().await?;
        self.add_users_of_claims(steps).await
    }

    /// Any change may end a copied pod, and that may own claims which it does not mount.
    async fn add_claims_of_pods(&mut self) -> Result<()> {
        let pods = || self.excerpt.of(&POD);
        let uids: HashSet<_> = pods().map(|it| it.uid().to_owned()).collect();
        let namespaces: BTreeSet<_> = pods().map(|it| it.namespace().to_owned()).collect();
        let remote = self.remote;
        let reads = stream::iter(namespaces).map(|namespace| async move {
            let listing = Listing {
                namespace,
                ..Listing::default()
            };
            remote.list_metadata(&CLAIM, &listing).await
        });
        let is_of_pod = |claim: &Meta| {
            let mut owners = claim.owners().iter();
            owners.any(|it| uids.contains(&it.uid.to_string()))
        };
        for answer in reads.buffered(CONCURRENCY).collect::<Vec<_>>().await {
            let claims = self.or_unknown(answer).into_iter().filter(&is_of_pod);
            self.pending
                .extend(claims.map(|it| Need::One(CLAIM, it.key())));
        }
        self.complete().await
    }

    /// The possible dependents that were listed. A failure is noted, and gives none.
    fn or_unknown(&mut self, answer: Result<Vec<Meta>, Unread>) -> Vec<Meta> {
        answer.unwrap_or_else(|unread| {
            let why = format!("{}, so those that would go too are unknown", unread.cause());
            self.excerpt.gaps.add(unread.id, why);
            Vec::new()
        })
    }

    /// The objects of every kind that could depend on a target, by the uids of their owners.
    async fn index_by_owner(&mut self, targets: &[&Item]) -> HashMap<String, Vec<(Kind, Meta)>> {
        // What is in a deleted namespace is copied already.
        let others = targets.iter().filter(|it| it.kind != NAMESPACE);
        let mut namespaces: BTreeSet<_> = others.map(|it| it.namespace()).collect();
        if namespaces.contains("") {
            namespaces = BTreeSet::from([""]);
        }
        let has_global_owner = targets.iter().any(|it| !it.kind.is_namespaced());
        let mut lists = Vec::new();
        for kind in self.collectable_kinds() {
            if kind.is_namespaced() {
                lists.extend(
                    namespaces
                        .iter()
                        .map(|namespace| (kind.clone(), *namespace)),
                );
            } else if has_global_owner {
                lists.push((kind, ""));
            }
        }
        for api in self.remote.catalog.failed() {
            if let Some(why) = doubt_about(api, targets) {
                self.excerpt.gaps.add(Id::new("APIService", "", api), why);
            }
        }

        let remote = self.remote;
        let reads = stream::iter(lists).map(|(kind, namespace)| async move {
            let listing = Listing {
                namespace: namespace.into(),
                ..Listing::default()
            };
            (remote.list_metadata(&kind, &listing).await, kind)
        });
        let mut by_owner = HashMap::<_, Vec<_>>::new();
        for (answer, kind) in reads.buffered(CONCURRENCY).collect::<Vec<_>>().await {
            for meta in self.or_unknown(answer) {
                for owner in meta.owners() {
                    let dependents = by_owner.entry(owner.uid.to_string()).or_default();
                    dependents.push((kind.clone(), meta.clone()));
                }
            }
        }
        by_owner
    }

    /// Only for the claims that may be deleted, made, or kept by one pod: any other may have
    /// thousands of users that play no part.
    async fn add_users_of_claims(&mut self, steps: &[Step]) -> Result<()> {
        let deleting_sets: HashSet<_> = self
            .excerpt
            .of(&STATEFUL_SET)
            .chain(steps.iter().map(Step::subject))
            .filter(|set| {
                set.json["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete"
            })
            .map(Item::namespace)
            .collect();
        let is_at_stake = |claim: &&Item| {
            !objects::owners(&claim.json).is_empty()
                || claim.json["metadata"]["deletionTimestamp"].is_string()
                || deleting_sets.contains(claim.namespace())
                || items(&claim.json, "/spec/accessModes").contains(&"ReadWriteOncePod".into())
        };
        let named = steps
            .iter()
            .map(Step::subject)
            .filter(|it| it.kind == CLAIM);
        let mut by_namespace = BTreeMap::<_, Vec<_>>::new();
        for claim in self.excerpt.of(&CLAIM).filter(is_at_stake).chain(named) {
            by_namespace
                .entry(claim.namespace().to_owned())
                .or_default()
                .push(claim.name().to_owned());
        }
        let needs = by_namespace
            .into_iter()
            .map(|(namespace, claims)| Need::Users { namespace, claims });
        self.pending.extend(needs);
        self.complete().await
    }
}

/// What an API that is down means for the deletion of these objects.
fn doubt_about(api: &str, targets: &[&Item]) -> Option<&'static str> {
    if targets.iter().any(|it| it.kind == NAMESPACE) {
        return Some("this API is down, and a deleted namespace stays until it is back");
    }
    // Metrics are no objects.
    let may_have_dependents = !targets.is_empty() && !api.contains("metrics.k8s.io/");
    may_have_dependents.then_some("this API is down, so its objects that would go too are unknown")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_metrics_api_that_is_down_matters_only_to_a_namespace() {
        let [namespace, pod] = [NAMESPACE, POD].map(|kind| Item::new(&kind, json!({})));
        let metrics = "metrics.k8s.io/v1beta1";
        assert!(doubt_about(metrics, &[&pod, &namespace]).is_some());
        assert!(doubt_about(metrics, &[&pod]).is_none());
        assert!(doubt_about("example.com/v1", &[&pod]).is_some());
        assert!(doubt_about("example.com/v1", &[]).is_none());
    }
}
