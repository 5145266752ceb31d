//! Empties a namespace that is being deleted, pods first, and then lets it go.

mod late_deletes;
mod status;
mod sweep;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use trimtab_api::{Key, Kind, Time};
use trimtab_runtime::{
    Result,
    cache::Informer,
    client::RateLimit,
    discovery::{Catalog, Discovery},
    plan::{Plan, Planner, Read, Step, Update},
    predicate,
    queue::Backoff,
    view::{Format, Object, Ref},
};

use self::{
    late_deletes::LateDeletes,
    sweep::{OneByOne, Sweep},
};
use crate::{
    setup::{Names, Setup},
    views::{
        namespace::{FINALIZERS, Namespace},
        pod::Pod,
    },
};

const NAMES: Names = Names {
    queue: "namespace",
    account: "namespace-controller",
    component: "namespace-controller",
};
const FINALIZER: &str = "kubernetes";
const API_SERVICE: Kind = Kind::cluster("apiregistration.k8s.io/v1", "APIService", "apiservices");
/// Every API server has to learn of the deletion, and stop admitting objects, before a sweep can be
/// complete.
const PROPAGATION_DELAY: Duration = Duration::from_secs(5);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let namespaces = setup.informer::<Namespace>();
    let cluster = setup.manager.cluster().clone();
    // One sweep sends a request for every kind, so it gets a multiple of the rate, as upstream
    // does.
    let limit = match cluster.rate_limit() {
        RateLimit::Fixed { qps, burst } => RateLimit::Fixed {
            qps: qps * 20.0,
            burst: burst.saturating_mul(100),
        },
        other => other,
    };
    let client = setup.client(NAMES)?.with_rate_limit(limit);
    let options = &setup.options.namespace;
    // Its own status writes must not start another sweep.
    let changed = predicate::on_update(|old: &Object<Namespace>, new| {
        old.meta.is_deleting() != new.meta.is_deleting() || old.finalizers != new.finalizers
    });
    setup
        .manager
        .controller(NAMES.queue)
        .client(client)
        .workers(options.workers)
        .rate_limiter(Backoff::new(
            Duration::from_millis(20),
            Duration::from_secs(60),
        ))
        .for_(namespaces.when(changed))
        .plan(NamespaceDeleter {
            namespaces,
            discovery: cluster.discovery().clone(),
            sync_period: options.sync_period,
            pods_go_first: setup.features.ordered_namespace_deletion,
        });
    Ok(())
}

struct NamespaceDeleter {
    namespaces: Informer<Namespace>,
    discovery: Discovery,
    sync_period: Duration,
    pods_go_first: bool,
}

#[derive(Default, PartialEq)]
struct Memory {
    late_deletes: LateDeletes,
    /// When the deletion was first seen, in case our clock is behind the server's.
    first_seen: Option<Time>,
    one_by_one: OneByOne,
}

struct Snapshot {
    namespace: Ref<Namespace>,
    catalog: Option<Arc<Catalog>>,
    pods_go_first: bool,
}

impl Planner for NamespaceDeleter {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = Memory;

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let namespace = self
            .namespaces
            .get(key)
            .filter(|it| it.meta.is_deleting() && !it.finalizers.is_empty())?;
        Some(Snapshot {
            namespace,
            catalog: self.discovery.latest(),
            pods_go_first: self.pods_go_first,
        })
    }

    fn plan(&self, snapshot: &Snapshot, memory: &mut Memory, plan: &mut Plan) {
        decide(snapshot, self.sync_period, memory, plan);
    }
}

fn decide(snapshot: &Snapshot, sync_period: Duration, memory: &mut Memory, plan: &mut Plan) {
    let Snapshot {
        namespace, catalog, ..
    } = snapshot;
    memory.late_deletes.learn(plan);
    let first_seen = *memory.first_seen.get_or_insert(plan.now());
    let began = namespace.meta.deleted().unwrap_or_default().min(first_seen);
    if plan.now() < began + PROPAGATION_DELAY {
        plan.wait(
            "every API server to learn of its deletion, which is given five seconds",
            [],
        );
        plan.wake_at(began + PROPAGATION_DELAY);
        return;
    }
    let live = plan.read(Read::get(Namespace::KIND, namespace.meta.key()).format(Format::Protobuf));
    let discovery = plan.read(Read::discovery());
    let (Some(live), Some(discovery)) = (live, discovery) else {
        return;
    };
    let (Ok(Some(live)), Ok(_), Some(catalog)) = (live.object(), discovery.objects(), catalog)
    else {
        return;
    };
    // The cache may be behind a new namespace of the same name, or ahead of a restored etcd. In
    // both cases the content must stay.
    if live.meta.uid() != namespace.meta.uid() || !live.meta.is_deleting() {
        plan.wake_in(LONGEST_PAUSE);
        return;
    }
    memory.one_by_one.learn(plan.outcomes());
    let Some(sweep) = sweep_content(snapshot, catalog, &memory.one_by_one, plan) else {
        return;
    };
    let status = status::update(namespace, catalog.failed(), &sweep, plan.now());
    for group_version in catalog.failed() {
        wait_for_api_service(group_version, plan);
    }
    if sweep.is_clean() && catalog.failed().is_empty() {
        if let Some(until) = memory.late_deletes.possible_until(began, plan) {
            plan.wait("an earlier delete of its content, which may still land", []);
            plan.wake_at(until);
            plan.status(status);
            return;
        }
        let last_writes = Step::sequence([Step::all(sweep.unlistable_deletes), status.into()]);
        finish(namespace, last_writes, sync_period, plan);
        return;
    }
    plan.status(status);
    // The longer the deletion has taken, the less often it is looked at.
    plan.wake_in((plan.now().since(began) / 8).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
}

fn wait_for_api_service(group_version: &str, plan: &mut Plan) {
    let name = match group_version.split_once('/') {
        Some((group, version)) => format!("{version}.{group}"),
        None => format!("{group_version}."),
    };
    let reason =
        format!("the APIService {name} to answer or be deleted, since it may hold objects here");
    plan.wait(reason, [(API_SERVICE, Key::cluster(name))]);
}

/// If pods go first, everything else stays while one remains. So no pod outlives its NetworkPolicy
/// or its configuration.
fn sweep_content(
    snapshot: &Snapshot,
    catalog: &Catalog,
    one_by_one: &OneByOne,
    plan: &mut Plan,
) -> Option<Sweep> {
    let kinds = catalog
        .preferred()
        .filter(|it| it.kind.is_namespaced() && it.supports(&["delete"]));
    let (first, others): (Vec<_>, Vec<_>) =
        kinds.partition(|resource| snapshot.pods_go_first && resource.kind == Pod::KIND);
    let namespace = snapshot.namespace.meta.name();
    let sweep = Sweep::plan(namespace, &first, one_by_one, plan)?;
    if sweep.is_clean() {
        Sweep::plan(namespace, &others, one_by_one, plan)
    } else {
        Some(sweep)
    }
}

/// Removes our finalizer, once the writes in `first` have succeeded.
fn finish(namespace: &Ref<Namespace>, first: Step, sync_period: Duration, plan: &mut Plan) {
    let others: Vec<_> = namespace
        .finalizers
        .iter()
        .filter(|it| *it != FINALIZER)
        .cloned()
        .collect();
    if !others.is_empty() {
        plan.wait(
            format!(
                "others to remove {} from its spec.finalizers",
                others.join(", ")
            ),
            [],
        );
        if !sync_period.is_zero() {
            plan.wake_in(sync_period);
        }
    }
    let release = Update::of(namespace)
        .subresource("finalize")
        .set(FINALIZERS, others.into());
    plan.write(Step::sequence([
        first,
        release.because("nothing is left in it").into(),
    ]));
}
