//! The SELinux warning controller. It is off by default, so `reclaim` runs this on its own cluster.

use trimtab_testenv::Port;

use super::{attach::remove_pod, *};
use crate::binary::caller::Caller;

const METRIC: &str = "selinux_warning_controller_selinux_volume_conflict{";
const ADVICE: &str =
    ". If both pods land on the same node, only one of them may access the volume.";

fn level(level: &str) -> Value {
    json!({"seLinuxOptions": {"level": level}})
}

fn container(name: &str) -> Value {
    json!({"name": name, "image": "app:1", "volumeMounts": [{"name": "data", "mountPath": "/d"}]})
}

fn mounting(name: &str, source: &Value, security: Value) -> Value {
    let spec = json!({
        "containers": [container("app")],
        "volumes": [source.clone().with(json!({"name": "data"}))],
        "securityContext": security,
    });
    pod(name, name)
        .with(unschedulable())
        .with(json!({"spec": spec}))
}

/// Waits until the metric has exactly these conflicts: the property, and the two pods in order.
#[track_caller]
fn wait_conflicts(t: &Test, port: &Port, expected: &[&str]) {
    t.until("the metric shows the conflicts", || {
        let (_, metrics) = Caller::anonymous(port).get("/metrics")?;
        let summary = |series: &str| {
            ["property", "pod1_name", "pod1_value", "pod2_name"].map(|label| {
                let (_, rest) = series
                    .split_once(&format!("{label}=\""))
                    .unwrap_or_default();
                rest.split('"').next().unwrap_or_default().to_owned()
            })
        };
        let lines = metrics.lines().filter_map(|line| line.strip_prefix(METRIC));
        let mut shown: Vec<_> = lines.map(|series| summary(series).join(" ")).collect();
        shown.sort();
        if shown == expected {
            Ok(())
        } else {
            Err(format!("{shown:?}"))
        }
    });
}

pub fn pods_that_label_one_volume_differently_are_told(t: &Test, port: &Port) {
    let shared = json!({"persistentVolumeClaim": {"claimName": "shared"}});
    let many = json!({"spec": {"accessModes": ["ReadWriteMany"]}});
    bound(t, "shared", csi_volume(t, "shared").with(many));
    t.create(mounting("a", &shared, level("s0:c1")));
    t.create(mounting("b", &shared, level("s0:c2")));
    let disagreeing = ["s0:c1", "s0:c2"]
        .map(|it| container(&it[3..]).with(json!({"securityContext": level(it)})));
    let torn = mounting("torn", &json!({"emptyDir": {}}), json!({}));
    t.create(torn.with(json!({"spec": {"containers": disagreeing}})));
    let message = "Volume \"data\" is mounted twice with different SELinux labels inside this pod";
    t.wait_event("pod/torn", "MultipleSELinuxLabels", message);
    // The driver has not said that it mounts with a label.
    wait_conflicts(t, port, &[]);

    let driver = object("storage.k8s.io/v1", "CSIDriver", DRIVER);
    t.create(driver.with(json!({"spec": {"seLinuxMount": true}})));
    let message = format!(
        "SELinuxLabel \":::s0:c1\" conflicts with pod b that uses the same volume as this pod with \
         SELinuxLabel \":::s0:c2\"{ADVICE}"
    );
    let event = t.wait_event("pod/a", "SELinuxLabelConflict", &message);
    event.assert_has(json!({"type": "Normal", "source": {"component": "selinux_warning"}}));
    wait_conflicts(
        t,
        port,
        &["SELinuxLabel a :::s0:c1 b", "SELinuxLabel b :::s0:c2 a"],
    );
    remove_pod(t, "b");
    wait_conflicts(t, port, &[]);

    let elsewhere = t.another_namespace();
    let disk = json!({"fc": {"wwids": ["labelled"]}});
    t.create(mounting("c", &disk, level("s0:c1")));
    let recursive = level("s0:c1").with(json!({"seLinuxChangePolicy": "Recursive"}));
    elsewhere.create(mounting("d", &disk, recursive));
    elsewhere.create(mounting("e", &disk, json!({})));
    let message = format!(
        "SELinuxChangePolicy\"MountOption\" conflicts with another pod that uses the same volume \
         as this pod with a different SELinuxChangePolicy{ADVICE}"
    );
    t.wait_event("pod/c", "SELinuxChangePolicyConflict", &message);
    wait_conflicts(
        t,
        port,
        &[
            "SELinuxChangePolicy c MountOption d",
            "SELinuxChangePolicy d Recursive c",
            "SELinuxChangePolicy d Recursive e",
            "SELinuxChangePolicy e MountOption d",
            "SELinuxLabel c :::s0:c1 d",
            "SELinuxLabel c :::s0:c1 e",
            "SELinuxLabel d  c",
            "SELinuxLabel e  c",
        ],
    );
}
