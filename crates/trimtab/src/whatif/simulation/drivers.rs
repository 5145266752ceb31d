//! Stands in for those outside the manager: storage drivers, and operators with finalizers.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_controllers::views::{
    volume::{IN_TREE_PREFIX, PROVISIONED_BY},
    volume_claim::{BETA_CLASS, MIGRATED_TO, PROVISIONER},
};
use trimtab_world::{Object, Server};

use super::{
    loading::{path, path_of},
    records::Shared,
};
use crate::{
    json::{items, text},
    whatif::{
        copy::Excerpt,
        kinds::{self, CLAIM, CLASS, ENDPOINTS, SERVICE, VOLUME},
        objects::Id,
    },
};

/// The finalizers that the simulated controllers remove.
const SIMULATED: [&str; 5] = [
    "batch.kubernetes.io/job-tracking",
    "foregroundDeletion",
    "kubernetes.io/pv-protection",
    "kubernetes.io/pvc-protection",
    "orphan",
];
/// How those begin whose owners only clean up after the object, and then let it go.
const ROUTINE: [&str; 5] = [
    "external-attacher/",
    "external-provisioner.volume.kubernetes.io/",
    "kubernetes.io/pv-controller",
    "resource.kubernetes.io/",
    "service.kubernetes.io/load-balancer-cleanup",
];

pub struct Drivers {
    /// The claims that are with their provisioner: it has made their volume, or is failing to.
    served: HashSet<String>,
    has_change_begun: bool,
}

impl Drivers {
    pub fn new(excerpt: &Excerpt) -> Self {
        let waiting = excerpt
            .items()
            .filter(|it| it.kind == CLAIM && !provisioner(&it.json).is_empty());
        Self {
            served: waiting.map(|it| it.uid().to_owned()).collect(),
            has_change_begun: false,
        }
    }

    pub fn begin_change(&mut self) {
        self.has_change_begun = true;
    }

    pub fn act(&mut self, server: &Server, records: &Shared) -> Result<()> {
        for claim in server.objects(&CLAIM.to_string()) {
            let is_waiting = claim["spec"]["volumeName"].is_null() && !claim.is_deleting();
            if is_waiting
                && is_external(provisioner(&claim))
                && self.served.insert(claim.uid().into())
            {
                provision(server, &claim)?;
            }
        }
        for volume in server.objects(&VOLUME.to_string()) {
            if is_due_for_deletion(&volume) && !volume.is_deleting() {
                server.delete(&path_of(&VOLUME, &volume), &json!({}))?;
            }
        }
        if self.has_change_begun {
            finish_deletions(server, records)?;
        }
        Ok(())
    }
}

fn provisioner(claim: &Value) -> &str {
    text(&claim["metadata"]["annotations"][PROVISIONER], "")
}

fn is_external(provisioner: &str) -> bool {
    !provisioner.is_empty() && !provisioner.starts_with(IN_TREE_PREFIX)
}

pub fn class_name(claim: &Value) -> &str {
    let old_style = claim["metadata"]["annotations"][BETA_CLASS].as_str();
    old_style.unwrap_or(text(claim, "/spec/storageClassName"))
}

fn provision(server: &Server, claim: &Object) -> Result<()> {
    let class = path(CLASS.api_version(), CLASS.plural(), "", class_name(claim));
    let Ok(class) = server.get(&class) else {
        return Ok(());
    };
    let spec = &claim["spec"];
    let driver = provisioner(claim);
    let volume = json!({
        "metadata": {
            "name": format!("pvc-{}", claim.uid()),
            "annotations": {PROVISIONED_BY: driver},
        },
        "spec": {
            "claimRef": {"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()},
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "volumeAttributesClassName": spec["volumeAttributesClassName"],
            "storageClassName": class_name(claim),
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "csi": {"driver": driver, "volumeHandle": claim.uid()},
        },
    });
    server.create("/api/v1/persistentvolumes", &volume)?;
    Ok(())
}

fn is_due_for_deletion(volume: &Value) -> bool {
    let annotations = &volume["metadata"]["annotations"];
    let has_driver = volume["spec"]["csi"].is_object()
        || annotations[MIGRATED_TO].is_string()
        || is_external(text(&annotations[PROVISIONED_BY], ""));
    has_driver
        && volume["status"]["phase"] == "Released"
        && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
}

/// Takes other people's finalizers off what the change deletes. Otherwise all that would go with it
/// would stay hidden, claims included.
fn finish_deletions(server: &Server, records: &Shared) -> Result<()> {
    let mut patches = Vec::new();
    let mut endpoints = Vec::new();
    let mut doubts = Vec::new();
    let mut locked = records.lock();
    let history = &locked.history;
    for object in history.deleted().filter_map(|it| history.latest(it.uid())) {
        if !history.exists(object.uid()) {
            endpoints.extend(kinds::is(object, &SERVICE).then(|| path_of(&ENDPOINTS, object)));
            continue;
        }
        let finalizers = items(object, "/metadata/finalizers")
            .iter()
            .map(|it| text(it, ""));
        let (kept, foreign): (Vec<_>, Vec<_>) = finalizers.partition(|it| SIMULATED.contains(it));
        for name in foreign
            .iter()
            .filter(|name| !ROUTINE.iter().any(|it| name.starts_with(it)))
        {
            let why = format!(
                "its deletion waits for the finalizer {name}, which is taken to be removed"
            );
            doubts.push((Id::of(object), why));
        }
        if !foreign.is_empty() {
            let plural = history.plural(object.uid());
            let path = path(
                text(object, "/apiVersion"),
                plural,
                object.namespace(),
                object.name(),
            );
            patches.push((path, json!({"metadata": {"finalizers": kept}})));
        }
    }
    for (id, why) in doubts {
        locked.doubts.add(id, why);
    }
    drop(locked);
    for (path, patch) in patches {
        server.patch(&path, &patch)?;
    }
    for path in endpoints {
        // The Endpoints controller does this. Most of the time they are gone already.
        let _ = server.delete(&path, &json!({}));
    }
    Ok(())
}
