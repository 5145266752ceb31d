//! Claims, volumes and their attachments, and ResourceClaims.

use serde_json::Value;
use trimtab_api::quantity::Quantity;

use super::{
    BRIEF, Gap, Judge, Judged, LONG, USUAL, assessment::Assessment, between,
    control_plane::awaits_controller, missing,
};
use crate::{
    diagnosis::{
        code::Code,
        facts::Part,
        finding::{Cause, Verdict},
        kinds,
        object::{OLD_STORAGE_CLASS, Object, PROVISIONER, SELECTED_NODE, time_of},
    },
    json::{items, text},
    text::excerpt,
};

const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

fn size(object: &Object, pointer: &str) -> Option<Quantity> {
    object.text(pointer).parse().ok()
}

fn class_of(object: &Object) -> &str {
    let old = object.annotation(OLD_STORAGE_CLASS);
    old.unwrap_or(object.text("/spec/storageClassName"))
}

/// Whether only one node at a time may have the claim's volume.
pub fn is_exclusive(claim: &Object) -> bool {
    let is_shared = |mode: &Value| mode.as_str().is_some_and(|it| it.ends_with("Many"));
    !claim.items("/spec/accessModes").iter().any(is_shared)
}

pub fn claim(judge: &Judge<'_>, claim: &Object) -> Judged {
    let volume = claim.text("/spec/volumeName");
    match claim.text("/status/phase") {
        "Bound" => Ok(Assessment::new("it is bound", resizing(judge, claim))),
        "Lost" => {
            let cause = named_volume(judge, claim, volume).unwrap_or_else(|_| {
                claim
                    .cause(Code::VolumeMissing, "has lost its volume")
                    .next("restore the volume")
            });
            Ok(Assessment::new(
                "it has lost its volume",
                [cause.verdict(Verdict::Stuck)],
            ))
        }
        _ if !volume.is_empty() => Ok(named_volume(judge, claim, volume)?.into()),
        _ => unbound(judge, claim),
    }
}

fn named_volume(judge: &Judge<'_>, claim: &Object, name: &str) -> Result<Cause, Gap> {
    let Some(volume) = judge.get(kinds::VOLUME, "", name)? else {
        let cause = missing(Code::VolumeMissing, kinds::VOLUME, "", name);
        let cause = cause.next("create it, or make the claim anew without volumeName");
        return Ok(judge.fault(cause, claim.touched()));
    };
    let holder = volume.field("/spec/claimRef");
    let uid = text(holder, "/uid");
    let is_free = holder.is_null();
    let is_ours = text(holder, "/namespace") == claim.namespace()
        && text(holder, "/name") == claim.name()
        && (uid.is_empty() || uid == claim.meta.uid().to_string());
    if !is_free && !is_ours {
        let what = format!(
            "is held for another claim, {}/{}",
            text(holder, "/namespace"),
            text(holder, "/name")
        );
        let cause = volume
            .cause(Code::VolumeTaken, excerpt(&what))
            .kubectl("describe");
        let cause = cause.next("use another volume; if that claim is gone, remove the claimRef");
        return Ok(judge.fault(cause, claim.edited()));
    }
    Ok(match judge.warning(claim, &["VolumeMismatch"]) {
        Some(mismatch) => {
            let cause = claim.cause(Code::NoVolume, "does not fit the volume that it names");
            let cause = cause.detail(mismatch.message).since(mismatch.first);
            cause.next("make the claim anew, to fit the volume")
        }
        None => awaits_controller(
            judge,
            claim,
            "bind it",
            claim.touched().max(volume.touched()),
        ),
    })
}

fn unbound(judge: &Judge<'_>, claim: &Object) -> Judged {
    let name = class_of(claim);
    if name.is_empty() {
        return Ok(no_volume(judge, claim).into());
    }
    let failure = judge.warning(claim, &["ProvisioningFailed"]);
    let class = judge.get(kinds::STORAGE_CLASS, "", name);
    // A role that may not read classes still has the binder's events.
    let is_missing = match &class {
        Ok(class) => class.is_none(),
        Err(_) => failure.is_some_and(|it| {
            between(it.message, "storageclass.storage.k8s.io \"", '"') == Some(name)
        }),
    };
    if is_missing {
        if has_candidate(judge, claim) {
            return Ok(awaits_controller(judge, claim, "bind it", claim.touched()).into());
        }
        let cause = missing(Code::StorageClassMissing, kinds::STORAGE_CLASS, "", name)
            .next("create it, or make the claim anew with a class that exists")
            .command("kubectl get storageclasses".into());
        return Ok(judge.fault(cause, claim.meta.created()).into());
    }
    let asked = claim.annotation(PROVISIONER);
    let is_late_binding = match class {
        Ok(class) => {
            class.is_some_and(|it| it.text("/volumeBindingMode") == "WaitForFirstConsumer")
        }
        Err(_) if asked.is_some() => false,
        Err(_) if judge.event(claim, "WaitForFirstConsumer").is_some() => true,
        Err(gap) => return Err(gap),
    };
    let class = class.unwrap_or_default();
    if is_late_binding && claim.annotation(SELECTED_NODE).is_none() {
        let is_static = class.is_some_and(|it| it.text("/provisioner") == NO_PROVISIONER);
        if is_static && !judge.users(claim)?.is_empty() {
            // `has_candidate` takes volumes that it cannot read for none.
            judge.table(kinds::VOLUME, "", Part::All)?;
            if !has_candidate(judge, claim) {
                return Ok(no_volume(judge, claim).into());
            }
        }
        return Ok(Assessment::fine(
            "it gets its volume once a pod that uses it is scheduled",
        ));
    }
    let provisioner = class.map(|class| class.text("/provisioner"));
    let provisioner = provisioner.or(asked).unwrap_or_default();
    if provisioner == NO_PROVISIONER {
        return Ok(no_volume(judge, claim).into());
    }
    let cause = match failure.filter(|it| it.goes_on(judge.now, USUAL)) {
        Some(failure) => {
            let cause = claim.cause(Code::ProvisioningFailed, "cannot be provisioned");
            let cause = cause
                .detail(failure.message)
                .next("correct what the message names");
            judge.wait(cause, failure.first, BRIEF)
        }
        None => {
            let what = format!("waits for the provisioner of the class {name}");
            let cause = claim.cause(Code::AwaitsProvisioner, what);
            let cause = cause.next(format!("check that its driver runs: {provisioner}"));
            // A driver that has begun says so, and may take long to restore a snapshot.
            let has_begun = judge.event(claim, "Provisioning").is_some();
            judge.wait(cause, claim.touched(), if has_begun { LONG } else { USUAL })
        }
    };
    Ok(cause.kubectl("describe").into())
}

/// Whether a free volume has the claim's class, size and modes.
fn has_candidate(judge: &Judge<'_>, claim: &Object) -> bool {
    let volumes = judge.list(kinds::VOLUME, "").unwrap_or_default();
    let wanted = size(claim, "/spec/resources/requests/storage");
    volumes.iter().any(|volume| {
        let modes = volume.items("/spec/accessModes");
        ["", claim.name()].contains(&volume.text("/spec/claimRef/name"))
            && class_of(volume) == class_of(claim)
            && size(volume, "/spec/capacity/storage") >= wanted
            && claim
                .items("/spec/accessModes")
                .iter()
                .all(|it| modes.contains(it))
    })
}

fn no_volume(judge: &Judge<'_>, claim: &Object) -> Cause {
    let what = "fits no free volume, and has no class that would provision one";
    let cause = claim
        .cause(Code::NoVolume, what)
        .next("create a volume for it, or set a default StorageClass")
        .command("kubectl get persistentvolumes,storageclasses".into());
    if has_candidate(judge, claim) {
        // The binder looks every 15 s, and has finer rules.
        judge.wait(cause, claim.touched(), BRIEF)
    } else {
        judge.fault(cause, claim.meta.created())
    }
}

fn resizing(judge: &Judge<'_>, claim: &Object) -> Option<Cause> {
    let wanted = size(claim, "/spec/resources/requests/storage")?;
    let actual = size(claim, "/status/capacity/storage")?;
    if wanted <= actual {
        return None;
    }
    let cause = claim.cause(
        Code::Resizing,
        format!("has {actual}, and waits to grow to {wanted}"),
    );
    let cause = cause.kubectl("describe");
    let since = claim.edited();
    let error = claim
        .met("ControllerResizeError")
        .or(claim.met("NodeResizeError"));
    let warning = judge.warning(claim, &["VolumeResizeFailed"]);
    let warning = warning.filter(|it| it.goes_on(judge.now, USUAL));
    let failure = error
        .map(|it| it.message.as_str())
        .or(warning.map(|it| it.message));
    Some(if let Some(message) = failure {
        let cause = cause.detail(message).next("correct what the message names");
        judge.wait(cause, since, BRIEF)
    } else if claim.met("FileSystemResizePending").is_some() {
        judge.wait(
            cause.next("start, or restart, a pod that uses it"),
            since,
            LONG,
        )
    } else {
        judge.wait(
            cause.next("check that its driver's resizer runs"),
            since,
            LONG,
        )
    })
}

pub fn volume(judge: &Judge<'_>, volume: &Object) -> Judged {
    let since = volume.time("/status/lastPhaseTransitionTime");
    let since = since.unwrap_or(volume.touched());
    let is_retained = volume.text("/spec/persistentVolumeReclaimPolicy") == "Retain";
    Ok(match volume.text("/status/phase") {
        "Available" => Assessment::fine("it is available"),
        "Bound" => Assessment::fine("it is bound"),
        "Released" if is_retained => Assessment::fine("it is released, and its data is retained"),
        "Released" => {
            let failure = judge.warning(volume, &["VolumeFailedDelete"]);
            let cause = volume
                .cause(
                    Code::AwaitsProvisioner,
                    "is released, and waits to be reclaimed",
                )
                .detail(failure.map_or("", |it| it.message))
                .next("check that its driver runs, and read its log");
            judge.wait(cause.kubectl("describe"), since, LONG).into()
        }
        "Failed" => volume
            .cause(Code::ReclaimFailed, "is released, and cannot be reclaimed")
            .detail(volume.text("/status/message"))
            .since(since)
            .next("save or remove its data by hand, and then delete the volume")
            .kubectl("describe")
            .into(),
        _ => awaits_controller(judge, volume, "make it available", since).into(),
    })
}

/// The driver's last error in attaching or detaching.
pub fn attachment_error(judge: &Judge<'_>, attachment: &Object) -> Option<Cause> {
    let (field, verb) = if attachment.meta.is_deleting() {
        ("/status/detachError", "detach")
    } else {
        ("/status/attachError", "attach")
    };
    let error = Some(attachment.field(field)).filter(|it| it.is_object())?;
    let volume = attachment.text("/spec/source/persistentVolumeName");
    let node = attachment.text("/spec/nodeName");
    let cause = attachment
        .cause(
            Code::AttachFailed,
            format!("fails to {verb} the volume {volume} on {node}"),
        )
        .detail(text(error, "/message"))
        .next(format!(
            "read the log of the driver {}",
            attachment.text("/spec/attacher")
        ));
    // The error's own time is that of the last try.
    let began = attachment
        .deletion_began()
        .unwrap_or(attachment.meta.created());
    let began = time_of(&error["time"]).map_or(began, |time| time.min(began));
    Some(judge.wait(cause, began, BRIEF))
}

pub fn attachment(judge: &Judge<'_>, attachment: &Object) -> Assessment {
    if attachment.field("/status/attached") == true {
        return Assessment::fine("it is attached");
    }
    let wait = || {
        let driver = attachment.text("/spec/attacher");
        let what = format!("waits for the driver {} to attach it", excerpt(driver));
        let cause = attachment.cause(Code::AwaitsAttacher, what);
        let cause = cause.next("check that the driver's attacher runs");
        judge.wait(cause, attachment.meta.created(), USUAL)
    };
    attachment_error(judge, attachment)
        .unwrap_or_else(wait)
        .into()
}

pub fn resource_claim(judge: &Judge<'_>, claim: &Object) -> Judged {
    if claim.field("/status/allocation").is_object() {
        return Ok(Assessment::fine("it is allocated"));
    }
    let mut causes = Vec::new();
    for request in claim.items("/spec/devices/requests") {
        // The scheduler needs the class of every alternative. Older versions have no `exactly`.
        let forms = [request, &request["exactly"]].into_iter();
        for form in forms.chain(items(request, "/firstAvailable")) {
            let name = text(form, "/deviceClassName");
            if !name.is_empty() && judge.get(kinds::DEVICE_CLASS, "", name)?.is_none() {
                let cause = missing(Code::DeviceClassMissing, kinds::DEVICE_CLASS, "", name);
                let cause = cause.next("install the driver that has this class");
                causes.push(judge.fault(cause, claim.meta.created()));
            }
        }
    }
    Ok(Assessment::new(
        "it is allocated once a pod that uses it is scheduled",
        causes,
    ))
}
