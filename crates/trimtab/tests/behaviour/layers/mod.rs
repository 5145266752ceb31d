//! The workspace's modules form layers. These tests read the source, and need no cluster.
//!
//! Sibling modules must not depend on each other both ways, at any depth. A child may use the items
//! of its parent's file, but a child of `a` that uses `b` counts as `a` using `b`.

mod imports;
mod source;

use std::path::{Path, PathBuf};

use crate::support::workspace::{entries, workspace};
use imports::Crate;

/// Every library and program, with its root file.
fn crates() -> Vec<(PathBuf, Crate)> {
    let mut packages = entries(Path::new("crates"));
    packages.push("examples".into());
    let mut roots = Vec::new();
    for package in packages {
        roots.extend([package.join("src/lib.rs"), package.join("src/main.rs")]);
        roots.extend(entries(&package.join("src/bin")));
    }
    roots.retain(|root| workspace().join(root).is_file());
    assert!(roots.len() > 6, "crates are missing from {roots:?}");

    let read = |file: &Path| std::fs::read_to_string(workspace().join(file)).ok();
    roots
        .into_iter()
        .map(|root| (root.clone(), Crate::read(&root, &read)))
        .collect()
}

#[test]
fn no_crate_has_an_import_circle() {
    let circles: Vec<_> = crates()
        .iter()
        .flat_map(|(_, modules)| modules.circles())
        .collect();
    assert!(
        circles.is_empty(),
        "move what these modules share into a module below them:\n{}",
        circles.join("\n")
    );
}

#[test]
fn no_production_code_imports_a_test_double() {
    let mut places = Vec::new();
    for (root, modules) in crates() {
        let test_doubles = ["crates/trimtab-testenv", "crates/trimtab-world"];
        if !test_doubles.iter().any(|folder| root.starts_with(folder)) {
            places.extend(modules.uses_of_test_doubles());
        }
    }
    // The benchmark serves the in-memory world to the manager that it measures.
    places.retain(|it| !(it.starts_with("crates/trimtab-bench") && it.contains("trimtab_world")));
    assert!(places.is_empty(), "\n{}", places.join("\n"));
}

/// A crate in which `a` uses `b`, and whose file `b/mod.rs` ends with `code`.
fn planted(code: &str) -> Crate {
    let read = |file: &Path| match file.to_str()? {
        "lib.rs" => Some("mod a; mod b; mod c; mod testing {} pub use a::A; struct Root;".into()),
        "a.rs" => Some("use crate::b::B; pub struct A;".into()),
        "b/mod.rs" => Some(format!("pub struct B; {code}")),
        "c.rs" => Some("pub struct C(crate::A);".into()),
        _ => None,
    };
    Crate::read(Path::new("lib.rs"), &read)
}

#[test]
fn planted_circles_are_found() {
    let both_ways = Some("a -> b -> a");
    for (code, expected) in [
        ("", None),
        ("use crate::Root;", None),
        ("use other::a::A;", None),
        ("#[cfg(test)] mod tests { use crate::a::A; }", None),
        ("impl B { #[cfg(test)] fn f(_: crate::A) {} }", None),
        ("use super::*; fn f(a: Root) -> Root { a }", None),
        ("mod x { use super::B; pub struct X; } use x::X;", None),
        ("use crate::{Root, a::{self as first}};", both_ways),
        ("use crate::A;", both_ways),
        ("use super::*; fn f(_: A) {}", both_ways),
        ("fn f() { super::a::A::new(); }", both_ways),
        ("fn f() { vec![(1, crate::a::A)]; }", both_ways),
        ("mod child { use crate::a::*; }", both_ways),
        ("use crate::c::C;", Some("a -> b -> c -> a")),
        (
            "mod x { use super::y::Y; } mod y { use super::x::X; }",
            Some("b::x -> b::y -> b::x"),
        ),
    ] {
        let circles = planted(code).circles();
        let found = circles.first().and_then(|circle| circle.lines().next());
        assert_eq!(found, expected, "{code}");
    }
    assert_eq!(
        planted("use crate::A;").circles(),
        ["a -> b -> a\n    a.rs names crate::b::B\n    b/mod.rs names crate::A"]
    );
}

#[test]
fn planted_test_doubles_are_found() {
    for (code, expected) in [
        ("#[cfg(test)] use crate::testing::Fake;", 0),
        ("mod testing { use trimtab_world::World; }", 0),
        ("use crate::testing::Fake;", 1),
        ("use trimtab_runtime::testing;", 1),
        ("fn f(_: trimtab_world::World) {}", 1),
        ("mod whatif { use trimtab_world::World; }", 0),
    ] {
        let places = planted(code).uses_of_test_doubles();
        assert_eq!(places.len(), expected, "{code}: {places:?}");
    }
}
