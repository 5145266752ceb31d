//! The options of the controllers of volumes.

use std::{path::PathBuf, time::Duration};

const SYNC_PERIOD: Duration = Duration::from_secs(15);

/// The PersistentVolume binder.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeBinder {
    /// `--pvclaimbinder-sync-period`.
    pub sync_period: Duration,
    /// `--enable-dynamic-provisioning`.
    pub dynamic_provisioning: bool,
    /// `--enable-hostpath-provisioner`.
    pub host_path_provisioning: bool,
    /// Whether the folders of hostPath volumes are made and deleted on this machine. Only the
    /// manager of a real cluster sets it: simulated nodes have no files.
    pub uses_host_files: bool,
    /// The `--pv-recycler-*-nfs` flags.
    pub nfs_recycler: Recycler,
    /// The `--pv-recycler-*-hostpath` flags.
    pub host_path_recycler: Recycler,
}

/// The pods that scrub one plugin's volumes under the `Recycle` policy.
#[derive(Clone, Debug, PartialEq)]
pub struct Recycler {
    /// A pod in YAML or JSON, in place of the built-in one.
    pub pod_template_file: Option<PathBuf>,
    /// The least time that a pod is given.
    pub minimum_seconds: i64,
    /// The time that a pod is given for each GiB of its volume.
    pub seconds_per_gibibyte: i64,
}

impl VolumeBinder {
    /// How long a volume that could not be recycled waits for the next try.
    pub(crate) fn retry_period(&self) -> Duration {
        if self.sync_period.is_zero() {
            SYNC_PERIOD
        } else {
            self.sync_period
        }
    }
}

impl Default for VolumeBinder {
    fn default() -> Self {
        let recycler = |minimum_seconds| Recycler {
            pod_template_file: None,
            minimum_seconds,
            seconds_per_gibibyte: 30,
        };
        Self {
            sync_period: SYNC_PERIOD,
            dynamic_provisioning: true,
            host_path_provisioning: false,
            uses_host_files: false,
            nfs_recycler: recycler(300),
            host_path_recycler: recycler(60),
        }
    }
}

/// The attach/detach controller.
#[derive(Clone, Debug, PartialEq)]
pub struct AttachDetach {
    /// `--attach-detach-reconcile-sync-period`: how often a stuck attachment repeats its event.
    pub reconcile_sync_period: Duration,
    /// `--disable-attach-detach-reconcile-sync`.
    pub disable_reconcile_sync: bool,
    /// `--disable-force-detach-on-timeout`.
    pub disable_force_detach_on_timeout: bool,
}

impl Default for AttachDetach {
    fn default() -> Self {
        Self {
            reconcile_sync_period: Duration::from_secs(60),
            disable_reconcile_sync: false,
            disable_force_detach_on_timeout: false,
        }
    }
}
