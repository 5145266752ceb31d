//! A PodGroup stays while it has a pod that has not ended. Admission adds the finalizer, and this
//! removes it.

use trimtab_api::{Key, meta::FINALIZERS};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler,
    internal::ReadExt,
    plan::{Plan, Planner, Read, Update},
    predicate,
    view::{Object, Ref},
};

use crate::{
    live,
    setup::{Names, Setup},
    views::{pod::Pod, pod_group::PodGroup},
};

const ACCOUNT: &str = "podgroup-protection-controller";
const NAMES: Names = Names {
    queue: "podgroupprotection",
    account: ACCOUNT,
    component: ACCOUNT,
};
const FINALIZER: &str = "scheduling.k8s.io/podgroup-protection";

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let groups = setup.informer::<PodGroup>();
    let pods = setup.informer::<Pod>();
    let ending = predicate::on_update(|old: &Object<Pod>, new| old.has_ended() != new.has_ended());
    setup
        .controller(NAMES)?
        .for_(&groups)
        .watches(pods.when(ending), handler::map(group_held_by))
        .plan(GroupProtection {
            groups,
            holders: pods.index(group_held_by),
        });
    Ok(())
}

fn group_held_by(pod: &Object<Pod>) -> Option<Key> {
    let group = &pod.shared_spec.scheduling_group.name;
    let holds = !group.is_empty() && !pod.has_ended();
    holds.then(|| Key::new(pod.meta.namespace(), group))
}

struct GroupProtection {
    groups: Informer<PodGroup>,
    holders: Index<Pod, Key>,
}

impl Planner for GroupProtection {
    type Key = Key;
    /// A group that is being deleted, and the pods that hold it.
    type Snapshot = (Ref<PodGroup>, Vec<Ref<Pod>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let group = self.groups.get(key)?;
        let is_held = group.meta.is_deleting() && group.meta.has_finalizer(FINALIZER);
        is_held.then(|| (group, self.holders.get(key)))
    }

    fn plan(&self, (group, holders): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        decide(group, holders, plan);
    }
}

fn decide(group: &Ref<PodGroup>, holders: &[Ref<Pod>], plan: &mut Plan) {
    if !holders.is_empty() {
        let pods = holders.iter().map(|pod| (Pod::KIND, pod.meta.key()));
        return plan.wait("its pods to end", pods);
    }
    // The cache may lack a new pod.
    if live::succeeded(Read::catch_up_all(Pod::KIND, group.meta.namespace()), plan) {
        let others = group.meta.finalizers().iter().filter(|it| *it != FINALIZER);
        let update = Update::of(group).set(FINALIZERS, others.cloned().collect());
        let write = update.because("it is being deleted and all its pods have ended");
        plan.write(write.destructive_if(true));
    }
}

#[cfg(test)]
mod tests {
    use trimtab_api::{List, Raw, Str, wire::Path};
    use trimtab_runtime::{Error, internal::LiveExt, plan::Live};

    use super::*;
    use crate::testing::{NOW, TestObject};

    #[test]
    fn a_pod_holds_its_group_until_it_has_ended() {
        let group_name = Path::<Str>::new("", &[2, 43, 1]);
        let phase = Path::<Str>::new("", &[3, 1]);
        for (group, state, holds) in [
            ("team", "Pending", true),
            ("team", "Running", true),
            ("team", "Succeeded", false),
            ("team", "Failed", false),
            ("", "Running", false),
        ] {
            let pod = TestObject::new("web").with(group_name, group.into());
            let pod = pod.with(phase, state.into()).view();
            let expected = holds.then(|| Key::new("test", "team"));
            assert_eq!(group_held_by(&pod), expected, "{group} {state}");
        }
    }

    #[test]
    fn a_group_is_let_go_in_its_own_version_once_a_live_list_shows_no_pod() {
        let finalizers = |names: &[&str]| List::from_iter(names.iter().copied().map(Str::from));
        let group = TestObject::new("team").with(FINALIZERS, finalizers(&["other", FINALIZER]));
        let group = Live::new(Raw::Protobuf(&group.0)).unwrap();
        for kind in PodGroup::KINDS {
            let planned = |holders: &[Ref<Pod>], list: Result<Vec<Live>>| {
                let read = Read::catch_up_all(Pod::KIND, &"test".into());
                let mut plan = Plan::at(NOW).answering(read, list.into());
                decide(&group.view_as(kind).unwrap(), holders, &mut plan);
                plan
            };
            let pod = TestObject::new("web").pod(|_| {});
            assert!(planned(&[pod], Ok(vec![])).writes().is_empty());
            assert!(planned(&[], Err(Error::Stale)).writes().is_empty());

            let plan = planned(&[], Ok(vec![]));
            assert_eq!(plan.writes()[0].kind(), kind);
            assert_eq!(
                plan.writes()[0].field(FINALIZERS),
                Some(finalizers(&["other"]))
            );
        }
    }
}
