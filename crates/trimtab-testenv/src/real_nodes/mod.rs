//! A kubeadm cluster with real kubelets and containerd, for trimtab's own tests. This is no public
//! API. Its calls block, so make them outside async code.
//!
//! ```text
//! sandbox: user, mount, pid and network namespaces, with a bridge that leads nowhere
//! ├── cp        198.18.0.10   etcd, API server, scheduler; the manager as a static pod
//! ├── worker-1  198.18.0.11   each node has its own network and mount namespaces,
//! └── worker-2  198.18.0.12   its own kubelet and its own containerd
//! ```
//!
//! All files are in memory. The nodes share `/usr/local`, which holds the programs and the images.

mod sandbox;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use self::sandbox::{Sandbox, bash, output_of};
use crate::error::Context;
use crate::install::cache_dir;
use crate::{Binaries, Client, Error, Program, Result};

/// The release that `tools/install-node-programs.sh` installs.
pub const VERSION: &str = "1.34.3";

/// Machines that can become nodes. Everything on them ends when this value and its nodes are
/// dropped.
#[derive(Debug)]
pub struct Machines {
    sandbox: Arc<Sandbox>,
    next_address: AtomicU8,
}

impl Machines {
    /// Sets up the sandbox, with Kubernetes' programs and the given `trimtab`. That packs the images
    /// in `/usr/local/images`: `trimtab.tar`, `upstream.tar` and `busybox.tar`.
    pub async fn new(trimtab: &Path) -> Result<Self> {
        let sandbox = Sandbox::start().context(
            "this machine cannot run real nodes (`--skip real_nodes::` leaves them out)",
        )?;

        let folder = cache_dir().join(format!("node-{VERSION}-{}", std::env::consts::ARCH));
        let listing = std::fs::read_dir(&folder).context(format_args!(
            "real nodes need the programs that tools/install-node-programs.sh puts into {}",
            folder.display()
        ))?;
        let mut programs = Vec::new();
        for entry in listing {
            programs.push(entry.context(folder.display())?.path());
        }
        for program in Program::ALL {
            programs.push(Binaries::version(VERSION).path(program).await?);
        }
        for program in programs {
            let name = program.file_name().unwrap_or_default().display();
            sandbox.copy_in(&program, &format!("/usr/local/bin/{name}"))?;
        }
        sandbox.copy_in(trimtab, "/usr/local/bin/trimtab")?;

        let script = bash(include_str!("scripts/images.sh"));
        output_of(sandbox.enter().args(script).arg(VERSION)).context("cannot pack the images")?;
        Ok(Self {
            sandbox: Arc::new(sandbox),
            next_address: AtomicU8::new(10),
        })
    }

    /// Copies a file to a path under `/usr/local`, where every node sees it.
    pub fn copy_in(&self, from: &Path, to: &str) -> Result<()> {
        self.sandbox.copy_in(from, to)
    }

    /// Starts a machine with containerd and the BusyBox images. It is in no cluster yet.
    pub fn boot(&self, name: &str) -> Result<Node> {
        let host = self.next_address.fetch_add(1, Ordering::Relaxed);
        let mut command = self.sandbox.enter();
        command
            .args(["unshare", "--mount", "--net", "--uts", "--ipc"])
            .args(bash(include_str!("scripts/boot.sh")))
            .args([name, &format!("198.18.0.{host}")]);
        let containerd = output_of(&mut command).context(format_args!("cannot boot {name}"))?;
        Ok(Node {
            name: name.into(),
            containerd: containerd.trim().into(),
            sandbox: self.sandbox.clone(),
        })
    }
}

/// One machine.
#[derive(Debug, Clone)]
pub struct Node {
    name: String,
    /// The pid, inside the sandbox, of a process in the node's namespaces.
    containerd: String,
    sandbox: Arc<Sandbox>,
}

impl Node {
    /// Its host name, and its name in the cluster.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs a Bash script in root's home, and returns its standard output. The script fails at its
    /// first error, or after five minutes. It may call the functions of `scripts/library.sh`.
    pub fn run(&self, script: &str) -> Result<String> {
        let mut command = self.sandbox.enter();
        command
            .args(["nsenter", "--target", &self.containerd])
            .args(["--mount", "--net", "--uts", "--ipc"])
            .args(["timeout", "--verbose", "300"])
            .args(bash(&format!("cd\n{script}")));
        output_of(&mut command).map_err(|error| Error::Other(format!("{}: {error}", self.name)))
    }

    /// Makes this node the control plane, and returns an administrator's client, whose connections
    /// belong to the current Tokio runtime. `config` is YAML to add to kubeadm's
    /// ClusterConfiguration.
    ///
    /// The manager's static pod is upstream's, unless the node has patches in `/root/patches`.
    pub fn init(&self, config: &str) -> Result<Client> {
        let script = include_str!("scripts/init.sh");
        self.run(&format!(
            "version={VERSION}\nconfig=$(cat <<'END'\n{config}\nEND\n)\n{script}"
        ))?;
        Ok(Client::on_socket(self.sandbox.path("/usr/local/api.sock")))
    }

    /// Joins the cluster of `control_plane` with a new bootstrap token.
    pub fn join(&self, control_plane: &Node) -> Result<()> {
        let join = control_plane.run("kubeadm token create --print-join-command")?;
        // The checks are of things that a sandbox lacks, such as systemd and cgroups.
        let script = format!("start_kubelet; {} --skip-phases=preflight", join.trim());
        self.run(&script).map(drop)
    }

    /// Gives pods addresses from the node's range, as a network plugin's agent would. It waits for
    /// that range, and the node turns ready after it.
    pub fn start_pod_network(&self) -> Result<()> {
        self.run(include_str!("scripts/pod-network.sh")).map(drop)
    }

    /// Ends the kubelet with SIGKILL. Its containers go on.
    pub fn kill_kubelet(&self) -> Result<()> {
        self.run(r#"kill -s KILL "$(cat /run/kubelet.pid)""#)
            .map(drop)
    }

    /// Starts the kubelet again.
    pub fn start_kubelet(&self) -> Result<()> {
        self.run("start_kubelet").map(drop)
    }

    /// The ends of the logs of the kubelet and of the pods in `kube-system`.
    pub fn logs(&self) -> String {
        // Without a disk of its own, a kubelet keeps saying that it cannot measure it.
        let script = "shopt -s nullglob
            grep -v 'filesystem info' /var/log/kubelet.log |
                tail -v -n 15 - /var/log/pods/kube-system_*/*/*.log | cut -c -400";
        self.run(script).unwrap_or_else(|error| error.to_string())
    }
}
