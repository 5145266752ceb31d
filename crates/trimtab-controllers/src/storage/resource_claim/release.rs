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

/// The scheduler adds this finalizer when it allocates the claim.
const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

pub struct ClaimReleaser {
    pub claims: Informer<ResourceClaim>,
    pub pods: Informer<Pod>,
}

impl Planner for ClaimReleaser {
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
        let cached_pod = |uid: &Uid| pods.iter().find(|pod| pod.meta.uid() == uid);
        let mut users = claim.reserved_for.clone();
        users.retain(|user| {
            if !user.is_pod() {
                return true;
            }
            match cached_pod(&user.uid) {
                Some(pod) => !is_done(pod),
                None => !is_gone(claim, user, plan),
            }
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
        } else if deleting && let Some(user) = users.first() {
            let on = pods.iter().map(|pod| (Pod::KIND, pod.meta.key()));
            plan.wait(format!("its consumers, such as {}, to end", user.name), on);
        }
        let owner = claim
            .meta
            .controller()
            .and_then(|owner| cached_pod(&owner.uid));
        let owner_is_done = owner.is_some_and(|pod| is_done(pod));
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
    let key = Key::new(claim.meta.namespace(), &user.name);
    let Some(answer) = plan.read(Read::find(Pod::KIND, &key)) else {
        return false;
    };
    match answer.object() {
        Ok(Some(pod)) => *pod.meta.uid() != user.uid,
        Ok(None) => true,
        Err(_) => false,
    }
}
