//! Writes that are answered with a time-out, and land afterwards.

use super::*;

/// Has the first such request land late.
fn land_late(
    proxy: &FaultProxy,
    verb: &'static str,
    resource: &'static str,
    delay: Duration,
) -> InjectedFaults {
    let mut is_first = true;
    InjectedFaults::by(proxy, move |request| {
        let is_alike =
            request.verb == verb && request.resource == resource && request.subresource.is_empty();
        if !is_alike {
            None
        } else if std::mem::take(&mut is_first) {
            Some(Fault::LandLate(delay))
        } else {
            Some(Fault::Refuse(403))
        }
    })
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_write_that_may_land_late_counts_as_made() {
    if upstream_differs("it goes on as if the write had failed") {
        return;
    }
    let cluster = Test::own_cluster().start();
    let proxy = proxy(&cluster);
    let controllers = "--controllers=deployment,replicaset,daemonset,nodeipam";
    let flags = [
        controllers,
        "--allocate-node-cidrs",
        "--cluster-cidr=10.8.0.0/16",
    ];
    start_behind(&cluster, &proxy, &flags);
    a_late_delete_uses_up_max_unavailable(&cluster.another_namespace(), &proxy);
    a_late_resize_uses_up_max_surge(&cluster.another_namespace(), &proxy);
    a_killed_leaders_pod_range_is_not_given_out_again(&cluster, &proxy, &flags);
}

fn a_late_resize_uses_up_max_surge(t: &Test, proxy: &FaultProxy) {
    let strategy = json!({"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    t.create(deployment("web", 2).with(json!({"spec": {"strategy": strategy}})));
    t.wait_status("deployment/web", json!({"availableReplicas": 2}));
    t.script(|pod| {
        if pod.image() == "app:1" {
            PodState::Ready
        } else {
            PodState::Unready
        }
    });
    t.set_image("deployment/web", "app:2");
    let pods = t.wait_count("pods", 3);
    let new = pods
        .iter()
        .find(|pod| pod.image() == "app:2")
        .expect("one pod is new");
    let growing = new.controller().text("/name");
    let fail_resizes = |fault: Fault| {
        let growing = growing.to_owned();
        InjectedFaults::by(proxy, move |request| {
            let is_resize = request.verb == "update"
                && request.resource == "replicasets"
                && request.subresource.is_empty();
            (is_resize && request.name == growing).then(|| fault.clone())
        })
    };
    // The old ReplicaSet shrinks, and then each attempt to grow the new one times out. Only one on
    // the latest version can land, so those before it are refused.
    fail_resizes(Fault::Refuse(403));
    t.set_pod(new.name(), PodState::Ready);
    t.wait_status(&format!("rs/{growing}"), json!({"availableReplicas": 1}));
    fail_resizes(Fault::LandLate(Duration::from_secs(4))).wait(t, 1);
    let history = t.record("replicasets");

    t.set_image("deployment/web", "app:3");
    t.wait_status("deployment/web", json!({}));
    proxy.heal();

    t.wait_until("a late resize has landed", || {
        let size = |sets: &[Value]| {
            count(sets, |set| {
                set.image() == "app:2" && set.int("/spec/replicas") == 2
            })
        };
        history.peak(size) == 1
    });
    t.script(|_| PodState::Ready);
    t.wait_status(
        "deployment/web",
        json!({"replicas": 2, "updatedReplicas": 2, "availableReplicas": 2}),
    );
    history.always("three pods at most", |sets| {
        sets.iter()
            .map(|set| set.int("/spec/replicas"))
            .sum::<i64>()
            <= 3
    });
}

fn a_killed_leaders_pod_range_is_not_given_out_again(t: &Test, proxy: &FaultProxy, flags: &[&str]) {
    let range = |name: &str| {
        let node = t.wait(&format!("node/{name}"), "has a range", |node| {
            node["spec"]["podCIDR"].is_string()
        });
        node.text("/spec/podCIDR").to_owned()
    };
    // The leader goes on after a range that has been freed, where a successor begins with it.
    t.create(object("v1", "Node", "gone"));
    let freed = range("gone");
    t.delete("node/gone");
    let first_gets_it = format!(
        "object.metadata.name == 'first' && has(object.spec.podCIDR) && object.spec.podCIDR == \
         '{freed}'"
    );
    t.set_refused_if(Operation::Update, "nodes", &first_gets_it, true);
    let faults = land_late(proxy, "patch", "nodes", Duration::from_secs(6));
    t.create(object("v1", "Node", "first"));
    faults.wait(t, 1);
    t.manager().kill();
    t.create(object("v1", "Node", "second"));

    t.start_manager(flags);

    t.wait_until("the late write has landed or failed", || {
        let conflicts = t.writes_where(&|write| write.name == "first" && write.code == 409);
        let landed = t.get("node/first")["spec"]["podCIDR"].is_string();
        landed || !conflicts.is_empty()
    });
    t.set_refused_if(Operation::Update, "nodes", &first_gets_it, false);
    t.patch(
        "node/first",
        json!({"metadata": {"labels": {"changed": "yes"}}}),
    );
    assert_ne!(range("first"), range("second"));
    assert_eq!(
        t.get("node/second").annotation("trimtab.dev/range-fence"),
        ""
    );
}

fn a_late_delete_uses_up_max_unavailable(t: &Test, proxy: &FaultProxy) {
    t.create(daemon_set("agent"));
    t.wait_ready_pods(3);
    // The first node gets a pod of the second template, and the delete on the second node times
    // out.
    t.script(|pod| {
        if pod.image() == "app:2" {
            PodState::Unready
        } else {
            PodState::Ready
        }
    });
    t.set_image("ds/agent", "app:2");
    let is_new = |pod: &Value| pod.image() == "app:2";
    let pods = t.wait_list("pods", "one is new", |pods| {
        pods.len() == 3 && pods.iter().any(is_new)
    });
    let faults = land_late(proxy, "delete", "pods", Duration::from_secs(3));
    t.set_pod(
        pods.iter()
            .find(|pod| is_new(pod))
            .expect("one pod is new")
            .name(),
        PodState::Ready,
    );
    faults.wait(t, 1);
    let history = t.record("pods");

    // Now it is the first node's turn again. Its new pod stays down until the late delete has
    // landed.
    t.script(|pod| {
        if pod.image() == "app:3" {
            PodState::Unready
        } else {
            PodState::Ready
        }
    });
    t.set_image("ds/agent", "app:3");
    t.wait_status("ds/agent", json!({}));
    proxy.heal();

    let first_left =
        |pods: &[Value]| count(pods, |pod| pod.image() == "app:1" && pod.is_active()) == 1;
    t.wait_list("pods", "the late delete has landed", first_left);
    t.script(|_| PodState::Ready);
    t.wait_status(
        "ds/agent",
        json!({"updatedNumberScheduled": 3, "numberReady": 3}),
    );
    history.always("one pod is down at most", |pods| {
        count(pods, |pod| pod.is_active() && pod.is_ready()) >= 2
    });
}
