use super::*;

#[test]
#[ignore = "slow: starts a control plane"]
fn slow_kinds_that_cannot_be_listed_hold_up_no_collection_and_are_named_by_a_namespace() {
    let t = Test::own_cluster().nodes(0).start();
    // Its Service does not exist, so the API server connects to nothing.
    let spec = json!({
        "group": "dead.example.com",
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 1,
        "service": {"namespace": "default", "name": "absent"},
    });
    let dead = t.create(
        object(
            "apiregistration.k8s.io/v1",
            "APIService",
            "v1.dead.example.com",
        )
        .with(json!({"spec": spec})),
    );

    // A conversion webhook that hangs up, in front of an object that is stored in the other
    // version.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for connection in listener.incoming() {
            drop(connection);
        }
    });
    let definition = t.create(widget_definition("broken.example.com"));
    let widget = t.create(object("broken.example.com/v1", "Widget", "stored"));
    let stored = definition["spec"]["versions"][0].clone();
    let webhook = json!({"conversionReviewVersions": ["v1"], "clientConfig": {"url": url}});
    t.patch(
        &definition.target(),
        json!({"spec": {
            "versions": [stored, stored.clone().with(json!({"name": "v2", "storage": false}))],
            "conversion": {"strategy": "Webhook", "webhook": webhook},
        }}),
    );
    t.until("the kind is broken", || {
        match block_on(t.client().list("/apis/broken.example.com/v2/widgets")) {
            Err(error) if error.code() != Some(404) => Ok(()),
            other => Err(format!("{other:?}")),
        }
    });
    let ghost =
        object("dead.example.com/v1", "Ghost", "ghost").with(json!({"metadata": {"uid": "ghost"}}));
    t.create(owned("of-ghost", &[&ghost]));
    t.create(owned(
        "of-widget",
        &[&widget.with(json!({"apiVersion": "broken.example.com/v2"}))],
    ));

    t.start_manager(&["--controllers=garbagecollector,namespace"]);
    for policy in ["Background", "Foreground"] {
        t.create(owned("child", &[&t.create(owned("owner", &[]))]));
        t.delete_with("configmap/owner", json!({"propagationPolicy": policy}));
        t.wait_gone("configmap/child");
        t.wait_gone("configmap/owner");
    }
    assert!(t.exists("configmap/of-ghost") && t.exists("configmap/of-widget"));

    t.patch(
        &definition.target(),
        json!({"spec": {"conversion": {"strategy": "None", "webhook": null}}}),
    );
    let namespace = format!("namespace/{}", t.namespace);
    t.delete(&namespace);
    let condition = t.wait_condition(
        &namespace,
        "NamespaceDeletionDiscoveryFailure",
        "True",
        "DiscoveryFailed",
    );
    let expected = "Discovery failed for some groups, 1 failing: unable to retrieve the complete \
        list of server APIs: dead.example.com/v1: stale GroupVersion discovery: dead.example.com/v1";
    assert_eq!(condition["message"], expected);
    t.wait_count("configmaps", 0);
    assert!(t.exists(&namespace));

    t.delete(&dead.target());
    t.wait_gone(&namespace);
}
