//! No test is skipped in silence. An ignored test says why, and its name says which command runs
//! it.

use std::path::{Path, PathBuf};

use crate::support::IGNORED_PREFIXES;
use crate::support::workspace::{entries, workspace};

fn rust_files(path: &Path) -> Vec<PathBuf> {
    if path.extension().is_some_and(|ending| ending == "rs") {
        return vec![path.into()];
    }
    entries(path).iter().flat_map(|it| rust_files(it)).collect()
}

/// The tests in this source that break the rule.
fn misnamed_tests(source: &str) -> Vec<&str> {
    let mut misnamed = Vec::new();
    let mut is_test = false;
    let mut ignore = None;
    for line in source.lines().map(str::trim) {
        if line.starts_with("#[test]") || line.starts_with("#[tokio::test") {
            is_test = true;
        } else if line.starts_with("#[ignore") {
            ignore = Some(line);
        } else if let Some(signature) = line.trim_start_matches("async ").strip_prefix("fn ") {
            let name = signature.split('(').next().unwrap_or(signature);
            let has_prefix = IGNORED_PREFIXES.iter().any(|it| name.starts_with(it));
            let is_right = match ignore.take() {
                Some(attribute) => has_prefix && attribute.starts_with("#[ignore ="),
                None => !(is_test && name.starts_with("slow_")),
            };
            if !is_right {
                misnamed.push(name);
            }
            is_test = false;
        }
    }
    misnamed
}

#[test]
fn every_ignored_test_has_a_reason_and_a_name_that_says_how_to_run_it() {
    let mut misnamed = Vec::new();
    for folder in ["crates", "examples"] {
        for file in rust_files(Path::new(folder)) {
            let source = std::fs::read_to_string(workspace().join(&file)).unwrap();
            for name in misnamed_tests(&source) {
                misnamed.push(format!("{}: {name}", file.display()));
            }
        }
    }
    assert!(
        misnamed.is_empty(),
        "every slow_ test needs #[ignore = \"reason\"], and every ignored test needs a reason and \
         a name that begins with one of {IGNORED_PREFIXES:?}: {misnamed:#?}"
    );
}

#[test]
fn planted_misnamed_tests_are_found() {
    for (source, expected) in [
        ("#[test]\nfn quick() {}\nfn slow_helper() {}", 0),
        ("#[test]\n#[ignore = \"why\"]\nfn slow_one() {}", 0),
        ("#[test]\n#[ignore]\nfn slow_one() {}", 1),
        ("#[test]\n#[ignore = \"why\"]\nfn never_run() {}", 1),
        ("#[tokio::test]\nasync fn slow_by_default() {}", 1),
    ] {
        assert_eq!(misnamed_tests(source).len(), expected, "{source}");
    }
}
