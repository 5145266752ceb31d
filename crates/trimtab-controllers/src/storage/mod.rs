//! The controllers of volumes, their claims, and claims for devices.

pub mod attach;
mod attachable;
pub mod binder;
mod edit;
pub mod ephemeral;
pub mod expander;
mod flex_volume;
mod gauges;
mod migration;
pub mod protection;
pub mod resource_claim;
pub mod selinux;
mod volume_id;

use std::time::Duration;

use trimtab_api::{Key, Meta};
use trimtab_runtime::{
    cache::{Index, Informer},
    internal::WRITE_TIMEOUT,
    view::{Object, Ref},
};

use crate::{
    setup::Start,
    views::{
        pod::Pod,
        volume::{ClaimRef, Volume},
        volume_claim::VolumeClaim,
    },
};

pub(crate) const CONTROLLERS: &[(&str, Start)] = &[
    ("persistentvolume-binder-controller", binder::start),
    ("persistentvolume-attach-detach-controller", attach::start),
    ("persistentvolume-expander-controller", expander::start),
    ("ephemeral-volume-controller", ephemeral::start),
    (
        "persistentvolumeclaim-protection-controller",
        protection::claim::start,
    ),
    (
        "persistentvolume-protection-controller",
        protection::volume::start,
    ),
    (
        "volumeattributesclass-protection-controller",
        protection::attributes_class::start,
    ),
    ("resourceclaim-controller", resource_claim::start),
    ("selinux-warning-controller", selinux::start),
];

/// By then the server has given up on a request.
const REQUEST_TIMEOUT: Duration = WRITE_TIMEOUT.saturating_add(Duration::from_secs(1));

/// The PersistentVolumeClaims that a pod mounts, ephemeral ones included.
fn claims_of(pod: &Object<Pod>) -> Vec<Key> {
    pod.volumes()
        .iter()
        .filter_map(|volume| volume.claim(&pod.meta))
        .collect()
}

/// Whether the pod mounts this claim.
fn mounts(pod: &Object<Pod>, claim: &Meta) -> bool {
    pod.volumes().iter().any(|it| it.uses(claim, &pod.meta))
}

/// Whether no container of the pod runs or ever will.
fn has_stopped(pod: &Object<Pod>) -> bool {
    pod.has_ended()
        || (pod.meta.is_deleting() && !pod.claims.as_ref().is_some_and(|claims| claims.running))
}

/// The volume that a claim names.
fn volume_of(claim: &Object<VolumeClaim>) -> Option<Key> {
    (!claim.volume_name.is_empty()).then(|| Key::cluster(&claim.volume_name))
}

/// The claim that a volume is bound to or reserved for.
fn claim_of(volume: &Object<Volume>) -> Option<Key> {
    volume.spec.claim.as_ref().map(ClaimRef::key)
}

fn pods_by_claim(pods: &Informer<Pod>) -> Index<Pod, Key> {
    pods.index(claims_of)
}

fn keys<V>(objects: Vec<Ref<V>>) -> Vec<Key> {
    objects.iter().map(|object| object.meta.key()).collect()
}

/// The objects' names in order, for a message.
fn names<'a, V: 'a>(objects: impl IntoIterator<Item = &'a Ref<V>>, separator: &str) -> String {
    let mut names: Vec<_> = objects
        .into_iter()
        .map(|it| it.meta.name().as_str())
        .collect();
    names.sort_unstable();
    names.join(separator)
}
