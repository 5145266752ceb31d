//! `trimtab new`.

use std::path::{Path, PathBuf};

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
        manifest.contains("trimtab-runtime = { git = \"file:///a@b\", "),
        "{manifest}"
    );
}

/// A new project with further kinds, each of which has both sorts of webhook.
struct Project {
    folder: PathBuf,
    _parent: tempfile::TempDir,
}

impl Project {
    fn new(name: &str, further_kinds: &str) -> Self {
        let parent = tempfile::tempdir().expect("a folder can be made");
        let new = |folder: &Path, args: &[&str]| {
            run(program().current_dir(folder).arg("new").args(args)).assert(0, &[]);
        };
        let package = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo runs the tests");
        let checkout = Path::new(&package).join("../..");
        let source = flag("trimtab-path", &checkout);
        new(parent.path(), &[&[name, &source], &SHOP[..]].concat());
        let folder = parent.path().join(name);
        for kind in further_kinds.split(' ') {
            for what in ["kind", "webhook", "defaulting-webhook"] {
                new(&folder, &["--add", what, "--kind", kind]);
            }
        }
        // The workspace's versions and build folder spare most of the build.
        let lock = checkout.join("Cargo.lock");
        std::fs::copy(lock, folder.join("Cargo.lock")).expect("the lock file can be copied");
        Self {
            folder,
            _parent: parent,
        }
    }

    fn cargo(&self, args: &[&str]) -> Command {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(&self.folder).args(args);
        cargo.env("CARGO_TARGET_DIR", target());
        cargo
    }
}

fn target() -> PathBuf {
    match std::env::var_os("TRIMTAB_TEST_SCAFFOLD_TARGET") {
        Some(folder) => folder.into(),
        None => Path::new(env!("CARGO_TARGET_TMPDIR")).join(".."),
    }
}

#[test]
#[ignore = "slow: builds a project of its own"]
fn slow_a_new_project_passes_its_tests_and_prints_its_manifests() {
    let project = Project::new("shop-operator", "Cart");
    run(&mut project.cargo(&["fmt", "--check"])).assert(0, &[]);

    // Clippy takes the compiler's place for the project alone, so the dependencies need no second
    // build. The project's tests start control planes.
    let clippy = Path::new(env!("CARGO")).with_file_name("clippy-driver");
    let mut test = project.cargo(&["test"]);
    test.env("RUSTC_WORKSPACE_WRAPPER", clippy);
    let tested = Test::with_room_for_a_cluster(|| run(&mut test));
    tested.assert(0, &["7 passed"]);
    assert!(!tested.err.contains("warning"), "{}", tested.err);

    // The tests have built the program. `cargo run` would build it all again, without the tests'
    // features.
    let built = target().join("debug/shop-operator");
    let operator = |args: &[&str]| run(Command::new(&built).args(args));
    let crds = [
        "kind: CustomResourceDefinition",
        "name: carts.",
        "name: shops.",
    ];
    operator(&["crd"]).assert(0, &crds);
    operator(&["manifests"]).assert(0, &["image: shop-operator:dev"]);
    operator(&["manifests", "shop:1", "--", "--namespaces=bank"]).assert(
        0,
        &[
            "x-kubernetes-list-type: map",
            "namespace: bank",
            "- carts/status",
            "image: shop:1",
            "kind: MutatingWebhookConfiguration",
            "kind: ValidatingWebhookConfiguration",
            "- carts\n",
            "- shops\n",
        ],
    );
    operator(&["--help"]).assert(0, &["manifests", "--leader-elect"]);

    it_runs_as_its_readme_says(&built);

    let mut pack = program();
    pack.arg("image").arg(&built);
    pack.args(["--tag=localhost/shop:1", "--output=image.tar"]);
    run(pack.current_dir(&project.folder)).assert(0, &["Wrote image.tar"]);
}

fn it_runs_as_its_readme_says(operator: &Path) {
    let t = Test::new();
    let crds = t.plane().dir().join("scaffold-crds.yaml");
    let yaml = run(Command::new(operator).arg("crd")).out;
    std::fs::write(&crds, yaml).expect("the file can be written");
    let applied = t.kubectl(&format!("apply -o name -f {}", crds.display()));
    for (_, name) in applied.lines().filter_map(|line| line.split_once('/')) {
        let definition = format!("customresourcedefinition/{name}");
        t.wait_condition(&definition, "Established", "True", "InitialNamesAccepted");
    }

    let mut command = Command::new(operator);
    command.env("KUBECONFIG", t.plane().kubeconfig());
    let process = t.plane().spawn("shop-operator", &mut command);
    let _process = process.expect("the operator starts");
    // Objects of two kinds may have the same name.
    for kind in ["Shop", "Cart"] {
        let spec = json!({"spec": {"image": "app:1", "replicas": 1}});
        t.create(object("shop.example.com/v1", kind, "demo").with(spec));
    }
    for target in ["shop/demo", "cart/demo"] {
        t.wait_condition(target, "Ready", "True", "Available");
    }
}

#[test]
#[ignore = "long: checks all of a project's dependencies anew"]
fn long_clippy_finds_nothing_in_projects_with_awkward_names() {
    let longest = format!("K{}", "z".repeat(49));
    let clashing = "Type Main Kube Std Deployment Client Verdict Resource Status Condition Value \
                    Into Iterator Send Serialize Str DNS D T";
    for (name, further_kinds) in [
        ("a--b", "Cart"),
        ("api", "Api"),
        ("operator", clashing),
        (&*longest.to_lowercase(), &*longest),
    ] {
        let project = Project::new(name, further_kinds);
        let clippy = ["clippy", "--all-targets", "--", "-D", "warnings"];
        run(&mut project.cargo(&clippy)).assert(0, &[]);
    }
}
