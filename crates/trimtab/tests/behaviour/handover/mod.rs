//! From upstream to the manager under test, and back.

mod templates;

use std::collections::BTreeMap;

use crate::support::*;

const FLAGS: [&str; 2] = [
    "--leader-elect=false",
    "--controllers=deployment,replicaset,statefulset,daemonset,job,cronjob",
];
const CHILDREN: [&str; 4] = ["pods", "replicasets", "controllerrevisions", "jobs"];

/// Workloads of every awkward template, settled, and one of each kind in mid-rollout.
fn populate(t: &Test) {
    t.break_the_broken_image();
    let mut targets = Vec::new();
    for (at, template) in templates::awkward().into_iter().enumerate() {
        for kind in [
            stateful_set(&format!("s{at}"), 1),
            daemon_set(&format!("d{at}")),
            deployment(&format!("w{at}"), 1),
        ] {
            targets.push(
                t.create(kind.with(json!({"spec": {"template": template}})))
                    .target(),
            );
        }
    }
    let surge = json!({"spec": {"updateStrategy": {"rollingUpdate": {
        "maxSurge": 1,
        "maxUnavailable": 0,
    }}}});
    let rolling = [
        stateful_set("db", 2),
        daemon_set("agent"),
        daemon_set("surging").with(surge),
        deployment("web", 2),
    ];
    let rolling = rolling.map(|workload| t.create(workload).target());
    for target in targets.iter().chain(&rolling) {
        t.wait(target, "ready", |it| {
            it.int("/status/numberReady") == 2
                || it.int("/status/readyReplicas") == it.int("/spec/replicas").max(1)
        });
    }
    t.wait_quiet();
    for target in &rolling {
        t.set_image(target, "broken");
    }
    t.wait_list("pods", "four are broken", |pods| {
        count(pods, |pod| pod.image() == "broken") == 4
    });

    t.create(
        job("work").with(
            json!({"spec": {"completionMode": "Indexed", "completions": 3, "parallelism": 2}}),
        ),
    );
    let first = t
        .wait_count("pods?labelSelector=job-name=work", 2)
        .remove(0);
    t.set_pod(first.name(), PodState::Exited(0));
    t.wait_status("job/work", json!({"succeeded": 1, "ready": 2}));
    t.create(cron_job("tick", "@every 24h"));
    t.patch(
        "cronjob/tick/status",
        json!({"status": {"lastScheduleTime": ago(25 * 3600)}}),
    );
    t.wait_list("jobs", "the CronJob's runs", |jobs| {
        count(jobs, |job| job.int("/status/ready") > 0) == 2
    });
    t.wait_quiet();
}

/// Replaces the manager, and asserts that the new one leaves every child as it is.
fn hand_over(t: &Test, namespaces: &[&Test], to: Which) {
    t.manager().kill();
    let before = t.writes_where(&|_| true).len();
    t.start(to, &FLAGS);
    let marker = t.another_namespace();
    for kind in [
        stateful_set("s", 1),
        daemon_set("d"),
        deployment("w", 1),
        job("j"),
        cron_job("c", "@every 24h"),
    ] {
        marker.create(kind);
    }
    marker.patch(
        "cronjob/c/status",
        json!({"status": {"lastScheduleTime": ago(25 * 3600)}}),
    );
    marker.wait_ready_pods(6);
    t.wait_quiet();
    let mut writes = t.writes_where(&|_| true).split_off(before);
    writes.retain(|write| {
        namespaces.iter().any(|t| t.namespace == write.namespace)
            && CHILDREN.contains(&&*write.resource)
            && write.subresource.is_empty()
    });
    assert_eq!(writes, [], "after the handover to {to:?}");
}

/// The stored bytes of each revision's data, by its name, labels and number. JSON would hide how
/// they are spelt.
fn revisions(t: &Test) -> BTreeMap<String, String> {
    let request = http::Request::get(t.collection("controllerrevisions"))
        .header("accept", "application/vnd.kubernetes.protobuf");
    let request = request
        .body(kube::client::Body::empty())
        .expect("a request");
    let list = block_on(async {
        t.client()
            .kube()
            .send(request)
            .await?
            .into_body()
            .collect_bytes()
            .await
    });
    let list = list.expect("revisions are listed");
    let list = String::from_utf8_lossy(&list);
    let data = list
        .match_indices(r#"{"spec":{"template":"#)
        .map(|(at, _)| {
            let mut stream = serde_json::Deserializer::from_str(&list[at..]).into_iter::<Value>();
            stream.next();
            list[at..at + stream.byte_offset()].to_owned()
        });
    let identity = |it: Value| {
        format!(
            "{} {} {}",
            it.name(),
            it["revision"],
            it["metadata"]["labels"]
        )
    };
    t.list("controllerrevisions")
        .into_iter()
        .map(identity)
        .zip(data)
        .collect()
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_a_handover_in_either_direction_restarts_nothing_and_revisions_are_the_same_bytes() {
    let by_upstream = Test::own_cluster().nodes(2).start();
    by_upstream.start(Which::Upstream, &FLAGS);
    populate(&by_upstream);
    by_upstream.wait_no_write_is_planned(&FLAGS);
    hand_over(&by_upstream, &[&by_upstream], Which::under_test());

    let by_us = by_upstream.another_namespace();
    populate(&by_us);
    let theirs = revisions(&by_upstream);
    let ours = revisions(&by_us);
    assert_eq!(theirs.len(), 2 * templates::awkward().len() + 6);
    assert_eq!(Vec::from_iter(ours.keys()), Vec::from_iter(theirs.keys()));
    for (ours, theirs) in ours.iter().zip(&theirs) {
        assert_eq!(ours, theirs);
    }

    // Each finishes the rollouts that the other began.
    let finish = |t: &Test| {
        t.script(|_| PodState::Ready);
        t.wait_list(
            "pods?labelSelector=app+in+(db,agent,surging,web)",
            "all rolled out",
            |pods| {
                pods.len() == 8
                    && pods
                        .iter()
                        .all(|pod| pod.image() == "broken" && pod.is_ready())
            },
        );
        t.wait_quiet();
    };
    finish(&by_upstream);
    hand_over(&by_upstream, &[&by_upstream, &by_us], Which::Upstream);
    finish(&by_us);
}

#[test]
fn revisions_of_an_older_release_are_recognised() {
    if upstream_differs("it makes a new revision for a DaemonSet") {
        return;
    }
    let t = Test::new();
    for (workload, replicas) in [
        (stateful_set("db", 1), "readyReplicas"),
        (daemon_set("agent"), "numberReady"),
    ] {
        let t = t.another_namespace();
        let name = workload.name().to_owned();
        let stored = block_on(t.client().create(
            &t.collection(&format!("{}?dryRun=All", workload.text("/kind"))),
            &workload,
        ))
        .unwrap();
        let mut template = stored["spec"]["template"]
            .clone()
            .with(json!({"$patch": "replace"}));
        template["metadata"]["creationTimestamp"] = Value::Null;
        let mut old = object("apps/v1", "ControllerRevision", &format!("{name}-old")).with(json!({
            "metadata": {"labels": {"app": name, "controller-revision-hash": "old"}},
            "revision": 4,
        }));
        old["data"] = json!({"spec": {"template": template}});
        t.create(old);
        t.barrier();

        t.wait(&t.create(workload).target(), "ready", |it| {
            it["status"][replicas].int("") > 0
        });
        t.wait_history(&[(4, "app:1")]);
        assert!(
            t.list("pods")
                .iter()
                .all(|pod| pod.label("controller-revision-hash").ends_with("old"))
        );
    }
}
