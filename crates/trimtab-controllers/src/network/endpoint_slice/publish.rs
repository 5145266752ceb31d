//! The two ways to plan a Service's slices: all of them, or only what has changed.

use trimtab_api::{Time, collections::HashMap};
use trimtab_runtime::{plan::Plan, view::Ref};

use super::{
    Snapshot,
    edits::Edits,
    hints::{self, Hinted},
    ledger::Ledger,
    members,
    metrics::{self, Counted},
};
use crate::{
    network::{backends, packing, slices::Slices, with_trigger_time},
    views::{
        pod::Pod,
        service::{Distribution, Service},
    },
};

pub struct Publisher {
    pub limit: usize,
    /// The gate `PreferSameTrafficDistribution`.
    pub prefer_same: bool,
}

/// What events and metrics last said of a Service.
#[derive(Debug, Default, PartialEq)]
pub struct Reported {
    hinted: Hinted,
    counted: Option<Counted>,
}

impl Publisher {
    pub fn plan_all(&self, snapshot: &Snapshot, reported: &mut Reported, plan: &mut Plan) {
        let service = &snapshot.service;
        let slices = match Slices::read(Service::KIND, &service.meta, &snapshot.slices) {
            Ok(slices) => slices,
            Err(error) => {
                plan.fail(format!("cannot read its EndpointSlices: {error}"));
                return;
            }
        };
        members::explain(snapshot, plan);
        members::warn_of_skipped(service, &snapshot.nodes, snapshot.pods.iter(), plan);
        let existing = slices.contents();
        let mut desired = packing::pack(&existing, members::wanted(snapshot), self.limit);
        hints::assign(
            service,
            snapshot.shares.as_deref(),
            hints::distribution(service, self.prefer_same),
            &mut desired,
            &mut reported.hinted,
            plan,
        );
        metrics::synced(&existing, &desired);
        let distribution = match snapshot.shares {
            Some(_) => Distribution::Unset,
            None => hints::distribution(service, self.prefer_same),
        };
        let contents = desired.iter().map(|slice| &slice.content);
        let sizes = contents.map(|it| ((it.address_type, &it.ports), it.endpoints.len()));
        reported.counted = Some(Counted::new(sizes, self.limit, distribution));

        let labels = super::slice_labels(service);
        if slices.are(&desired, &labels) {
            return;
        }
        let trigger = trigger_time(snapshot, &slices);
        let annotate = |annotations: &_| with_trigger_time(annotations, trigger);
        let failure = super::failure(service, "");
        plan.write(slices.writes(&desired, &labels, annotate, Some(&failure)));
    }

    /// Plans for the pending pods alone. Returns `false`, with the plan untouched, if that will not
    /// do.
    pub fn plan_changes(
        &self,
        ledger: &mut Ledger,
        reported: &mut Reported,
        plan: &mut Plan,
    ) -> bool {
        // The end of proportional hints is announced by the full plan.
        let families = backends::families(&ledger.service);
        if families.iter().any(|it| reported.hinted.contains(it)) {
            return false;
        }
        let distribution = hints::distribution(&ledger.service, self.prefer_same);
        let Some(differences) = ledger.differences(distribution) else {
            return false;
        };
        let Some(edits) = Edits::new(ledger, &differences, self.limit) else {
            return false;
        };
        ledger.explain(plan);
        reported.counted = Some(Counted::new(edits.sizes(), self.limit, distribution));
        if let Err(error) = edits.write(plan) {
            plan.fail(format!("cannot read its EndpointSlices: {error}"));
        }
        true
    }
}

/// The time of the earliest change that the slices do not show yet. A pod's deletion does not
/// count, since no time is recorded for it.
fn trigger_time(snapshot: &Snapshot, slices: &Slices<'_>) -> Option<Time> {
    let Snapshot { service, pods, .. } = snapshot;
    let listed = slices
        .endpoints()
        .filter_map(|it| Some((&it.target.as_ref()?.uid, it.conditions.serving?)));
    let listed: HashMap<_, _> = listed.collect();
    let is_listable = |pod: &&Ref<Pod>| !pod.has_ended() && backends::has_address(pod);
    let changed = pods
        .iter()
        .filter(is_listable)
        .filter(|pod| listed.get(pod.meta.uid()) != Some(&pod.is_ready()));
    let created = slices.contents().is_empty().then(|| service.meta.created());
    changed
        .filter_map(|pod| pod.ready_changed)
        .chain(created)
        .min()
}
