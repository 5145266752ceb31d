//! What a user does to claims and volumes in two steps.

use serde_json::{Value, json};
use trimtab_world::{nodes::PodState, simulate};

use super::{manifests::*, scenario::*};

const CLAIMS: &str = "persistentvolumeclaims";
const VOLUMES: &str = "persistentvolumes";
const SETS: &str = "statefulsets.apps";

fn claim(name: &str) -> Value {
    json!({"metadata": {"name": name}, "spec": {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "",
        "resources": {"requests": {"storage": "1Gi"}},
    }})
}

fn create_volume(t: &Scenario) {
    let volume = json!({"metadata": {"name": "disk"}, "spec": {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "csi.example.com", "volumeHandle": "disk"},
    }});
    t.create(VOLUMES, &volume);
}

fn claim_of_the_volume(t: &Scenario) -> Value {
    t.get(VOLUMES, "disk")["spec"]["claimRef"]["name"].clone()
}

#[test]
fn a_volume_that_comes_with_its_claim_is_bound_at_once() {
    simulate(1, async {
        let t = Scenario::start(0).await;
        t.create(CLAIMS, &claim("data"));
        pass(1).await;

        create_volume(&t);

        pass(1).await;
        assert_eq!(claim_of_the_volume(&t), "data");
    });
}

#[test]
fn a_new_volume_goes_to_the_claim_that_follows_it_and_else_to_one_that_waits() {
    for (follows, winner) in [(true, "meant"), (false, "waiting")] {
        simulate(1, async {
            let t = Scenario::start(0).await;
            t.create(CLAIMS, &claim("waiting"));
            // Just after one of its syncs.
            pass(16).await;

            create_volume(&t);
            pass(2).await;
            if follows {
                let mut meant = claim("meant");
                meant["spec"]["volumeName"] = "disk".into();
                t.create(CLAIMS, &meant);
            }

            pass(4).await;
            assert_eq!(claim_of_the_volume(&t), winner);
        });
    }
}

async fn start_with_the_claim_of_a_pending_pod_deleted() -> Scenario {
    let t = Scenario::start(0).await;
    t.cluster.nodes.script("", |_| PodState::Untouched);
    let spec = json!({
        "selector": {"matchLabels": {"app": "db"}},
        "template": template("db"),
        "volumeClaimTemplates": [claim("data")],
    });
    t.create(SETS, &json!({"metadata": {"name": "db"}, "spec": spec}));
    pass(60).await;
    t.delete(CLAIMS, "data-db-0");
    pass(20).await;
    assert_eq!(t.list(CLAIMS).len(), 0, "the user may yet restore it");
    t
}

#[test]
fn a_pending_pods_deleted_claim_is_made_again_after_half_a_minute() {
    simulate(1, async {
        let t = start_with_the_claim_of_a_pending_pod_deleted().await;

        pass(12).await;

        assert_eq!(t.list(CLAIMS).len(), 1);
    });
}

#[test]
fn a_pending_pods_deleted_claim_is_made_again_when_the_pod_changes() {
    simulate(1, async {
        let t = start_with_the_claim_of_a_pending_pod_deleted().await;

        let status = json!({"status": {"message": "its claim is missing"}});
        t.patch("pods", "db-0/status", &status);

        pass(1).await;
        assert_eq!(t.list(CLAIMS).len(), 1);
    });
}
