//! Compares the crate's public names with `public-api.txt`, so that the API cannot grow or shrink
//! unnoticed.
//!
//! It reads the sources line by line, which works because rustfmt lays them out.

use std::{collections::BTreeSet, fs, path::Path};

/// The files whose public items are reachable only through `internal`, or not at all.
const HIDDEN: [&str; 19] = [
    "backlog.rs",
    "cache/served.rs",
    "controller/extensions.rs",
    "internal.rs",
    "json.rs",
    "manager/extensions.rs",
    "metrics/filter.rs",
    "observable.rs",
    "plan/extensions.rs",
    "preview.rs",
    "rbac/denial.rs",
    "reloaded.rs",
    "serve/limit.rs",
    "serve/tls.rs",
    "stderr.rs",
    "test_cluster.rs",
    "transport/mod.rs",
    "versions.rs",
    "view/declaration.rs",
];

struct Source {
    /// The top-level module that the file belongs to.
    module: String,
    text: String,
}

fn is_hidden(file: &str) -> bool {
    HIDDEN.contains(&file) || file.starts_with("pki/")
}

/// Adds each file under `folder` of `root` that is neither hidden nor a test.
fn read_sources(root: &Path, folder: &Path, sources: &mut Vec<Source>) {
    for entry in fs::read_dir(root.join(folder)).unwrap() {
        let path = folder.join(entry.unwrap().file_name());
        let name = path.to_str().unwrap();
        if root.join(&path).is_dir() {
            read_sources(root, &path, sources);
        } else if !is_hidden(name) && !name.ends_with("tests.rs") {
            sources.push(Source {
                module: identifier(name).into(),
                text: fs::read_to_string(root.join(&path)).unwrap(),
            });
        }
    }
}

fn identifier(text: &str) -> &str {
    let end = text.find(|c: char| !c.is_alphanumeric() && c != '_');
    &text[..end.unwrap_or(text.len())]
}

/// The name that follows one of these beginnings of a line.
fn name_after<'a>(line: &'a str, beginnings: &[&str]) -> Option<&'a str> {
    let rest = beginnings.iter().find_map(|it| line.strip_prefix(it))?;
    Some(identifier(rest))
}

/// The public type or trait that a line declares.
fn declared_type(line: &str) -> Option<&str> {
    name_after(
        line.trim_start(),
        &["pub struct ", "pub enum ", "pub trait "],
    )
}

/// The type of an inherent `impl`.
fn implemented_type(line: &str) -> Option<&str> {
    let head = line
        .strip_prefix("impl")
        .filter(|it| !it.contains(" for "))?;
    let head = match head.strip_prefix('<') {
        Some(generics) => generics.split_once("> ")?.1,
        None => head.trim_start(),
    };
    Some(identifier(head))
}

/// The public method, field or variant that a line declares within the item that began with `head`.
fn member<'a>(head: &str, line: &'a str) -> Option<&'a str> {
    let line = line.strip_prefix("    ")?;
    if head.starts_with("pub trait") {
        name_after(line, &["fn ", "type ", "const "])
    } else if head.starts_with("pub enum") {
        line.starts_with(char::is_uppercase)
            .then(|| identifier(line))
    } else {
        name_after(
            line,
            &[
                "pub async fn ",
                "pub const fn ",
                "pub fn ",
                "pub const ",
                "pub ",
            ],
        )
    }
}

fn public_names(sources: &[Source]) -> BTreeSet<String> {
    let lines = sources.iter().flat_map(|source| source.text.lines());
    let public_types: BTreeSet<_> = lines.filter_map(declared_type).collect();
    let mut names = BTreeSet::new();
    for Source { module, text } in sources {
        let mut head = "";
        let mut previous = "";
        for line in text.lines() {
            // A member that is hidden from the documentation is not promised.
            if std::mem::replace(&mut previous, line) == "    #[doc(hidden)]" {
                continue;
            }
            if line.starts_with(char::is_alphabetic) && line != "where" {
                head = line;
            }
            let free_items = ["pub fn ", "pub const ", "pub type ", "pub mod "];
            if let Some(name) = declared_type(line).or(name_after(line, &free_items)) {
                // The modules within a folder are private to the crate.
                if !line.starts_with("pub mod") || matches!(module.as_str(), "lib" | "api") {
                    names.insert(format!("{module}: {name}"));
                }
            } else if let Some(owner) = declared_type(head).or(implemented_type(head))
                && public_types.contains(owner)
                && let Some(member) = member(head, line)
            {
                names.insert(format!("{module}: {owner}::{member}"));
            }
        }
        names.extend(re_exports(text).map(|name| format!("{module}: {name}")));
    }
    names
}

/// The names in the `pub use` statements of a file.
fn re_exports(text: &str) -> impl Iterator<Item = &str> {
    let statements = text.split("pub use ").skip(1);
    let trees = statements.filter_map(|rest| rest.split(';').next());
    let paths = trees.flat_map(|tree| tree.split(','));
    let names = paths.filter_map(|path| path.rsplit([':', '{']).next());
    names
        .map(|name| identifier(name.trim()))
        .filter(|name| !name.is_empty())
}

#[test]
fn the_public_api_is_the_one_that_is_checked_in() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut sources = Vec::new();
    read_sources(&root.join("src"), Path::new(""), &mut sources);
    let found = public_names(&sources);

    let list = root.join("public-api.txt");
    if std::env::var_os("UPDATE_PUBLIC_API").is_some() {
        let text: String = found.iter().map(|name| format!("{name}\n")).collect();
        fs::write(&list, text).unwrap();
    }
    let listed: BTreeSet<_> = fs::read_to_string(&list)
        .unwrap()
        .lines()
        .map(String::from)
        .collect();
    let added: Vec<_> = found.difference(&listed).collect();
    let removed: Vec<_> = listed.difference(&found).collect();
    assert!(
        added.is_empty() && removed.is_empty(),
        "added: {added:?}\nremoved: {removed:?}\n\
         If that is meant, run this test with UPDATE_PUBLIC_API=1, and tell CHANGELOG.md."
    );
}
