//! A claim stays while a scheduled pod mounts it.

use trimtab_api::{Key, Meta, Str, collections::HashSet};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    plan::{Plan, Planner, Read},
    predicate,
    view::{Format, Object, Ref},
};

use super::{needs_attention, protect, unused};
use crate::{
    setup::{Names, Setup},
    storage::{claims_of, mounts, names, pods_by_claim},
    views::{pod::Pod, volume_claim::VolumeClaim},
};

const NAMES: Names = Names {
    queue: "pvcprotection",
    account: "pvc-protection-controller",
    component: "pvc-protection-controller",
};
const FINALIZER: &str = "kubernetes.io/pvc-protection";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let claims = setup.informer::<VolumeClaim>();
    let pods = setup.informer::<Pod>();
    let let_go = predicate::on_update(|old: &Object<Pod>, new| {
        is_shut_down(&old.meta) != is_shut_down(&new.meta)
    });
    let client = setup.client(NAMES)?;
    if setup.features.claim_unused_condition {
        unused::start(setup, client.clone());
    }
    setup
        .manager
        .controller(NAMES.queue)
        .client(client)
        .for_(&claims)
        .watches(pods.when(let_go), handler::map(claims_of))
        .plan(ClaimProtection {
            claims,
            users: pods_by_claim(&pods),
            by_namespace: pods.by_namespace(),
        });
    Ok(())
}

/// Whether its kubelet is done with the pod, so that only finalizers keep it.
fn is_shut_down(pod: &Meta) -> bool {
    pod.is_deleting() && pod.grace_seconds() == Some(0)
}

/// Whether the pod keeps the claim from being deleted. A pod that is deleted in the foreground
/// waits for its ephemeral claims, so those must not wait for the pod to vanish.
fn holds(pod: &Object<Pod>, claim: &Meta) -> bool {
    let by_name = || {
        pod.volumes()
            .iter()
            .any(|it| !it.is_ephemeral() && it.claim(&pod.meta) == Some(claim.key()))
    };
    !pod.node.is_empty() && mounts(pod, claim) && (!is_shut_down(&pod.meta) || by_name())
}

struct ClaimProtection {
    claims: Informer<VolumeClaim>,
    users: Index<Pod, Key>,
    by_namespace: Index<Pod, Str>,
}

impl Planner for ClaimProtection {
    type Key = Key;
    /// A claim and its pods. If the claim may be let go, they are all pods of its namespace, to
    /// compare with the server's.
    type Snapshot = (Ref<VolumeClaim>, Vec<Ref<Pod>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let claim = self
            .claims
            .get(key)
            .filter(|claim| needs_attention(&claim.meta, FINALIZER))?;
        let users = self.users.get(key);
        let may_go = claim.meta.is_deleting() && !users.iter().any(|pod| holds(pod, &claim.meta));
        if may_go {
            return Some((claim, self.by_namespace.get(&key.namespace)));
        }
        Some((claim, users))
    }

    fn plan(&self, (claim, pods): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        protect(claim, FINALIZER, plan, |plan| {
            is_unused(&claim.meta, pods, plan)
        });
    }
}

fn is_unused(claim: &Meta, pods: &[Ref<Pod>], plan: &mut Plan) -> bool {
    let holders: Vec<_> = pods.iter().filter(|pod| holds(pod, claim)).collect();
    if !holders.is_empty() {
        let reason = format!(
            "the pods that mount it to be deleted: {}",
            names(holders.iter().copied().take(20), ", ")
        );
        plan.wait(
            reason,
            holders.iter().map(|pod| (Pod::KIND, pod.meta.key())),
        );
        return false;
    }
    // The cache may lack a new pod. A pod's volumes never change, so only the pods that are not
    // known to be unrelated are read whole.
    let Some(listed) = plan.read(Read::list(Pod::KIND, claim.namespace())) else {
        return false;
    };
    let Ok(listed) = listed.objects() else {
        return false;
    };
    let unrelated: HashSet<_> = pods
        .iter()
        .filter(|pod| !mounts(pod, claim))
        .map(|pod| pod.meta.uid())
        .collect();
    let mut unused = true;
    for candidate in listed
        .iter()
        .filter(|pod| !unrelated.contains(pod.meta.uid()))
    {
        let answer =
            plan.read(Read::find(Pod::KIND, &candidate.meta.key()).format(Format::Protobuf));
        let Some(Ok(found)) = answer.as_ref().map(|answer| answer.object()) else {
            unused = false;
            continue;
        };
        // A pod that cannot be decoded is taken to use the claim.
        if found.is_some_and(|pod| pod.view::<Pod>().ok().is_none_or(|pod| holds(&pod, claim))) {
            plan.fail(format!(
                "the pod {} may be using the claim",
                candidate.meta.name()
            ));
            unused = false;
        }
    }
    unused
}

#[cfg(test)]
mod tests {
    use trimtab_api::{Raw, wire::Path};
    use trimtab_runtime::{Error, plan::Live};

    use super::*;
    use crate::testing::{NOW, TestObject};

    #[test]
    fn a_pod_that_only_the_server_knows_holds_the_claim_and_an_error_is_no_absence() {
        let claim = TestObject::new("data").meta();
        let pod = |claim: &str| {
            let draft =
                TestObject::new("web").with(Path::<Str>::new("", &[2, 1, 2, 10, 1]), claim.into());
            vec![
                Live::new(Raw::Protobuf(
                    &draft.with(Path::<Str>::new("", &[2, 10]), "a".into()).0,
                ))
                .unwrap(),
            ]
        };
        let list = Read::list(Pod::KIND, claim.namespace());
        let find = Read::find(Pod::KIND, &Key::new("test", "web"));
        for (listed, found, expected) in [
            (Ok(pod("data")), Ok(pod("data")), false),
            (Ok(pod("other")), Ok(pod("other")), true),
            (Ok(pod("data")), Ok(Vec::new()), true),
            (Ok(pod("other")), Err(Error::Stale), false),
            (Err(Error::Stale), Ok(Vec::new()), false),
        ] {
            let plan = Plan::at(NOW).answering(list.clone(), listed.into());
            let mut plan = plan.answering(find.clone().format(Format::Protobuf), found.into());
            assert_eq!(is_unused(&claim, &[], &mut plan), expected, "{plan:?}");
        }
    }
}
