//! What goes wrong between the replicas and the API server.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::sleep;
use trimtab_testenv::{ControlPlane, Fault, FaultProxy, RequestInfo};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Spell {
    LostReplies,
    Refusals,
    SlowRequests,
    HeldWatch,
    CutWatches,
    Compaction,
    SilentConnections,
}

#[derive(Default)]
pub struct State {
    spell: Option<Spell>,
    spells: BTreeMap<Spell, u64>,
    /// The resources whose watch has had its 410 in this spell.
    expired: HashSet<String>,
    struck: u64,
    /// Not counting those to the Lease.
    pub writes: u64,
    pub lease_writes: u64,
    pub lease_blocked: bool,
}

/// One replica's way to the API server.
pub struct Line {
    pub proxy: FaultProxy,
    pub state: Arc<Mutex<State>>,
}

impl State {
    fn decide(&mut self, request: &RequestInfo, rng: &mut Rng) -> Option<Fault> {
        if request.resource == "leases" && request.is_write() {
            self.lease_writes += u64::from(!self.lease_blocked);
            return self.lease_blocked.then_some(Fault::Refuse(503));
        }
        self.writes += u64::from(request.is_write());
        let fault = match (self.spell?, rng.u32(..6)) {
            (Spell::LostReplies, 0) if request.is_write() => Fault::LoseReply,
            (Spell::LostReplies, 1) if request.is_write() => Fault::ReplaceReply(504),
            (Spell::Refusals, 0 | 1) => Fault::Refuse(429),
            (Spell::Refusals, 2) => Fault::Refuse(500),
            (Spell::SlowRequests, 0..3) => Fault::Delay(Duration::from_millis(rng.u64(..3000))),
            (Spell::Compaction, _)
                if request.verb == "watch" && self.expired.insert(request.resource.clone()) =>
            {
                Fault::Refuse(410)
            }
            _ => return None,
        };
        self.struck += 1;
        Some(fault)
    }
}

impl Line {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let line = Self {
            proxy: FaultProxy::start(plane).await?,
            state: Arc::default(),
        };
        let state = line.state.clone();
        let mut rng = Rng::new();
        line.proxy
            .script(move |request| state.lock().decide(request, &mut rng));
        Ok(line)
    }

    fn cast(&self, spell: Spell, resource: &str) {
        {
            let mut state = self.state.lock();
            state.spell = Some(spell);
            state.expired.clear();
            *state.spells.entry(spell).or_default() += 1;
        }
        match spell {
            Spell::LostReplies => self.proxy.lag_watches("pods", Duration::from_secs(3)),
            Spell::HeldWatch => self.proxy.lag_watches(resource, Duration::MAX),
            Spell::CutWatches | Spell::Compaction => self.proxy.cut_watches(),
            Spell::SilentConnections => self.proxy.silence_connections(),
            Spell::Refusals | Spell::SlowRequests => {}
        }
    }

    fn lift(&self) {
        self.state.lock().spell = None;
        for resource in HELD.iter() {
            self.proxy.lag_watches(resource, Duration::ZERO);
        }
    }

    pub fn heal(&self) {
        self.lift();
        self.state.lock().lease_blocked = false;
    }

    pub async fn force_relist(&self) {
        self.cast(Spell::Compaction, "");
        sleep(Duration::from_secs(10)).await;
        self.lift();
    }
}

const HELD: [&str; 9] = [
    "pods",
    "pods",
    "pods",
    "replicasets",
    "deployments",
    "jobs",
    "nodes",
    "persistentvolumes",
    "controllerrevisions",
];

/// Faults half of the time.
pub async fn inflict(lines: &[Line], mut rng: Rng) {
    use Spell::*;
    // Those that make every watch start again are dear, and so come less often.
    let usual = [
        LostReplies,
        LostReplies,
        Refusals,
        SlowRequests,
        HeldWatch,
        HeldWatch,
    ];
    let mut deck = [
        &usual[..],
        &usual,
        &[CutWatches, Compaction, SilentConnections],
    ]
    .concat();
    loop {
        rng.shuffle(&mut deck);
        for spell in &deck {
            sleep(Duration::from_secs(rng.u64(5..25))).await;
            let resource = HELD[rng.usize(..HELD.len())];
            let seconds = rng.u64(5..25);
            let held = if *spell == HeldWatch {
                format!(" of {resource}")
            } else {
                String::new()
            };
            super::log(format_args!("{spell:?}{held} for {seconds} s"));
            for line in lines.iter() {
                line.cast(*spell, resource);
            }
            sleep(Duration::from_secs(seconds)).await;
            lines.iter().for_each(Line::lift);
        }
    }
}

pub fn summary(lines: &[Line; 2]) -> String {
    let struck: u64 = lines.iter().map(|line| line.state.lock().struck).sum();
    format!(
        "{struck} requests struck, in the spells {:?}",
        lines[1].state.lock().spells
    )
}
