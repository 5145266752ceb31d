//! The binder's metrics, under Go's names.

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
    storage::census,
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

pub fn count<'a>(
    controller: Builder<'a>,
    claims: &Informer<VolumeClaim>,
    volumes: &Informer<Volume>,
) -> Builder<'a> {
    controller
        .feeds(census::of(volumes, &BOUND_VOLUMES, |volume| {
            of_volume(volume, true)
        }))
        .feeds(census::of(volumes, &UNBOUND_VOLUMES, |volume| {
            of_volume(volume, false)
        }))
        .feeds(census::of(volumes, &VOLUMES, |volume| {
            Some([plugin_name(volume), volume.spec.volume_mode.clone()])
        }))
        .feeds(census::of(claims, &BOUND_CLAIMS, |claim| {
            of_claim(claim, true)
        }))
        .feeds(census::of(claims, &UNBOUND_CLAIMS, |claim| {
            of_claim(claim, false)
        }))
}

fn of_volume(volume: &Object<Volume>, bound: bool) -> Option<[Str; 1]> {
    ((volume.phase == volume::Phase::Bound) == bound).then(|| [volume.spec.class.clone()])
}

fn of_claim(claim: &Object<VolumeClaim>, bound: bool) -> Option<[Str; 3]> {
    ((claim.status.phase == volume_claim::Phase::Bound) == bound).then(|| {
        [
            claim.meta.namespace().clone(),
            wanted_class(claim),
            claim.spec.attributes_class.clone(),
        ]
    })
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
