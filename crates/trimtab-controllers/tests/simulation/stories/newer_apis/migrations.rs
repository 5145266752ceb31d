use trimtab_world::RequestInfo;

use super::*;

const DEFINITION: &str = "widgets.example.com";
const MIGRATIONS: &str = "storageversionmigrations.storagemigration.k8s.io";
/// More than two batches.
const WIDGETS: usize = 250;

/// A cluster whose widgets were once stored in an older version, and the path of its migrations.
async fn with_widgets(version: &str) -> (Scenario, String) {
    let t = start().await;
    let api_version = format!("storagemigration.k8s.io/{version}");
    let path = serve(&t, &api_version, "StorageVersionMigration", "Cluster");
    serve(&t, "example.com/v1", "Widget", "Namespaced");
    patch_definition(
        &t,
        "/status",
        json!({"status": {"storedVersions": ["v0", "v1"]}}),
    );
    for number in 0..WIDGETS {
        t.create(DEFINITION, &named(&format!("w{number}")));
    }
    pass(5).await;
    (t, path)
}

fn patch_definition(t: &Scenario, subresource: &str, patch: Value) {
    let path = format!("{DEFINITIONS}/{DEFINITION}{subresource}");
    t.cluster
        .server
        .patch(&path, &patch)
        .expect("the server takes the patch");
}

fn definition(t: &Scenario) -> Value {
    t.cluster
        .server
        .get(&format!("{DEFINITIONS}/{DEFINITION}"))
        .expect("the definition exists")
}

fn migrate(t: &Scenario, path: &str, name: &str, plural: &str) {
    let spec = json!({"resource": {"group": "example.com", "resource": plural}});
    let migration = json!({"metadata": {"name": name}, "spec": spec});
    t.cluster
        .server
        .create(path, &migration)
        .expect("the server takes the migration");
}

fn state(t: &Scenario, name: &str, kind: &str) -> String {
    condition(&t.get(MIGRATIONS, name), kind)
}

fn is_rewrite(request: &RequestInfo) -> bool {
    request.verb == "patch" && request.resource == "widgets"
}

#[test]
fn a_migration_patches_each_object_once_and_then_trims_the_stored_versions() {
    for version in ["v1", "v1beta1"] {
        simulate(1, async {
            let (t, path) = with_widgets(version).await;
            let patches = t.record(is_rewrite);

            migrate(&t, &path, "a", "widgets");

            pass(3).await;
            assert_eq!(patches.times().len(), WIDGETS);
            let succeeded = "True StorageVersionMigrationSucceeded Migration completed";
            assert_eq!(state(&t, "a", "Succeeded"), succeeded);
            assert_eq!(
                state(&t, "a", "Running"),
                "False MigrationCompleted Migration completed"
            );
            let definition = definition(&t);
            assert_eq!(definition["status"]["storedVersions"], json!(["v1"]));
            assert!(
                condition(&definition, "StorageMigrating").starts_with("False MigrationSucceeded")
            );
        });
    }
}

#[test]
fn a_migration_outlasts_an_outage_and_the_next_waits_for_it() {
    simulate(1, async {
        let (t, path) = with_widgets("v1").await;
        t.refuse(500, |it| is_rewrite(it) && it.name == "w99");

        migrate(&t, &path, "a", "widgets");
        migrate(&t, &path, "b", "widgets");

        pass(300).await;
        let running = state(&t, "a", "Running");
        assert!(
            running.contains("1/250 objects not yet migrated; transient error"),
            "{running}"
        );
        assert_eq!(state(&t, "b", "Running"), "");

        t.connection().heal();
        pass(70).await;
        assert!(state(&t, "a", "Succeeded").starts_with("True"));
        assert!(state(&t, "b", "Succeeded").starts_with("True"));
    });
}

#[test]
fn the_stored_versions_stay_if_an_object_is_refused() {
    simulate(1, async {
        let (t, path) = with_widgets("v1").await;
        t.refuse(422, |it| is_rewrite(it) && it.name == "w7");

        migrate(&t, &path, "a", "widgets");

        pass(5).await;
        let failed = state(&t, "a", "Failed");
        assert!(
            failed.starts_with("True") && failed.contains("default/w7"),
            "{failed}"
        );
        let definition = definition(&t);
        assert_eq!(definition["status"]["storedVersions"], json!(["v0", "v1"]));
        assert!(condition(&definition, "StorageMigrating").starts_with("False MigrationFailed"));
    });
}

#[test]
fn the_stored_versions_stay_if_the_definition_changes_meanwhile() {
    simulate(1, async {
        let (t, path) = with_widgets("v1").await;
        t.refuse(500, is_rewrite);
        migrate(&t, &path, "a", "widgets");
        pass(5).await;

        patch_definition(&t, "", json!({"spec": {"names": {"shortNames": ["w"]}}}));
        t.connection().heal();

        pass(70).await;
        assert!(state(&t, "a", "Succeeded").starts_with("True"));
        assert_eq!(
            definition(&t)["status"]["storedVersions"],
            json!(["v0", "v1"])
        );
    });
}

#[test]
fn a_resource_has_a_minute_to_appear() {
    simulate(1, async {
        let (t, path) = with_widgets("v1").await;
        migrate(&t, &path, "late", "gadgets");
        migrate(&t, &path, "never", "ghosts");

        pass(50).await;
        assert_eq!(state(&t, "never", "Failed"), "");
        serve(&t, "example.com/v1", "Gadget", "Cluster");

        pass(20).await;
        assert!(state(&t, "late", "Succeeded").starts_with("True"));
        assert!(state(&t, "never", "Failed").ends_with("resource does not exist in discovery"));
    });
}
