//! In-tree volumes that a CSI driver or a kubelet attaches. The test plays both.

use super::{
    attach::{attachment_of, remove_pod},
    plugins::{Expected, samples},
    *,
};

const MIGRATED_TO: &str = "pv.kubernetes.io/migrated-to";
const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const BETA_PROVISIONER: &str = "volume.beta.kubernetes.io/storage-provisioner";
const EBS: &str = "ebs.csi.aws.com";

#[track_caller]
fn wait_listed(t: &Test, name: &str, node: &str, is_listed: bool) {
    let entry = json!({"name": name, "devicePath": ""});
    t.wait(
        &format!("node/{node}"),
        &format!("{name} listed: {is_listed}"),
        |node| node.items("/status/volumesAttached").contains(&entry) == is_listed,
    );
}

fn migrate_portworx(t: &Test, node: &str) {
    let plugins = "kubernetes.io/aws-ebs,kubernetes.io/portworx-volume";
    t.apply(object("storage.k8s.io/v1", "CSINode", node).with(json!({
        "metadata": {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": plugins}},
        "spec": {"drivers": []},
    })));
}

/// Makes pods with volumes of every plugin, and sees each attached as upstream does it.
fn attach_every_plugin(t: &Test, node: &str) -> Vec<Expected> {
    migrate_portworx(t, node);
    let mut all = Vec::new();
    for sample in samples(t) {
        sample.create(t, node);
        all.extend(sample.expected(t, node));
    }
    for (target, spec) in all.iter().filter_map(|it| it.attachment.as_ref()) {
        assert_eq!(t.wait_for(target, json!({}))["spec"], *spec);
        let attached = json!({"status": {"attached": true}});
        t.patch(&format!("{target}/status"), attached);
    }
    for volume in &all {
        wait_listed(t, &volume.name, node, true);
    }
    all
}

fn detach_every_plugin(t: &Test, node: &str, all: &[Expected]) {
    for sample in samples(t) {
        t.delete(&format!("pod/{}", sample.name));
    }
    for volume in all {
        wait_listed(t, &volume.name, node, false);
        if let Some((target, _)) = &volume.attachment {
            t.wait_gone(target);
        }
    }
}

#[test]
fn a_volume_of_every_plugin_is_attached_under_upstreams_name_and_then_detached() {
    let t = Test::new();
    let node = t.nodes().names().remove(0);

    let all = attach_every_plugin(&t, &node);

    for (pod, volume) in [
        ("aws", "ebs.csi.aws.com-vol-inline"),
        ("gce", "pd.csi.storage.gke.io-inline"),
        ("azure-disk", "/subscriptions/s/disks/inline"),
        ("iscsi", "own"),
        ("iscsi", &t.unique("iscsi")),
    ] {
        let message = format!("AttachVolume.Attach succeeded for volume {volume:?}");
        t.wait_event(&format!("pod/{pod}"), "SuccessfulAttachVolume", &message);
    }
    detach_every_plugin(&t, &node, &all);
}

#[test]
fn an_exclusive_fibre_channel_volume_is_on_one_node_at_a_time() {
    let t = Test::new();
    let nodes = t.nodes().names();
    let name = format!("kubernetes.io/fc/[{}]", t.namespace);
    let source = json!({"spec": {"nfs": null, "fc": {"wwids": [t.namespace]}}});
    bound(&t, "disk", volume(&t, "disk", "1Gi").with(source));
    t.create(pod_with("first", "disk").with(on_node(&nodes[0])));
    wait_listed(&t, &name, &nodes[0], true);

    t.create(pod_with("second", "disk").with(on_node(&nodes[1])));
    t.wait_event("pod/second", "FailedAttachVolume", "used by pod(s) first");
    wait_listed(&t, &name, &nodes[1], false);

    remove_pod(&t, "first");
    wait_listed(&t, &name, &nodes[1], true);
    wait_listed(&t, &name, &nodes[0], false);
}

#[test]
fn a_migrated_volume_is_provisioned_expanded_and_deleted_by_its_driver() {
    let t = Test::new();
    let plugin = "kubernetes.io/aws-ebs";
    t.create(class(&t.namespace, plugin).with(json!({"allowVolumeExpansion": true})));
    t.create(claim(&t, "new", "9Gi"));
    t.wait_event("pvc/new", "ExternalProvisioning", &format!("'{EBS}'"));
    assert_eq!(
        t.get("pvc/new")["metadata"]["annotations"],
        json!({PROVISIONER: EBS, BETA_PROVISIONER: EBS})
    );

    // As the in-tree provisioner left them.
    let finalizer = "kubernetes.io/pv-controller";
    let old = volume(&t, "old", "1Gi").with(json!({
        "metadata": {
            "annotations": {"pv.kubernetes.io/provisioned-by": plugin},
            "finalizers": [finalizer],
        },
        "spec": {
            "nfs": null,
            "awsElasticBlockStore": {"volumeID": "vol-old"},
            "persistentVolumeReclaimPolicy": "Delete",
        },
    }));
    bound(&t, "old", old);
    let annotated = |annotations: Value| json!({"metadata": {"annotations": annotations}});
    t.patch("pvc/old", annotated(json!({BETA_PROVISIONER: plugin})));
    t.wait_for("pvc/old", annotated(json!({MIGRATED_TO: EBS})));
    let volume = t.wait_for(&pv(&t, "old"), annotated(json!({MIGRATED_TO: EBS})));
    assert!(
        !volume
            .items("/metadata/finalizers")
            .contains(&json!(finalizer))
    );

    t.enlarge_claim("pvc/old");
    let resizer = json!({"volume.kubernetes.io/storage-resizer": EBS});
    t.wait_for("pvc/old", annotated(resizer));
    let message = format!("CSI migration enabled for {plugin}; waiting for external resizer");
    t.wait_event("pvc/old", "ExternalExpanding", &message);

    t.delete("pvc/old");
    wait_phase(&t, &pv(&t, "old"), "Released");
    t.wait_quiet();
    let left = t.get(&pv(&t, "old"));
    assert!(left["status"]["phase"] == "Released" && !left.is_terminating());
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_in_tree_volumes_stay_attached_from_upstream_to_trimtab_and_back() {
    let t = Test::own_cluster().version("1.34.3").nodes(2).start();
    let flags = [
        ONLY_STORAGE,
        "--pvclaimbinder-sync-period=1s",
        "--kube-api-qps=500",
        "--feature-gates=VolumeAttributesClass=false",
    ];
    let nodes = t.nodes().names();
    let writes = || {
        t.writes_where(&|write| {
            write.resource == "volumeattachments"
                || (write.resource == "nodes" && write.user.contains("attachdetach"))
        })
    };
    // No kubelet reports these volumes in use, so nothing but their pods keeps them attached.
    let hand_over = |to: Which, step: &str| {
        t.wait_quiet();
        t.manager().stop();
        let before = writes().len();
        t.start(to, &flags);
        // This shows that the new manager is at work.
        let volume = json!({"name": "d", "fc": {"wwids": [step]}});
        let spec = json!({"spec": {"nodeName": nodes[1], "volumes": [volume]}});
        t.create(pod(step, step).with(spec));
        wait_listed(&t, &format!("kubernetes.io/fc/[{step}]"), &nodes[1], true);
        t.wait_quiet();
        let mut new = writes().split_off(before);
        // Upstream writes each node's list again when it starts.
        new.retain(|write| {
            write.resource != "nodes" || (to != Which::Upstream && write.name != nodes[1])
        });
        assert_eq!(new, []);
    };
    t.start(Which::Upstream, &flags);
    let all = attach_every_plugin(&t, &nodes[0]);
    let history = t.record("nodes");

    hand_over(Which::Trimtab, "taken-over");
    hand_over(Which::Upstream, "handed-back");

    history.always("every volume stays listed", |seen| {
        let mut first = seen.iter().filter(|node| node.name() == nodes[0]);
        first.all(|node| node.items("/status/volumesAttached").len() == all.len())
    });
    hand_over(Which::under_test(), "under-test");
    detach_every_plugin(&t, &nodes[0], &all);
    a_regional_gce_disk_is_on_one_node_whatever_its_access_modes(&t, &nodes);
    without_its_gate_an_attributes_class_prevents_binding(&t);
    portworx_is_attached_only_where_its_csi_node_says_so(&t, &nodes[1]);
    an_attachment_goes_once_its_driver_needs_none(&t, &nodes[1]);
}

fn a_regional_gce_disk_is_on_one_node_whatever_its_access_modes(t: &Test, nodes: &[String]) {
    let regional = volume(t, "regional", "1Gi").with(json!({
        "metadata": {"labels": {"topology.kubernetes.io/zone": "us-east1-b__us-east1-c"}},
        "spec": {"nfs": null, "gcePersistentDisk": {"pdName": "d"}, "accessModes": ["ReadWriteMany"]},
    }));
    bound(t, "regional", regional);
    t.create(pod_with("first", "regional").with(on_node(&nodes[0])));
    let handle = "projects/UNSPECIFIED/regions/us-east1/disks/d";
    let attachment = attachment_of("pd.csi.storage.gke.io", handle, &nodes[0]);
    t.wait_for(&attachment, json!({}));
    t.patch(
        &format!("{attachment}/status"),
        json!({"status": {"attached": true}}),
    );

    t.create(pod_with("second", "regional").with(on_node(&nodes[1])));
    t.wait_event("pod/second", "FailedAttachVolume", "used by pod(s) first");
}

fn without_its_gate_an_attributes_class_prevents_binding(t: &Test) {
    let fast = json!({"spec": {"volumeAttributesClassName": "fast"}});
    offer(t, [csi_volume(t, "fast").with(fast.clone())]);
    t.create(claim(t, "searching", "1Gi").with(fast.clone()));
    let naming = json!({"spec": {"volumeName": t.unique("fast")}});
    t.create(claim(t, "naming", "1Gi").with(fast).with(naming));

    t.wait_event(
        "pvc/naming",
        "VolumeMismatch",
        "VolumeAttributesClass is disabled",
    );
    assert_eq!(t.get(&pv(t, "fast"))["status"]["phase"], "Available");
}

fn portworx_is_attached_only_where_its_csi_node_says_so(t: &Test, node: &str) {
    let volumes = json!([
        {"name": "a", "portworxVolume": {"volumeID": "early"}},
        {"name": "b", "fc": {"wwids": ["beside"]}},
    ]);
    t.create(pod("early", "early").with(json!({"spec": {"nodeName": node, "volumes": volumes}})));
    wait_listed(t, "kubernetes.io/fc/[beside]", node, true);
    t.wait_quiet();
    let attachment = attachment_of("pxd.portworx.com", "early", node);
    assert!(!t.exists(&attachment));
    if upstream_differs("it notices the CSINode only after up to three minutes") {
        return;
    }
    migrate_portworx(t, node);
    t.wait_for(&attachment, json!({}));
}

fn an_attachment_goes_once_its_driver_needs_none(t: &Test, node: &str) {
    if upstream_differs("before 1.36 it may leave the attachment for ever") {
        return;
    }
    let volume = json!({"name": "a", "awsElasticBlockStore": {"volumeID": "vol-plain"}});
    t.create(pod("plain", "plain").with(json!({"spec": {"nodeName": node, "volumes": [volume]}})));
    let attachment = attachment_of(EBS, "vol-plain", node);
    t.wait_for(&attachment, json!({}));

    let driver = object("storage.k8s.io/v1", "CSIDriver", EBS);
    t.create(driver.with(json!({"spec": {"attachRequired": false}})));

    t.wait_gone(&attachment);
}
