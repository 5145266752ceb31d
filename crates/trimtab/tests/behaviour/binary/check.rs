//! `trimtab check`, beside upstream.

use std::os::unix::fs::MetadataExt;

use trimtab_testenv::Port;

use super::*;

const CONTROLLERS: &str = "--controllers=deployment,replicaset,horizontalpodautoscaling,\
    serviceaccount,csrsigning,root-ca-cert-publisher";

/// A static pod that has the control plane's folder as `/etc/kubernetes`.
fn static_pod(t: &Test, flags: &[&str]) -> Value {
    let folder = t.plane().dir();
    let moved = |flag: String| flag.replace(&*folder.to_string_lossy(), "/etc/kubernetes");
    let mut args: Vec<_> = t.plane().manager_flags().into_iter().map(moved).collect();
    let usual = ["--leader-elect=true", "--secure-port=10257", CONTROLLERS];
    args.extend(usual.iter().chain(flags).map(|flag| (*flag).to_owned()));
    object("v1", "Pod", "kube-controller-manager").with(json!({"spec": {
        "containers": [{
            "name": "manager", "image": "trimtab:1",
            "command": ["kube-controller-manager"], "args": args,
            "livenessProbe": {"httpGet": {"port": 10257}},
            "volumeMounts": [{"name": "all", "mountPath": "/etc/kubernetes"}],
        }],
        "securityContext": {"runAsUser": folder.metadata().expect("the folder exists").uid()},
        "volumes": [{"name": "all", "hostPath": {"path": folder}}],
    }}))
}

fn check(t: &Test, pod: &Value, settle: &str) -> Ran {
    let manifest = t.plane().dir().join("pod.json");
    std::fs::write(&manifest, pod.to_string()).expect("the file is written");
    run(program().args(["check", "--settle", settle]).arg(manifest))
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_it_says_go_on_an_ordinary_cluster_and_names_each_obstacle() {
    let t = Test::own_cluster().start();
    let upstream = t.start(
        Which::Upstream,
        &[&PATIENT_LEADER[..], &[CONTROLLERS]].concat(),
    );
    t.create(deployment("web", 2));
    t.kubectl("rollout status deployment/web");
    t.kubectl("autoscale deployment/web --min=2 --max=3");
    t.set_refused(Operation::Create, "pods", true);
    let refused = t.create(replica_set("refused", 1)).target();
    t.wait_event(&refused, "FailedCreate", REFUSED);

    an_autoscaler_and_a_refused_create_are_only_notes(&t);
    each_mistake_in_the_manifest_is_a_no_go(&t);
    the_pods_proxy_is_used(&t);
    the_files_that_a_kubeconfig_names_are_followed(&t);

    upstream.stop();
    t.set_image("deployment/web", "web:2");
    let stored = || t.writes_where(&|write| !write.resource.ends_with("reviews"));
    let before = stored();
    let rollout = "trimtab would create replicasets.apps";
    check(&t, &static_pod(&t, &[]), "1s").assert(2, &[rollout, "Next:", "No go: 1 problem"]);
    assert_eq!(stored(), before);
}

fn an_autoscaler_and_a_refused_create_are_only_notes(t: &Test) {
    let notes = ["horizontalpodautoscaler", "admission refuses its creates"];
    t.until("the plan is quiet", || {
        let ran = run(&mut t.plan(&[CONTROLLERS]));
        if ran.code != Some(0) {
            return Err(format!("{ran:#?}"));
        }
        ran.assert(0, &[notes[0], notes[1], "Nothing to do."]);
        Ok(())
    });
    check(t, &static_pod(t, &[]), "30s").assert(0, &[notes[0], notes[1], "\nGo."]);
    let unused = "--service-account-private-key-file=/none";
    check(t, &static_pod(t, &[unused]), "30s").assert(0, &["\nGo."]);
}

fn each_mistake_in_the_manifest_is_a_no_go(t: &Test) {
    for (flags, problem) in [
        ("--leader-elct", "did you mean --leader-elect?"),
        ("--secure-port=10258", "a probe asks port 10257"),
        ("--root-ca-file=/ca.crt", "/ca.crt is not mounted"),
        ("--root-ca-file=/etc/kubernetes/none", "none on this host"),
        ("--root-ca-file=/etc/kubernetes/pod.json", "pod.json"),
        ("--emulated-version=1.37", "newer than the API server"),
        ("--use-service-account-credentials=false", "may not create"),
        (
            "--leader-elect-resource-namespace=default --leader-elect-resource-name=other",
            "may not get",
        ),
        (
            "--leader-elect=false --controllers=*",
            "to the holder of the Lease",
        ),
    ] {
        let flags: Vec<_> = flags.split(' ').collect();
        let ran = check(t, &static_pod(t, &flags), "0s");
        ran.assert(2, &["FAIL", problem, "Next:", "No go"]);
    }
    let mut pod = static_pod(t, &[]);
    pod["spec"]["securityContext"]["runAsUser"] = 54321.into();
    let key = t.plane().dir().join("ca.key");
    std::fs::set_permissions(key, std::os::unix::fs::PermissionsExt::from_mode(0o600))
        .expect("the key is ours");
    check(t, &pod, "0s").assert(2, &["may not read", "ca.key", "runAsUser"]);
}

fn the_pods_proxy_is_used(t: &Test) {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").expect("a port is free");
    let address = format!("http://{}", proxy.local_addr().expect("a port is free"));
    let asked = std::thread::spawn(move || drop(proxy.accept()));
    // This address is the machine's own, and yet not exempt from a proxy as loopback is.
    let closed = Port::reserve().expect("a port is free");
    let mut pod = static_pod(t, &[&format!("--master=https://0.0.0.0:{closed}")]);
    pod["spec"]["containers"][0]["env"] = json!([{"name": "HTTPS_PROXY", "value": address}]);
    check(t, &pod, "0s").assert(2, &["FAIL  credentials", "No go"]);
    t.wait_until("the proxy was asked", || asked.is_finished());
}

fn the_files_that_a_kubeconfig_names_are_followed(t: &Test) {
    let original =
        std::fs::read(t.plane().manager_kubeconfig()).expect("the kubeconfig is readable");
    let mut config: Value = serde_json::from_slice(&original).expect("the kubeconfig is readable");
    for (authority, code, text) in [
        ("/etc/kubernetes/ca.crt", 0, "\nGo."),
        ("/pki/ca.crt", 2, "/pki/ca.crt is not mounted"),
    ] {
        config["clusters"][0]["cluster"] =
            json!({"server": t.plane().url(), "certificate-authority": authority});
        std::fs::write(t.plane().dir().join("files.conf"), config.to_string())
            .expect("the file is written");
        let pod = static_pod(t, &["--kubeconfig=/etc/kubernetes/files.conf"]);
        check(t, &pod, "30s").assert(code, &[text]);
    }
}
