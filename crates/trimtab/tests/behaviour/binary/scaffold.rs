//! `trimtab new`.

use super::*;

const SHOP: [&str; 4] = ["--group", "shop.example.com", "--kind", "Shop"];

#[test]
fn a_bad_name_or_a_full_folder_is_refused_and_nothing_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let new = |args: &[&str]| {
        run(program()
            .current_dir(&folder)
            .arg("new")
            .args(args)
            .args(SHOP))
    };
    new(&["Bad Name"]).assert(1, &["must be at most 50 lower-case letters"]);
    new(&["shop", "--trimtab-path", "."]).assert(1, &["is no checkout of trimtab"]);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);

    new(&["shop", "--trimtab-git", "file:///a@b"]).assert(0, &["Wrote shop"]);
    new(&["shop"]).assert(1, &["shop is not empty"]);
    let manifest = std::fs::read_to_string(folder.path().join("shop/Cargo.toml")).unwrap();
    assert!(
        manifest.contains("trimtab-runtime = { git = \"file:///a@b\" }"),
        "{manifest}"
    );
}

#[test]
#[ignore = "slow: builds a project of its own"]
fn slow_a_new_project_passes_its_tests_and_prints_its_manifests() {
    let folder = tempfile::tempdir().unwrap();
    run(program()
        .current_dir(&folder)
        .args(["new", "shop-operator"])
        .args(SHOP))
    .assert(0, &[]);
    let project = folder.path().join("shop-operator");
    run(Command::new(env!("CARGO"))
        .current_dir(&project)
        .args(["fmt", "--check"]))
    .assert(0, &[]);
    // The workspace's versions and build folder spare most of the build.
    let workspace = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    std::fs::copy(workspace.join("Cargo.lock"), project.join("Cargo.lock")).unwrap();
    let target = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("..");

    // Its test starts a control plane.
    let tested = Test::with_room_for_a_cluster(|| {
        run(Command::new(env!("CARGO"))
            .current_dir(&project)
            .env("CARGO_TARGET_DIR", &target)
            .arg("test"))
    });
    tested.assert(0, &["1 passed"]);
    assert!(!tested.err.contains("warning"), "{}", tested.err);
    // The tests have built the program. `cargo run` would build it all again, without the tests'
    // features.
    let printed =
        run(Command::new(target.join("debug/shop-operator")).args(["manifests", "shop:1"]));
    printed.assert(
        0,
        &[
            "CustomResourceDefinition",
            "ClusterRole",
            "shop:1",
            "ValidatingWebhookConfiguration",
        ],
    );
    let mut pack = program();
    pack.arg("image").arg(target.join("debug/shop-operator"));
    pack.args(["--tag=localhost/shop:1", "--output=image.tar"]);
    run(pack.current_dir(&project)).assert(0, &["Wrote image.tar"]);
}
