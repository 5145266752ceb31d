//! What goes wrong between the managers and the server, and with the managers themselves.

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;
use tracing::info;
use trimtab_world::{Fault, RequestInfo, chance::Mishap};

use super::{duration_up_to, one_in, pick, some_of, story::Story};
use crate::invariants::Check;

/// A write that takes no longer than this lands before another replica can lead. A later one may
/// break the limits of a workload, as `docs/reliability.md` says.
pub const BEFORE_TAKEOVER: Duration = Duration::from_secs(4);
/// Within the time that a server gives a write.
const LATEST_LANDING: Duration = Duration::from_secs(30);

/// The empty name stands for all.
pub const RESOURCES: [&str; 16] = [
    "",
    "",
    "pods",
    "pods",
    "pods",
    "pods",
    "replicasets",
    "deployments",
    "statefulsets",
    "daemonsets",
    "jobs",
    "controllerrevisions",
    "persistentvolumeclaims",
    "persistentvolumes",
    "nodes",
    "namespaces",
];

#[derive(Debug, Clone, Copy, PartialEq)]
enum Trouble {
    FailRequests,
    LagWatches,
    CutWatches,
    ShowOlderView,
    Heal,
    // Each of the rest may change the leader.
    Kill,
    Stop,
    RefuseLease,
    SilenceConnections,
    RestartServer,
}

/// The troubles of one episode.
pub struct Troubles {
    kinds: Vec<Trouble>,
    may_change_leader: bool,
}

/// Which requests fail, how often and how.
#[derive(Debug)]
struct Failures {
    resource: &'static str,
    percent: u32,
    ways: Vec<Mishap>,
    may_change_leader: bool,
}

impl Failures {
    fn random(rng: &mut Rng, may_change_leader: bool) -> Self {
        use Mishap::*;
        let all = [
            Refuse(403),
            Refuse(410),
            Refuse(429),
            Refuse(500),
            LoseReply,
            ReplaceReply,
            Delay,
            LandLate,
            LandLate,
        ];
        let mut ways = some_of(rng, &all, 4);
        ways.push(pick(rng, &all));
        Self {
            resource: pick(rng, &RESOURCES),
            percent: pick(rng, &[10, 30, 60, 100]),
            ways,
            may_change_leader,
        }
    }

    fn strike(&self, request: &RequestInfo, rng: &mut Rng) -> Option<Fault> {
        let is_meant = self.resource.is_empty() || self.resource == request.resource;
        let is_spared = request.resource == "leases" && !self.may_change_leader;
        if !is_meant || is_spared || rng.u32(..100) >= self.percent {
            return None;
        }
        // Pod ranges and attachments are safe even from a write that lands after a takeover.
        let is_fenced = matches!(request.resource.as_str(), "nodes" | "volumeattachments");
        let latest = if self.may_change_leader && !is_fenced {
            BEFORE_TAKEOVER
        } else {
            LATEST_LANDING
        };
        pick(rng, &self.ways).strike(request, latest, rng)
    }
}

impl Story {
    pub fn choose_troubles(&mut self) -> Troubles {
        use Trouble::*;
        let mut kinds = vec![Heal];
        kinds.extend(some_of(
            &mut self.rng,
            &[
                FailRequests,
                FailRequests,
                LagWatches,
                LagWatches,
                CutWatches,
            ],
            2,
        ));
        kinds.extend(some_of(&mut self.rng, &[ShowOlderView], 8));
        let takeovers = some_of(
            &mut self.rng,
            &[
                Kill,
                Kill,
                Stop,
                RefuseLease,
                SilenceConnections,
                RestartServer,
            ],
            8,
        );
        let may_change_leader = !takeovers.is_empty();
        kinds.extend(takeovers);
        Troubles {
            kinds,
            may_change_leader,
        }
    }

    pub async fn cause_trouble(&mut self, troubles: &Troubles) -> Check {
        let trouble = pick(&mut self.rng, &troubles.kinds);
        let anyone = self.rng.usize(..self.cluster.replicas.len());
        let spares_leader = one_in(
            &mut self.rng,
            if trouble == Trouble::LagWatches { 2 } else { 4 },
        );
        let index = self
            .cluster
            .leader()
            .filter(|_| !spares_leader)
            .unwrap_or(anyone);
        let name = self.cluster.replicas[index].name.clone();
        let connection = self.cluster.replicas[index].connection.clone();
        info!("{trouble:?} {name}");
        match trouble {
            Trouble::FailRequests => {
                let failures = Failures::random(&mut self.rng, troubles.may_change_leader);
                info!("  {failures:?}");
                let mut rng = self.rng.fork();
                self.script(index, move |request| failures.strike(request, &mut rng));
            }
            Trouble::LagWatches => {
                let resource = pick(&mut self.rng, &RESOURCES);
                let some_time = duration_up_to(&mut self.rng, Duration::from_secs(30));
                let lag = pick(&mut self.rng, &[some_time, Duration::MAX]);
                info!("  {resource:?} by {lag:?}");
                connection.lag_watches(resource, lag);
            }
            Trouble::CutWatches => connection.cut_watches(),
            Trouble::ShowOlderView => {
                let version = self
                    .cluster
                    .server
                    .version()
                    .saturating_sub(self.rng.u64(..100));
                self.script(index, move |_| Some(Fault::OlderView(version)));
                connection.lag_watches("", Duration::MAX);
                connection.cut_watches();
            }
            Trouble::Heal => self.heal(index),
            Trouble::Kill => {
                self.cluster.replicas.remove(index).kill();
                self.replace_replica();
            }
            Trouble::Stop => {
                let stopped = self.cluster.replicas.remove(index).stop().await;
                stopped.map_err(|error| format!("{name} did not stop well: {error}"))?;
                self.replace_replica();
            }
            Trouble::RefuseLease => {
                self.script(index, |request| {
                    (request.resource == "leases").then_some(Fault::Refuse(500))
                });
            }
            Trouble::SilenceConnections => connection.silence_connections(),
            Trouble::RestartServer => {
                let outage = duration_up_to(&mut self.rng, Duration::from_secs(20));
                self.cluster.server.set_down(true);
                self.pass(outage).await?;
                self.cluster.server.set_down(false);
            }
        }
        Ok(())
    }

    pub fn end_troubles(&self) {
        for index in 0..self.cluster.replicas.len() {
            self.heal(index);
        }
    }

    fn heal(&self, index: usize) {
        self.cluster.replicas[index].connection.heal();
        self.script(index, |_| None);
    }

    fn replace_replica(&mut self) {
        self.cluster.start_replica();
        self.heal(self.cluster.replicas.len() - 1);
    }

    /// Gives a replica a script, which also notes each write that it sends.
    pub fn script(
        &self,
        index: usize,
        mut script: impl FnMut(&RequestInfo) -> Option<Fault> + Send + 'static,
    ) {
        let record = self.record.clone();
        self.cluster.replicas[index]
            .connection
            .script(move |request| {
                let is_routine = request.resource == "leases"
                    || request.resource == "events"
                    || request.subresource == "token";
                let fault = script(request);
                if request.is_write() && !is_routine {
                    record.lock().last_write = Some((Instant::now(), format!("{request:?}")));
                }
                if let Some(fault) = &fault {
                    info!(
                        "{fault:?} strikes {} {} {}",
                        request.verb, request.resource, request.name
                    );
                }
                fault
            });
    }
}
