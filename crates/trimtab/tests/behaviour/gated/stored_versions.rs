use crate::support::*;

/// Creates a migration, and gives its target.
fn migrate(t: &Test, group: &str, version: &str, plural: &str) -> String {
    let migration = object(
        "storagemigration.k8s.io/v1alpha1",
        "StorageVersionMigration",
        plural,
    );
    let resource = json!({"group": group, "version": version, "resource": plural});
    t.create(migration.with(json!({"spec": {"resource": resource}})))
        .target()
}

/// Upstream begins only once its watch of the resource has passed the version in the status. The
/// new object `later` takes it there.
fn wait_succeeded(t: &Test, migration: &str, later: Value) {
    t.wait(migration, "has a version", |it| {
        !it.text("/status/resourceVersion").is_empty()
    });
    t.create(later);
    t.wait_condition(
        migration,
        "Succeeded",
        "True",
        "StorageVersionMigrationSucceeded",
    );
}

pub fn a_migration_stores_each_object_in_the_present_version(t: &Test) {
    const GROUP: &str = "migrated.example.com";
    let definition = t.create(widget_definition(GROUP));
    let widget = |name| object(&format!("{GROUP}/v1"), "Widget", name);
    let before = ["a", "b"].map(|name| t.create(widget(name).with(json!({"spec": {"size": 1}}))));
    let probe = t.create(widget("probe"));
    let v1 = definition["spec"]["versions"][0].clone();
    let versions = [
        v1.clone().with(json!({"storage": false})),
        v1.with(json!({"name": "v2"})),
    ];
    t.patch(
        &definition.target(),
        json!({"spec": {"versions": versions}}),
    );
    // A write that changes nothing is stored only if the server now encodes the object differently.
    let version = |object: &Value| object.text("/metadata/resourceVersion").to_owned();
    t.wait_until("the server stores v2", || {
        version(&t.patch("widget/probe", json!({}))) != version(&probe)
    });

    let target = migrate(t, GROUP, "v2", "widgets");

    wait_succeeded(t, &target, widget("later"));
    t.wait_condition(
        &target,
        "Running",
        "False",
        "StorageVersionMigrationInProgress",
    );
    for old in before {
        let new = t.get(&old.target());
        assert_ne!(version(&new), version(&old));
        new.assert_has(
            json!({"metadata": {"uid": old.uid(), "generation": 1}, "spec": old["spec"]}),
        );
    }

    // A built-in kind that is stored as it should be stays as it is.
    let secret = t.create(object("v1", "Secret", "kept").with(json!({"stringData": {"a": "b"}})));
    let target = migrate(t, "", "v1", "secrets");
    wait_succeeded(t, &target, object("v1", "Secret", "later"));
    assert_eq!(t.get("secret/kept")["data"], secret["data"]);
    assert!(
        t.writes()
            .iter()
            .any(|it| it.resource == "secrets" && it.verb == "patch")
    );
}

pub fn a_migration_of_an_unknown_resource_waits(t: &Test) {
    let target = migrate(t, "missing.example.com", "v1", "ghosts");

    t.barrier();
    assert_eq!(t.get(&target)["status"], json!({}));
}

pub fn a_storage_version_forgets_the_servers_that_have_gone(t: &Test) {
    let system = t.in_namespace("kube-system");
    let labels = json!({"apiserver.kubernetes.io/identity": "kube-apiserver"});
    let spec = json!({"renewTime": format!("{:.6}", ago(0)), "leaseDurationSeconds": 3600});
    for name in ["one", "two"] {
        let lease = object("coordination.k8s.io/v1", "Lease", name);
        system.create(lease.with(json!({"metadata": {"labels": labels}, "spec": spec})));
    }
    let server = |id: &str, version: &str| {
        json!({
            "apiServerID": id,
            "encodingVersion": version,
            "decodableVersions": [version],
        })
    };
    let version = object(
        "internal.apiserver.k8s.io/v1alpha1",
        "StorageVersion",
        "example.com.things",
    );
    let target = t.create(version.with(json!({"spec": {}}))).target();
    let servers = [
        server("one", "v1"),
        server("two", "v2"),
        server("never", "v3"),
    ];
    t.patch(
        &format!("{target}/status"),
        json!({"status": {"storageVersions": servers}}),
    );

    t.wait_condition(
        &target,
        "AllEncodingVersionsEqual",
        "False",
        "CommonEncodingVersionUnset",
    );
    assert_eq!(
        t.get(&target).items("/status/storageVersions"),
        &servers[..2]
    );

    system.delete("lease/one");
    t.wait_condition(
        &target,
        "AllEncodingVersionsEqual",
        "True",
        "CommonEncodingVersionSet",
    );
    assert_eq!(t.get(&target)["status"]["commonEncodingVersion"], "v2");

    system.delete("lease/two");
    t.wait_gone(&target);
    assert!(t.exists("storageversion/core.pods"));
}
