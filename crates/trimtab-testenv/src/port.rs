use std::fmt;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};

use crate::{Error, Result};

/// A free TCP port on loopback, for a child process to listen on.
///
/// It lies below the range from which the kernel serves outgoing connections, and while this value
/// lives no other `Port` on the machine has the same number. So a server can stop and come back on
/// it.
#[derive(Debug)]
pub struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it works across processes and users, and dies
    /// with its holder.
    _lock: UdpSocket,
}

impl Port {
    /// Finds a free port.
    pub fn reserve() -> Result<Self> {
        let mut cause = String::new();
        for _ in 0..500 {
            let number = fastrand::u16(20_000..32_000);
            match Self::try_reserve(number) {
                Ok(port) => return Ok(port),
                Err(error) => cause = error.to_string(),
            }
        }
        Err(Error::Other(format!(
            "found no free port on 127.0.0.1: {cause}"
        )))
    }

    fn try_reserve(number: u16) -> std::io::Result<Self> {
        let address = (Ipv4Addr::LOCALHOST, number);
        let lock = UdpSocket::bind(address)?;
        TcpListener::bind(address)?;
        Ok(Self {
            number,
            _lock: lock,
        })
    }

    /// The port's number.
    pub fn number(&self) -> u16 {
        self.number
    }
}

impl fmt::Display for Port {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.number.fmt(f)
    }
}
