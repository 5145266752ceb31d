use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
struct CommandLine {
    #[command(flatten)]
    args: super::Args,
}

fn new(folder: &Path, flags: &str) -> Result<String> {
    let words = ["new", folder.to_str().unwrap()].into_iter();
    super::write(&CommandLine::try_parse_from(words.chain(flags.split(' ')))?.args)
}

fn shop(parent: &tempfile::TempDir) -> PathBuf {
    let folder = parent.path().join("shop");
    new(&folder, "--group example.com --kind Shop").unwrap();
    folder
}

/// Every file and folder below `folder`, with its text.
fn contents(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut all = BTreeMap::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            all.extend(contents(&path));
        }
        all.insert(path.clone(), fs::read_to_string(path).unwrap_or_default());
    }
    all
}

fn edit(path: PathBuf, old: &str, new: &str) {
    let text = fs::read_to_string(&path).unwrap();
    assert!(text.contains(old), "{old} is not in {text}");
    fs::write(path, text.replace(old, new)).unwrap();
}

#[test]
fn rustfmt_changes_nothing_whatever_the_names() {
    let parent = tempfile::tempdir().unwrap();
    let mut cases = Vec::new();
    for length in 1..=50 {
        let word = |first: &str, length: usize| format!("{first}{}", "z".repeat(length - 1));
        let groups = [2 * length.max(2) - 1, 2 * length.max(2)];
        let groups =
            groups.map(|all| format!("{}.{}", word("a", all / 2), word("b", (all - 1) / 2)));
        let version = word("v", length * 63 / 50);
        let kinds = [word("K", length), word("B", length)];
        cases.push((word("p", length), groups, version, kinds));
    }
    for (name, kinds) in [("api", ["Type", "Api"]), ("a--b", ["Deployment", "Main"])] {
        let groups = ["a.b", "c.d"].map(String::from);
        cases.push((name.into(), groups, "v1".into(), kinds.map(String::from)));
    }

    let mut roots = Vec::new();
    for (name, [group, other_group], version, [first, second]) in cases {
        let folder = parent.path().join(name);
        for flags in [
            format!("--group {group} --version {version} --kind {first}"),
            format!("--add kind --group {other_group} --kind {second}"),
            format!("--add webhook --kind {second}"),
            format!("--add defaulting-webhook --kind {first}"),
        ] {
            new(&folder, &flags).unwrap();
        }
        let files = ["src/lib.rs", "src/main.rs", super::parts::TESTS];
        roots.extend(files.map(|file| folder.join(file)));
    }
    // A project without additions has lists of one item, which rustfmt might join.
    roots.push(shop(&parent).join("src/lib.rs"));

    let mut rustfmt = Command::new("rustfmt");
    rustfmt.args(["--edition=2024", "--check"]).args(roots);
    let output = rustfmt.output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.is_empty(), "{said}");
}

#[test]
fn an_addition_keeps_every_line_that_the_user_wrote() {
    let parent = tempfile::tempdir().unwrap();
    let folder = shop(&parent);
    edit(folder.join("src/api.rs"), "\n", "\r\n");
    edit(folder.join("src/controller.rs"), "}", "    mine() // é\n}");
    edit(folder.join("src/api/shop.rs"), "\")]\n#[kube(", "\", ");
    let before = contents(&folder);

    let said = new(&folder, "--add api --kind Cart").unwrap();
    new(&folder, "--add defaulting-webhook --kind Shop").unwrap();

    assert!(said.contains("  new     src/api/cart.rs\n  edited  src/api.rs\n"));
    let after = contents(&folder);
    for (path, text) in before {
        let mut now = after[&path].split_inclusive('\n');
        let mut lines = text.split_inclusive('\n');
        assert!(lines.all(|line| now.any(|it| it == line)), "{path:?}");
    }
    let read = |name: &str| &after[&folder.join(name)];
    assert!(read("src/api.rs").contains("\r\n        cart::Cart::crd(),\r\n"));
    assert!(read("src/api/cart.rs").contains("group = \"example.com\""));
    assert!(read("src/webhook.rs").contains("all = shop_defaults::add_to(all);"));
}

#[test]
fn a_refused_addition_leaves_the_project_as_it_was() {
    type Change = fn(&Path);
    let cart = "--add kind --kind Cart";
    let cases: [(Change, &str, &str); 11] = [
        (|_| {}, "--add kind --kind SHOP", "has Shop already"),
        (|_| {}, "--add kind --kind cart", "begin with a capital"),
        (|_| {}, "--add webhook --kind Shop", "exists already"),
        (|_| {}, "--add webhook --kind Cart", "only {\"Shop\"}"),
        (
            |_| {},
            "--add defaulting-webhook --kind Shop --version v2",
            "that of Shop is v1",
        ),
        (
            |folder| edit(folder.join("tests/operator/main.rs"), "adds", "added"),
            cart,
            "main.rs: it lacks the comment",
        ),
        (
            |folder| fs::write(folder.join("src/controller/cart.rs"), "mine").unwrap(),
            cart,
            "cart.rs exists already",
        ),
        (
            |folder| fs::write(folder.join("src/controller.rs"), b"// \xe9").unwrap(),
            cart,
            "valid UTF-8",
        ),
        (
            |folder| drop(new(folder, "--add kind --kind Bank --group b.example").unwrap()),
            cart,
            "with --group",
        ),
        (
            |folder| fs::remove_dir_all(folder.join("src/api")).unwrap(),
            cart,
            "has no folder src/api",
        ),
        (
            |folder| fs::remove_file(folder.join("Cargo.toml")).unwrap(),
            cart,
            "has no Cargo.toml",
        ),
    ];
    for (change, flags, reason) in cases {
        let parent = tempfile::tempdir().unwrap();
        let folder = shop(&parent);
        change(&folder);
        let before = contents(&folder);
        let error = format!("{:#}", new(&folder, flags).unwrap_err());
        assert!(error.contains(reason), "{flags}: {error}");
        assert_eq!(contents(&folder), before, "{flags}");
    }
}

#[test]
fn a_project_whose_tests_were_removed_gets_none() {
    let parent = tempfile::tempdir().unwrap();
    let folder = shop(&parent);
    fs::remove_dir_all(folder.join("tests")).unwrap();
    new(&folder, "--add kind --kind Cart").unwrap();
    assert!(folder.join("src/controller/cart.rs").exists());
    assert!(!folder.join("tests").exists());
}
