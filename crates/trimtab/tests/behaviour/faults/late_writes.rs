//! Writes that are answered with a time-out, and land afterwards.

use super::*;

/// Has the first such request land late.
fn land_late(proxy: &FaultProxy, verb: &'static str, resource: &'static str, delay: Duration) -> Strikes {
    let mut is_first = true;
    Strikes::of(proxy, move |request| {
        let is_alike = request.verb == verb && request.resource == resource && request.subresource.is_empty();
        is_alike.then(|| if std::mem::take(&mut is_first) { Fault::LandLate(delay) } else { Fault::Refuse(403) })
    })
}

#[test]
fn a_write_that_may_land_late_counts_as_made() {
    if go_differs("it goes on as if the write had failed") {
        return;
    }
    let cluster = Test::own_cluster().start();
    let proxy = proxy(&cluster);
    start_behind(&cluster, &proxy, &[]);
    a_late_delete_uses_up_max_unavailable(&cluster.another_namespace(), &proxy);
}

fn a_late_delete_uses_up_max_unavailable(t: &Test, proxy: &FaultProxy) {
    t.create(daemon_set("agent"));
    t.wait_ready_pods(3);
    // The first node gets a pod of the second template, and the delete on the second node times out.
    t.script(|pod| if pod.image() == "app:2" { PodState::Unready } else { PodState::Ready });
    t.set_image("ds/agent", "app:2");
    let is_new = |pod: &Value| pod.image() == "app:2";
    let pods = t.wait_list("pods", "one is new", |pods| pods.len() == 3 && pods.iter().any(is_new));
    let strikes = land_late(proxy, "delete", "pods", Duration::from_secs(3));
    t.set_pod(pods.iter().find(|pod| is_new(pod)).unwrap().name(), PodState::Ready);
    strikes.wait(t, 1);
    let history = t.record("pods");

    // Now it is the first node's turn again. Its new pod stays down until the late delete has landed.
    t.script(|pod| if pod.image() == "app:3" { PodState::Unready } else { PodState::Ready });
    t.set_image("ds/agent", "app:3");
    t.wait_status("ds/agent", json!({}));
    proxy.heal();

    let first_left = |pods: &[Value]| count(pods, |pod| pod.image() == "app:1" && pod.is_active()) == 1;
    t.wait_list("pods", "the late delete has landed", first_left);
    t.script(|_| PodState::Ready);
    t.wait_status("ds/agent", json!({"updatedNumberScheduled": 3, "numberReady": 3}));
    history.always("one pod is down at most", |pods| count(pods, |pod| pod.is_active() && pod.is_ready()) >= 2);
}
