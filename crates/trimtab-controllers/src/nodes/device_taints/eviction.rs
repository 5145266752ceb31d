//! Evicts one pod when its time has come.

use serde_json::json;
use trimtab_api::{Key, Time, Uid};
use trimtab_runtime::{
    internal::ReadExt,
    plan::{Delete, Plan, Planner, Read, Step},
    record::Notice,
    view::{Object, Ref},
};

use super::{caches::DeviceCaches, tally::Tally, threat::Threat};
use crate::{
    conditions::TRUE,
    live,
    nodes::patch_pod_status,
    views::{
        devices::DeviceTaintRule,
        pod::{Pod, is_active},
    },
};

const EVENT: &str = "DeviceTaintManagerEviction";

pub(super) struct Evictor {
    pub caches: DeviceCaches,
    pub tally: Tally,
}

impl Planner for Evictor {
    type Key = Key;
    type Snapshot = (Ref<Pod>, Vec<Threat>);
    /// The pod, if it is waiting for its eviction.
    type Memory = Option<Uid>;

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let pod = self.caches.pods.get(key).filter(|pod| is_active(pod))?;
        let threats = self.caches.threats_to(&pod);
        Some((pod, threats))
    }

    fn plan(&self, (pod, threats): &Self::Snapshot, waiting: &mut Option<Uid>, plan: &mut Plan) {
        decide(pod, threats, waiting, &self.tally, plan);
    }
}

pub(super) fn decide(
    pod: &Object<Pod>,
    threats: &[Threat],
    waiting: &mut Option<Uid>,
    tally: &Tally,
    plan: &mut Plan,
) {
    let Some(first) = threats.iter().min_by_key(|threat| threat.due) else {
        if waiting.take().as_ref() == Some(pod.meta.uid()) {
            plan.notice(Notice::normal(pod, EVENT, "Cancelling deletion"));
        }
        return;
    };
    *waiting = Some(pod.meta.uid().clone());
    let Threat {
        due, taint, device, ..
    } = first;
    if plan.now() < *due {
        let reason = format!(
            "its device {device} to lose the taint {taint}, which it tolerates until {due}"
        );
        plan.wait(reason, [first.source.clone()]);
        return plan.wake_at(*due);
    }
    // The taint or the reservation may be gone already, with the watch behind.
    let facts = [first.source.clone(), first.claim.clone()];
    if !live::all_succeeded(facts.map(|(kind, key)| Read::catch_up(kind, key)), plan) {
        return;
    }
    let reason = format!(
        "its device {device} has the taint {taint}, which it does not tolerate (any longer)"
    );
    let mark = patch_pod_status(pod, json!({"conditions": [condition(pod, plan.now())]}));
    let rules = rules_among(threats);
    let delay = plan.now().since(*due);
    let tally = tally.clone();
    let delete = Delete::of(Pod::KIND, &pod.meta)
        .because(&reason)
        .report(move |outcome| {
            if outcome.result.is_ok() {
                tally.add(&rules, delay);
            }
            None
        });
    plan.notice(Notice::normal(pod, EVENT, "Marking for deletion"));
    // The mark tells a Job that the pod is about to go, and so is held back whenever the delete is.
    let mark = mark.because(reason).destructive_if(true);
    plan.write(Step::sequence([mark, delete]));
}

fn condition(pod: &Pod, now: Time) -> serde_json::Value {
    json!({
        "type": "DisruptionTarget",
        "status": TRUE,
        "reason": "DeletionByDeviceTaintManager",
        "message": "Device Taint manager: deleting due to NoExecute taint",
        "lastTransitionTime": pod.disruption.as_ref().map_or(now, |it| it.since),
    })
}

fn rules_among(threats: &[Threat]) -> Vec<Key> {
    let sources = threats.iter().map(|threat| &threat.source);
    let rules = sources.filter(|(kind, _)| kind.same_resource(&DeviceTaintRule::KIND));
    let mut keys = Vec::from_iter(rules.map(|(_, key)| key.clone()));
    keys.sort();
    keys.dedup();
    keys
}
