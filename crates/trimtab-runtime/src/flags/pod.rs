//! What a pod's manifest must know of its flags.

use super::Flags;

impl Flags {
    pub(crate) fn elects(&self) -> bool {
        self.leader_elect == Some(true)
    }

    pub(crate) fn probe_port(&self) -> Option<u16> {
        port_of(self.probe_address.as_deref()?)
    }

    #[cfg(feature = "webhooks")]
    pub(crate) fn webhook_port(&self) -> Option<u16> {
        port_of(self.webhooks.address.as_deref()?)
    }
}

/// `None` for port 0, which nobody else can know.
fn port_of(address: &str) -> Option<u16> {
    let (_, port) = address.rsplit_once(':')?;
    port.parse().ok().filter(|port| *port != 0)
}
