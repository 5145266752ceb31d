//! One of the cluster's ranges, cut into numbered blocks of a node's size.

use std::net::{IpAddr, Ipv4Addr};

use ipnet::IpNet;

pub struct RangePool {
    range: IpNet,
    /// The prefix length of a block.
    mask: u8,
    /// The first and last block of everything in use, sorted.
    used: Vec<(u128, u128)>,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl RangePool {
    pub fn new(range: IpNet, mask: u8) -> Self {
        Self {
            range,
            mask,
            used: Vec::new(),
        }
    }

    fn host_bits(&self) -> u32 {
        self.range.max_prefix_len().saturating_sub(self.mask).into()
    }

    /// The first and last block that `other` touches.
    fn span(&self, other: &IpNet) -> Option<(u128, u128)> {
        let common = if other.contains(&self.range) {
            &self.range
        } else if self.range.contains(other) {
            other
        } else {
            return None;
        };
        let block = |address| {
            (number(address) - number(self.range.network())).unbounded_shr(self.host_bits())
        };
        Some((block(common.network()), block(common.broadcast())))
    }

    /// Marks every block that `other` touches as used.
    pub fn occupy(&mut self, other: &IpNet) {
        if let Some(span) = self.span(other) {
            let position = self.used.partition_point(|known| *known < span);
            self.used.insert(position, span);
        }
    }

    pub fn is_free(&self, block: &IpNet) -> bool {
        self.span(block)
            .is_some_and(|(block, _)| self.free_from(block) == Some(block))
    }

    /// The first free block whose number is at least `from`.
    pub fn free_from(&self, from: u128) -> Option<u128> {
        let mut block = from;
        for &(first, last) in &self.used {
            if (first..=last).contains(&block) {
                block = last + 1;
            }
        }
        let (_, last) = self.span(&self.range)?;
        (block <= last).then_some(block)
    }

    /// Marks a block as used, and returns its range.
    pub fn take(&mut self, block: u128) -> Option<IpNet> {
        let first = number(self.range.network()) + block.unbounded_shl(self.host_bits());
        let address = match self.range {
            IpNet::V4(_) => IpAddr::V4(Ipv4Addr::from_bits(first.try_into().ok()?)),
            IpNet::V6(_) => IpAddr::V6(first.into()),
        };
        let range = IpNet::new(address, self.mask).ok()?;
        self.occupy(&range);
        Some(range)
    }
}
