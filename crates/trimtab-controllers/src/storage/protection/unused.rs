//! The `Unused` condition of a bound claim, which says since when no pod has needed it.
//!
//! It has a queue of its own, so that no finalizer waits while these writes are many or refused.

use std::time::Duration;

use parking_lot::Mutex;
use trimtab_api::{Key, Str, Time, collections::HashMap};
use trimtab_runtime::{
    Client,
    cache::{Index, Informer},
    handler,
    internal::ReadExt,
    plan::{Plan, Planner, Read, Update},
    predicate,
    view::{Object, Ref},
};

use crate::{
    conditions::{ConditionStatus, Conditions, FALSE, TRUE},
    live,
    setup::Setup,
    storage::{claims_of, has_stopped, mounts, pods_by_claim},
    views::{
        pod::Pod,
        volume_claim::{CONDITIONS, Condition, Phase, UNUSED, VolumeClaim},
    },
};

/// For this long, one live list of a namespace's pods serves all its claims.
const LIST_LIFETIME: Duration = Duration::from_secs(1);

pub(super) fn start(setup: &mut Setup<'_>, client: Client) {
    let claims = setup.informer::<VolumeClaim>();
    let pods = setup.informer::<Pod>();
    let stopping =
        predicate::on_update(|old: &Object<Pod>, new| has_stopped(old) != has_stopped(new));
    setup
        .manager
        .controller("pvcprotection_unused")
        .client(client)
        .for_(&claims)
        .watches(pods.when(stopping), handler::map(claims_of))
        .plan(UnusedCondition {
            claims,
            users: pods_by_claim(&pods),
            lists: Mutex::default(),
        });
}

struct UnusedCondition {
    claims: Informer<VolumeClaim>,
    users: Index<Pod, Key>,
    lists: Mutex<RecentLists>,
}

impl Planner for UnusedCondition {
    type Key = Key;
    /// A claim, and the pods that name it.
    type Snapshot = (Ref<VolumeClaim>, Vec<Ref<Pod>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        Some((self.claims.get(key)?, self.users.get(key)))
    }

    fn plan(&self, (claim, pods): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(claim, pods, &mut self.lists.lock(), plan);
    }
}

/// When the pods of each namespace were last listed live.
#[derive(Default)]
struct RecentLists(HashMap<Str, Time>);

impl RecentLists {
    /// Whether the cache is known to lack no pod of the namespace. If not, it is made to catch up.
    fn confirm(&mut self, namespace: &Str, plan: &mut Plan) -> bool {
        let now = plan.now();
        self.0
            .retain(|_, listed| (now - LIST_LIFETIME..=now).contains(listed));
        if self.0.contains_key(namespace) {
            return true;
        }
        let is_listed = live::succeeded(Read::catch_up_all(Pod::KIND, namespace), plan);
        if is_listed {
            self.0.insert(namespace.clone(), now);
        }
        is_listed
    }
}

fn decide(claim: &Ref<VolumeClaim>, pods: &[Ref<Pod>], lists: &mut RecentLists, plan: &mut Plan) {
    if claim.status.phase != Phase::Bound || claim.meta.is_deleting() {
        return;
    }
    let is_used = pods
        .iter()
        .any(|pod| !has_stopped(pod) && mounts(pod, &claim.meta));
    if is_used {
        if claim.unused != ConditionStatus::False {
            let message = "A pod is currently referencing this PVC";
            report(claim, FALSE, "PodUsingPVC", message, plan);
        }
    } else if claim.unused != ConditionStatus::True && lists.confirm(claim.meta.namespace(), plan) {
        // Users delete claims on the strength of this, hence the live list.
        let message = "No pods are currently referencing this PVC";
        report(claim, TRUE, "NoPodsUsingPVC", message, plan);
    }
}

fn report(claim: &Ref<VolumeClaim>, status: &str, reason: &str, message: &str, plan: &mut Plan) {
    let mut conditions = match claim.conditions() {
        Ok(conditions) => conditions,
        Err(error) => {
            plan.fail(format!("cannot read the claim's conditions: {error}"));
            return;
        }
    };
    conditions.put(Condition {
        kind: UNUSED.into(),
        status: status.into(),
        last_probe: None,
        last_transition: Some(plan.now().truncated()),
        reason: reason.into(),
        message: message.into(),
    });
    let update = Update::of(claim)
        .subresource("status")
        .set(CONDITIONS, conditions);
    plan.status(update.because("its status says whether a pod uses it"));
}

#[cfg(test)]
mod tests {
    use trimtab_api::wire::Path;
    use trimtab_runtime::Error;

    use super::*;
    use crate::{
        testing::{DELETED, NOW, TestObject},
        views::pod,
    };

    const PHASE: Path<Phase> = Path::new("", &[3, 1]);

    fn condition(kind: &str, status: &str) -> Condition {
        Condition {
            kind: kind.into(),
            status: status.into(),
            last_probe: Some(NOW.plus_seconds(-9)),
            ..Condition::default()
        }
    }

    fn bound(conditions: Vec<Condition>) -> TestObject {
        TestObject::new("web-data")
            .with(PHASE, Phase::Bound)
            .with(CONDITIONS, conditions)
    }

    fn by_name() -> TestObject {
        TestObject::new("web").with(Path::<Str>::new("", &[2, 1, 2, 10, 1]), "web-data".into())
    }

    fn listed(result: Result<(), Error>) -> Plan {
        let list = Read::catch_up_all(Pod::KIND, &"test".into());
        Plan::at(NOW).answering(list, result.map(|()| Vec::new()).into())
    }

    fn written(claim: &TestObject, pods: &[&TestObject], mut plan: Plan) -> Vec<Condition> {
        let pods: Vec<_> = pods.iter().map(|pod| pod.view()).collect();
        decide(&claim.view(), &pods, &mut RecentLists::default(), &mut plan);
        let write = plan.statuses().first();
        write.map_or(Vec::new(), |write| write.field(CONDITIONS).unwrap())
    }

    #[test]
    fn a_bound_claim_is_in_use_while_a_pod_that_has_not_stopped_mounts_it() {
        let ended = by_name().with(Path::new("", &[3, 1]), pod::Phase::Succeeded);
        let ephemeral = TestObject::new("web")
            .with(Path::<Str>::new("", &[2, 1, 1]), "data".into())
            .with(Path::<Str>::new("", &[2, 1, 2, 29, 1, 2, 3]), "pv".into());
        let new = bound(Vec::new());
        let owned = new.clone().owned_by(&Pod::KIND, &ephemeral.meta());
        let used = bound(vec![condition(UNUSED, FALSE)]);
        let unused = bound(vec![condition(UNUSED, TRUE)]);
        for (case, claim, pods, expected) in [
            ("no pod", &new, &[][..], Some(TRUE)),
            ("an unscheduled pod", &new, &[&by_name()], Some(FALSE)),
            ("its pod ends", &used, &[&ended], Some(TRUE)),
            ("a pod comes", &unused, &[&ended, &by_name()], Some(FALSE)),
            ("still unused", &unused, &[], None),
            ("still used", &used, &[&by_name()], None),
            ("its owner", &owned, &[&ephemeral], Some(FALSE)),
            ("a stranger", &new, &[&ephemeral], Some(TRUE)),
            (
                "unbound",
                &new.clone().with(PHASE, Phase::Pending),
                &[],
                None,
            ),
            ("deleted", &new.clone().with(DELETED, Some(NOW)), &[], None),
        ] {
            let conditions = written(claim, pods, listed(Ok(())));
            let status = conditions.find(UNUSED).map(|it| it.status.as_str());
            assert_eq!(status, expected, "{case}");
        }
    }

    #[test]
    fn the_conditions_of_others_stay() {
        let resizing = condition("Resizing", TRUE);
        let claim = bound(vec![resizing.clone(), condition(UNUSED, FALSE)]);
        let conditions = written(&claim, &[], listed(Ok(())));
        assert_eq!((conditions.len(), &conditions[0]), (2, &resizing));
        assert_eq!(conditions[1].last_transition, Some(NOW));
        assert_eq!(conditions[1].last_probe, None);
    }

    #[test]
    fn a_claim_is_unused_only_after_a_recent_live_list_of_pods() {
        let claim = bound(Vec::new());
        assert!(written(&claim, &[], Plan::at(NOW)).is_empty());
        assert!(written(&claim, &[], listed(Err(Error::Stale))).is_empty());

        let mut lists = RecentLists::default();
        assert!(lists.confirm(&"test".into(), &mut listed(Ok(()))));
        assert!(lists.confirm(&"test".into(), &mut Plan::at(NOW)));
        assert!(!lists.confirm(&"other".into(), &mut Plan::at(NOW)));
        assert!(!lists.confirm(&"test".into(), &mut Plan::at(NOW.plus_seconds(2))));
    }
}
