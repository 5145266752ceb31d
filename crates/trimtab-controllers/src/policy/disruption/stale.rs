//! Takes back a pod's `DisruptionTarget` condition if the deletion that it announced never came.

use std::time::Duration;

use serde_json::json;
use trimtab_api::{Key, Time};
use trimtab_runtime::{
    Client, Manager,
    cache::Informer,
    plan::{Plan, Planner},
    predicate,
    view::{Object, Ref},
};

use crate::{
    conditions::FALSE,
    nodes::{GenerationTracking, patch_pod_status},
    views::pod::{Pod, is_active},
};

const TIMEOUT: Duration = Duration::from_secs(120);

pub fn start(
    manager: &mut Manager,
    client: Client,
    pods: Informer<Pod>,
    tracking: GenerationTracking,
) {
    let announced = predicate::on_object(|pod| due(pod).is_some());
    manager
        .controller("stale_pod_disruption")
        .client(client)
        .for_(pods.when(announced))
        .plan(StaleConditionRemover { pods, tracking });
}

fn due(pod: &Object<Pod>) -> Option<Time> {
    pod.disruption
        .as_ref()
        .filter(|it| !it.by_kubelet && is_active(pod))
        .map(|it| it.since + TIMEOUT)
}

struct StaleConditionRemover {
    pods: Informer<Pod>,
    tracking: GenerationTracking,
}

impl Planner for StaleConditionRemover {
    type Key = Key;
    type Snapshot = (Ref<Pod>, Time);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let pod = self.pods.get(key)?;
        due(&pod).map(|due| (pod, due))
    }

    fn plan(&self, (pod, due): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        if plan.now() < *due {
            plan.wake_at(*due);
            return;
        }
        let condition = json!({
            "type": "DisruptionTarget",
            "status": FALSE,
            "reason": null,
            "message": null,
            "observedGeneration": self.tracking.for_disruption(pod),
            "lastTransitionTime": plan.now(),
        });
        let patch = patch_pod_status(pod, json!({"conditions": [condition]})).if_unchanged();
        plan.write(patch.because(
            "two minutes after its disruption was announced it is still not being deleted",
        ));
    }
}
