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
enum FaultKind {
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
    kind: Option<FaultKind>,
    periods: BTreeMap<FaultKind, u64>,
    /// The resources whose watch has had its 410 in this period.
    expired: HashSet<String>,
    injected: u64,
    /// Not counting those to the Lease.
    pub writes: u64,
    pub lease_writes: u64,
    pub lease_blocked: bool,
}

/// One replica's way to the API server.
pub struct Link {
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
        let fault = match (self.kind?, rng.u32(..6)) {
            (FaultKind::LostReplies, 0) if request.is_write() => Fault::LoseReply,
            (FaultKind::LostReplies, 1) if request.is_write() => Fault::ReplaceReply(504),
            (FaultKind::Refusals, 0 | 1) => Fault::Refuse(429),
            (FaultKind::Refusals, 2) => Fault::Refuse(500),
            (FaultKind::SlowRequests, 0..3) => Fault::Delay(Duration::from_millis(rng.u64(..3000))),
            (FaultKind::Compaction, _)
                if request.verb == "watch" && self.expired.insert(request.resource.clone()) =>
            {
                Fault::Refuse(410)
            }
            _ => return None,
        };
        self.injected += 1;
        Some(fault)
    }
}

impl Link {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let link = Self {
            proxy: FaultProxy::start(plane).await?,
            state: Arc::default(),
        };
        let state = link.state.clone();
        let mut rng = Rng::new();
        link.proxy
            .script(move |request| state.lock().decide(request, &mut rng));
        Ok(link)
    }

    fn begin(&self, kind: FaultKind, resource: &str) {
        {
            let mut state = self.state.lock();
            state.kind = Some(kind);
            state.expired.clear();
            *state.periods.entry(kind).or_default() += 1;
        }
        match kind {
            FaultKind::LostReplies => self.proxy.lag_watches("pods", Duration::from_secs(3)),
            FaultKind::HeldWatch => self.proxy.lag_watches(resource, Duration::MAX),
            FaultKind::CutWatches | FaultKind::Compaction => self.proxy.cut_watches(),
            FaultKind::SilentConnections => self.proxy.silence_connections(),
            FaultKind::Refusals | FaultKind::SlowRequests => {}
        }
    }

    fn end(&self) {
        self.state.lock().kind = None;
        for resource in HELD {
            self.proxy.lag_watches(resource, Duration::ZERO);
        }
    }

    pub fn heal(&self) {
        self.end();
        self.state.lock().lease_blocked = false;
    }

    pub async fn force_relist(&self) {
        self.begin(FaultKind::Compaction, "");
        sleep(Duration::from_secs(10)).await;
        self.end();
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
pub async fn inject(links: &[Link], mut rng: Rng) {
    use FaultKind::*;
    // Those that make every watch start again are dear, and so come less often.
    let usual = [
        LostReplies,
        LostReplies,
        Refusals,
        SlowRequests,
        HeldWatch,
        HeldWatch,
    ];
    let mut order = [
        &usual[..],
        &usual,
        &[CutWatches, Compaction, SilentConnections],
    ]
    .concat();
    loop {
        rng.shuffle(&mut order);
        for kind in &order {
            sleep(Duration::from_secs(rng.u64(5..25))).await;
            let resource = HELD[rng.usize(..HELD.len())];
            let seconds = rng.u64(5..25);
            let held = if *kind == HeldWatch {
                format!(" of {resource}")
            } else {
                String::new()
            };
            super::log(format_args!("{kind:?}{held} for {seconds} s"));
            for link in links {
                link.begin(*kind, resource);
            }
            sleep(Duration::from_secs(seconds)).await;
            for link in links {
                link.end();
            }
        }
    }
}

pub fn summary(links: &[Link; 2]) -> String {
    let injected: u64 = links.iter().map(|link| link.state.lock().injected).sum();
    format!(
        "{injected} requests failed or delayed, in the periods {:?}",
        links[1].state.lock().periods
    )
}
