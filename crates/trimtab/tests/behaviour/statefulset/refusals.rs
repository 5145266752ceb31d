//! A Parallel set whose new pods are refused.

use super::*;

fn parallel(replicas: i64) -> Value {
    db(replicas, json!({"podManagementPolicy": "Parallel"}))
}

#[test]
fn an_update_takes_no_pod_down_while_a_lost_one_is_refused() {
    let t = Test::new();
    t.create(parallel(3));
    let before = wait_rolled_out(&t, "app:1");
    t.set_refused(Operation::Create, "pods", true);
    t.delete("pod/db-0");
    t.wait_event(DB, "FailedCreate", REFUSED);

    t.set_image(DB, "app:2");
    t.wait(DB, "updating", |set| {
        set["status"]["updateRevision"] != before["status"]["updateRevision"]
    });
    t.barrier();
    assert_eq!(
        names(t.list("pods").iter().filter(|pod| pod.is_active())),
        ["db-1", "db-2"]
    );

    t.set_refused(Operation::Create, "pods", false);
    t.patch(DB, json!({"metadata": {"labels": {"look": "again"}}}));
    wait_rolled_out(&t, "app:2");
}

#[test]
fn a_moved_start_keeps_the_old_pods_while_the_new_ones_are_refused() {
    for (from, to, wanted) in [(0, 2, ["db-2", "db-3"]), (2, 0, ["db-0", "db-1"])] {
        let t = Test::new();
        let start = |start: i64| json!({"spec": {"ordinals": {"start": start}}});
        t.create(parallel(2).with(start(from)));
        wait_rolled_out(&t, "app:1");
        let pods = t.record("pods");
        t.set_refused(Operation::Create, "pods", true);

        t.patch(DB, start(to));
        t.wait_event(DB, "FailedCreate", REFUSED);
        t.wait_status(DB, json!({"replicas": 2}));
        assert_eq!(pods.deleted().len(), 0);

        t.set_refused(Operation::Create, "pods", false);
        wait_names(&t, &wanted);
    }
}

#[test]
fn an_ordinal_that_is_refused_holds_up_no_other() {
    if upstream_differs("it always begins with the lowest ordinal, and stops at its refusal") {
        return;
    }
    let t = Test::new();
    t.set_refused_if(
        Operation::Create,
        "pods",
        "object.metadata.name == 'db-0'",
        true,
    );
    t.create(parallel(4));
    wait_names(&t, &["db-1", "db-2", "db-3"]);
}
