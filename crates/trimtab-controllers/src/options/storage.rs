//! The options of the controllers of volumes.

use std::time::Duration;

/// The PersistentVolume binder.
#[derive(Clone, Debug, PartialEq)]
pub struct VolumeBinder {
    /// `--pvclaimbinder-sync-period`.
    pub sync_period: Duration,
    /// `--enable-dynamic-provisioning`.
    pub dynamic_provisioning: bool,
}

impl Default for VolumeBinder {
    fn default() -> Self {
        Self {
            sync_period: Duration::from_secs(15),
            dynamic_provisioning: true,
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
