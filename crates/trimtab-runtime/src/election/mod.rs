//! Leader election on a Lease. It interlocks with client-go's, so upstream can share the
//! Lease.

mod candidacy;
mod elector;
#[cfg(test)]
mod elector_tests;
pub(crate) mod lease;

use std::time::Duration;

pub(crate) use candidacy::Candidacy;
pub(crate) use elector::Elector;
use trimtab_api::Key;

/// The settings of an election.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Election {
    /// The Lease.
    pub lease: Key,
    /// This process's name in it. The default is the host's name and a random suffix.
    pub identity: String,
    /// How long a standby waits after the last renewal that it saw. The default is 15 s.
    pub lease_duration: Duration,
    /// How long the leader goes on writing after its last renewal began. It must be shorter. The
    /// default is 10 s.
    pub renew_deadline: Duration,
    /// The pause between attempts. The default is 2 s.
    pub retry_period: Duration,
    /// Whether a standby keeps its caches filled, to take over quickly. It does by default.
    pub warm_standby: bool,
    /// Whether a leader that loses the Lease stands by again. By default the manager ends with an
    /// error, since a cancelled reconcile may have left work running that the write gate cannot
    /// stop.
    pub campaign_again: bool,
    /// Annotations that this process sets on the Lease whenever it takes or renews it.
    pub annotations: Vec<(String, String)>,
    /// With this, the API server chooses the leader among the processes' LeaseCandidates, and the
    /// identity must be fit to name one. The server needs the gate `CoordinatedLeaderElection`. By
    /// default the processes compete for the Lease.
    pub coordinated: Option<Versions>,
}

/// What a coordinated election ranks a process by: the oldest emulation version wins, and then the
/// oldest binary version. Each has three numbers, as in `1.35.0`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Versions {
    /// The program's own version.
    pub binary: String,
    /// The version that it behaves as, which is no newer.
    pub emulation: String,
}

impl Election {
    /// An election on this Lease with client-go's usual timings.
    pub fn new(lease: Key) -> Self {
        let host = rustix::system::uname()
            .nodename()
            .to_string_lossy()
            .into_owned();
        Self {
            lease,
            identity: format!("{host}_{:032x}", fastrand::u128(..)),
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
            warm_standby: true,
            campaign_again: false,
            annotations: Vec::new(),
            coordinated: None,
        }
    }

    pub(crate) fn validate(&self) -> Result<(), String> {
        let Self {
            lease_duration,
            renew_deadline,
            retry_period,
            ..
        } = self;
        if retry_period.is_zero()
            || retry_period >= renew_deadline
            || renew_deadline >= lease_duration
            || lease_duration.as_secs() == 0
        {
            return Err(format!(
                "the retry period ({retry_period:?}), renew deadline ({renew_deadline:?}) and \
                 lease duration ({lease_duration:?}) must rise in this order, to a second at least"
            ));
        }
        if self.identity.is_empty() {
            Err("the election needs an identity".into())
        } else {
            Ok(())
        }
    }
}
