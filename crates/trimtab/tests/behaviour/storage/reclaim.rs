//! The recycler, and the hostPath provisioner and deleter.

use std::{fs, path::Path};

use super::*;

const HOST_PATH: &str = "kubernetes.io/host-path";
const FINALIZER: &str = "kubernetes.io/pv-controller";

fn with_policy(volume: Value, policy: &str) -> Value {
    volume.with(json!({"spec": {"persistentVolumeReclaimPolicy": policy}}))
}

fn host_volume(t: &Test, name: &str, path: &Path, policy: &str) -> Value {
    let source = json!({"spec": {"nfs": null, "hostPath": {"path": path}}});
    with_policy(volume(t, name, "1Gi").with(source), policy)
}

fn recycler_pod(t: &Test, volume: &str) -> String {
    format!("recycler-for-{}", t.unique(volume))
}

#[test]
fn a_host_path_volume_is_deleted_with_its_folder_but_only_below_tmp() {
    let t = Test::new();
    let root = tempfile::tempdir_in("/tmp").expect("a folder is made");
    let at = |name: &str| root.path().join(name);
    for name in ["data", "kept"] {
        fs::create_dir(at(name)).unwrap();
        fs::write(at(name).join("file"), "").unwrap();
    }
    for link in ["data/link", "link"] {
        std::os::unix::fs::symlink(at("kept"), at(link)).unwrap();
    }
    for (name, path, policy) in [
        ("data", at("data"), "Delete"),
        ("link", at("link/"), "Delete"),
        ("kept", at("kept"), "Retain"),
        ("outside", "/simulated".into(), "Delete"),
    ] {
        bound(&t, name, host_volume(&t, name, &path, policy));
        t.delete(&format!("pvc/{name}"));
    }

    t.wait_gone(&pv(&t, "data"));
    t.wait_gone(&pv(&t, "link"));
    wait_phase(&t, &pv(&t, "kept"), "Released");
    let refusal = "host_path deleter only supports /tmp/.+ but received provided /simulated";
    t.wait_event(&pv(&t, "outside"), "VolumeFailedDelete", refusal);
    wait_phase(&t, &pv(&t, "outside"), "Failed");
    assert_eq!(fs::read_dir(root.path()).unwrap().count(), 1);
    assert!(at("kept/file").exists());
}

#[test]
fn no_host_path_volume_is_provisioned_without_the_flag() {
    let t = Test::new();
    t.create(class(&t.namespace, HOST_PATH));
    t.create(claim(&t, "data", "1Gi"));
    let message = format!(
        "Failed to create provisioner: provisioning in volume plugin {HOST_PATH:?} is disabled"
    );
    t.wait_event("pvc/data", "ProvisioningFailed", &message);
}

#[test]
fn no_host_path_volume_is_provisioned_with_mount_options_or_a_data_source() {
    let t = Test::new();
    t.create(class(&t.namespace, HOST_PATH).with(json!({"mountOptions": ["ro", "soft"]})));
    t.create(claim(&t, "data", "1Gi"));
    let source = json!({"dataSource": {"kind": "PersistentVolumeClaim", "name": "data"}});
    t.create(claim(&t, "clone", "1Gi").with(json!({"spec": source})));

    t.wait_event(
        "pvc/data",
        "ProvisioningFailed",
        "has mount options [ro soft]",
    );
    t.wait_event("pvc/clone", "ProvisioningFailed", "is not a CSI plugin");
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_the_flags_turn_on_the_provisioner_a_recycler_template_and_selinux_warnings() {
    // Upstream watches its recycler pod from no resource version, which the watch cache cannot
    // serve on an old etcd.
    let t = Test::own_cluster()
        .version("1.34.3")
        .api_server_flag("--watch-cache-sizes=pods#0")
        .nodes(1)
        .start();
    let files = tempfile::tempdir_in("/tmp").expect("a folder is made");
    let template = files.path().join("recycler.yaml");
    let text = format!(
        "apiVersion: v1\nkind: Pod\nmetadata:\n  name: ignored\n  namespace: {}\n  \
         labels: {{team: storage}}\nspec:\n  restartPolicy: Never\n  volumes:\n  - name: target\n    \
         emptyDir: {{}}\n  containers:\n  - {{name: scrub, image: 'scrub:1'}}\n",
        t.namespace
    );
    fs::write(&template, text.replace('\n', "\r\n")).unwrap();
    let port = trimtab_testenv::Port::reserve().expect("a port is free");
    let flags = [
        &format!("{ONLY_STORAGE},selinux-warning-controller"),
        "--enable-hostpath-provisioner",
        "--pvclaimbinder-sync-period=1s",
        &format!(
            "--pv-recycler-pod-template-filepath-hostpath={}",
            template.display()
        ),
        "--pv-recycler-minimum-timeout-hostpath=7",
        "--pv-recycler-timeout-increment-hostpath=11",
        &format!("--secure-port={port}"),
        "--authorization-always-allow-paths=/metrics",
    ];
    plan_touches_no_file(&t, &files.path().join("released"), &flags);
    t.start_manager(&flags);

    t.wait_gone(&pv(&t, "released"));
    assert!(!files.path().join("released").exists());
    a_folder_is_provisioned_for_a_claim_and_goes_with_it(&t.another_namespace());
    t.in_namespace("default")
        .apply(object("v1", "ServiceAccount", "default"));
    a_recycled_volume_is_offered_again_once_a_pod_has_scrubbed_it(&t.another_namespace());
    the_template_scrubs_the_volume_and_a_strangers_pod_does_not_count(&t);
    super::selinux::pods_that_label_one_volume_differently_are_told(&t.another_namespace(), &port);
}

fn plan_touches_no_file(t: &Test, folder: &Path, flags: &[&str]) {
    fs::create_dir(folder).expect("a folder is made");
    let volume = host_volume(t, "released", folder, "Delete");
    let target = t
        .create(volume.with(pointing_at(t, "gone", Some("gone"))))
        .target();
    t.patch(
        &format!("{target}/status"),
        json!({"status": {"phase": "Released"}}),
    );

    let output = t.plan(flags).output().expect("trimtab runs");

    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("and so is its folder"), "{output:?}");
    assert!(folder.exists());
}

fn a_folder_is_provisioned_for_a_claim_and_goes_with_it(t: &Test) {
    t.create(class(&t.namespace, HOST_PATH));
    t.create(claim(t, "block", "1Gi").with(json!({"spec": {"volumeMode": "Block"}})));
    let uid = t.create(claim(t, "data", "3Gi")).uid().to_owned();
    let target = format!("pv/pvc-{uid}");

    wait_phase(t, "pvc/data", "Bound");
    let volume = wait_phase(t, &target, "Bound");
    assert_eq!(
        volume["metadata"]["annotations"],
        json!({
            "kubernetes.io/createdby": "hostpath-dynamic-provisioner",
            BOUND_BY_CONTROLLER: "yes",
            "pv.kubernetes.io/provisioned-by": HOST_PATH,
        })
    );
    assert!(
        volume
            .items("/metadata/finalizers")
            .contains(&json!(FINALIZER))
    );
    volume.assert_has(json!({"spec": {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "3Gi"},
        "persistentVolumeReclaimPolicy": "Delete",
        "storageClassName": t.namespace,
    }}));
    let folder = Path::new(volume.text("/spec/hostPath/path"));
    assert!(folder.starts_with("/tmp/hostpath_pv") && folder.is_dir());
    let success = format!("Successfully provisioned volume pvc-{uid} using {HOST_PATH}");
    t.wait_event("pvc/data", "ProvisioningSucceeded", &success);
    t.wait_event(
        "pvc/block",
        "ProvisioningFailed",
        "does not support block volume provisioning",
    );

    for (policy, is_held) in [("Retain", false), ("Delete", true)] {
        t.patch(&target, with_policy(json!({}), policy));
        t.wait(&target, "its finalizer follows its policy", |volume| {
            volume
                .items("/metadata/finalizers")
                .contains(&json!(FINALIZER))
                == is_held
        });
    }
    t.delete("pvc/data");
    t.wait_gone(&target);
    assert!(!folder.exists());
}

fn a_recycled_volume_is_offered_again_once_a_pod_has_scrubbed_it(t: &Test) {
    let default = t.in_namespace("default");
    let name = recycler_pod(t, "data");
    let target = format!("pod/{name}");
    offer(t, [with_policy(volume(t, "data", "20Gi"), "Recycle")]);
    t.create(claim(t, "data", "1Gi"));
    wait_bound(t, "data", "data");

    t.delete("pvc/data");

    let first = default.wait(&target, "running", Value::is_ready);
    first.assert_has(json!({"spec": {"activeDeadlineSeconds": 600, "restartPolicy": "Never"}}));
    assert_eq!(
        first["spec"]["volumes"][0],
        json!({"name": "vol", "nfs": {"server": "nfs.invalid", "path": "/"}})
    );
    let script = "test -e /scrub && find /scrub -mindepth 1 -delete && \
        test -z \"$(ls -A /scrub)\" || exit 1";
    first["spec"]["containers"][0].assert_has(json!({
        "name": "pv-recycler",
        "command": ["/bin/sh"],
        "args": ["-c", script],
    }));
    assert!(
        first
            .image()
            .contains("/build-image/debian-base:bookworm-v")
    );

    default.set_pod(&name, PodState::Exited(1));
    let failure =
        "Recycle failed: failed to recycle volume: pod failed, pod.Status.Message unknown";
    t.wait_event(&pv(t, "data"), "VolumeFailedRecycle", failure);
    wait_phase(t, &pv(t, "data"), "Failed");
    default.wait(&target, "a second one runs", |pod| {
        pod.uid() != first.uid() && pod.is_ready()
    });

    default.set_pod(&name, PodState::Exited(0));
    t.wait_event(&pv(t, "data"), "VolumeRecycled", "Volume recycled");
    let free = wait_phase(t, &pv(t, "data"), "Available");
    assert!(free["spec"]["claimRef"].is_null() && free.annotation(BOUND_BY_CONTROLLER).is_empty());
    default.wait_gone(&target);
}

fn the_template_scrubs_the_volume_and_a_strangers_pod_does_not_count(t: &Test) {
    let name = recycler_pod(t, "data");
    let target = format!("pod/{name}");
    t.create(pod(&name, "stranger").with(json!({"spec": {"restartPolicy": "Never"}})));
    t.set_pod(&name, PodState::Exited(0));
    bound(
        t,
        "data",
        host_volume(t, "data", Path::new("/simulated"), "Recycle"),
    );

    t.delete("pvc/data");

    let pod = t.wait(&target, "the template's pod runs", |pod| {
        pod.label("team") == "storage" && pod.is_ready()
    });
    assert_eq!(
        (pod.image(), pod.int("/spec/activeDeadlineSeconds")),
        ("scrub:1", 11)
    );
    assert_eq!(
        pod["spec"]["volumes"][0],
        json!({"name": "target", "hostPath": {"path": "/simulated", "type": ""}})
    );
    t.create(object("v1", "Event", "mount").with(json!({
        "involvedObject": {"kind": "Pod", "namespace": t.namespace, "name": name, "uid": pod.uid()},
        "type": "Warning",
        "message": "no such folder",
    })));
    let relayed = t.wait_event(
        &pv(t, "data"),
        "RecyclerPod",
        "Recycler pod: no such folder",
    );
    assert_eq!(relayed["type"], "Warning");

    t.set_pod(&name, PodState::Exited(0));
    let free = wait_phase(t, &pv(t, "data"), "Available");
    free.assert_has(json!({"spec": {"claimRef": {"name": "data", "uid": ""}}}));
}
