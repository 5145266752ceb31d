//! A StatefulSet that is large enough for its census to be kept from one plan to the next.

use serde_json::json;
use trimtab_world::{Fault, nodes::PodState, simulate};

use super::{manifests::*, scenario::*};
use crate::support::{image, is_ready, owner};

const PODS: usize = 40;
const CLAIMS: &str = "persistentvolumeclaims";

/// Fails every seventh write of the manager to a pod, a claim or a set, in one of several ways.
fn fail_some_writes(t: &Scenario) {
    let mut writes = 0;
    let faults = [
        Fault::LoseReply,
        Fault::Refuse(500),
        Fault::ReplaceReply(504),
    ];
    t.connection().script(move |request| {
        let is_write = ["create", "update", "patch", "delete"].contains(&&*request.verb);
        if !is_write || !["pods", CLAIMS, "statefulsets"].contains(&&*request.resource) {
            return None;
        }
        writes += 1;
        (writes % 7 == 0).then(|| faults[writes % 3].clone())
    });
}

/// Waits for the set to have this many pods, all of them available and of the latest revision.
async fn settle(t: &Scenario, pods: usize) {
    let counts = ["replicas", "availableReplicas", "updatedReplicas"];
    for _ in 0..300 {
        pass(3).await;
        let set = t.get(STATEFUL_SETS, "db");
        if counts.iter().all(|count| set["status"][count] == pods) {
            return;
        }
    }
    panic!("{}", t.get(STATEFUL_SETS, "db")["status"]);
}

#[test]
fn a_large_set_replaces_each_pod_once_for_an_update_whatever_fails() {
    simulate(1, async {
        let t = Scenario::start(1).await;
        let size = json!({"requests": {"storage": "1Gi"}});
        let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": size});
        let spec = json!({
            "replicas": PODS,
            "podManagementPolicy": "Parallel",
            "minReadySeconds": 1,
            "persistentVolumeClaimRetentionPolicy": {"whenScaled": "Delete"},
            "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
        });
        t.create(STATEFUL_SETS, &workload("db", spec));
        settle(&t, PODS).await;

        // A pod turns unready, another is lost, and a third loses its owner.
        let nodes = &t.cluster.nodes;
        nodes
            .set("default", "db-3", PodState::Unready)
            .await
            .unwrap();
        pass(3).await;
        let set = t.get(STATEFUL_SETS, "db");
        assert_eq!(set["status"]["readyReplicas"], PODS - 1);
        nodes.set("default", "db-3", PodState::Ready).await.unwrap();
        fail_some_writes(&t);
        t.delete("pods", "db-7");
        t.patch(
            "pods",
            "db-9",
            &json!({"metadata": {"ownerReferences": null}}),
        );
        settle(&t, PODS).await;
        assert_eq!(owner(&t.get("pods", "db-9")), set.uid());
        assert_eq!(t.pod_creations("db").len(), PODS + 1);

        let containers = json!([{"name": "app", "image": "app:2"}]);
        let edit = json!({"spec": {"template": {"spec": {"containers": containers}}}});
        t.patch(STATEFUL_SETS, "db", &edit);
        pass(20).await;
        t.connection().cut_watches();
        settle(&t, PODS).await;
        let pods = t.list("pods");
        assert!(pods.iter().all(|it| is_ready(it) && image(it) == "app:2"));
        assert_eq!(t.pod_creations("db").len(), 2 * PODS + 1);

        t.patch(
            STATEFUL_SETS,
            "db",
            &json!({"spec": {"replicas": PODS - 4}}),
        );
        settle(&t, PODS - 4).await;
        t.connection().heal();
        pass(30).await;
        assert_eq!(t.pod_creations("db").len(), 2 * PODS + 1);
        assert_eq!(t.onsets(CLAIMS, |_| true).len(), PODS);
        assert_eq!(t.list(CLAIMS).len(), PODS - 4);
    });
}
