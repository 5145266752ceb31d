//! Health, readiness and metrics of a running manager.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
    time::Duration,
};

use parking_lot::{Mutex, RwLock};

use super::members::{self, Member, Members};
use crate::{
    Cluster,
    cache::AnyInformer,
    controller::AnyController,
    metrics::{self, Gauges},
};

type Check = Box<dyn Fn() -> Result<(), String> + Send + Sync>;

/// A scrape clears gauges and sets them anew, which another must not see half done.
static SCRAPE: Mutex<()> = Mutex::new(());

static OBJECTS: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::reserved(
        "trimtab_cache_objects",
        "Objects in the cache.",
        ["resource"],
    )
});
static SET_ASIDE: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::reserved(
        "trimtab_cache_set_aside_objects",
        "Objects that cannot be decoded.",
        ["resource"],
    )
});
static FAILING: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::reserved(
        "trimtab_cache_failing",
        "1 while a list or watch fails.",
        ["resource"],
    )
});
static LAG: LazyLock<Gauges<1>> = LazyLock::new(|| {
    Gauges::reserved(
        "trimtab_watch_lag_seconds",
        "How long the watch took to show a recent write of ours.",
        ["resource"],
    )
});

/// The result of one named check.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// The check's name.
    pub name: String,
    /// Why it fails, if it does.
    pub failure: Option<String>,
}

/// A handle to ask a manager how it is doing, before and while it runs.
#[derive(Clone)]
pub struct Monitor {
    cluster: Cluster,
    pub(super) parts: Arc<RwLock<Parts>>,
}

#[derive(Default)]
pub(super) struct Parts {
    pub controllers: Vec<Arc<dyn AnyController>>,
    /// Whether readiness looks only at the controllers' own informers. Others, such as the garbage
    /// collector's, may be of kinds that nobody is allowed to list.
    pub tolerates_unlistable_kinds: bool,
    pub health: Vec<(String, Check)>,
    pub readiness: Vec<(String, Check)>,
    pub sampler: Option<Box<dyn Fn(bool) + Send + Sync>>,
    pub members: Option<Arc<dyn Members>>,
}

/// The informers of one resource, taken together.
#[derive(Default)]
struct CacheFigures {
    objects: usize,
    set_aside: usize,
    is_failing: bool,
    lag: Duration,
}

fn run(checks: &[(String, Check)]) -> impl Iterator<Item = Checked> {
    checks.iter().map(|(name, check)| Checked {
        name: name.clone(),
        failure: check().err(),
    })
}

impl Monitor {
    pub(super) fn new(cluster: Cluster) -> Self {
        Self {
            cluster,
            parts: Arc::default(),
        }
    }

    /// The manager's cluster.
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Whether this process may write: it holds the Lease, or there is no election.
    pub fn is_leading(&self) -> bool {
        self.cluster.gate().check().is_ok()
    }

    /// The health checks. A controller fails its own when it has work but makes no progress, and
    /// not when the API server is merely away.
    pub fn health(&self) -> Vec<Checked> {
        let parts = self.parts.read();
        let controllers = parts.controllers.iter();
        let controllers = controllers.map(|it| Checked {
            name: it.name().into(),
            failure: it.health().err(),
        });
        controllers.chain(run(&parts.health)).collect()
    }

    /// The readiness checks. `informer-sync` fails while a running cache that a controller needs is
    /// not filled. `informer-access` fails once the server has denied a watch for 20 s, and until
    /// it allows it again.
    pub fn readiness(&self) -> Vec<Checked> {
        let parts = self.parts.read();
        let waiting = parts
            .controllers
            .iter()
            .find_map(|controller| controller.awaited());
        let waiting = waiting.filter(|_| self.cluster.cache().is_running());
        let failure =
            waiting.map(|informer| format!("waiting for the list of {}", informer.kind()));
        let sync = Checked {
            name: "informer-sync".into(),
            failure,
        };
        let access = Checked {
            name: "informer-access".into(),
            failure: self.denied_watch(&parts),
        };
        let built_in = [sync, access].into_iter();
        built_in.chain(run(&parts.readiness)).collect()
    }

    fn denied_watch(&self, parts: &Parts) -> Option<String> {
        let controllers = parts.controllers.iter();
        let mut needed = controllers.flat_map(|it| it.declarations().informers);
        let denial = needed.find_map(AnyInformer::denial);
        if denial.is_some() || parts.tolerates_unlistable_kinds {
            return denial;
        }
        // One that was never filled and that no controller waits for may be an optional extra.
        let others = self.cluster.cache().informers();
        let mut filled = others.iter().filter(|informer| informer.has_synced());
        filled.find_map(AnyInformer::denial)
    }

    /// The clusters that the manager's [provider](crate::multicluster) has given, sorted by name.
    /// None of them counts in the manager's own health or readiness.
    pub fn members(&self) -> Vec<Member> {
        let members = self.parts.read().members.clone();
        members.map(|members| members.list()).unwrap_or_default()
    }

    /// Says whether it had none before.
    pub(crate) fn set_members(&self, members: Arc<dyn Members>) -> bool {
        self.parts.write().members.replace(members).is_none()
    }

    /// The process's metrics in Prometheus' text format.
    pub fn metrics(&self) -> String {
        let _alone = SCRAPE.lock();
        self.sample_metrics();
        metrics::render()
    }

    /// Works out the gauges, which cost nothing between scrapes.
    pub(crate) fn sample_metrics(&self) {
        self.cluster.scope().enter(|| self.sample_in_scope());
    }

    fn sample_in_scope(&self) {
        if let Some(members) = &self.parts.read().members {
            members::sample_metrics(members.as_ref());
        }
        for controller in &self.parts.read().controllers {
            controller.sample_metrics();
        }
        if let Some(sample) = &self.parts.read().sampler {
            sample(self.is_leading());
        }
        let mut by_resource = BTreeMap::<String, CacheFigures>::new();
        for informer in self.cluster.cache().informers() {
            let figures = by_resource.entry(informer.kind().to_string()).or_default();
            figures.objects += informer.len();
            figures.set_aside += informer.set_aside().len();
            figures.is_failing |= informer.error().is_some();
            for shard in informer.shards() {
                figures.lag = figures.lag.max(shard.store.read().lag());
            }
        }
        for family in [&OBJECTS, &SET_ASIDE, &FAILING, &LAG] {
            family.clear();
        }
        for (resource, figures) in &by_resource {
            OBJECTS.set([resource], figures.objects as f64);
            SET_ASIDE.set([resource], figures.set_aside as f64);
            FAILING.set([resource], figures.is_failing.into());
            LAG.set([resource], figures.lag.as_secs_f64());
        }
    }
}
