//! FlexVolume, which only upstream has.

use trimtab_controllers::{options::Options, registry::Selection};
use trimtab_runtime::{Config, manager};

use super::*;

fn flex_volume(t: &Test, name: &str) -> Value {
    let source = json!({"nfs": null, "flexVolume": {"driver": "example/flex"}});
    volume(t, name, "1Gi").with(json!({"spec": source}))
}

#[test]
fn a_flex_volume_is_warned_of() {
    if upstream_differs("it has the FlexVolume plugin") {
        return;
    }
    let t = Test::new();
    t.create(class(&t.namespace, DRIVER).with(json!({"allowVolumeExpansion": true})));
    bound(&t, "data", flex_volume(&t, "data"));
    let volume = json!({"name": "d", "flexVolume": {"driver": "example/flex"}});
    t.create(pod("inline", "web").with(json!({"spec": {"volumes": [volume]}})));
    t.enlarge_claim("pvc/data");

    for (target, part) in [
        (&*pv(&t, "data"), "attacher"),
        ("pod/inline", "attacher"),
        ("pvc/data", "expander"),
    ] {
        let lack = format!("trimtab lacks the {part} of");
        let event = t.wait_event(target, "UnsupportedVolumePlugin", &lack);
        assert_eq!(event["type"], "Warning");
        assert!(
            event
                .text("/message")
                .contains("--controllers=*,-persistentvolume-binder")
        );
    }
}

#[test]
#[ignore = "long: starts a control plane"]
fn long_flex_volumes_are_counted_and_can_be_left_with_upstream_beside_trimtab() {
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
        {kind=\"PersistentVolume\",plugin=\"kubernetes.io/flexvolume\",needs=\"attacher\"}";
    bound(&t, "used", flex_volume(&t, "used"));
    bound(&t, "spare", flex_volume(&t, "spare"));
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
    // It stands in for a FlexVolume, which would need a driver on this machine.
    let disk = json!({"name": "d", "fc": {"wwids": ["d"]}});
    t.create(pod("web", "web").with(json!({"spec": {"nodeName": node, "volumes": [disk]}})));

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
