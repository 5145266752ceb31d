//! `trimtab explain`, on a cluster that the manager under test runs.

use super::*;

/// Waits until the explanation has these texts in this order.
#[track_caller]
fn explains(t: &Test, target: &str, texts: &[&str]) {
    t.until(&format!("{target} is explained with {texts:#?}"), || {
        let ran = run(program()
            .args(["explain", target, "-n", &t.namespace])
            .env("KUBECONFIG", t.plane().kubeconfig()));
        let rest = texts
            .iter()
            .try_fold(&*ran.out, |rest, text| Some(rest.split_once(text)?.1));
        rest.map(drop)
            .ok_or_else(|| format!("{}{}", ran.out, ran.err))
    });
}

#[test]
fn a_stuck_rollout_is_followed_down_to_the_container() {
    let t = Test::new();
    let strategy =
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}});
    t.create(deployment("web", 3).with(strategy));
    t.create(service("web"));
    t.wait_status("deployment/web", json!({"availableReplicas": 3}));
    explains(&t, "deploy/web", &["Deployment", "waits for nothing"]);

    t.script(|pod| {
        if pod.image() == "web:broken" {
            PodState::Crashing(3)
        } else {
            PodState::Ready
        }
    });
    t.set_image("deployment/web", "web:broken");
    explains(
        &t,
        "deploy/web",
        &[
            "maxUnavailable",
            "\n  ReplicaSet",
            "\n    Pod",
            "is not ready: container",
            "CrashLoopBackOff",
        ],
    );
    explains(&t, "svc/web", &["Service", "\n  Pod", "CrashLoopBackOff"]);
}

#[test]
fn each_workload_names_the_pod_that_it_waits_for() {
    let t = Test::new();
    t.script(|_| PodState::Pending);
    let once =
        json!({"spec": {"selector": null, "template": {"spec": {"restartPolicy": "Never"}}}});
    t.create(workload("StatefulSet", "db"));
    t.create(workload("DaemonSet", "agent"));
    t.create(
        workload("Job", "once")
            .with(once)
            .with(json!({"apiVersion": "batch/v1"})),
    );
    for target in ["sts/db", "ds/agent", "job/once"] {
        explains(&t, target, &["waits for", "\n  Pod", "ContainerCreating"]);
    }
}

#[test]
fn a_stuck_deletion_is_followed_to_the_finalizer_that_holds_it() {
    let t = Test::new();
    let owner = t.create(object("v1", "ConfigMap", "owner"));
    let mut reference = owner.owner_reference();
    reference["blockOwnerDeletion"] = true.into();
    let metadata = json!({"ownerReferences": [reference], "finalizers": ["example.com/hold"]});
    t.create(
        object("v1", "Secret", "held")
            .with(json!({"metadata": metadata, "stringData": {"a": "hunter2"}})),
    );
    // Once this one is collected, the collector has seen the Secret before it.
    let nobody = owner
        .owner_reference()
        .with(json!({"name": "nobody", "uid": "0"}));
    t.create(
        object("v1", "Secret", "stray").with(json!({"metadata": {"ownerReferences": [nobody]}})),
    );
    t.wait_gone("secret/stray");

    t.delete_with(
        "configmap/owner",
        json!({"propagationPolicy": "Foreground"}),
    );
    explains(
        &t,
        "cm/owner",
        &["ConfigMap", "\n  Secret", "held", "example.com/hold"],
    );
    t.delete(&format!("namespace/{}", t.namespace));
    explains(
        &t,
        &format!("ns/{}", t.namespace),
        &["Namespace", "Secret", "held", "example.com/hold"],
    );
}

#[test]
fn what_cannot_be_explained_is_an_error_and_users_text_stays_text() {
    let t = Test::new();
    let explain = |target| {
        run(program().args([
            "explain",
            target,
            "-n",
            &t.namespace,
            &flag("kubeconfig", t.plane().kubeconfig()),
        ]))
    };
    explain("deploy/none").assert(1, &["does not exist"]);
    explain("gadgets/none").assert(1, &["gadgets"]);
    explain("pod/../secrets").assert(1, &["cannot be the name of an object"]);

    t.script(|_| PodState::Untouched);
    t.create(pod("odd", "odd"));
    t.patch(
        "pod/odd/status",
        json!({"status": {"phase": "Failed", "message": "a\u{1b}[2J\nb"}}),
    );
    explain("po/odd").assert(0, &["has failed: a [2J b\n"]);
}
