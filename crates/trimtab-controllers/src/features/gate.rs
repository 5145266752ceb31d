//! A feature gate, and its stage and default in each release.

use super::release::Release;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Alpha,
    Beta,
    /// Stable or deprecated, and still free to be set.
    Unlocked,
    /// Fixed at its default, or removed.
    Locked,
}

/// What holds for a gate from one release on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub since: Release,
    pub stage: Stage,
    pub default: bool,
}

impl Period {
    pub(super) const fn new(minor: u16, stage: Stage, default: bool) -> Self {
        Self {
            since: Release::new(minor, 0),
            stage,
            default,
        }
    }

    /// For a period that began with a patch release.
    pub(super) const fn since_patch(mut self, patch: u16) -> Self {
        self.since = Release::new(self.since.minor, patch);
        self
    }
}

/// One of upstream's feature gates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate {
    pub name: &'static str,
    /// Oldest first.
    pub periods: &'static [Period],
}

impl Gate {
    /// `None` if the release is older than the gate.
    pub fn period_in(&self, release: Release) -> Option<Period> {
        let mut periods = self.periods.iter().copied();
        periods.rfind(|period| period.since <= release)
    }
}
