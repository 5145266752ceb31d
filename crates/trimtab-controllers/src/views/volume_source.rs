//! The sources of in-tree volumes. Views keep these encoded, since few volumes have one.
//!
//! Each has the same field numbers in a PersistentVolume and in a pod.

use trimtab_api::{List, Map, Str, message};

message! {
    /// An AWS EBS or a GCE PD volume.
    pub struct PartitionedDisk {
        1 => pub id: Str,
        2 => pub fs_type: Str,
        3 => pub partition: i32,
        4 => pub read_only: bool,
    }

    /// A Cinder or a Portworx volume.
    pub struct Disk {
        1 => pub id: Str,
        2 => pub fs_type: Str,
        3 => pub read_only: bool,
    }

    pub struct AzureDisk {
        2 => pub uri: Str,
        3 => pub caching_mode: Str,
        4 => pub fs_type: Option<Str>,
        5 => pub read_only: bool,
        6 => pub kind: Option<Str>,
    }

    pub struct AzureFile {
        1 => pub secret: Str,
        2 => pub share: Str,
        3 => pub read_only: bool,
        /// Only in a PersistentVolume.
        4 => pub secret_namespace: Option<Str>,
    }

    pub struct VsphereDisk {
        1 => pub path: Str,
        2 => pub fs_type: Str,
        3 => pub storage_policy: Str,
    }

    pub struct Iscsi {
        1 => pub portal: Str,
        2 => pub iqn: Str,
        3 => pub lun: i32,
    }

    pub struct FibreChannel {
        1 => pub target_wwns: Vec<String>,
        2 => pub lun: Option<i32>,
        5 => pub wwids: Vec<String>,
    }

    pub struct Nfs {
        1 => pub server: Str,
        2 => pub path: Str,
    }

    pub struct HostPath {
        1 => pub path: Str,
    }

    /// The PersistentVolume spec that stands for a pod's own volume in a VolumeAttachment.
    pub struct InlineSpec {
        2 => pub source: InlineSource,
        3 => pub access_modes: List<Str>,
        8 => pub volume_mode: Str,
    }

    pub struct InlineSource {
        22 => pub csi: CsiSource,
    }

    /// All that migration says to a CSI driver about a volume.
    pub struct CsiSource {
        1 => pub driver: Str,
        2 => pub handle: Str,
        3 => pub read_only: bool,
        4 => pub fs_type: Str,
        5 => pub attributes: Map,
        7 => pub node_stage_secret: Option<SecretReference>,
    }

    pub struct SecretReference {
        1 => pub name: Str,
        2 => pub namespace: Str,
    }
}
