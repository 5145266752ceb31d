//! When a taint evicts the users of a device.

use trimtab_api::{Key, Kind, Str, Time};

use crate::views::{devices::AllocatedDevice, node::Taint};

/// A taint that will evict a pod, unless it goes first.
#[derive(Debug, Clone)]
pub(super) struct Threat {
    pub due: Time,
    pub taint: Str,
    pub device: Str,
    /// The ResourceSlice or the DeviceTaintRule that has the taint.
    pub source: (Kind, Key),
    /// The claim that holds the device.
    pub claim: (Kind, Key),
}

/// When a NoExecute taint evicts, if ever. The time runs from when the taint was added, and so
/// survives a restart. The shortest toleration counts, unless one is without limit.
pub(super) fn due(device: &AllocatedDevice, taint: &Taint) -> Option<Time> {
    let mut limits = Vec::new();
    for toleration in device.tolerations.iter().filter(|it| it.tolerates(taint)) {
        limits.push((toleration.effect.is_empty(), toleration.seconds?.max(0)));
    }
    // Upstream ignores a toleration without an effect, so that must not shorten another's time.
    let shortest = limits.into_iter().min().map(|(_, seconds)| seconds);
    Some(taint.time_added?.plus_seconds(shortest.unwrap_or(0)))
}
