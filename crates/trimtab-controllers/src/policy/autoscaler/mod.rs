//! HorizontalPodAutoscalers. Once a period each reads its target's scale and its metrics, and sets
//! the scale.
//!
//! After a restart the current size counts as the latest recommendation, so nothing shrinks for a
//! whole window.
//!
//! [`decision`] has the steps. It reads each metric ([`measure`], [`metrics_api`]), works out a
//! size from it ([`calculator`], [`per_pod`]), and applies the [`limits`] to the highest.

mod calculator;
mod decision;
mod limits;
mod measure;
mod metrics;
mod metrics_api;
mod per_pod;
mod selectors;
mod settings;
#[cfg(test)]
mod tests;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use trimtab_api::{Key, Selector, Str, collections::HashMap};
use trimtab_runtime::{
    Result,
    cache::{Informer, LabelIndex},
    discovery::{Catalog, Discovery, Resource},
    plan::{Outcome, Plan, Planner, Scale},
    predicate,
    queue::Backoff,
    view::{Object, Ref},
};

use self::{
    decision::{Decision, Memory, Selected},
    metrics::{ErrorKind, Report},
    selectors::Selectors,
    settings::Settings,
};
use crate::{
    policy::group_of,
    setup::{Names, Setup},
    views::{
        autoscaler::{Autoscaler, Reference},
        pod::{Pod, is_active},
    },
};

const NAMES: Names = Names {
    queue: "horizontalpodautoscaler",
    account: "horizontal-pod-autoscaler",
    component: "horizontal-pod-autoscaler",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let autoscalers = setup.informer();
    let pods = setup.informer::<Pod>();
    let options = setup.options.autoscaler.clone();
    let discovery = setup.manager.cluster().discovery().clone();
    let respecified = predicate::on_update(|old: &Object<Autoscaler>, new| {
        old.spec != new.spec || old.meta.generation() != new.meta.generation()
    });
    let settings = Settings::new(options.clone(), setup.features);
    setup
        .controller(NAMES)?
        .for_(autoscalers.when(respecified))
        .reads(&pods)
        .workers(options.workers)
        // A metrics API that fails is asked no more often than one that works.
        .rate_limiter(Backoff::new(options.sync_period, options.sync_period))
        .plan(Autoscaling {
            autoscalers,
            pods: pods.by_labels(),
            discovery,
            selectors: Mutex::default(),
            reports: Mutex::default(),
            settings,
        });
    Ok(())
}

/// The kind that a reference names, in whatever version. As in upstream, its name may be in lower
/// case.
fn resolve<'a>(catalog: Option<&'a Catalog>, reference: &Reference) -> Option<&'a Resource> {
    let catalog = catalog?;
    let group = group_of(&reference.api_version);
    catalog.by_kind(group, &reference.kind).or_else(|| {
        let mut in_group = catalog
            .preferred()
            .filter(|resource| resource.kind.group() == group);
        in_group
            .find(|resource| resource.kind.name().to_ascii_lowercase() == reference.kind.as_str())
    })
}

struct Autoscaling {
    autoscalers: Informer<Autoscaler>,
    pods: LabelIndex<Pod>,
    discovery: Discovery,
    selectors: Mutex<Selectors>,
    /// Of the reconciles that are under way.
    reports: Mutex<HashMap<Key, Report>>,
    settings: Settings,
}

impl Autoscaling {
    /// This is not part of `observe`, since only the live scale tells the selector.
    fn select(&self, key: &Key, selector: &Selector) -> Selected {
        let mut pods = self.pods.select(&key.namespace, selector);
        pods.sort_by(|a, b| a.meta.name().cmp(b.meta.name()));
        let active: Vec<_> = pods.iter().filter(|pod| is_active(pod)).cloned().collect();
        let mut selectors = self.selectors.lock();
        selectors.set(key, selector);
        // No event tells of an autoscaler that was deleted while another process led.
        let named = |name: &Str| Key::new(&key.namespace, name);
        let (autoscalers, gone): (BTreeSet<_>, _) = selectors
            .selecting(&active)
            .into_iter()
            .partition(|name| self.autoscalers.meta(&named(name)).is_some());
        for name in &gone {
            selectors.remove(&named(name));
        }
        Selected { autoscalers, pods }
    }
}

impl Planner for Autoscaling {
    type Key = Key;
    type Snapshot = (Ref<Autoscaler>, Option<Arc<Catalog>>);
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let Some(autoscaler) = self.autoscalers.get(key) else {
            self.selectors.lock().remove(key);
            return None;
        };
        Some((autoscaler, self.discovery.latest()))
    }

    fn plan(&self, (autoscaler, catalog): &Self::Snapshot, memory: &mut Memory, plan: &mut Plan) {
        plan.wake_in(self.settings.options.sync_period);
        let key = autoscaler.meta.key();
        let target = &autoscaler.spec.target;
        let catalog = catalog.as_deref();
        let mut reports = self.reports.lock();
        let report = reports.entry(key.clone()).or_default();
        let decision = Decision::new(autoscaler, &self.settings, memory, report, plan);
        if decision.plan.is_follow_up() {
            decision.report_rescale();
            return;
        }
        let target_key = Key::new(&key.namespace, &target.name);
        let kind =
            resolve(catalog, target).map_or(target.kind.as_str(), |resource| resource.kind.name());
        if let Some(scale) = Scale::read(
            decision.plan,
            catalog,
            &target.api_version,
            kind,
            &target_key,
        ) {
            decision.make(scale, catalog, &|selector| self.select(&key, selector));
        }
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, took: Duration) {
        let Some(mut report) = self.reports.lock().remove(key) else {
            return;
        };
        if failed {
            report.fail(ErrorKind::Internal);
        }
        report.publish(took);
    }
}
