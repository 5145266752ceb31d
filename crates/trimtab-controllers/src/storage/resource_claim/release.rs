//! Frees a claim's devices once its pods are done.

use trimtab_api::{Key, Uid};
use trimtab_runtime::{
    cache::Informer,
    plan::{Delete, Plan, Planner, Read, Step, Update},
    view::Ref,
};

use super::{is_done, pods_of};
use crate::{
    storage::edit::remove_finalizer,
    views::{
        pod::Pod,
        resource_claim::{ALLOCATION, Consumer, RESERVED_FOR, ResourceClaim},
    },
};

/// The scheduler adds it as it allocates.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

pub struct Claims {
    pub claims: Informer<ResourceClaim>,
    pub pods: Informer<Pod>,
}

impl Planner for Claims {
    type Key = Key;
    /// A claim, and the pods with the names of its consumers and its owner.
    type Snapshot = (Ref<ResourceClaim>, Vec<Ref<Pod>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let claim = self.claims.get(key)?;
        let pods = pods_of(&claim)
            .iter()
            .filter_map(|key| self.pods.get(key))
            .collect();
        Some((claim, pods))
    }

    fn plan(&self, (claim, pods): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        let has_finished = |uid: &Uid| {
            pods.iter()
                .find(|pod| pod.meta.uid() == uid)
                .map(|pod| is_done(pod))
        };
        let mut users = claim.reserved_for.clone();
        users.retain(|user| {
            !user.is_pod() || !has_finished(&user.uid).unwrap_or_else(|| is_gone(claim, user, plan))
        });

        let dropped = users.len() < claim.reserved_for.len();
        let deleting = claim.meta.is_deleting();
        let status = Update::of(claim)
            .subresource("status")
            .set(RESERVED_FOR, users.clone());
        let mut writes = Vec::new();
        if users.is_empty() && (dropped || deleting) && claim.meta.has_finalizer(FINALIZER) {
            writes.push(
                status
                    .set(ALLOCATION, None)
                    .because("no pod needs its devices any more"),
            );
            writes.push(remove_finalizer(claim, FINALIZER).because("its devices are free"));
        } else if dropped {
            writes.push(status.because("a pod that it was reserved for is done"));
        } else if let Some(user) = users.first().filter(|_| deleting) {
            let on = pods.iter().map(|pod| (Pod::KIND, pod.meta.key()));
            plan.wait(format!("its consumers, such as {}, to end", user.name), on);
        }
        let owner_is_done = claim
            .meta
            .controller()
            .is_some_and(|owner| has_finished(&owner.uid) == Some(true));
        if users.is_empty() && owner_is_done && !deleting {
            writes.push(
                Delete::of(ResourceClaim::KIND, &claim.meta)
                    .because("the pod that it was made for is done"),
            );
        }
        plan.write(Step::sequence(writes));
    }
}

/// Whether the server confirms that this very pod no longer exists.
fn is_gone(claim: &Ref<ResourceClaim>, user: &Consumer, plan: &mut Plan) -> bool {
    let answer = plan.read(Read::find(
        Pod::KIND,
        &Key::new(claim.meta.namespace(), &user.name),
    ));
    answer.is_some_and(|answer| {
        answer
            .object()
            .is_ok_and(|pod| pod.is_none_or(|pod| *pod.meta.uid() != user.uid))
    })
}
