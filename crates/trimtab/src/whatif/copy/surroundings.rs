//! What is about the copied pods without owning them: budgets, quotas, Services and volumes.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use trimtab_api::Map;
use trimtab_runtime::internal::Listing;

use super::{Copier, needs::Need};
use crate::json::text;
use crate::whatif::{
    change::Step,
    kinds::{BUDGET, CLAIM, LIMIT_RANGE, POD, QUOTA, SERVICE, VOLUME},
    objects::{self, Item},
    remote::CONCURRENCY,
};

/// The sets of labels that pods have, by namespace.
struct PodLabels(std::collections::BTreeMap<String, HashSet<Map>>);

impl PodLabels {
    fn of<'a>(pods: impl IntoIterator<Item = (&'a str, &'a Value)>) -> Self {
        let mut all = std::collections::BTreeMap::<_, HashSet<_>>::new();
        for (namespace, pod) in pods {
            all.entry(namespace.to_owned())
                .or_default()
                .insert(objects::labels(pod));
        }
        Self(all)
    }

    fn namespaces(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    fn are_selected_by(&self, item: &Item) -> bool {
        let mut labels = self.0.get(item.namespace()).into_iter().flatten();
        objects::selector(&item.json).is_some_and(|selector| labels.any(|it| selector.matches(it)))
    }
}

fn its_pods(item: &Item) -> Option<Listing> {
    Some(Listing {
        namespace: item.namespace().into(),
        labels: objects::selector(&item.json)?.to_query().ok()?,
        ..Listing::default()
    })
}

impl Copier<'_> {
    /// A budget counts all its pods, and the replicas of their workloads.
    pub(super) async fn add_budgets(&mut self, steps: &[Step]) -> Result<()> {
        let evicted = steps.iter().flat_map(|step| match step {
            Step::Drain { pods, .. } => pods.as_slice(),
            _ => &[],
        });
        let labels = PodLabels::of(evicted.map(|pod| (pod.namespace(), &pod.json)));
        let mut budgets = self.survey(&BUDGET, labels.namespaces()).await?;
        budgets.retain(|budget| labels.are_selected_by(budget));
        let listings = budgets.iter().filter_map(its_pods);
        self.pending
            .extend(listings.map(|listing| Need::Many(POD, listing)));
        self.add(budgets);
        self.complete().await
    }

    /// A volume names its claim a moment before the claim names the volume.
    pub(super) async fn add_reserved_volumes(&mut self) -> Result<()> {
        let claims = self.excerpt.of(&CLAIM);
        let unbound = claims.filter(|it| it.json["spec"]["volumeName"].is_null());
        let unbound: HashSet<_> = unbound.map(|it| it.uid().to_owned()).collect();
        if unbound.is_empty() {
            return Ok(());
        }
        let mut volumes = self
            .survey(&VOLUME, BTreeSet::from([String::new()]))
            .await?;
        volumes.retain(|it| unbound.contains(text(&it.json, "/spec/claimRef/uid")));
        self.add(volumes);
        self.complete().await
    }

    /// A quota's status has what the objects outside the copy use.
    pub(super) async fn add_limits(&mut self, steps: &[Step]) -> Result<()> {
        let all = self.excerpt.items().chain(steps.iter().map(Step::subject));
        let namespaces: BTreeSet<_> = all
            .map(Item::namespace)
            .filter(|it| !it.is_empty())
            .collect();
        let needs = namespaces
            .into_iter()
            .flat_map(|it| [Need::all(QUOTA, it), Need::all(LIMIT_RANGE, it)]);
        let needs: Vec<_> = needs.collect();
        self.pending.extend(needs);
        self.complete().await
    }

    /// The change leaves a Service's other pods alone, so it is enough to count them.
    pub(super) async fn add_services(&mut self, steps: &[Step]) -> Result<()> {
        let labels = PodLabels::of(self.pods_and_templates(steps));
        let mut services = self.survey(&SERVICE, labels.namespaces()).await?;
        services.retain(|service| labels.are_selected_by(service));
        self.add(services);
        self.complete().await?;

        let changed = steps
            .iter()
            .map(Step::subject)
            .filter(|it| it.kind == SERVICE);
        let services = self.excerpt.of(&SERVICE).chain(changed);
        let mut listings: BTreeSet<_> = services.filter_map(its_pods).collect();
        listings.retain(|it| {
            !self.whole.contains(&it.namespace)
                && !self.asked.contains(&Need::Many(POD, it.clone()))
        });
        let remote = self.remote;
        let reads = stream::iter(&listings).map(|listing| remote.list_pods(listing));
        let lists: Vec<_> = reads.buffered(CONCURRENCY).try_collect().await?;
        let mut seen = HashSet::new();
        for pod in lists.into_iter().flatten() {
            if !self.excerpt.has(&POD, &pod.meta.key()) && seen.insert(pod.meta.key()) {
                self.excerpt.other_pods.push(pod);
            }
        }
        Ok(())
    }
}
