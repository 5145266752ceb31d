//! kubeadm's static pod, with only the program changed.

use trimtab_testenv::{Binaries, Port, Program};

use super::*;

/// The address is data: a dry run connects to nothing.
const CONFIG: &str = "\
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: 192.0.2.1}
nodeRegistration: {criSocket: 'unix:///none.sock'}
patches: {directory: PATCHES}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
networking: {podSubnet: 10.244.0.0/16}
";

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_the_command_that_kubeadm_writes_runs_a_cluster() {
    let t = Test::own_cluster().start();
    let folder = t.plane().dir();
    let patches = concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy/kubeadm");
    std::fs::write(
        folder.join("kubeadm.yaml"),
        CONFIG.replace("PATCHES", patches),
    )
    .unwrap();
    let mut kubeadm = Command::new(block_on(Binaries::default().path(Program::Kubeadm)).unwrap());
    kubeadm.args(
        "init phase control-plane controller-manager --dry-run --config kubeadm.yaml".split(' '),
    );
    run(kubeadm
        .current_dir(folder)
        .env("KUBEADM_INIT_DRYRUN_DIR", folder))
    .assert(0, &[]);
    let manifest = flag("filename", folder.join("kube-controller-manager.yaml"));
    let pod = t.in_namespace("kube-system").try_kubectl(&[
        "create",
        "--dry-run=client",
        "-ojson",
        &manifest,
    ]);
    let pod: Value = serde_json::from_slice(&pod.stdout).unwrap();
    let container = &pod["spec"]["containers"][0];
    assert!(
        container.text("/image").contains("trimtab")
            && container["securityContext"]["runAsUser"] == 0,
        "{pod}"
    );

    let port = Port::reserve().unwrap();
    let moved = |argument: &Value| {
        let kubeconfig = t.plane().manager_kubeconfig().to_string_lossy();
        let argument = argument
            .as_str()
            .unwrap()
            .replace("/etc/kubernetes/controller-manager.conf", &kubeconfig);
        argument.replace("/etc/kubernetes/pki", &folder.to_string_lossy())
    };
    let mut flags: Vec<_> = container.items("/command")[1..].iter().map(moved).collect();
    flags.push(format!("--secure-port={port}"));
    let manager = t.start_manager(&flags.iter().map(String::as_str).collect::<Vec<_>>());

    t.create(deployment("web", 2));
    t.wait_status("deployment/web", json!({"availableReplicas": 2}));
    t.wait_list("nodes", "each has a range", |nodes| {
        nodes
            .iter()
            .all(|it| it.text("/spec/podCIDR").starts_with("10.244."))
    });
    let probe = container.text("/livenessProbe/httpGet/path");
    assert_eq!(
        caller::Caller::anonymous(&port).get(probe).unwrap(),
        (200, "ok".into())
    );
    assert!(!holder(&t).is_empty() && manager.is_running());
}
