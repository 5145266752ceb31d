//! The field numbers of the storage views.

use serde_json::json;
use trimtab_api::wire::{self, Fields, Message};

use super::{
    fixtures::{load, view},
    pod::Pod,
    resource_claim::{ClaimTemplate, ResourceClaim, ResourceClaimTemplate},
    storage::{Attachment, BindingMode, CsiDriver, StorageClass},
    volume::{self, Plugin, ReclaimPolicy, Volume},
    volume_claim::{self, VolumeClaim},
};

#[test]
fn volume_and_claim_fields_have_their_numbers() {
    let (claim, json) = view::<VolumeClaim>("core.v1.PersistentVolumeClaim");
    let spec = &claim.spec;
    let status = &claim.status;
    assert_eq!(
        json!([
            claim.volume_name,
            spec.class,
            spec.volume_mode,
            spec.attributes_class,
            spec.access_modes[0]
        ]),
        json!(
            [
                "volumeName",
                "storageClassName",
                "volumeMode",
                "volumeAttributesClassName",
                "accessModes"
            ]
            .map(|field| format!("{field}Value"))
        )
    );
    let amounts = [
        &spec.resources.requests[0].0,
        &status.capacity[0].0,
        &claim.allocated[0].0,
    ];
    assert_eq!(
        amounts.map(|name| name.as_str()),
        ["requestsKey", "capacityKey", "allocatedResourcesKey"]
    );
    assert_eq!(
        json!(status.attributes_class),
        json["status"]["currentVolumeAttributesClassName"]
    );
    assert_eq!(
        json!(claim.modify_target),
        json["status"]["modifyVolumeStatus"]["targetVolumeAttributesClassName"]
    );
    assert!(
        status.phase == volume_claim::Phase::Other
            && status.access_modes.len() == 1
            && !spec.selector.is_empty()
    );

    let (volume, json) = view::<Volume>("core.v1.PersistentVolume");
    let spec = &volume.spec;
    let csi = volume.csi.as_ref().unwrap();
    let claim = volume.spec.claim.as_ref().unwrap();
    for (ours, pointer) in [
        (json!(spec.class), "/storageClassName"),
        (json!(spec.volume_mode), "/volumeMode"),
        (json!(spec.attributes_class), "/volumeAttributesClassName"),
        (json!(spec.access_modes[0]), "/accessModes/0"),
        (json!(spec.capacity[0].1), "/capacity/capacityKey"),
        (json!(csi.driver), "/csi/driver"),
        (json!(csi.handle), "/csi/volumeHandle"),
        (json!(claim.namespace), "/claimRef/namespace"),
        (json!(claim.name), "/claimRef/name"),
        (json!(claim.uid), "/claimRef/uid"),
    ] {
        assert_eq!(Some(&ours), json["spec"].pointer(pointer), "{pointer}");
    }
    assert_eq!(
        (spec.reclaim, volume.phase),
        (ReclaimPolicy::Other, volume::Phase::Other)
    );
}

#[test]
fn volume_sources_have_their_numbers() {
    let volume = load("core.v1.PersistentVolume").0;
    let pod = load("core.v1.Pod").0;
    let first_value = |sources: &[u8], of: fn(u32) -> Plugin, plugin| {
        let source = Fields::new(sources)
            .flatten()
            .find(|field| of(field.number()) == plugin)
            .unwrap();
        String::from_utf8_lossy(wire::find(source.bytes().unwrap(), &[1]).unwrap()).into_owned()
    };
    for (plugin, field) in [
        (Plugin::Csi, "driver"),
        (Plugin::HostPath, "path"),
        (Plugin::Nfs, "server"),
        (Plugin::Iscsi, "targetPortal"),
        (Plugin::FibreChannel, "targetWWNs"),
        (Plugin::Flex, "driver"),
        (Plugin::Aws, "volumeID"),
        (Plugin::AzureDisk, "diskName"),
        (Plugin::AzureFile, "secretName"),
        (Plugin::Cinder, "volumeID"),
        (Plugin::Gce, "pdName"),
        (Plugin::Portworx, "volumeID"),
        (Plugin::Vsphere, "volumePath"),
    ] {
        let in_volume = first_value(
            wire::find(&volume, &[2, 2]).unwrap(),
            Plugin::of_volume_field,
            plugin,
        );
        let in_pod = first_value(
            wire::find(&pod, &[2, 1, 2]).unwrap(),
            Plugin::of_pod_field,
            plugin,
        );
        assert!(
            in_volume == format!("{field}Value") && in_pod == in_volume,
            "{plugin:?}: {in_volume}, {in_pod}"
        );
    }
    let ephemeral = ClaimTemplate::decode(wire::find(&pod, &[2, 1, 2, 29, 1]).unwrap()).unwrap();
    assert_eq!(
        volume_claim::VOLUME_NAME.get(&ephemeral.fields()).unwrap(),
        "volumeNameValue"
    );
}

#[test]
fn storage_and_resource_fields_have_their_numbers() {
    let (class, json) = view::<StorageClass>("storage.k8s.io.v1.StorageClass");
    assert_eq!(
        (json!(class.provisioner), class.binding_mode),
        (json["provisioner"].clone(), BindingMode::Other)
    );
    assert_eq!(
        view::<CsiDriver>("storage.k8s.io.v1.CSIDriver")
            .0
            .spec
            .attach_required,
        Some(true)
    );
    let (attachment, _) = view::<Attachment>("storage.k8s.io.v1.VolumeAttachment");
    let spec = &attachment.spec;
    let status = &attachment.status;
    assert_eq!(
        json!([
            spec.attacher,
            spec.source.volume,
            spec.node,
            status.attached,
            status.attach_error.message
        ]),
        json!([
            "attacherValue",
            "persistentVolumeNameValue",
            "nodeNameValue",
            true,
            "messageValue"
        ])
    );

    let (claim, json) = view::<ResourceClaim>("resource.k8s.io.v1.ResourceClaim");
    let user = &claim.reserved_for[0];
    let request = &json["spec"]["devices"]["requests"][0];
    let user = json!({
        "apiGroup": user.api_group,
        "resource": user.resource,
        "name": user.name,
        "uid": user.uid,
    });
    assert!(user == json["status"]["reservedFor"][0] && claim.allocated);
    let exact = claim.requests[0].exactly.as_ref().unwrap();
    let other = &claim.requests[0].first_available[0];
    for (ours, theirs) in [
        (
            json!([exact.class, exact.allocation_mode, exact.count]),
            &request["exactly"],
        ),
        (
            json!([other.class, other.allocation_mode, other.count]),
            &request["firstAvailable"][0],
        ),
    ] {
        assert_eq!(
            ours,
            json!([
                theirs["deviceClassName"],
                theirs["allocationMode"],
                theirs["count"]
            ])
        );
    }
    let (template, json) =
        view::<ResourceClaimTemplate>("resource.k8s.io.v1.ResourceClaimTemplate");
    assert!(
        template.admin_access
            && json!(template.template.meta.labels) == json["spec"]["metadata"]["labels"]
    );

    let claims = view::<Pod>("core.v1.Pod").0.claims.clone().unwrap();
    assert_eq!(
        json!([
            claims.resources[0].claim,
            claims.resources[0].template,
            claims.generated[0].claim
        ]),
        json!([
            "resourceClaimNameValue",
            "resourceClaimTemplateNameValue",
            "resourceClaimNameValue"
        ])
    );
}
