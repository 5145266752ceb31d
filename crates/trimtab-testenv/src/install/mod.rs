//! Where the control plane's programs come from.

mod conda;
mod releases;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::error::Context;
use crate::process::Scratch;
use crate::{Error, Result};

const DEFAULT_VERSION: &str = "1.34.3";

/// A program of the control plane.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Program {
    /// `etcd`
    Etcd,
    /// `kube-apiserver`
    ApiServer,
    /// `kube-scheduler`
    Scheduler,
    /// Kubernetes' own `kube-controller-manager` ("upstream")
    ControllerManager,
    /// `kubectl`
    Kubectl,
    /// `kubeadm`
    Kubeadm,
}

impl Program {
    pub(crate) const ALL: [Self; 6] = [
        Self::Etcd,
        Self::ApiServer,
        Self::Scheduler,
        Self::ControllerManager,
        Self::Kubectl,
        Self::Kubeadm,
    ];

    fn file_name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::Scheduler => "kube-scheduler",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubectl => "kubectl",
            Self::Kubeadm => "kubeadm",
        }
    }
}

/// Finds the programs of one Kubernetes release, and installs them into a per-user cache when they
/// are missing.
///
/// They come from conda-forge if `micromamba`, `mamba` or `conda` is on `PATH` and finds the
/// release, and otherwise from the Kubernetes and etcd projects' release archives.
/// `TRIMTAB_INSTALL_FROM=releases` forces the latter, and `TRIMTAB_CACHE_DIR` moves the cache.
#[derive(Debug, Clone)]
pub struct Binaries {
    version: String,
    assets: Option<PathBuf>,
    cache: PathBuf,
    conda: Option<PathBuf>,
    servers: releases::Servers,
}

impl Default for Binaries {
    /// The release in `TRIMTAB_KUBERNETES_VERSION` if that is set; else the programs in the folder
    /// `KUBEBUILDER_ASSETS`, with 1.34.3 for those that it lacks.
    fn default() -> Self {
        match variable("TRIMTAB_KUBERNETES_VERSION") {
            Some(version) => Self::version(&version.to_string_lossy()),
            None => Self {
                assets: variable("KUBEBUILDER_ASSETS").map(Into::into),
                ..Self::version(DEFAULT_VERSION)
            },
        }
    }
}

impl Binaries {
    /// Exactly this release, such as `1.33.4`, whatever `KUBEBUILDER_ASSETS` holds.
    pub fn version(version: &str) -> Self {
        let wants_releases = variable("TRIMTAB_INSTALL_FROM").is_some_and(|it| it == "releases");
        Self {
            version: version.trim_start_matches('v').into(),
            assets: None,
            cache: cache_dir(),
            conda: conda::find().filter(|_| !wants_releases),
            servers: releases::Servers::default(),
        }
    }

    /// The path of a program. The first call on a machine installs the release, showing progress on
    /// standard error.
    pub async fn path(&self, program: Program) -> Result<PathBuf> {
        let name = program.file_name();
        if let Some(assets) = &self.assets {
            if assets.join(name).is_file() {
                return Ok(assets.join(name));
            }
            // Kubebuilder's bundles hold only these two and kubectl, so the lack of any other is no
            // mistake.
            if matches!(program, Program::Etcd | Program::ApiServer) {
                let assets = assets.display();
                return Err(Error::Other(format!(
                    "KUBEBUILDER_ASSETS is {assets}, which has no {name}: fix or unset it"
                )));
            }
        }
        let parts: Vec<_> = self.version.split('.').collect();
        if parts.len() != 3 || parts.iter().any(|part| part.parse::<u16>().is_err()) {
            let version = &self.version;
            return Err(Error::Other(format!(
                "{version:?} is not a Kubernetes version such as {DEFAULT_VERSION}"
            )));
        }
        let dir = self.cache.join(format!(
            "kubernetes-{}-{}",
            self.version,
            std::env::consts::ARCH
        ));
        if !dir.join(name).is_file() {
            self.install(&dir).await?;
        }
        Ok(dir.join(name))
    }

    async fn install(&self, dir: &Path) -> Result<()> {
        let unwritable = format!(
            "cannot write to {} (TRIMTAB_CACHE_DIR names another place)",
            self.cache.display()
        );
        fs::create_dir_all(&self.cache).context(&unwritable)?;
        let lock = File::create(self.cache.join("install.lock")).context(&unwritable)?;
        let locking = tokio::task::spawn_blocking(move || lock.lock().map(|()| lock));
        let _lock = locking.await.context(&unwritable)?.context(&unwritable)?;
        let missing = |dir: &Path| {
            Program::ALL
                .into_iter()
                .find(|program| !dir.join(program.file_name()).is_file())
        };
        if missing(dir).is_none() {
            return Ok(());
        }

        // The test harness captures `eprintln`, and the user should see why the wait is long.
        let _ = writeln!(
            std::io::stderr(),
            "Installing Kubernetes {} and etcd into {}",
            self.version,
            dir.display()
        );
        let work = Scratch::inside(&self.cache)?;
        let staged = work.path().join("bin");
        fs::create_dir(&staged).context(&unwritable)?;
        self.download(work.path(), &staged).await?;
        if let Some(program) = missing(&staged) {
            return Err(Error::Other(format!(
                "the download of {} held no {}",
                self.version,
                program.file_name()
            )));
        }
        // One rename, so that nobody ever sees half an installation.
        let _ = fs::remove_dir_all(dir);
        fs::rename(&staged, dir).context(&unwritable)
    }

    async fn download(&self, work: &Path, into: &Path) -> Result<()> {
        let from_archives = self.servers.install(&self.version, work, into);
        let Some(tool) = &self.conda else {
            return from_archives.await;
        };
        // conda-forge lacks many releases, the newest among them.
        match conda::install(tool, &self.version, work, into).await {
            Ok(()) => Ok(()),
            Err(error) => {
                let both = format!("{error}\nThe release archives fail too");
                from_archives.await.context(both)
            }
        }
    }
}

pub(crate) fn cache_dir() -> PathBuf {
    if let Some(dir) = variable("TRIMTAB_CACHE_DIR") {
        return dir.into();
    }
    let user_cache = match variable("XDG_CACHE_HOME") {
        Some(dir) => PathBuf::from(dir),
        None => std::env::home_dir().unwrap_or_default().join(".cache"),
    };
    user_cache.join("trimtab")
}

fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

#[cfg(test)]
mod tests;
