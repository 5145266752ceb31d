//! A start at which the list of the cluster's pods is slow.

use super::*;

#[test]
#[ignore = "long: starts a control plane"]
fn long_a_changed_workload_gets_its_pods_while_the_list_of_all_pods_is_held() {
    if upstream_differs("its controllers wait for the list of all pods") {
        return;
    }
    let t = Test::own_cluster().start();
    let proxy = proxy(&t);
    let manager = start_behind(&t, &proxy, &[]);
    t.create(replica_set("old", 2));
    t.wait_status("rs/old", json!({"readyReplicas": 2}));
    manager.kill();
    let history = t.record("pods");
    t.scale("rs/old", 3);
    t.create(deployment("web", 1));
    t.create(stateful_set("db", 1));
    t.create(job("job"));
    let held = InjectedFaults::by(&proxy, |request| {
        let is_read = matches!(&*request.verb, "list" | "watch");
        let is_of_all_pods = request.resource == "pods" && request.namespace.is_empty();
        (is_read && is_of_all_pods).then_some(Fault::Delay(Duration::from_secs(3600)))
    });

    start_behind(&t, &proxy, &[]);

    t.wait_ready_pods(6);
    held.wait(&t, 1);
    let created = history.created();
    let made = ["old", "web", "db", "job"].map(|app| count(&created, |it| it.label("app") == app));
    assert_eq!((made, history.deleted().len()), ([1; 4], 0));
}
