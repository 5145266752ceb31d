use trimtab_api::{
    Blob, Map, Str,
    meta::{ANNOTATIONS, LABELS},
    wire::{Message, Path},
};

use super::{Untranslatable, of_inline, of_volume};
use crate::{
    storage::attachable::Attachable,
    testing::TestObject,
    views::{
        volume::{AZURE_RESOURCE_GROUP, CLAIM_REF, ClaimRef, Plugin, SPEC, Spec},
        volume_source::*,
    },
};

const AWS: Path<PartitionedDisk> = Path::new("", &[2, 2, 2]);
const GCE: Path<PartitionedDisk> = Path::new("", &[2, 2, 1]);
const AZURE_FILE: Path<AzureFile> = Path::new("", &[2, 2, 13]);

fn disk(id: &str) -> PartitionedDisk {
    PartitionedDisk {
        id: id.into(),
        ..PartitionedDisk::default()
    }
}

fn handle(volume: &TestObject) -> Option<String> {
    let migrated = of_volume(&volume.view()).ok()?;
    Some(migrated.csi.handle.to_string())
}

#[test]
fn an_ebs_handle_is_the_id_without_its_zone() {
    for (id, expected) in [
        ("vol-1", Some("vol-1")),
        ("anything", Some("anything")),
        ("aws://us-east-1a/vol-1", Some("vol-1")),
        ("aws:///vol-1/", Some("vol-1")),
        ("aws://vol-1", None),
        ("aws://us-east-1a/disk-1", None),
        ("aws://us-east-1a/vol-1/more", None),
    ] {
        let volume = TestObject::new("v").with(AWS, disk(id));
        assert_eq!(handle(&volume).as_deref(), expected, "{id}");
    }
}

#[test]
fn a_gce_handle_has_the_zone_or_the_region_of_the_volumes_labels() {
    for (old, new, place) in [
        ("", "", Some("zones/UNSPECIFIED")),
        ("", "us-east1-b", Some("zones/us-east1-b")),
        ("us-east1-c", "us-east1-b", Some("zones/us-east1-c")),
        ("", "us-east1-b__us-east1-c", Some("regions/us-east1")),
        ("", "us-east1-b__us-west1-b", None),
        ("", "a-b__a-c", None),
    ] {
        let labels = Map::from_iter([
            ("failure-domain.beta.kubernetes.io/zone", old),
            ("topology.kubernetes.io/zone", new),
        ]);
        let volume = TestObject::new("v").with(GCE, disk("d"));
        let expected = place.map(|place| format!("projects/UNSPECIFIED/{place}/disks/d"));
        assert_eq!(handle(&volume.with(LABELS, labels)), expected);
    }
}

#[test]
fn a_gce_disk_is_shared_only_if_nobody_may_write_to_it() {
    for (modes, is_exclusive) in [
        (&["ReadOnlyMany"][..], false),
        (&["ReadOnlyMany", "ReadWriteOnce"], true),
        (&["ReadWriteMany"], true),
        (&["ReadWriteOncePod"], true),
    ] {
        let spec = Spec {
            access_modes: modes.iter().copied().map(Str::new).collect(),
            ..Spec::default()
        };
        let volume = TestObject::new("v").with(SPEC, spec).with(GCE, disk("d"));
        let attachable = Attachable::of_volume(&volume.view()).unwrap();
        assert_eq!(attachable.is_exclusive, is_exclusive, "{modes:?}");
    }
}

#[test]
fn an_azure_file_handle_has_the_group_account_share_name_and_namespace() {
    let volume = |secret: &str, namespace: Option<&str>| {
        let file = AzureFile {
            secret: secret.into(),
            share: "share".into(),
            secret_namespace: namespace.map(Str::new),
            ..AzureFile::default()
        };
        TestObject::new("v").with(AZURE_FILE, file)
    };
    let claim = Some(ClaimRef::to(&TestObject::new("data").meta()));
    let group = Map::from_iter([(AZURE_RESOURCE_GROUP, "group")]);
    for (volume, expected) in [
        (volume("key", Some("n")), Some("#key#share#v#n")),
        (
            volume("azure-storage-account-a-secret-secret", Some("n")).with(ANNOTATIONS, group),
            Some("group#a-secret#share#v#n"),
        ),
        (
            volume("key", None).with(CLAIM_REF, claim.clone()),
            Some("#key#share#v#test"),
        ),
        (volume("key", Some("")).with(CLAIM_REF, claim), None),
        (volume("key", None), None),
    ] {
        assert_eq!(handle(&volume).as_deref(), expected);
    }
}

#[test]
fn only_a_managed_azure_disk_has_a_driver() {
    for (kind, is_translated) in [
        (None, true),
        (Some("managed"), true),
        (Some("Shared"), false),
    ] {
        let disk = AzureDisk {
            kind: kind.map(Str::new),
            ..AzureDisk::default()
        };
        let pod = TestObject::new("web").meta();
        let result = of_inline(Plugin::AzureDisk, &disk.encode(), &"d".into(), &pod);
        let refusal = (!is_translated).then(|| Untranslatable::AzureDiskKind("Shared".into()));
        assert_eq!(result.err(), refusal);
    }
}

#[test]
fn a_vsphere_volume_inside_a_pod_keeps_its_storage_policy() {
    let disk = VsphereDisk {
        path: "[store] d.vmdk".into(),
        storage_policy: "gold".into(),
        ..VsphereDisk::default()
    };
    let pod = TestObject::new("web").meta();
    let migrated = of_inline(Plugin::Vsphere, &disk.encode(), &"d".into(), &pod).unwrap();
    assert_eq!(
        migrated.csi.attributes,
        Map::from_iter([("storagepolicyname", "gold")])
    );
}

#[test]
fn a_damaged_source_is_not_attached() {
    let source = Path::<Blob>::new("", &[2, 2, 2]);
    let volume = TestObject::new("v").with(source, Blob::new(&[0x0a, 0x7f]));
    assert_eq!(Attachable::of_volume(&volume.view()), None);
}
