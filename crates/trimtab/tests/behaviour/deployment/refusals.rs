//! A Deployment whose writes to ReplicaSets are turned away.

use super::*;

#[test]
fn a_new_image_does_not_stop_scaling_while_the_webhook_for_new_replica_sets_is_down() {
    let t = Test::new();
    t.create(deployment("web", 2));
    wait_rolled_out(&t, "app:1");
    t.set_dead_webhook(Operation::Create, "rs", true);
    t.set_image(WEB, "app:2");
    t.wait_event(WEB, "ReplicaSetCreateError", "failed calling webhook");

    for replicas in [5, 3] {
        t.scale(WEB, replicas);
        wait_sizes(&t, &[("app:1", replicas)]);
    }

    t.set_dead_webhook(Operation::Create, "rs", false);
    t.patch(WEB, json!({"metadata": {"labels": {"look": "again"}}}));
    t.wait_count("rs", 2);
}

#[test]
fn the_old_replica_set_does_not_shrink_while_the_new_one_may_not_grow() {
    const GROWS: &str = "object.spec.replicas > oldObject.spec.replicas";
    let t = Test::new();
    t.create(rolling(3, json!(1), json!(1)));
    wait_rolled_out(&t, "app:1");
    t.set_image(WEB, "app:2");
    wait_rolled_out(&t, "app:2");
    t.set_refused_if(Operation::Update, "rs", GROWS, true);

    t.set_image(WEB, "app:1");
    t.wait_until("it has tried to grow", || {
        let writes = t.writes();
        let refused = writes
            .iter()
            .filter(|write| write.resource == "replicasets" && write.code == 403);
        refused.count() >= 3
    });
    assert_eq!(set_of(&t, "app:2").int("/spec/replicas"), 3);

    t.set_refused_if(Operation::Update, "rs", GROWS, false);
    wait_rolled_out(&t, "app:1");
}

#[test]
fn recreate_keeps_the_old_pods_while_the_new_replica_set_is_refused() {
    if upstream_differs("it stops the old pods before it first tries") {
        return;
    }
    let t = Test::new();
    t.create(deployment("web", 2).with(json!({"spec": {"strategy": {"type": "Recreate"}}})));
    wait_rolled_out(&t, "app:1");
    t.set_refused(Operation::Create, "rs", true);

    t.set_image(WEB, "app:2");
    t.wait_condition(WEB, "Progressing", "False", "ReplicaSetCreateError");
    assert_eq!(set_of(&t, "app:1").int("/spec/replicas"), 2);

    t.set_refused(Operation::Create, "rs", false);
    wait_rolled_out(&t, "app:2");
}
