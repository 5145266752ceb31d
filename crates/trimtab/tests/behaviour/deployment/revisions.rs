use super::*;

const CAUSE: &str = "kubernetes.io/change-cause";
const ROLLBACK: &str = "deprecated.deployment.rollback.to";

#[track_caller]
fn release(t: &Test, image: &str) {
    let template = json!({"spec": {"containers": [{"name": "app", "image": image}]}});
    t.patch(
        WEB,
        json!({
            "metadata": {"annotations": {CAUSE: format!("to {image}")}},
            "spec": {"template": template},
        }),
    );
    wait_rolled_out(t, image);
}

fn history(t: &Test) -> Vec<String> {
    let text = t.kubectl("rollout history deployment/web");
    let rows = text
        .lines()
        .filter(|line| line.starts_with(|c: char| c.is_ascii_digit()));
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

#[test]
fn undo_reuses_the_old_replica_set_under_a_new_revision() {
    let t = Test::new();
    t.create(deployment("web", 1));
    wait_rolled_out(&t, "app:1");
    release(&t, "app:2");
    release(&t, "app:3");
    assert_eq!(history(&t), ["1 <none>", "2 to app:2", "3 to app:3"]);
    let sets = t.list("rs");

    t.kubectl("rollout undo deployment/web");
    wait_rolled_out(&t, "app:2")
        .assert_has(json!({"metadata": {"annotations": {REVISION: "4", CAUSE: "to app:2"}}}));
    t.kubectl("rollout undo deployment/web --to-revision=1");
    wait_rolled_out(&t, "app:1");
    t.kubectl("rollout undo deployment/web");
    wait_rolled_out(&t, "app:2");

    assert_eq!(history(&t), ["3 to app:3", "5 <none>", "6 to app:2"]);
    assert_eq!(
        set_of(&t, "app:2").annotation("deployment.kubernetes.io/revision-history"),
        "2,4"
    );
    assert_eq!(uids(&t.list("rs")), uids(&sets));
}

#[test]
fn restart_replaces_every_pod_but_an_annotation_replaces_none() {
    let t = Test::new();
    t.create(deployment("web", 2));
    wait_rolled_out(&t, "app:1");
    let before = t.list("pods");
    let set = set_of(&t, "app:1");

    t.patch(WEB, json!({"metadata": {"annotations": {CAUSE: "a note"}}}));
    t.wait_for(
        &set.target(),
        json!({"metadata": {"annotations": {CAUSE: "a note", REVISION: "1"}}}),
    );
    assert_eq!(uids(&t.list("pods")), uids(&before));

    t.kubectl("rollout restart deployment/web");
    t.kubectl("rollout status deployment/web --timeout=90s");
    assert!(t.wait_ready_pods(2).iter().all(|pod| {
        !pod.annotation("kubectl.kubernetes.io/restartedAt")
            .is_empty()
    }));
    assert_eq!(history(&t), ["1 a note", "2 a note"]);
}

#[test]
fn the_deprecated_annotation_still_rolls_back() {
    let t = Test::new();
    t.create(deployment("web", 1));
    wait_rolled_out(&t, "app:1");
    let roll_back_to = |revision: &str| {
        t.patch(
            WEB,
            json!({"metadata": {"annotations": {ROLLBACK: revision}}}),
        );
        t.wait(WEB, "the annotation is taken off", |web| {
            web.annotation(ROLLBACK).is_empty()
        })
    };

    roll_back_to("0");
    assert_eq!(
        t.wait_event(
            WEB,
            "DeploymentRollbackRevisionNotFound",
            "Unable to find last revision."
        )["type"],
        "Warning"
    );
    release(&t, "app:2");
    release(&t, "app:3");
    assert_eq!(roll_back_to("9").image(), "app:3");
    t.wait_event(
        WEB,
        "DeploymentRollbackRevisionNotFound",
        "Unable to find the revision to rollback to.",
    );
    assert_eq!(roll_back_to("3").image(), "app:3");
    t.wait_event(
        WEB,
        "DeploymentRollbackTemplateUnchanged",
        "contains the same template as current deployment",
    );

    let back = roll_back_to("2");
    assert_eq!(
        (back.image(), back.annotation(CAUSE)),
        ("app:2", "to app:2")
    );
    assert_eq!(
        back["spec"]["template"]["metadata"]["labels"],
        json!({"app": "web"})
    );
    t.wait_event(
        WEB,
        "DeploymentRollback",
        r#"Rolled back deployment "web" to revision 2"#,
    );
    wait_rolled_out(&t, "app:2");

    // Revision 0 is the one before the current.
    roll_back_to("0");
    assert_eq!(wait_rolled_out(&t, "app:3").annotation(REVISION), "5");
    assert_eq!(t.list("rs").len(), 3);
}

#[test]
fn history_is_cut_to_its_limit_oldest_first() {
    let t = Test::new();
    t.create(deployment("web", 1).with(json!({"spec": {"revisionHistoryLimit": 2}})));
    wait_rolled_out(&t, "app:1");
    for image in ["app:2", "app:3", "app:4"] {
        release(&t, image);
    }
    wait_sizes(&t, &[("app:2", 0), ("app:3", 0), ("app:4", 1)]);

    // What still has pods is never history.
    t.break_the_broken_image();
    t.set_image(WEB, "broken");
    wait_sizes(
        &t,
        &[("app:2", 0), ("app:3", 0), ("app:4", 1), ("broken", 1)],
    );
    t.patch(
        WEB,
        json!({"spec": {"revisionHistoryLimit": 0, "paused": true}}),
    );
    wait_sizes(&t, &[("app:4", 1), ("broken", 1)]);
}

#[test]
fn a_name_that_is_taken_counts_as_a_collision() {
    let first = Test::new();
    first.create(deployment("web", 1));
    let name = first.wait_count("rs", 1)[0].name().to_owned();

    let t = first.another_namespace();
    let squatter = t.create(replica_set("squatter", 0).with(json!({"metadata": {"name": name}})));
    t.barrier();
    t.create(deployment("web", 1));

    assert_eq!(wait_rolled_out(&t, "app:1")["status"]["collisionCount"], 1);
    assert_eq!(t.list("rs").len(), 2);
    let after = t.get(&squatter.target());
    assert!(
        after.controller().is_null() && after["spec"] == squatter["spec"],
        "{after}"
    );
}

#[test]
fn an_orphan_with_the_same_template_is_adopted_and_no_pod_restarts() {
    let t = Test::new();
    let sized = |memory: &str| {
        let container =
            json!({"name": "app", "image": "app:1", "resources": {"requests": {"memory": memory}}});
        json!({"spec": {"template": {"spec": {"containers": [container]}}}})
    };
    // As another manager would have left it: a hash that is not ours, and the same amount spelled
    // differently.
    let labels = json!({"app": "web", "pod-template-hash": "foreign"});
    t.create(replica_set("web", 2).with(sized("1073741824")).with(json!({
        "metadata": {"name": "web-foreign", "labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}},
    })));
    let pods = t.wait_ready_pods(2);
    t.barrier();

    let web = t.create(deployment("web", 2).with(sized("1Gi")));

    wait_rolled_out(&t, "app:1");
    t.barrier();
    let sets = t.list("rs");
    assert_eq!(names(&sets), ["web-foreign"]);
    assert_eq!(
        (sets[0].controller(), sets[0].annotation(REVISION)),
        (&web.owner_reference(), "1")
    );
    assert_eq!(uids(&t.list("pods")), uids(&pods));
}

#[test]
fn an_orphan_with_another_template_is_rolled_away_and_released_when_relabelled() {
    let t = Test::new();
    let old = json!({"spec": {"template": {"spec": {"containers": [{
        "name": "app",
        "image": "app:0",
    }]}}}});
    t.create(replica_set("web", 2).with(old));
    t.wait_status("rs/web", json!({"availableReplicas": 2}));

    t.create(deployment("web", 2));
    wait_rolled_out(&t, "app:1");
    wait_sizes(&t, &[("app:0", 0), ("app:1", 2)]);
    assert_eq!(t.get("rs/web").controller()["kind"], "Deployment");

    t.patch(
        "rs/web",
        json!({"metadata": {"labels": {"app": "retired"}}}),
    );
    t.wait("rs/web", "released", |set| set.controller().is_null());
}

#[test]
fn deployments_with_overlapping_selectors_do_not_fight() {
    let t = Test::new();
    t.create(deployment("web", 2));
    t.create(deployment("web", 1).with(json!({"metadata": {"name": "twin"}})));
    t.wait_status(WEB, json!({"replicas": 2, "availableReplicas": 2}));
    t.wait_status(
        "deployment/twin",
        json!({"replicas": 1, "availableReplicas": 1}),
    );
    t.barrier();
    assert_eq!((t.list("rs").len(), t.list("pods").len()), (2, 3));
}
