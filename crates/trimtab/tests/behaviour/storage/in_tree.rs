//! Volumes that need a plugin inside upstream.

use trimtab_controllers::{options::Options, registry::Selection};
use trimtab_runtime::{Config, manager};

use super::*;

#[test]
fn a_volume_that_needs_an_in_tree_plugin_is_warned_of_and_kept() {
    if upstream_differs("it has the in-tree plugins") {
        return;
    }
    let t = Test::new();
    for (name, spec, lack) in [
        (
            "recycled",
            json!({"persistentVolumeReclaimPolicy": "Recycle"}),
            "recycler",
        ),
        (
            "local",
            json!({
                "persistentVolumeReclaimPolicy": "Delete",
                "nfs": null,
                "hostPath": {"path": "/simulated"},
            }),
            "deleter",
        ),
        (
            "disk",
            json!({"nfs": null, "awsElasticBlockStore": {"volumeID": "vol-1"}}),
            "CSI migration",
        ),
        (
            "flex",
            json!({"nfs": null, "flexVolume": {"driver": "example/flex"}}),
            "attacher",
        ),
    ] {
        bound(
            &t,
            name,
            volume(&t, name, "1Gi").with(json!({"spec": spec})),
        );
        let event = t.wait_event(
            &pv(&t, name),
            "UnsupportedVolumePlugin",
            &format!("trimtab lacks the {lack} of"),
        );
        assert!(
            event["type"] == "Warning"
                && event
                    .text("/message")
                    .contains("--controllers=*,-persistentvolume-binder")
        );
        t.delete(&format!("pvc/{name}"));
        wait_phase(&t, &pv(&t, name), "Released");
    }
    t.create(class(&t.namespace, "kubernetes.io/gce-pd"));
    t.create(claim(&t, "new", "1Gi"));
    t.wait_event("pvc/new", "UnsupportedVolumePlugin", "kubernetes.io/gce-pd");
    t.create(
        pod("inline", "web").with(
            json!({"spec": {"volumes": [{"name": "d", "gcePersistentDisk": {"pdName": "d"}}]}}),
        ),
    );
    t.wait_event(
        "pod/inline",
        "UnsupportedVolumePlugin",
        "kubernetes.io/gce-pd",
    );

    t.wait_quiet();
    for volume in ["recycled", "local", "disk", "flex"].map(|name| t.get(&pv(&t, name))) {
        assert!(
            volume["status"]["phase"] == "Released" && !volume.is_terminating(),
            "{volume}"
        );
    }
}

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_in_tree_volumes_are_counted_and_can_be_left_with_upstream_beside_trimtab() {
    let t = Test::own_cluster().nodes(1).start();
    let node = t.nodes().names().remove(0);
    let three = [
        "persistentvolume-binder",
        "attachdetach",
        "persistentvolume-expander",
    ];
    let (monitor, running) = block_on(async {
        let config = Config::from_kubeconfig(t.plane().manager_kubeconfig()).await?;
        let mut manager = trimtab_runtime::Manager::new(config, manager::Options::default())?;
        Selection::parse(&three)?.install(
            &mut manager,
            &Options::default(),
            Default::default(),
            true,
        )?;
        let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
        let monitor = manager.monitor();
        let task = tokio::spawn(manager.run_until(async { drop(stopped.await) }));
        Ok::<_, trimtab_runtime::Error>((monitor, (stop, task)))
    })
    .expect("the manager starts");
    let wait_gauge = |series: &str, expected: Option<f64>| {
        t.until(&format!("{series} is {expected:?}"), || {
            let value = monitor
                .metrics()
                .lines()
                .find_map(|line| line.strip_prefix(series)?.trim().parse().ok());
            if value == expected {
                Ok(())
            } else {
                Err(format!("{value:?}"))
            }
        });
    };
    let unsupported = "trimtab_unsupported_volumes\
        {kind=\"PersistentVolume\",plugin=\"kubernetes.io/fc\",needs=\"attacher\"}";
    let fibre = |name| {
        volume(&t, name, "1Gi").with(json!({"spec": {"nfs": null, "fc": {"wwids": [name]}}}))
    };
    bound(&t, "used", fibre("used"));
    bound(&t, "spare", fibre("spare"));
    t.create(pod_with("web", "used").with(on_node(&node)));
    wait_gauge(unsupported, Some(2.0));
    wait_gauge(
        &format!(
            "pv_collector_bound_pv_count{{storage_class={:?}}}",
            t.namespace
        ),
        Some(2.0),
    );
    t.delete(&pv(&t, "spare"));
    t.patch(&pv(&t, "spare"), json!({"metadata": {"finalizers": null}}));
    wait_gauge(unsupported, Some(1.0));
    drop(running.0);
    block_on(running.1)
        .expect("no panic")
        .expect("a clean stop");
    wait_gauge(unsupported, None);
    assert!(t.get(&format!("node/{node}"))["status"]["volumesAttached"].is_null());

    let system = t.in_namespace("kube-system");
    system.kubectl(
        "create role storage-lease --verb=get,update --resource=leases --resource-name=storage",
    );
    system.kubectl(
        "create rolebinding storage-lease --role=storage-lease \
        --user=system:kube-controller-manager",
    );
    t.start(
        Which::Trimtab,
        &[
            "--leader-elect=true",
            &format!("--controllers=*,-{}", three.join(",-")),
        ],
    );
    let theirs = format!("--controllers={}", three.join(","));
    t.start(
        Which::Upstream,
        &[
            "--leader-elect=true",
            "--leader-elect-resource-name=storage",
            &theirs,
        ],
    );

    t.wait(&format!("node/{node}"), "attached by upstream", |node| {
        node.items("/status/volumesAttached").len() == 1
    });
    t.delete("pvc/spare");
    t.wait_gone("pvc/spare");
}
