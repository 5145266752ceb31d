//! Frees a claim's devices once its pods are done.

use trimtab_api::{Key, Kind};
use trimtab_runtime::{
    cache::Informer,
    internal::{InformerExt, ReadExt},
    plan::{Delete, Plan, Planner, Read, Step, Update},
    view::{Object, Ref},
};

use super::claimant::{Claimant, users_of};
use crate::{
    storage::edit::remove_finalizer,
    views::{
        pod::Pod,
        pod_group::PodGroup,
        resource_claim::{ALLOCATION, Consumer, RESERVED_FOR, ResourceClaim},
    },
};

/// The scheduler adds this finalizer when it allocates the claim.
pub const FINALIZER: &str = "resource.kubernetes.io/delete-protection";

pub struct ClaimReleaser {
    pub claims: Informer<ResourceClaim>,
    pub pods: Informer<Pod>,
    /// `None` unless PodGroups have claims.
    pub groups: Option<Informer<PodGroup>>,
}

pub struct Snapshot {
    pub claim: Ref<ResourceClaim>,
    /// Those with the names of its consumers and its owner.
    pub pods: Vec<Ref<Pod>>,
    pub groups: Vec<Ref<PodGroup>>,
    /// PodGroup as it is served. Without it, such consumers cannot be judged and stay.
    pub group_kind: Option<Kind>,
}

/// Whether the pod will not run, or not any more.
pub fn is_done(pod: &Object<Pod>) -> bool {
    pod.has_ended() || (pod.meta.is_deleting() && pod.node.is_empty())
}

fn cached_users<V: Claimant>(claim: &Object<ResourceClaim>, cache: &Informer<V>) -> Vec<Ref<V>> {
    let keys = users_of::<V>(claim);
    keys.iter().filter_map(|key| cache.get(key)).collect()
}

impl Planner for ClaimReleaser {
    type Key = Key;
    type Snapshot = Snapshot;
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Snapshot> {
        let claim = self.claims.get(key)?;
        let groups = self.groups.as_ref();
        Some(Snapshot {
            pods: cached_users(&claim, &self.pods),
            groups: groups.map_or_else(Vec::new, |groups| cached_users(&claim, groups)),
            group_kind: groups.and_then(|groups| groups.served_kind()),
            claim,
        })
    }

    fn plan(&self, snapshot: &Snapshot, (): &mut (), plan: &mut Plan) {
        decide(snapshot, plan);
    }
}

pub fn decide(snapshot: &Snapshot, plan: &mut Plan) {
    let Snapshot { claim, pods, .. } = snapshot;
    let mut users = claim.reserved_for.clone();
    users.retain(|user| needs_devices(snapshot, user, plan));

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
        writes.push(status.because("a consumer that it was reserved for is done"));
    } else if deleting && let Some(user) = users.first() {
        let on = pods.iter().map(|pod| (Pod::KIND, pod.meta.key()));
        plan.wait(format!("its consumers, such as {}, to end", user.name), on);
    }
    let owner = pods
        .iter()
        .find(|pod| claim.meta.is_controlled_by(&pod.meta));
    let owner_is_done = owner.is_some_and(|pod| is_done(pod));
    if users.is_empty() && owner_is_done && !deleting {
        writes.push(
            Delete::of(claim.kind.clone(), &claim.meta)
                .because("the pod that it was made for is done"),
        );
    }
    plan.write(Step::sequence(writes));
}

/// A PodGroup needs them for as long as it exists, and so does a consumer of any other kind.
fn needs_devices(snapshot: &Snapshot, user: &Consumer, plan: &mut Plan) -> bool {
    let key = Key::new(snapshot.claim.meta.namespace(), &user.name);
    if user.is(&Pod::KIND) {
        return match snapshot.pods.iter().find(|it| *it.meta.uid() == user.uid) {
            Some(pod) => !is_done(pod),
            None => !is_gone(user, Read::find(Pod::KIND, &key), plan),
        };
    }
    let Some(kind) = snapshot.group_kind.as_ref().filter(|kind| user.is(kind)) else {
        return true;
    };
    let is_cached = snapshot.groups.iter().any(|it| *it.meta.uid() == user.uid);
    is_cached || !is_gone(user, Read::find(kind.clone(), &key).as_cache(), plan)
}

/// Whether the server confirms that this very consumer no longer exists.
fn is_gone(user: &Consumer, find: Read, plan: &mut Plan) -> bool {
    let Some(answer) = plan.read(find) else {
        return false;
    };
    match answer.object() {
        Ok(Some(found)) => *found.meta.uid() != user.uid,
        Ok(None) => true,
        Err(_) => false,
    }
}
