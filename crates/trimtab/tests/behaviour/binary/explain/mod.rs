//! `trimtab explain`, on a cluster that the manager under test runs.

mod fine;
mod parts;
mod scale;
mod situations;
mod slow;
mod stuck_objects;
mod stuck_workloads;
mod survey;

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use super::*;

/// Runs `trimtab explain` with the words of `line`, in the test's namespace.
fn explain(t: &Test, line: &str) -> Ran {
    explain_as(
        t.plane().kubeconfig(),
        &format!("-n {} {line}", t.namespace),
    )
}

fn explain_as(kubeconfig: &std::path::Path, line: &str) -> Ran {
    let mut command = program();
    command.arg("explain").args(line.split_whitespace());
    run(command.env("KUBECONFIG", kubeconfig))
}

/// Waits until the explanation has this exit status, and these texts in this order.
#[track_caller]
fn explains(t: &Test, line: &str, code: i32, texts: &[&str]) {
    t.until(&format!("{line} gives {code} and {texts:#?}"), || {
        let ran = explain(t, line);
        let rest = texts
            .iter()
            .try_fold(&*ran.out, |rest, text| Some(rest.split_once(text)?.1));
        let is_right = rest.is_some() && ran.code == Some(code);
        is_right.then_some(()).ok_or_else(|| format!("{ran:#?}"))
    });
}

#[test]
fn a_stuck_rollout_is_followed_down_to_the_container() {
    let t = Test::new();
    let strategy =
        json!({"spec": {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 2}}}});
    t.create(deployment("web", 3).with(strategy));
    t.create(service("web"));
    explain(&t, "deploy,svc web --wait").assert(0, &["web is fine", "Service", "is fine"]);

    t.script(parts::by_image);
    t.set_image("deployment/web", "crash");
    explain(&t, "deploy web --wait --timeout=80s").assert(3, &["is stuck"]);
    let texts = [
        "web is stuck: 1 of 3 pods are available",
        "maxUnavailable",
        "(and 1 more) keeps crashing: its container app ends with exit code 1 [crash-loop, ",
        "By way of ReplicaSet",
        "Next: read its last log: kubectl logs pod/web-",
    ];
    explains(&t, "deploy/web", 3, &texts);
    explains(
        &t,
        "-l app=web",
        3,
        &["for 1 root cause", "Holds up: Deployment"],
    );

    // The pods that still crash are no reason to give up on the rollout that replaces them.
    t.set_image("deployment/web", "app:2");
    explain(&t, "deploy/web --wait").assert(0, &["3 of 3"]);
}

#[test]
fn a_wait_ends_when_a_set_is_ready_or_stuck_or_the_time_is_up() {
    let t = Test::new();
    t.script(|_| PodState::Pending);
    t.create(stateful_set("db", 2));
    t.create(daemon_set("agent"));
    t.create(job("once"));
    let starting = ["StatefulSet", "DaemonSet", "Job"].map(|kind| [kind, "[starting, "]);
    explains(&t, "sts/db ds/agent job/once", 4, starting.as_flattened());
    explain(&t, "sts db --wait --timeout 1s").assert(4, &["is still moving"]);

    t.script(|pod| match pod.runs_to_completion() {
        true => PodState::Exited(0),
        false => PodState::Ready,
    });
    explain(&t, "sts/db ds/agent job/once --wait").assert(0, &["2 of 2", "3 of 3", "completed"]);
    t.script(|_| PodState::Crashing(2));
    explains(&t, "ds agent --wait", 3, &["(and 2 more) keeps crashing"]);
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
        "cm/owner --stuck-after=0s",
        3,
        &["ConfigMap", "\n  Secret", "held", "example.com/hold"],
    );
    t.delete(&format!("namespace/{}", t.namespace));
    explains(
        &t,
        &format!("ns/{} --stuck-after=0s", t.namespace),
        3,
        &["Namespace", "Secret", "held", "example.com/hold"],
    );
}

#[test]
fn what_cannot_be_explained_is_an_error_and_users_text_stays_text() {
    let t = Test::new();
    for (line, code, text) in [
        ("deploy/none", 1, "does not exist"),
        ("gadgets/none", 1, "gadgets"),
        ("pod/../secrets", 1, "cannot be the name of an object"),
        ("deploy web -A", 1, "in all namespaces"),
        ("deploy web -l a=b", 1, "either names or -l"),
        ("-l a=(", 1, "-l \"a=(\""),
        ("deploy --timeout 1s", 2, "--wait"),
        ("deploy -l app=typo", 5, "No object matches"),
    ] {
        explain(&t, line).assert(code, &[text]);
    }
    let admin = t.plane().kubeconfig();
    explain_as(admin, "-n typo").assert(1, &["\"typo\" does not exist"]);
    let nobody = t.plane().kubeconfig_for("nobody", &[]).unwrap();
    explain_as(&nobody, "deploy/web").assert(5, &["without reading deployments.apps"]);
    explain_as(&nobody, "-A").assert(5, &["Could not list", "forbidden"]);

    t.script(|_| PodState::Untouched);
    t.create(pod("odd", "odd"));
    let message = format!("a\u{1b}[2J\nb\u{202e}c\u{2028}d{}", "e".repeat(100_000));
    let status = json!({"status": {"phase": "Failed", "message": message}});
    t.patch("pod/odd/status", status);
    for line in ["po/odd", "po/odd -o json"] {
        let ran = explain(&t, line);
        ran.assert(3, &["has failed", "a [2J b c de"]);
        assert!(ran.out.is_ascii() && ran.out.len() < 4000, "{ran:?}");
    }
}

#[test]
fn it_works_as_a_plugin_of_kubectl_and_never_starts_a_manager_there() {
    let t = Test::new();
    let folder = tempfile::tempdir().unwrap();
    let plugin = folder.path().join("kubectl-trimtab");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_trimtab"), plugin).unwrap();
    let kubectl = |args: &[&str]| {
        let mut kubectl = block_on(t.plane().kubectl()).unwrap();
        run(kubectl.env("PATH", folder.path()).arg("trimtab").args(args))
    };
    kubectl(&["explain", "sa", "default", "-n", &t.namespace]).assert(0, &["is fine"]);
    kubectl(&[]).assert(2, &["explain"]);
    kubectl(&["-A"]).assert(2, &["unexpected argument"]);
}

#[test]
fn a_wait_for_a_deleted_object_ends_when_it_is_gone() {
    let t = Test::new();
    t.create(parts::held(object("v1", "ConfigMap", "held")));
    t.delete("configmap/held");
    let mut command = program();
    command.args(["explain", "cm/held", "--wait", "-n", &t.namespace]);
    command.env("KUBECONFIG", t.plane().kubeconfig());
    let mut waiting = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut news = String::new();
    BufReader::new(waiting.stderr.as_mut().unwrap())
        .read_line(&mut news)
        .unwrap();
    assert!(news.contains("it is being deleted"), "{news}");

    t.patch("configmap/held", json!({"metadata": {"finalizers": null}}));

    let output = waiting.wait_with_output().unwrap();
    let is_gone = output.stdout.ends_with(b"it is gone\n");
    assert!(output.status.success() && is_gone, "{output:?}");
}
