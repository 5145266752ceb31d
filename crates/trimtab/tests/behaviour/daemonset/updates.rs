use super::*;

pub(super) fn rolling(surge: Value, unavailable: Value) -> Value {
    agent(json!({"updateStrategy": {"rollingUpdate": {
        "maxSurge": surge,
        "maxUnavailable": unavailable,
    }}}))
}

fn serving(pods: &[Value]) -> usize {
    count(pods, |pod| pod.is_ready() && pod.is_active())
}

/// Waits until there are this many pods, of which that many are broken, and nothing more happens.
#[track_caller]
fn wait_stuck(t: &Test, total: usize, broken: usize) {
    let stuck = |pods: &[Value]| {
        pods.len() == total && count(pods, |pod| pod.image() == "broken") == broken
    };
    t.wait_list("pods", &format!("{broken} of {total} are broken"), stuck);
    t.barrier();
    assert!(stuck(&t.list("pods")));
}

#[test]
fn an_update_stays_within_max_unavailable_and_can_be_undone() {
    let t = Test::new();
    t.break_the_broken_image();
    t.create(rolling(json!(0), json!("34%")).with(json!({"spec": {"revisionHistoryLimit": 1}})));
    wait_rolled_out(&t, "app:1");
    let pods = t.record("pods");

    t.set_image(AGENT, "broken");
    wait_stuck(&t, 3, 2);
    t.wait_status(
        AGENT,
        json!({"updatedNumberScheduled": 2, "numberAvailable": 1, "numberUnavailable": 2}),
    );
    let survivor = t
        .list("pods")
        .into_iter()
        .find(|pod| pod.image() == "app:1")
        .unwrap();

    t.kubectl("rollout undo daemonset/agent");
    assert!(uids(&wait_rolled_out(&t, "app:1")).contains(&survivor.uid()));
    t.wait_history(&[(2, "broken"), (3, "app:1")]);

    t.set_image(AGENT, "app:2");
    wait_rolled_out(&t, "app:2");
    t.wait_history(&[(3, "app:1"), (4, "app:2")]);
    pods.always("one pod serves, and no node runs two", |pods| {
        serving(pods) >= 1 && count(pods, |pod| pod["status"]["phase"] != "Failed") <= 3
    });
}

#[test]
fn a_surge_starts_the_new_pod_before_it_stops_the_old() {
    let t = Test::new();
    t.break_the_broken_image();
    t.create(rolling(json!("1%"), json!(0)));
    wait_a_second_old(&t, &wait_rolled_out(&t, "app:1"));
    let pods = t.record("pods");
    t.set_image(AGENT, "broken");
    wait_stuck(&t, 4, 1);
    t.set_image(AGENT, "app:2");
    wait_rolled_out(&t, "app:2");
    pods.always("every node is served", |pods| serving(pods) >= 3);
    assert_eq!(pods.peak(|pods| count(pods, Value::is_active)), 4);
}

#[test]
fn on_delete_waits_for_the_user_and_keeps_the_revisions_of_live_pods() {
    let t = Test::new();
    t.create(agent(
        json!({"revisionHistoryLimit": 0, "updateStrategy": {"type": "OnDelete"}}),
    ));
    let pods = wait_rolled_out(&t, "app:1");
    for image in ["app:2", "app:3"] {
        t.set_image(AGENT, image);
        t.wait_status(AGENT, json!({"updatedNumberScheduled": 0}));
    }
    t.wait_history(&[(1, "app:1"), (3, "app:3")]);
    t.barrier();
    assert_eq!(uids(&t.wait_images(&["app:1"; 3])), uids(&pods));
    for pod in &pods {
        t.delete(&pod.target());
    }
    wait_rolled_out(&t, "app:3");
    t.wait_history(&[(3, "app:3")]);
}

#[test]
fn a_name_that_is_taken_raises_the_collision_count() {
    let t = Test::new();
    t.create(agent(json!({})));
    let name = t.wait_history(&[(1, "app:1")])[0].name().to_owned();

    let t = t.another_namespace();
    t.create(
        object("apps/v1", "ControllerRevision", &name)
            .with(json!({"revision": 1, "data": {"other": true}})),
    );
    t.create(agent(json!({})));
    // The hash that upstream 1.33.4 or 1.34.3 gives this template after one collision. Those of
    // later releases are not known.
    let pods = wait_rolled_out(&t, "app:1");
    if t.server_predates(34) {
        assert_eq!(pods[0].label(HASH), "5b5ccb8488");
    } else if t.server_predates(35) {
        assert_eq!(pods[0].label(HASH), "56b496df7c");
    }
    t.wait_status(AGENT, json!({"collisionCount": 1}));
}

#[test]
fn a_revision_that_cannot_be_read_holds_up_only_the_rollout_of_its_own_pods() {
    let t = Test::new();
    let set = t.create(agent(json!({})));
    wait_rolled_out(&t, "app:1");
    t.create(
        object("apps/v1", "ControllerRevision", "agent-garbled").with(json!(
            {
                "metadata": {
                    "labels": {"app": "agent", HASH: "garbled"},
                    "ownerReferences": [set.owner_reference()],
                },
                "revision": 2,
                "data": {"spec": {"template": 7}},
            }
        )),
    );
    t.set_image(AGENT, "app:2");
    let pods = wait_rolled_out(&t, "app:2");
    if upstream_differs("it replaces the pods without a word") {
        return;
    }

    t.patch(
        &pods[0].target(),
        json!({"metadata": {"labels": {HASH: "garbled", "pod-template-generation": null}}}),
    );
    assert_eq!(
        t.wait_event(AGENT, "UnreadableRevision", "agent-garbled")["type"],
        "Warning"
    );
    t.delete(&pods[1].target());
    t.wait_gone(&pods[1].target());
    assert!(uids(&t.wait_ready_pods(3)).contains(&pods[0].uid()));

    t.delete("controllerrevision/agent-garbled");
    t.wait_gone(&pods[0].target());
}

#[test]
fn a_set_that_is_made_anew_over_its_orphans_rolls_only_if_its_template_differs() {
    let t = Test::new();
    let make_anew = |image: &str| {
        t.delete_with(AGENT, json!({"propagationPolicy": "Orphan"}));
        t.wait_gone(AGENT);
        t.create(agent(
            json!({"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}),
        ));
    };
    t.create(agent(json!({})));
    let pods = wait_rolled_out(&t, "app:1");
    make_anew("app:1");
    assert_eq!(uids(&wait_rolled_out(&t, "app:1")), uids(&pods));
    if upstream_differs(
        "it takes the pods for up to date, since both sets are at template generation 1",
    ) {
        return;
    }

    let history = t.record("pods");
    make_anew("app:2");
    wait_rolled_out(&t, "app:2");
    history.always("maxUnavailable holds", |pods| serving(pods) >= 2);
}

#[test]
fn a_node_that_gets_no_new_pod_counts_against_max_unavailable_until_its_old_one_has_ended() {
    let t = Test::new();
    t.create(rolling(json!(0), json!(1)));
    wait_rolled_out(&t, "app:1");
    t.script_shutdown(|_| Shutdown::Hold);

    let terms = json!([{"matchFields": [{
        "key": "metadata.name",
        "operator": "NotIn",
        "values": ["node-0"],
    }]}]);
    let affinity = json!({"nodeAffinity": {
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
    }});
    t.patch(
        AGENT,
        json!({"spec": {"template": {"spec": {"affinity": affinity}}}}),
    );
    t.wait_status(AGENT, json!({"desiredNumberScheduled": 2}));
    t.barrier();
    let leaving: Vec<_> = t
        .list("pods")
        .into_iter()
        .filter(Value::is_terminating)
        .collect();
    assert_eq!(Vec::from_iter(leaving.iter().map(node_of)), ["node-0"]);

    t.script_shutdown(|_| Shutdown::Exit(0));
    t.wait_status(
        AGENT,
        json!({"updatedNumberScheduled": 2, "numberAvailable": 2}),
    );
}
