//! The course of one story.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use serde_json::json;
use tokio::time::{Instant, sleep};
use tracing::info;
use trimtab_controllers::features::Features;
use trimtab_runtime::client::RateLimit;
use trimtab_world::{
    Fault, Server,
    nodes::{PodInfo, PodState},
};

use super::{
    duration_up_to, one_in, pick, settled, storage,
    trace::Trace,
    workload::{BROKEN_IMAGE, Workload},
};
use crate::{
    invariants::{Check, Invariants, Limits, require},
    support::{Cluster, Settings},
};

/// Longer than a write may take to land, so that silence means that nothing is on its way.
const SILENCE: Duration = Duration::from_secs(40);
/// The longest backoff is 1000 s.
const PATIENCE: Duration = Duration::from_secs(1500);
/// How often a kubelet compares its pods' statuses with the server's.
const KUBELET_RESYNC: Duration = Duration::from_secs(10);

/// What the server's observer and the fault scripts share with the story.
#[derive(Default)]
pub struct Record {
    pub invariants: Invariants,
    pub trace: Trace,
    /// The first invariant that broke.
    pub broken: Option<String>,
    /// When a manager last sent a write, other than for its Lease, a token or an event, and which.
    pub last_write: Option<(Instant, String)>,
}

pub struct Story {
    pub rng: Rng,
    pub cluster: Cluster,
    pub workloads: Vec<Workload>,
    pub record: Arc<Mutex<Record>>,
    pub silent_nodes: BTreeSet<String>,
    pub nodes_added: usize,
    last_resync: Instant,
}

impl Story {
    /// An empty cluster with two replicas of the manager.
    pub async fn begin(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed).fork();
        let server = Server::new();
        let record = Arc::<Mutex<Record>>::default();
        let observed = record.clone();
        server.observe(move |commit| {
            let mut record = observed.lock();
            record.trace.add(commit);
            if let Err(broken) = record.invariants.check(commit) {
                record.broken.get_or_insert(broken);
            }
        });
        tokio::spawn(storage::provision(server.clone()));

        let features = features_of(seed);
        let mut settings = Settings {
            features,
            uses_service_accounts: rng.bool(),
            ..Settings::default()
        };
        settings.rate_limit = pick(
            &mut rng,
            &[settings.rate_limit, RateLimit::Adaptive, RateLimit::None],
        );
        let cluster = Cluster::start(server, rng.usize(2..5), settings).await;
        cluster.nodes.script("", state_of);
        let mut pace = rng.fork();
        let slowest = pick(&mut rng, &[1, 5, 15].map(Duration::from_secs));
        cluster.nodes_connection.script(move |request| {
            let is_about_a_pod = request.is_write() && request.resource == "pods";
            is_about_a_pod.then(|| Fault::Delay(duration_up_to(&mut pace, slowest)))
        });

        let workloads = (0..rng.u32(1..4))
            .map(|number| Workload::random(format!("team-{number}"), &features, &mut rng))
            .collect();
        let mut story = Self {
            rng,
            cluster,
            workloads,
            record,
            silent_nodes: BTreeSet::new(),
            nodes_added: 0,
            last_resync: Instant::now(),
        };
        for _ in 0..2 {
            story.cluster.start_replica();
        }
        story
    }

    pub async fn tell(&mut self) -> Check {
        for workload in &self.workloads {
            info!("there is {workload:?}");
        }
        self.set_limits();
        self.settle().await?;
        for _ in 0..self.rng.u32(1..4) {
            self.set_limits();
            if one_in(&mut self.rng, 6) {
                self.restore_episode().await?;
            } else {
                self.troubled_episode().await?;
            }
            self.settle().await?;
        }
        Ok(())
    }

    async fn troubled_episode(&mut self) -> Check {
        let actions = self.choose_actions();
        let troubles = self.choose_troubles();
        self.start_batch_work();
        let longest_pause = pick(&mut self.rng, &[3, 10, 40].map(Duration::from_secs));
        for _ in 0..self.rng.u32(5..30) {
            if self.rng.bool() {
                let action = pick(&mut self.rng, &actions);
                self.act(action).await;
            } else {
                self.cause_trouble(&troubles).await?;
            }
            let pause = duration_up_to(&mut self.rng, longest_pause);
            self.pass(pause).await?;
        }
        Ok(())
    }

    /// Ends all trouble, and waits until the cluster is as its user asked and the manager is
    /// silent.
    async fn settle(&mut self) -> Check {
        info!("the trouble ends");
        self.end_troubles();
        self.take_back_bad_ideas();
        let began = Instant::now();
        loop {
            self.make_what_is_missing();
            self.pass(Duration::from_secs(5)).await?;
            let (time, write) = self
                .record()
                .last_write
                .clone()
                .unwrap_or((began, String::new()));
            let is_silent = time.max(began).elapsed() >= SILENCE;
            if !is_silent && began.elapsed() < PATIENCE {
                continue;
            }
            match settled::check(&self.cluster, &self.workloads) {
                Ok(()) if is_silent => return Ok(()),
                Ok(()) => return Err(format!("the writes never stop: {write}")),
                Err(cause) if began.elapsed() >= PATIENCE => {
                    return Err(format!("it does not converge: {cause}"));
                }
                Err(_) => {}
            }
        }
    }

    /// Lets time pass, and fails if an invariant broke meanwhile.
    pub async fn pass(&mut self, duration: Duration) -> Check {
        sleep(duration).await;
        if self.last_resync.elapsed() >= KUBELET_RESYNC {
            self.last_resync = Instant::now();
            for name in self.cluster.nodes.names() {
                if !self.silent_nodes.contains(&name) {
                    let _ = self.cluster.nodes.resume(&name).await;
                }
            }
        }
        for replica in &self.cluster.replicas {
            require(!replica.has_ended(), || {
                format!("{} has ended", replica.name)
            })?;
        }
        self.record().broken.clone().map_or(Ok(()), Err)
    }

    /// In a settled cluster, the manager may do no more than the specs allow.
    pub fn set_limits(&self) {
        let nodes = self.cluster.node_count();
        let limits = self
            .workloads
            .iter()
            .map(|it| (it.namespace.clone(), it.limits(nodes)));
        let invariants = &mut self.record().invariants;
        invariants.limits = limits.collect();
        invariants.lost_nodes.clear();
        invariants.restored_pods = None;
    }

    pub fn widen(&self, workload: &Workload, widen: impl FnOnce(&mut Limits)) {
        if let Some(limits) = self.record().invariants.limits.get_mut(&workload.namespace) {
            widen(limits);
        }
    }

    /// Do not hold it while calling the server, whose observer takes it too.
    pub fn record(&self) -> MutexGuard<'_, Record> {
        self.record.lock()
    }

    /// The namespaces and workloads that do not exist yet, or whose deletion has ended.
    fn make_what_is_missing(&mut self) {
        let server = self.cluster.server.clone();
        for index in 0..self.workloads.len() {
            let workload = &self.workloads[index];
            let namespace = json!({"metadata": {"name": workload.namespace}});
            if server.create("/api/v1/namespaces", &namespace).is_ok() {
                for (collection, object) in workload.companions() {
                    server
                        .create(&collection, &object)
                        .expect("the object is valid");
                }
            }
            if self.is_cleared_away(workload)
                && server
                    .create(&workload.collection(), &workload.manifest())
                    .is_ok()
            {
                info!("the user makes the workload in {}", workload.namespace);
                self.workloads[index].is_deleted = false;
            }
            self.free_stuck_stateful_set(&self.workloads[index]);
        }
    }
}

/// Seeds take the releases in turn, and every other one turns `maxUnavailable` on where it is off.
fn features_of(seed: u64) -> Features {
    let minor = 33 + u16::try_from(seed % 5).expect("it is below 5");
    info!("the manager behaves as 1.{minor}");
    let mut features = Features::of(minor);
    features.stateful_set_max_unavailable |= seed.is_multiple_of(2);
    features
}

fn state_of(pod: &PodInfo) -> PodState {
    if pod.runs_to_completion() {
        PodState::Exited(0)
    } else if pod.image() == BROKEN_IMAGE {
        PodState::Unready
    } else {
        PodState::Ready
    }
}
