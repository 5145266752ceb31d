//! The test plays the attacher and the kubelets.

use trimtab_testenv::{Fault, FaultProxy};

use super::*;

const HOLD: &str = "external-attacher/csi-example-com";

fn unique_name(handle: &str) -> String {
    format!("kubernetes.io/csi/{DRIVER}^{handle}")
}

pub fn attachment_of(driver: &str, handle: &str, node: &str) -> String {
    let sum = ring::digest::digest(
        &ring::digest::SHA256,
        format!("{handle}{driver}{node}").as_bytes(),
    );
    sum.as_ref()
        .iter()
        .fold("volumeattachment/csi-".into(), |name, byte| {
            format!("{name}{byte:02x}")
        })
}

pub fn attachment(handle: &str, node: &str) -> String {
    attachment_of(DRIVER, handle, node)
}

fn is_listed(node: &Value, handle: &str) -> bool {
    node.items("/status/volumesAttached")
        .iter()
        .any(|listed| listed["name"] == unique_name(handle))
}

#[track_caller]
fn wait_listed(t: &Test, handle: &str, node: &str, listed: bool) {
    t.wait(
        &format!("node/{node}"),
        &format!("{handle} listed: {listed}"),
        |node| is_listed(node, handle) == listed,
    );
}

#[track_caller]
pub fn attach(t: &Test, handle: &str, node: &str) {
    let target = attachment(handle, node);
    let spec = json!({
        "attacher": DRIVER,
        "nodeName": node,
        "source": {"persistentVolumeName": t.unique(handle)},
    });
    t.wait_for(&target, json!({"spec": spec}));
    t.patch(
        &format!("{target}/status"),
        json!({"status": {"attached": true, "attachError": null}}),
    );
    wait_listed(t, handle, node, true);
}

pub fn mount(t: &Test, node: &str, handles: &[&str]) {
    let names: Vec<_> = handles.iter().map(|handle| unique_name(handle)).collect();
    t.patch(
        &format!("node/{node}/status"),
        json!({"status": {"volumesInUse": names}}),
    );
}

pub fn remove_pod(t: &Test, name: &str) {
    t.delete(&format!("pod/{name}"));
    t.wait_gone(&format!("pod/{name}"));
}

#[test]
fn a_volume_is_attached_to_its_pods_node_until_the_pod_is_gone() {
    let t = Test::new();
    let node = t.nodes().names().remove(0);
    bound(&t, "brief", csi_volume(&t, "brief"));

    t.create(pod_with("web", "brief").with(on_node(&node)));
    attach(&t, "brief", &node);

    remove_pod(&t, "web");
    t.wait_gone(&attachment("brief", &node));
    wait_listed(&t, "brief", &node, false);
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_volumes_follow_their_pods_from_node_to_node() {
    let t = Test::own_cluster().start();
    let nodes = t.nodes().names();
    let flags = [ONLY_STORAGE, "--attach-detach-reconcile-sync-period=1s"];
    t.start_manager(&flags);
    an_exclusive_volume_moves_only_after_it_is_unmounted_and_detached(&t, &nodes[0], &nodes[1]);
    a_shared_volume_is_on_many_nodes_and_some_drivers_attach_nothing(&t, &nodes[0], &nodes[1]);
    an_out_of_service_node_loses_a_mounted_volume(&t, &nodes[2]);
    a_refused_update_of_the_node_is_tried_again_several_times_a_second(&t, &nodes[1]);

    // What changes while no manager runs is made up for.
    bound(&t, "left", csi_volume(&t, "left"));
    t.create(pod_with("leaving", "left").with(on_node(&nodes[0])));
    attach(&t, "left", &nodes[0]);
    let kept = t.get(&attachment("disk", &nodes[1]));
    t.manager().kill();
    remove_pod(&t, "leaving");
    t.patch(
        &format!("node/{}/status", nodes[1]),
        json!({"status": {"volumesAttached": null}}),
    );
    t.start_manager(&flags);
    t.wait_gone(&attachment("left", &nodes[0]));
    wait_listed(&t, "left", &nodes[0], false);
    wait_listed(&t, "disk", &nodes[1], true);
    assert_eq!(t.get(&kept.target()).uid(), kept.uid());

    a_volume_that_a_killed_leader_was_attaching_goes_to_no_second_node(&t, &nodes[0], &nodes[1]);
}

fn an_exclusive_volume_moves_only_after_it_is_unmounted_and_detached(t: &Test, a: &str, b: &str) {
    let history = t.record("volumeattachments");
    let old = attachment("disk", a);
    bound(t, "disk", csi_volume(t, "disk"));
    t.create(pod_with("first", "disk").with(on_node(a)));
    t.wait_for(&old, json!({}));
    t.patch(&old, json!({"metadata": {"finalizers": [HOLD]}}));
    t.patch(
        &format!("{old}/status"),
        json!({"status": {"attachError": {"message": "no free slot"}}}),
    );
    let name = t.unique("disk");
    t.wait_event(
        "pod/first",
        "FailedAttachVolume",
        &format!("AttachVolume.Attach failed for volume {name:?} : no free slot"),
    );
    wait_listed(t, "disk", a, false);
    attach(t, "disk", a);
    t.wait_event(
        "pod/first",
        "SuccessfulAttachVolume",
        &format!("AttachVolume.Attach succeeded for volume {name:?}"),
    );
    mount(t, a, &["disk"]);

    t.create(pod_with("second", "disk").with(on_node(b)));
    let refusal =
        format!("Multi-Attach error for volume {name:?} Volume is already used by pod(s) first");
    t.wait_event("pod/second", "FailedAttachVolume", &refusal);
    remove_pod(t, "first");
    t.wait_quiet();
    assert!(!t.get(&old).is_terminating() && is_listed(&t.get(&format!("node/{a}")), "disk"));

    mount(t, a, &[]);
    t.wait(&old, "being detached", Value::is_terminating);
    assert!(
        !is_listed(&t.get(&format!("node/{a}")), "disk"),
        "the kubelet is told first"
    );
    t.wait_quiet();
    t.patch(&old, json!({"metadata": {"finalizers": null}}));
    attach(t, "disk", b);
    assert_eq!(history.peak(<[Value]>::len), 1);

    let lost = t.get(&attachment("disk", b));
    t.delete(&lost.target());
    t.wait(&lost.target(), "made again", |it| it.uid() != lost.uid());
    attach(t, "disk", b);
}

/// A backoff that doubles would take hours over as many tries.
fn a_refused_update_of_the_node_is_tried_again_several_times_a_second(t: &Test, node: &str) {
    let refuse = |on| {
        t.set_refused_if(
            Operation::Update,
            "nodes/status",
            "request.userInfo.username.contains('attachdetach')",
            on,
        )
    };
    refuse(true);
    bound(t, "late", csi_volume(t, "late"));
    t.create(pod_with("waiting", "late").with(on_node(node)));
    let target = t.wait_for(&attachment("late", node), json!({})).target();
    t.patch(
        &format!("{target}/status"),
        json!({"status": {"attached": true}}),
    );
    t.until("the node's status is tried again and again", || {
        let refused = t
            .writes_where(&|write| write.name == node && write.code == 403)
            .len();
        if refused >= 20 {
            Ok(())
        } else {
            Err(format!("{refused} tries"))
        }
    });
    refuse(false);
    wait_listed(t, "late", node, true);
}

fn a_shared_volume_is_on_many_nodes_and_some_drivers_attach_nothing(t: &Test, a: &str, b: &str) {
    t.create(
        object("storage.k8s.io/v1", "CSIDriver", "plain.example.com")
            .with(json!({"spec": {"attachRequired": false}})),
    );
    bound(
        t,
        "plain",
        csi_volume(t, "plain").with(json!({"spec": {"csi": {"driver": "plain.example.com"}}})),
    );
    bound(
        t,
        "shared",
        csi_volume(t, "shared").with(json!({"spec": {"accessModes": ["ReadWriteMany"]}})),
    );
    t.create(pod_with("plain", "plain").with(on_node(a)));
    for (name, node) in [("here", a), ("there", b)] {
        t.create(
            pod_with(name, "shared")
                .with(on_node(node))
                .with(json!({"spec": {"restartPolicy": "Never"}})),
        );
        attach(t, "shared", node);
    }
    assert_eq!(t.list("volumeattachments").len(), 3);
    t.set_pod("here", PodState::Exited(0));
    t.wait_gone(&attachment("shared", a));
    assert!(t.exists(&attachment("shared", b)));
}

fn an_out_of_service_node_loses_a_mounted_volume(t: &Test, node: &str) {
    bound(t, "stuck", csi_volume(t, "stuck"));
    t.create(pod_with("stuck", "stuck").with(on_node(node)));
    attach(t, "stuck", node);
    mount(t, node, &["stuck"]);
    t.wait_quiet();
    remove_pod(t, "stuck");
    let taint = json!({"key": "node.kubernetes.io/out-of-service", "effect": "NoExecute"});
    t.patch(
        &format!("node/{node}"),
        json!({"spec": {"taints": [taint]}}),
    );
    t.wait_gone(&attachment("stuck", node));
    wait_listed(t, "stuck", node, false);
}

fn a_volume_that_a_killed_leader_was_attaching_goes_to_no_second_node(
    t: &Test,
    first: &str,
    second: &str,
) {
    if upstream_differs("it attaches the volume to both nodes") {
        return;
    }
    bound(t, "contested", csi_volume(t, "contested"));
    t.manager().kill();
    let proxy = block_on(FaultProxy::start(t.plane())).expect("the proxy starts");
    let (sent, was_sent) = std::sync::mpsc::channel();
    proxy.script(move |request| {
        let attaches = request.verb == "create" && request.resource == "volumeattachments";
        if !attaches {
            return None;
        }
        let _ = sent.send(());
        Some(Fault::LandLate(Duration::from_secs(6)))
    });
    let kubeconfig = proxy
        .kubeconfig(t.plane().manager_kubeconfig())
        .expect("a kubeconfig is written");
    let pinned = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": first}}});
    t.create(
        pod_with("older", "contested")
            .with(pinned)
            .with(unschedulable()),
    );
    t.create(pod_with("younger", "contested").with(on_node(second)));
    let leader = t.start_manager(&[
        ONLY_STORAGE,
        &format!("--kubeconfig={}", kubeconfig.display()),
    ]);
    was_sent
        .recv_timeout(PATIENCE)
        .expect("the leader asks for an attachment");
    leader.kill();
    // The successor would serve the older pod first.
    t.patch("pod/older", json!({"spec": {"schedulingGates": null}}));
    t.wait_for("pod/older", on_node(first));

    t.start_manager(&[ONLY_STORAGE]);

    t.wait_for(&attachment("contested", second), json!({}));
    t.wait_event("pod/older", "FailedAttachVolume", "Multi-Attach");
    assert!(!t.exists(&attachment("contested", first)));
}
