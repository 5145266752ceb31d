//! What goes wrong for the operator under one seed.
//!
//! A story takes only milliseconds of simulated time between its waits. So a trouble begins at one
//! of the operator's writes, and not at a time. Each ends by itself.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use trimtab_world::{
    Fault, RequestInfo,
    chance::{Mishap, duration_up_to, pick},
};

/// Within the time that a server gives a write.
const LATEST_LANDING: Duration = Duration::from_secs(20);
const LONGEST_LAG: Duration = Duration::from_secs(10);
const LONGEST_DOWNTIME: Duration = Duration::from_secs(10);

const MISHAPS: [Mishap; 9] = [
    Mishap::Refuse(429),
    Mishap::Refuse(500),
    Mishap::Refuse(503),
    Mishap::LoseReply,
    Mishap::LoseReply,
    Mishap::ReplaceReply,
    Mishap::Delay,
    Mishap::LandLate,
    Mishap::LandLate,
];

#[derive(Debug, Clone, Copy)]
pub enum Trouble {
    /// The write is stored, and the operator dies before it hears of that.
    Crash { downtime: Duration },
    /// This write fails, and so do the requests that follow it, up to `count` in all.
    FailRequests { mishap: Mishap, count: u32 },
    /// The watches of the resource that is written, or of all, bring nothing for a while. If they
    /// then break, what happened meanwhile is lost to them.
    HoldWatches {
        duration: Duration,
        holds_all: bool,
        ends_in_break: bool,
    },
}

impl Trouble {
    fn crash(rng: &mut Rng) -> Self {
        let downtime = duration_up_to(rng, LONGEST_DOWNTIME);
        Self::Crash { downtime }
    }

    fn other_than_crash(rng: &mut Rng) -> Self {
        if rng.u32(..3) == 0 {
            return Self::HoldWatches {
                duration: duration_up_to(rng, LONGEST_LAG),
                holds_all: rng.bool(),
                ends_in_break: rng.bool(),
            };
        }
        Self::FailRequests {
            mishap: pick(rng, &MISHAPS),
            count: pick(rng, &[1, 1, 2, 5]),
        }
    }
}

/// The default has no trouble.
#[derive(Default)]
pub struct Plan {
    /// By the number of the write at which each begins, from 0.
    troubles: BTreeMap<usize, Trouble>,
    /// How many writes the operator has sent.
    pub writes: usize,
    /// What strikes the next requests, and how many.
    failing: Option<(Mishap, u32)>,
    rng: Option<Rng>,
}

impl Plan {
    /// Seeds go through the `writes` of a run without faults in turn. At each, an odd seed crashes
    /// and an even one has another trouble. Up to three more troubles lie anywhere.
    pub fn random(seed: u64, writes: usize) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let mut troubles = BTreeMap::new();
        let first = (seed.saturating_sub(1) / 2 % writes as u64) as usize;
        let is_crash = !seed.is_multiple_of(2);
        for _ in 0..rng.u32(..4) {
            let trouble = match rng.u32(..5) {
                0 => Trouble::crash(&mut rng),
                _ => Trouble::other_than_crash(&mut rng),
            };
            // An earlier trouble would change which write the crash follows. Retries add writes.
            let earliest = if is_crash { first } else { 0 };
            troubles.insert(rng.usize(earliest..writes + 2), trouble);
        }
        let trouble = if is_crash {
            Trouble::crash(&mut rng)
        } else {
            Trouble::other_than_crash(&mut rng)
        };
        troubles.insert(first, trouble);
        Self {
            troubles,
            rng: Some(rng),
            ..Self::default()
        }
    }

    /// Counts a write, and gives the trouble that begins with it.
    pub fn next_write(&mut self) -> Option<Trouble> {
        self.writes += 1;
        let trouble = self.troubles.remove(&(self.writes - 1))?;
        if let Trouble::FailRequests { mishap, count } = trouble {
            self.failing = Some((mishap, count));
        }
        Some(trouble)
    }

    /// The fault of a request, while requests fail.
    pub fn strike(&mut self, request: &RequestInfo) -> Option<Fault> {
        let (mishap, count) = self.failing.take()?;
        self.failing = (count > 1).then_some((mishap, count - 1));
        mishap.strike(request, LATEST_LANDING, self.rng.as_mut()?)
    }
}
