//! The rules notice what they are there to notice.

use serde_json::{Value, json};

use super::rules::Rules;

fn object(kind: &str, name: &str, owner: Option<&str>, spec: Value, status: Value) -> Value {
    let owners: Vec<_> = owner.iter().map(|uid| json!({"uid": uid})).collect();
    let metadata = json!({"name": name, "uid": name, "generation": 1, "ownerReferences": owners});
    json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status})
}

fn pod(name: &str) -> Value {
    let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
    let mut pod = object("Pod", name, Some("web"), json!({}), status);
    pod["metadata"]["labels"] = json!({"app": "web"});
    pod
}

/// A settled Deployment of two, with a surge of one and none unavailable.
fn settled() -> Rules {
    let spec =
        json!({"replicas": 2, "strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}});
    let web = object(
        "Deployment",
        "web",
        None,
        spec,
        json!({"observedGeneration": 1, "readyReplicas": 2}),
    );
    let mut rules = Rules::default();
    for object in [web, pod("a"), pod("b")] {
        rules.see(object, false);
    }
    assert_eq!((rules.pending(), &rules.broken), (vec![], &vec![]));
    rules
}

#[test]
fn each_invariant_is_noticed_when_broken() {
    let node = |name| {
        object(
            "Node",
            name,
            None,
            json!({"podCIDR": "10.0.0.0/24"}),
            json!({}),
        )
    };
    let service = object("Service", "front", Some("web"), json!({}), json!({}));
    let complete = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
    let mut run = object("Job", "run", Some("cron"), json!({}), json!({}));
    run["metadata"]["annotations"] =
        json!({"batch.kubernetes.io/cronjob-scheduled-timestamp": "noon"});
    for (changes, complaint) in [
        (
            vec![(pod("c"), false), (pod("d"), false)],
            "4 pods, above the ceiling 3",
        ),
        (vec![(pod("a"), true)], "1 ready pods, below the floor 2"),
        (
            vec![(node("x"), false), (node("y"), false)],
            "given out twice",
        ),
        (
            vec![(service.clone(), false), (service, true)],
            "its owner lives",
        ),
        (
            vec![(
                object("Job", "job", None, json!({"completions": 1}), complete),
                false,
            )],
            "0 pods were counted as 1",
        ),
        (
            vec![(run.clone(), false), (run.clone(), true), (run, false)],
            "second Job for noon",
        ),
    ] {
        let mut rules = settled();
        for (object, gone) in changes {
            rules.see(object, gone);
        }
        assert!(
            matches!(&rules.broken[..], [only] if only.contains(complaint)),
            "{complaint}: {:?}",
            rules.broken
        );
    }
}

#[test]
fn a_pod_that_a_user_deletes_is_not_held_against_the_manager() {
    let mut rules = settled();
    rules.deleted_by_user.insert("a".into());
    rules.see(pod("a"), true);
    assert_eq!(
        (rules.pending(), rules.broken),
        (vec!["Deployment web".to_owned()], vec![])
    );
}
