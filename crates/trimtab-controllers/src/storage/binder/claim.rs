//! A claim's way from Pending to Bound, and perhaps to Lost.

use std::cmp::Reverse;

use trimtab_api::{DecodeError, Key};
use trimtab_runtime::{
    plan::{Plan, Update},
    record::Notice,
    view::Ref,
};

use super::{
    bind::{self, bind},
    fit, marks, metrics, provision,
};
use crate::{
    live,
    options::VolumeBinder,
    storage::{claim_of, has_stopped, names, volume_of},
    views::{
        pod::Pod,
        storage::{BindingMode, StorageClass},
        volume::{Plugin, Volume},
        volume_claim::{CLASS, Phase, SELECTED_NODE, Status, VolumeClaim, class_of},
    },
};

pub struct Snapshot {
    pub claim: Ref<VolumeClaim>,
    /// The volume that the claim names. If it names none, those that point at it and the free ones
    /// of its class.
    pub volumes: Vec<Ref<Volume>>,
    pub class: Option<Ref<StorageClass>>,
    /// The classes that are marked as the default.
    pub defaults: Vec<Ref<StorageClass>>,
    pub pods: Vec<Ref<Pod>>,
    /// The gate `VolumeAttributesClass`.
    pub has_attributes_classes: bool,
}

impl Snapshot {
    pub fn new(
        claim: Ref<VolumeClaim>,
        volumes: Vec<Ref<Volume>>,
        has_attributes_classes: bool,
    ) -> Self {
        Self {
            claim,
            volumes,
            class: None,
            defaults: Vec::new(),
            pods: Vec::new(),
            has_attributes_classes,
        }
    }
}

pub fn decide(
    snapshot: &Snapshot,
    options: &VolumeBinder,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let Snapshot {
        claim,
        volumes,
        class,
        has_attributes_classes,
        ..
    } = snapshot;
    if let Some(write) = marks::of_claim(claim)? {
        plan.write(write);
        return Ok(());
    }
    let named = volumes
        .iter()
        .find(|volume| *volume.meta.name() == claim.volume_name);
    if bind::is_complete(claim) {
        return keep_bound(snapshot, named, plan);
    }
    let delayed = class
        .as_ref()
        .is_some_and(|class| class.binding_mode == BindingMode::WaitForFirstConsumer);
    let volume = match volume_of(claim) {
        Some(key) => requested(snapshot, key, named, plan),
        None if !has_attributes_classes && !claim.spec.attributes_class.is_empty() => {
            plan.wait(
                "the feature gate VolumeAttributesClass, since it names such a class",
                [],
            );
            return Ok(());
        }
        None => fit::best(volumes, claim, delayed),
    };
    if let Some(volume) = volume {
        plan.write(bind(volume, claim, *has_attributes_classes)?);
        return Ok(());
    }
    if claim.volume_name.is_empty() {
        find_a_source(snapshot, delayed, options, plan)?;
    }
    let pending = Status {
        phase: Phase::Pending,
        ..Status::default()
    };
    if let Some(write) = bind::set_status(claim, pending, "the claim has no volume") {
        plan.status(write);
    }
    if !options.sync_period.is_zero() {
        plan.wake_in(options.sync_period);
    }
    Ok(())
}

/// The volume that the claim asks for by name, if it can have it.
fn requested<'a>(
    snapshot: &Snapshot,
    key: Key,
    volume: Option<&'a Ref<Volume>>,
    plan: &mut Plan,
) -> Option<&'a Ref<Volume>> {
    let claim = &snapshot.claim;
    let name = claim.volume_name.as_str();
    let obstacle = match volume.map(|volume| (volume, claim_of(volume))) {
        None => "to be created".into(),
        Some((volume, Some(_))) if volume.is_meant_for(&claim.meta) => return Some(volume),
        Some((_, Some(other))) => {
            let message = format!("volume {name:?} already bound to a different claim.");
            plan.notice(Notice::warning(claim, "FailedBinding", message));
            format!("to be freed of its claimRef to {other}")
        }
        Some((volume, None)) => {
            let Some(why) = fit::mismatch(volume, claim, snapshot.has_attributes_classes) else {
                return Some(volume);
            };
            let message = format!("Cannot bind to requested volume {name:?}: {why}");
            plan.notice(Notice::warning(claim, "VolumeMismatch", message));
            format!("to fit the claim: {why}")
        }
    };
    plan.wait(
        format!("the volume {name} {obstacle}"),
        [(Volume::KIND, key)],
    );
    None
}

/// No volume fits, so the claim needs a class, a pod to choose its node, or a provisioner.
fn find_a_source(
    snapshot: &Snapshot,
    delayed: bool,
    options: &VolumeBinder,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let claim = &snapshot.claim;
    let class = fit::wanted_class(&snapshot.claim);
    let is_made_for_it =
        |volume: &&Ref<Volume>| *volume.meta.name() == provision::volume_name(claim.meta.uid());
    let newest_default = snapshot
        .defaults
        .iter()
        .min_by_key(|class| (Reverse(class.meta.created()), class.meta.name()));
    if let Some(default) = newest_default
        && class_of(claim).is_none()
    {
        let name = default.meta.name();
        let write = Update::of(claim)
            .set(CLASS, Some(name.clone()))
            .because(format!("{name} is the default StorageClass"));
        plan.write(write.report(metrics::count_default_class));
    } else if delayed && claim.meta.annotations().get(SELECTED_NODE).is_none() {
        wait_for_a_consumer(snapshot, plan);
    } else if class.is_empty() {
        let message = "no persistent volumes available for this claim and no storage class is set";
        plan.notice(Notice::normal(claim, "FailedBinding", message));
        plan.wait(
            "a volume that fits, since the claim has no StorageClass to provision one",
            [],
        );
    } else if !options.dynamic_provisioning {
        plan.wait(
            "a volume that fits, since --enable-dynamic-provisioning is off",
            [],
        );
    } else if let Some(made) = snapshot.volumes.iter().find(is_made_for_it)
        && snapshot
            .class
            .as_ref()
            .is_some_and(|it| it.provisioner == Plugin::HostPath.as_str())
    {
        let reason = format!("the volume {} to fit it", made.meta.name());
        plan.wait(reason, [(Volume::KIND, made.meta.key())]);
    } else if let Some(class) = &snapshot.class {
        provision::provision(claim, class, options, plan)?;
    } else {
        let message = format!("storageclass.storage.k8s.io {:?} not found", class.as_str());
        plan.notice(Notice::warning(claim, "ProvisioningFailed", message));
        let reason = format!("a volume that fits, or the StorageClass {class} to be created");
        plan.wait(reason, [(StorageClass::KIND, Key::cluster(class))]);
    }
    Ok(())
}

fn wait_for_a_consumer(Snapshot { claim, pods, .. }: &Snapshot, plan: &mut Plan) {
    let pods: Vec<_> = pods
        .iter()
        .filter(|pod| pod.node.is_empty() && !has_stopped(pod))
        .collect();
    let (reason, awaited) = match pods.len() {
        0 => (
            "WaitForFirstConsumer",
            "first consumer to be created before binding".into(),
        ),
        1 => (
            "WaitForPodScheduled",
            format!("pod {} to be scheduled", names(pods.iter().copied(), ",")),
        ),
        _ => (
            "WaitForPodScheduled",
            format!("pods {} to be scheduled", names(pods.iter().copied(), ",")),
        ),
    };
    plan.notice(Notice::normal(
        claim,
        reason,
        format!("waiting for {awaited}"),
    ));
    plan.wait(
        format!("the {awaited}"),
        pods.iter().map(|pod| (Pod::KIND, pod.meta.key())),
    );
}

/// For a claim that has been bound before: repairs its binding, or marks it Lost.
fn keep_bound(
    snapshot: &Snapshot,
    volume: Option<&Ref<Volume>>,
    plan: &mut Plan,
) -> Result<(), DecodeError> {
    let claim = &snapshot.claim;
    let (reason, message) = match volume {
        Some(volume) if volume.spec.claim.is_none() || volume.is_bound_to(&claim.meta) => {
            plan.write(bind(volume, claim, snapshot.has_attributes_classes)?);
            return Ok(());
        }
        Some(_) => (
            "ClaimMisbound",
            "Two claims are bound to the same volume, this one is bound incorrectly",
        ),
        None if claim.volume_name.is_empty() => (
            "ClaimLost",
            "Bound claim has lost reference to PersistentVolume. Data on the volume is lost!",
        ),
        None => (
            "ClaimLost",
            "Bound claim has lost its PersistentVolume. Data on the volume is lost!",
        ),
    };
    let key = volume_of(claim);
    let awaited = format!(
        "its volume {:?} to exist and to point back at it",
        claim.volume_name.as_str()
    );
    plan.wait(awaited, key.clone().map(|key| (Volume::KIND, key)));
    if claim.status.phase != Phase::Lost
        && key.is_none_or(|key| live::has_caught_up(Volume::KIND, key, plan))
    {
        let lost = Status {
            phase: Phase::Lost,
            ..Status::default()
        };
        if let Some(write) = bind::set_status(claim, lost, message) {
            plan.write(write.on_success(Notice::warning(claim, reason, message)));
        }
    }
    Ok(())
}
