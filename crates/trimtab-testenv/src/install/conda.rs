//! Installs from conda-forge.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use indicatif::ProgressBar;

use super::Program;
use crate::error::Context;
use crate::{Process, Result};

pub fn find() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    let on_path = |name| {
        std::env::split_paths(&path)
            .map(|dir| dir.join(name))
            .find(|file| file.is_file())
    };
    ["micromamba", "mamba", "conda"]
        .into_iter()
        .find_map(on_path)
}

pub async fn install(tool: &Path, version: &str, work: &Path, into: &Path) -> Result<()> {
    let prefix = work.join("env");
    let mut command = Command::new(tool);
    command
        .args([
            "create",
            "--yes",
            "--override-channels",
            "--channel",
            "conda-forge",
            "--prefix",
        ])
        .arg(&prefix);
    command.args([
        &format!("kubernetes-server=={version}"),
        &format!("kubernetes-client=={version}"),
        "etcd",
    ]);
    let process = Process::spawn(
        &mut command,
        work.join(tool.file_name().unwrap_or_default()),
    )?;

    let spinner = ProgressBar::new_spinner()
        .with_message(format!("{} is fetching from conda-forge", tool.display()));
    spinner.enable_steady_tick(Duration::from_millis(100));
    let status = process.wait(Duration::from_secs(3600)).await;
    spinner.finish_and_clear();
    if !status?.success() {
        return Err(process.failure(&format!("cannot install Kubernetes {version}")));
    }

    // The programs need nothing else from the conda environment. They are copied, since conda may
    // have linked them to its own cache.
    for name in Program::ALL.map(Program::file_name) {
        let from = prefix.join("bin").join(name);
        let to = into.join(name);
        let from = from
            .canonicalize()
            .context(format_args!("conda-forge's packages have no {name}"))?;
        std::fs::copy(from, &to).context(to.display())?;
    }
    Ok(())
}
