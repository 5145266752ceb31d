//! The workspace's own files, for the tests that read its source.

use std::path::{Path, PathBuf};

pub fn workspace() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

/// The names in one of the workspace's folders, each joined to the folder.
pub fn entries(folder: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(workspace().join(folder)) else {
        return Vec::new();
    };
    let mut paths: Vec<_> = entries
        .map(|entry| folder.join(entry.expect("the folder is readable").file_name()))
        .collect();
    paths.sort();
    paths
}
