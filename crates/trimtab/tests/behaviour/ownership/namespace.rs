use super::*;

#[test]
fn a_namespace_loses_its_pods_first_and_says_what_holds_it_up() {
    let t = Test::new();
    let namespace = format!("namespace/{}", t.namespace);
    t.script_shutdown(|_| Shutdown::Hold);
    t.create(pod("slow", "web").with(json!({"spec": {"terminationGracePeriodSeconds": 2}})));
    t.create(held(owned("stuck", &[])));
    let others = [
        object("v1", "Secret", "plain"),
        deployment("idle", 0),
        service("web"),
    ]
    .map(|it| t.create(it));
    t.wait_ready_pods(1);

    t.delete(&namespace);
    t.wait("pod/slow", "terminating", Value::is_terminating);
    t.wait_condition(
        &namespace,
        "NamespaceDeletionDiscoveryFailure",
        "False",
        "ResourcesDiscovered",
    );
    if !upstream_differs("while pods remain it reports that all content is removed") {
        let remaining = t.wait_condition(
            &namespace,
            "NamespaceContentRemaining",
            "True",
            "SomeResourcesRemain",
        );
        assert_eq!(
            remaining["message"],
            "Some resources are remaining: pods. has 1 resource instances"
        );
    }
    assert!(
        others.iter().all(|other| t.exists(&other.target()))
            && !t.get("configmap/stuck").is_terminating()
    );

    t.script_shutdown(|_| Shutdown::default());
    let finalizers = format!(
        "Some content in the namespace has finalizers remaining: {HOLD} in 1 resource instances"
    );
    let conditions = [
        (
            "DeletionDiscoveryFailure",
            "False",
            "ResourcesDiscovered",
            "All resources successfully discovered",
        ),
        (
            "DeletionGroupVersionParsingFailure",
            "False",
            "ParsedGroupVersions",
            "All legacy kube types successfully parsed",
        ),
        (
            "DeletionContentFailure",
            "False",
            "ContentDeleted",
            "All content successfully deleted, may be waiting on finalization",
        ),
        (
            "ContentRemaining",
            "True",
            "SomeResourcesRemain",
            "Some resources are remaining: configmaps. has 1 resource instances",
        ),
        (
            "FinalizersRemaining",
            "True",
            "SomeFinalizersRemain",
            &finalizers,
        ),
    ];
    let conditions = conditions.map(|(kind, status, reason, message)| {
        json!({
            "type": format!("Namespace{kind}"),
            "status": status,
            "reason": reason,
            "message": message,
        })
    });
    t.wait_status(
        &namespace,
        json!({"phase": "Terminating", "conditions": conditions}),
    );
    assert!(others.iter().all(|other| !t.exists(&other.target())));

    release(&t, "configmap/stuck");
    t.wait_gone(&namespace);
}

#[test]
fn a_namespace_is_emptied_of_a_kind_that_is_brand_new_and_keeps_the_finalizers_of_others() {
    let t = Test::new();
    let name = t.unique("shared-finalizers");
    t.create(
        object("v1", "Namespace", &name)
            .with(json!({"spec": {"finalizers": ["kubernetes", HOLD]}})),
    );
    let t = t.in_namespace(&name);
    let namespace = format!("namespace/{name}");
    let group = format!("{}.example.com", t.unique("sweep"));
    t.create(widget_definition(&group));
    let widget = t.create(object(&format!("{group}/v1"), "Widget", "new"));

    t.delete(&namespace);
    let emptied = t.wait(&namespace, "only the other finalizer", |it| {
        it["spec"]["finalizers"] == json!([HOLD])
    });
    assert_eq!(emptied.label("kubernetes.io/metadata.name"), t.namespace);
    assert!(
        !t.exists(&widget.target())
            && t.list("serviceaccounts").is_empty()
            && t.list("configmaps").is_empty()
    );
}
