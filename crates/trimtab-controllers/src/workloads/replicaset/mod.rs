//! ReplicaSets and ReplicationControllers: keep `replicas` active pods that match the selector.

mod failures;
mod status;
#[cfg(test)]
mod tests;
pub(super) mod victims;

use std::time::Duration;

use trimtab_api::{Key, NewMeta, Owner, Uid};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler::{self, Handler},
    plan::{self, Outcome, Plan, Planner, Step},
    queue::Priority,
    record::Subject,
    source::Event,
    view::{Editable, Ref, Typed},
};

pub use self::failures::Failures;
use super::{
    children::{self, Children},
    mutators::Mutators,
    pods,
    retries::{self, Failing},
    templates,
};
use crate::{
    setup::{Names, Setup},
    views::{
        pod::{Pod, is_active},
        replicaset::Replicated,
        template::Template,
    },
};

/// The most pods that one plan creates or deletes.
const BURST: usize = 500;

pub(crate) fn start_replica_sets(setup: &mut Setup<'_>) -> Result<()> {
    let names = Names {
        queue: "replicaset",
        account: "replicaset-controller",
        component: "replicaset-controller",
    };
    start::<false>(setup, names, setup.options.replica_set.workers)
}

pub(crate) fn start_replication_controllers(setup: &mut Setup<'_>) -> Result<()> {
    let names = Names {
        queue: "replicationmanager",
        account: "replication-controller",
        component: "replication-controller",
    };
    start::<true>(setup, names, setup.options.replication_controller.workers)
}

fn start<const RC: bool>(setup: &mut Setup<'_>, names: Names, workers: usize) -> Result<()>
where
    Replicated<RC>: Editable,
{
    let sets = setup.informer::<Replicated<RC>>();
    let pods = setup.informer::<Pod>();
    let failing = Failing::default();
    let mutators = Mutators::new(setup);
    setup
        .controller(names)?
        .workers(workers)
        .rate_limiter(retries::backoff())
        .for_(&sets)
        .owns(pods.when(pods::standing_changed()))
        .watches(&pods, failing.on_pod(Replicated::<RC>::kind()))
        .watches(&pods, losses(sets.clone()))
        .watches(
            &pods,
            children::adopters(&sets, |set| Some(&set.spec.selector)),
        )
        .plan(Replicas {
            siblings: sets.by_controller(),
            sets,
            pods: Children::new(&pods),
            failing,
            mutators,
        });
    Ok(())
}

/// A set that loses a pod which it wants goes ahead of those that are being scaled.
fn losses<const RC: bool>(sets: Informer<Replicated<RC>>) -> impl Handler<Pod>
where
    Replicated<RC>: Editable,
{
    handler::from_fn(move |event: &Event<Pod>, queue| {
        let lost = match event {
            Event::Update { old, new } => is_active(old) && !is_active(new),
            Event::Delete(last) => is_active(last),
            _ => false,
        };
        let pod = &event.object().meta;
        let set = lost
            .then(|| sets.get(&pod.controller()?.key(sets.kind(), pod)?))
            .flatten();
        if let Some(set) = set.filter(|set| set.status.replicas <= set.replicas()) {
            queue.add_with(set.meta.key(), Priority::High);
        }
    })
}

struct Replicas<const RC: bool> {
    sets: Informer<Replicated<RC>>,
    siblings: Index<Replicated<RC>, Uid>,
    pods: Children<Pod>,
    failing: Failing,
    mutators: Mutators,
}

pub struct Snapshot<const RC: bool> {
    pub set: Ref<Replicated<RC>>,
    /// The pods that it controls, and the orphans that it selects.
    pub pods: Vec<Ref<Pod>>,
    /// When it has too many: the pods of every set with the same owner, to thin out crowded nodes first.
    pub related: Vec<Ref<Pod>>,
}

impl<const RC: bool> Planner for Replicas<RC>
where
    Replicated<RC>: Editable,
{
    type Key = Key;
    type Snapshot = Snapshot<RC>;
    type Memory = Failures;

    fn observe(&self, key: &Key) -> Option<Snapshot<RC>> {
        let set = self.sets.get(key)?;
        let pods = self.pods.candidates(&set.meta, &set.spec.selector);
        let owner = set
            .meta
            .controller()
            .filter(|_| pods::count(&pods, is_active) > set.replicas());
        let siblings = owner
            .into_iter()
            .flat_map(|owner| self.siblings.get(&owner.uid));
        let related = siblings
            .flat_map(|sibling| self.pods.controlled_by(sibling.meta.uid()))
            .collect();
        Some(Snapshot { set, pods, related })
    }

    fn plan(&self, snapshot: &Snapshot<RC>, failures: &mut Failures, plan: &mut Plan) {
        decide(snapshot, failures, plan);
    }

    fn reconciled(&self, key: &Key, _: &[Outcome], failed: bool, _: Duration) {
        self.failing.note(key, failed);
    }

    fn mutators(&self, pod: &NewMeta) -> Option<u64> {
        self.mutators.fingerprint(pod)
    }
}

pub fn decide<const RC: bool>(
    Snapshot { set, pods, related }: &Snapshot<RC>,
    failures: &mut Failures,
    plan: &mut Plan,
) where
    Replicated<RC>: Editable,
{
    super::warn_of_unknown_field(plan, set, set.unknown_field, set.status.observed_generation);
    let active: Vec<_> = pods.iter().filter(|pod| is_active(pod)).cloned().collect();
    let claimed = plan::claim(plan, set, &active, |pod| {
        set.spec.selector.matches(pod.meta.labels())
    });
    let owner = Subject::from(set);
    let wanted = usize::try_from(set.replicas()).unwrap_or(0);
    let have = claimed.owned.len();
    let missing = wanted.saturating_sub(have);
    failures.observe(plan, &set.meta, pods, missing);

    plan.while_unchanged(set);
    let reason = || format!("{} wants {wanted} pods and has {have}", set.meta.name());
    let may_act = claimed.settled && !set.meta.is_deleting();
    if may_act && missing > 0 {
        let due = missing - failures.held_back(plan, &owner);
        let template = &set.spec.template;
        let meta = template.pod_meta(
            set.meta.namespace(),
            Owner::controlling(&Replicated::<RC>::kind(), &set.meta),
        );
        let burst = BURST.min(templates::most_copies(&meta));
        let create = pods::create(
            &owner,
            templates::pod(template, meta, Template::pod_fields),
            &reason(),
        );
        plan.write(Step::slow_start(std::iter::repeat_n(
            create,
            burst.min(due),
        )));
    } else if may_act && have > wanted {
        let victims = victims::in_order(&claimed.owned, related, plan.now());
        let reason = reason();
        plan.write(Step::all(
            victims
                .iter()
                .take(BURST.min(have - wanted))
                .map(|pod| pods::delete(&owner, pod, &reason)),
        ));
    }
    status::report(plan, set, &claimed.owned);
}
