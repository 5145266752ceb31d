//! The binder's metrics, under upstream's names.

use std::sync::LazyLock;

use trimtab_api::Str;
use trimtab_runtime::{
    cache::Informer,
    controller::Builder,
    metrics::{Counters, Gauges},
    plan::Outcome,
    record::Notice,
    view::Object,
};

use super::fit::wanted_class;
use crate::{
    storage::gauges,
    views::{
        volume::{self, Volume},
        volume_claim::{self, VolumeClaim},
    },
};

const OF_VOLUMES: [&str; 1] = ["storage_class"];
const OF_CLAIMS: [&str; 3] = ["namespace", "storage_class", "volume_attributes_class"];

static BOUND_VOLUMES: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::new(
        "pv_collector_bound_pv_count",
        "Volumes that are bound",
        OF_VOLUMES,
    )
});
static UNBOUND_VOLUMES: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::new(
        "pv_collector_unbound_pv_count",
        "Volumes that are not bound",
        OF_VOLUMES,
    )
});
static VOLUMES: LazyLock<Gauges<2>> = LazyLock::new(|| {
    Gauges::new(
        "pv_collector_total_pv_count",
        "Volumes",
        ["plugin_name", "volume_mode"],
    )
});
static BOUND_CLAIMS: LazyLock<Gauges<3>> = LazyLock::new(|| {
    Gauges::new(
        "pv_collector_bound_pvc_count",
        "Claims that are bound",
        OF_CLAIMS,
    )
});
static UNBOUND_CLAIMS: LazyLock<Gauges<3>> = LazyLock::new(|| {
    Gauges::new(
        "pv_collector_unbound_pvc_count",
        "Claims that are not bound",
        OF_CLAIMS,
    )
});
static DEFAULTED: LazyLock<Counters<0>> = LazyLock::new(|| {
    Counters::new(
        "retroactive_storageclass_total",
        "Attempts to give a claim the default class",
        [],
    )
});
static NOT_DEFAULTED: LazyLock<Counters<0>> = LazyLock::new(|| {
    Counters::new(
        "retroactive_storageclass_errors_total",
        "Such attempts that failed",
        [],
    )
});

/// Has the controller keep the gauges up to date while it leads.
pub fn count<'a>(
    controller: Builder<'a>,
    claims: &Informer<VolumeClaim>,
    volumes: &Informer<Volume>,
) -> Builder<'a> {
    controller
        .feeds(gauges::count(volumes, &BOUND_VOLUMES, |volume| {
            (volume.phase == volume::Phase::Bound).then(|| volume_labels(volume))
        }))
        .feeds(gauges::count(volumes, &UNBOUND_VOLUMES, |volume| {
            (volume.phase != volume::Phase::Bound).then(|| volume_labels(volume))
        }))
        .feeds(gauges::count(volumes, &VOLUMES, |volume| {
            Some([plugin_name(volume), volume.spec.volume_mode.clone()])
        }))
        .feeds(gauges::count(claims, &BOUND_CLAIMS, |claim| {
            (claim.status.phase == volume_claim::Phase::Bound).then(|| claim_labels(claim))
        }))
        .feeds(gauges::count(claims, &UNBOUND_CLAIMS, |claim| {
            (claim.status.phase != volume_claim::Phase::Bound).then(|| claim_labels(claim))
        }))
}

fn volume_labels(volume: &Object<Volume>) -> [Str; 1] {
    [volume.spec.class.clone()]
}

fn claim_labels(claim: &Object<VolumeClaim>) -> [Str; 3] {
    [
        claim.meta.namespace().clone(),
        wanted_class(claim),
        claim.spec.attributes_class.clone(),
    ]
}

fn plugin_name(volume: &Object<Volume>) -> Str {
    match (&volume.csi, volume.plugin.as_str()) {
        (Some(csi), plugin) => format!("{plugin}:{}", csi.driver).into(),
        (None, "") => "N/A".into(),
        (None, plugin) => plugin.into(),
    }
}

pub fn count_default_class(outcome: &Outcome) -> Option<Notice> {
    DEFAULTED.add([], 1);
    NOT_DEFAULTED.add([], outcome.result.is_err().into());
    None
}
