//! CSI migration: seven in-tree plugins stand for a CSI driver each.
//!
//! A stored volume is never rewritten. The kubelet and the driver's sidecars translate it in the
//! same way, so the handle must be exactly theirs.

#[cfg(test)]
mod tests;

use trimtab_api::{DecodeError, List, Map, Meta, Str, wire::Message};
use trimtab_runtime::view::Object;

use crate::views::{
    volume::{AZURE_RESOURCE_GROUP, Plugin, Volume},
    volume_source::{
        AzureDisk, AzureFile, CsiSource, Disk, PartitionedDisk, SecretReference, VsphereDisk,
    },
};

const READ_WRITE_ONCE: &str = "ReadWriteOnce";
pub const READ_WRITE_MANY: &str = "ReadWriteMany";
pub const READ_ONLY_MANY: &str = "ReadOnlyMany";
/// In the order in which they count.
const ZONE_LABELS: [&str; 2] = [
    "failure-domain.beta.kubernetes.io/zone",
    "topology.kubernetes.io/zone",
];

/// An in-tree volume as its CSI driver knows it.
#[derive(Debug, Clone, PartialEq)]
pub struct Migrated {
    pub csi: CsiSource,
    pub access_modes: List<Str>,
    /// What upstream's events call the volume.
    pub name: Str,
}

/// Why a volume has no counterpart in CSI.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Untranslatable {
    #[error("its plugin has no CSI driver")]
    NoDriver,
    #[error("its volumeID {0:?} does not have the form aws://ZONE/vol-ID")]
    AwsVolumeId(Str),
    #[error("its zones {0:?} are not of one region")]
    Zones(Str),
    #[error("its kind is {0:?}, and the driver has only Managed disks")]
    AzureDiskKind(Str),
    #[error("it has neither a secretNamespace nor a claimRef")]
    NoSecretNamespace,
    #[error("its source cannot be decoded: {0}")]
    Undecodable(#[from] DecodeError),
}

/// The CSI driver that has taken over from a plugin.
pub fn driver(plugin: Plugin) -> Option<&'static str> {
    Some(match plugin {
        Plugin::Aws => "ebs.csi.aws.com",
        Plugin::AzureDisk => "disk.csi.azure.com",
        Plugin::AzureFile => "file.csi.azure.com",
        Plugin::Cinder => "cinder.csi.openstack.org",
        Plugin::Gce => "pd.csi.storage.gke.io",
        Plugin::Portworx => "pxd.portworx.com",
        Plugin::Vsphere => "csi.vsphere.vmware.com",
        _ => return None,
    })
}

/// Translates a PersistentVolume.
pub fn of_volume(volume: &Object<Volume>) -> Result<Migrated, Untranslatable> {
    let meta = &volume.meta;
    let zones = ZONE_LABELS
        .iter()
        .find_map(|key| meta.labels().get(key).filter(|zones| !zones.is_empty()));
    let context = Context {
        name: meta.name(),
        namespace: volume.spec.claim.as_ref().map(|claim| &claim.namespace),
        zones,
        resource_group: meta.annotations().get(AZURE_RESOURCE_GROUP),
    };
    let migrated = translate(volume.plugin, &volume.source, &context)?;
    let access_modes = match volume.plugin {
        Plugin::Gce => only(gce_access_mode(&volume.spec.access_modes)),
        _ => volume.spec.access_modes.clone(),
    };
    Ok(Migrated {
        csi: migrated.csi,
        access_modes,
        name: meta.name().clone(),
    })
}

/// Translates the volume `name` that is written inside a pod.
pub fn of_inline(
    plugin: Plugin,
    source: &[u8],
    name: &Str,
    pod: &Meta,
) -> Result<Migrated, Untranslatable> {
    let context = Context {
        name,
        namespace: Some(pod.namespace()),
        zones: None,
        resource_group: None,
    };
    translate(plugin, source, &context)
}

/// What a handle is made of, besides the volume's source.
struct Context<'a> {
    name: &'a Str,
    /// That of the claim, or of the pod.
    namespace: Option<&'a Str>,
    zones: Option<&'a Str>,
    resource_group: Option<&'a Str>,
}

/// The access modes and the name are those of a volume inside a pod.
fn translate(
    plugin: Plugin,
    source: &[u8],
    context: &Context<'_>,
) -> Result<Migrated, Untranslatable> {
    let driver = driver(plugin).ok_or(Untranslatable::NoDriver)?;
    let mut migrated = match plugin {
        Plugin::Aws => aws(Message::decode(source)?)?,
        Plugin::AzureDisk => azure_disk(Message::decode(source)?)?,
        Plugin::AzureFile => azure_file(Message::decode(source)?, context)?,
        Plugin::Cinder => cinder(Message::decode(source)?),
        Plugin::Gce => gce(Message::decode(source)?, context.zones)?,
        Plugin::Portworx => portworx(Message::decode(source)?),
        Plugin::Vsphere => vsphere(Message::decode(source)?),
        _ => return Err(Untranslatable::NoDriver),
    };
    migrated.csi.driver = driver.into();
    if !matches!(plugin, Plugin::AzureDisk | Plugin::AzureFile) {
        migrated.name = format!("{driver}-{}", migrated.name).into();
    }
    Ok(migrated)
}

impl Migrated {
    fn new(csi: CsiSource, access_mode: &str) -> Self {
        Self {
            name: csi.handle.clone(),
            access_modes: only(access_mode),
            csi,
        }
    }
}

fn only(access_mode: &str) -> List<Str> {
    vec![access_mode.into()].into()
}

fn shared_if(read_only: bool) -> &'static str {
    if read_only {
        READ_ONLY_MANY
    } else {
        READ_WRITE_ONCE
    }
}

fn aws(disk: PartitionedDisk) -> Result<Migrated, Untranslatable> {
    let handle = match disk.id.strip_prefix("aws://") {
        Some(address) => aws_volume_id(address)
            .ok_or_else(|| Untranslatable::AwsVolumeId(disk.id.clone()))?
            .into(),
        None => disk.id.clone(),
    };
    let csi = CsiSource {
        handle,
        read_only: disk.read_only,
        fs_type: disk.fs_type,
        attributes: Map::from_iter([("partition", disk.partition.to_string())]),
        ..CsiSource::default()
    };
    Ok(Migrated::new(csi, READ_WRITE_ONCE))
}

/// The `vol-ID` of `ZONE/vol-ID`, where the zone may be empty.
fn aws_volume_id(address: &str) -> Option<&str> {
    let (_zone, path) = address.split_once('/')?;
    let id = path.trim_matches('/');
    (id.starts_with("vol-") && !id.contains('/')).then_some(id)
}

fn azure_disk(disk: AzureDisk) -> Result<Migrated, Untranslatable> {
    if let Some(kind) = disk.kind
        && !kind.eq_ignore_ascii_case("Managed")
    {
        return Err(Untranslatable::AzureDiskKind(kind));
    }
    let mut attributes = Map::from_iter([("kind", "Managed")]);
    if !disk.caching_mode.is_empty() {
        attributes = attributes.with("cachingmode", disk.caching_mode);
    }
    if let Some(fs_type) = &disk.fs_type {
        attributes = attributes.with("fstype", fs_type);
    }
    let csi = CsiSource {
        handle: disk.uri,
        read_only: disk.read_only,
        fs_type: disk.fs_type.unwrap_or_default(),
        attributes,
        ..CsiSource::default()
    };
    Ok(Migrated::new(csi, READ_WRITE_ONCE))
}

fn azure_file(file: AzureFile, context: &Context<'_>) -> Result<Migrated, Untranslatable> {
    let namespace = (file.secret_namespace.as_ref())
        .or(context.namespace)
        .filter(|namespace| !namespace.is_empty())
        .ok_or(Untranslatable::NoSecretNamespace)?;
    let parts = [
        context.resource_group.map_or("", Str::as_str),
        azure_account(&file.secret).unwrap_or(file.secret.as_str()),
        file.share.as_str(),
        context.name.as_str(),
        namespace.as_str(),
    ];
    let csi = CsiSource {
        handle: parts.join("#").into(),
        read_only: file.read_only,
        attributes: Map::from_iter([("sharename", &file.share)]),
        node_stage_secret: Some(SecretReference {
            name: file.secret.clone(),
            namespace: namespace.clone(),
        }),
        ..CsiSource::default()
    };
    Ok(Migrated::new(csi, READ_WRITE_MANY))
}

/// The storage account, if the Secret has the name that the in-tree provisioner gave to them.
fn azure_account(secret: &str) -> Option<&str> {
    let (_, rest) = secret.split_once("azure-storage-account-")?;
    let (account, _) = rest.rsplit_once("-secret")?;
    (!account.is_empty()).then_some(account)
}

fn cinder(disk: Disk) -> Migrated {
    let csi = CsiSource {
        handle: disk.id,
        read_only: disk.read_only,
        fs_type: disk.fs_type,
        ..CsiSource::default()
    };
    Migrated::new(csi, READ_WRITE_ONCE)
}

fn gce(disk: PartitionedDisk, zones: Option<&Str>) -> Result<Migrated, Untranslatable> {
    let place = match zones {
        None => "zones/UNSPECIFIED".into(),
        Some(zone) if !zone.contains("__") => format!("zones/{zone}"),
        Some(zones) => {
            let region = gce_region(zones).ok_or_else(|| Untranslatable::Zones(zones.clone()))?;
            format!("regions/{region}")
        }
    };
    let partition = match disk.partition {
        0 => String::new(),
        number => number.to_string(),
    };
    let csi = CsiSource {
        handle: format!("projects/UNSPECIFIED/{place}/disks/{}", disk.id).into(),
        read_only: disk.read_only,
        fs_type: disk.fs_type,
        attributes: Map::from_iter([("partition", partition)]),
        ..CsiSource::default()
    };
    Ok(Migrated {
        name: disk.id,
        ..Migrated::new(csi, shared_if(disk.read_only))
    })
}

/// The `us-east1` of `us-east1-b__us-east1-c`.
fn gce_region(zones: &str) -> Option<&str> {
    let mut regions = zones.split("__").map(|zone| {
        let (region, _) = zone.rsplit_once('-')?;
        (region.matches('-').count() == 1).then_some(region)
    });
    let first = regions.next()??;
    regions.all(|it| it == Some(first)).then_some(first)
}

/// A GCE disk can be on several nodes only if none writes to it, whatever the volume says.
fn gce_access_mode(modes: &[Str]) -> &'static str {
    let has = |mode: &str| modes.iter().any(|it| it == mode);
    shared_if(has(READ_ONLY_MANY) && !has(READ_WRITE_ONCE) && !has(READ_WRITE_MANY))
}

fn portworx(disk: Disk) -> Migrated {
    let csi = CsiSource {
        handle: disk.id,
        fs_type: disk.fs_type,
        ..CsiSource::default()
    };
    Migrated::new(csi, shared_if(disk.read_only))
}

fn vsphere(disk: VsphereDisk) -> Migrated {
    let policy = Some(disk.storage_policy).filter(|name| !name.is_empty());
    let csi = CsiSource {
        handle: disk.path,
        fs_type: disk.fs_type,
        attributes: Map::from_iter(policy.map(|name| ("storagepolicyname", name))),
        ..CsiSource::default()
    };
    Migrated::new(csi, READ_WRITE_ONCE)
}
