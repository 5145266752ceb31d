//! A running etcd and kube-apiserver.

mod audit;
mod egress;
mod files;
mod operator;
mod pki;
mod role;
mod role_usage;
mod snapshot;
mod start;

use std::path::{Path, PathBuf};
use std::process::Command;

use http::Method;
use parking_lot::Mutex;

pub use audit::{AuditEntry, AuditLog};
pub use snapshot::Snapshot;
pub use start::ControlPlaneBuilder;

use crate::logs::unlogged;
use crate::{Binaries, Client, Port, Process, Program, Result};

/// A running etcd and kube-apiserver, with RBAC on. Dropping it ends both and removes their files.
///
/// Services get addresses from `10.96.0.0/16` and `fd00:10:96::/112`. No controller or scheduler
/// runs until one is started.
pub struct ControlPlane {
    // Fields are dropped in this order: the servers, then their ports and files.
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    etcd_settings: start::EtcdSettings,
    api_server_flags: Vec<String>,
    api_server_binaries: Mutex<Binaries>,
    binaries: Binaries,
    client: Client,
    kubeconfig: PathBuf,
    manager_kubeconfig: PathBuf,
    url: String,
    etcd_url: String,
    _egress: Option<egress::Egress>,
    _ports: [Port; 3],
    files: files::Files,
}

impl std::fmt::Debug for ControlPlane {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ControlPlane")
            .field("url", &self.url)
            .field("dir", &self.dir())
            .finish_non_exhaustive()
    }
}

impl ControlPlane {
    /// Options, of which none is required.
    pub fn builder() -> ControlPlaneBuilder {
        ControlPlaneBuilder::default()
    }

    /// The API server's address, which stays the same over restarts.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// etcd's address, on loopback and without TLS.
    pub fn etcd_url(&self) -> &str {
        &self.etcd_url
    }

    /// A private folder that goes with the control plane. It holds the logs, and under kubeadm's
    /// names the keys: `ca.crt`, `ca.key`, `sa.key`, `sa.pub`, `front-proxy-ca.crt`,
    /// `front-proxy-client.crt` and `.key`.
    pub fn dir(&self) -> &Path {
        self.files.dir()
    }

    /// An administrator's client.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// The kubeconfig of the user `system:kube-controller-manager`.
    pub fn manager_kubeconfig(&self) -> &Path {
        &self.manager_kubeconfig
    }

    /// Writes a kubeconfig for any user: a client certificate, or with more than two groups an
    /// impersonation.
    pub fn kubeconfig_for(&self, user: &str, groups: &[&str]) -> Result<PathBuf> {
        self.files.kubeconfig(&self.url, user, groups)
    }

    /// Writes a certificate and its key, signed by `ca.crt`, for a server at `localhost`,
    /// `127.0.0.1` and `hosts`.
    pub fn serving_certificate(&self, hosts: &[&str]) -> Result<(PathBuf, PathBuf)> {
        self.files.serving_certificate(hosts)
    }

    /// A reader at the start of the audit log. It needs [`ControlPlaneBuilder::audit`].
    pub fn audit_log(&self) -> Result<AuditLog> {
        AuditLog::open(&self.dir().join("audit.log"))
    }

    /// Starts any program, with its log in [`dir`](Self::dir) under a name that begins with `name`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        self.files.spawn(name, command)
    }

    /// A `kubectl` command that talks to this API server as an administrator.
    pub async fn kubectl(&self) -> Result<Command> {
        let mut command = Command::new(self.binaries.path(Program::Kubectl).await?);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.dir().join("kubectl"));
        command.env("KUBERC", "off");
        Ok(command)
    }

    /// Starts the real scheduler. Simulated nodes should then be told [not to
    /// bind](crate::NodesBuilder::bind).
    pub async fn start_scheduler(&self) -> Result<Process> {
        let mut command = Command::new(self.binaries.path(Program::Scheduler).await?);
        command
            .arg("--kubeconfig")
            .arg(self.kubeconfig_for("system:kube-scheduler", &[])?);
        self.spawn(
            "kube-scheduler",
            command.args(["--leader-elect=false", "--secure-port=0"]),
        )
    }

    /// Starts a controller manager: `program`, or Kubernetes' own ("upstream") if that is `None`.
    ///
    /// It runs as `system:kube-controller-manager` with service-account credentials and the
    /// cluster's keys, without leader election and without a port. One of `flags` replaces the
    /// usual flag of the same name.
    pub async fn start_manager(&self, program: Option<&Path>, flags: &[&str]) -> Result<Process> {
        let mut command = match program {
            Some(program) => Command::new(program),
            None => Command::new(self.binaries.path(Program::ControllerManager).await?),
        };
        let mut usual = self.manager_flags();
        if program.is_none() {
            // Upstream creates this folder, by default under /usr/libexec.
            usual.push(self.files.flag("flex-volume-plugin-dir", "flex-volumes"));
        }
        let name = |flag: &str| flag.split('=').next().unwrap_or_default().to_owned();
        let replaced: Vec<_> = flags.iter().map(|flag| name(flag)).collect();
        usual.retain(|flag| !replaced.contains(&name(flag)));
        self.spawn("manager", command.args(usual).args(flags))
    }

    /// The usual flags of [`start_manager`](Self::start_manager).
    pub fn manager_flags(&self) -> Vec<String> {
        vec![
            format!("--kubeconfig={}", self.manager_kubeconfig.display()),
            "--use-service-account-credentials=true".into(),
            "--leader-elect=false".into(),
            "--bind-address=127.0.0.1".into(),
            "--secure-port=0".into(),
            self.files.flag("root-ca-file", "ca.crt"),
            self.files
                .flag("service-account-private-key-file", "sa.key"),
            self.files.flag("cluster-signing-cert-file", "ca.crt"),
            self.files.flag("cluster-signing-key-file", "ca.key"),
        ]
    }

    /// The API server's process id, while it runs.
    pub fn api_server_id(&self) -> Option<u32> {
        self.api_server.lock().as_ref().map(Process::id)
    }

    /// Kills the API server. etcd keeps running.
    pub fn stop_api_server(&self) {
        self.api_server.lock().take();
    }

    /// Kills the API server if it runs, starts it again and waits until it serves.
    pub async fn restart_api_server(&self) -> Result<()> {
        let binaries = self.api_server_binaries.lock().clone();
        self.switch_api_server(binaries).await
    }

    /// Restarts the API server as another release, on the same data and address.
    pub async fn switch_api_server(&self, binaries: Binaries) -> Result<()> {
        let mut command = Command::new(binaries.path(Program::ApiServer).await?);
        self.stop_api_server();
        let process = self.spawn("kube-apiserver", command.args(&self.api_server_flags))?;
        unlogged(start::ready(&process, || self.probe())).await?;
        *self.api_server.lock() = Some(process);
        *self.api_server_binaries.lock() = binaries;
        Ok(())
    }

    async fn probe(&self) -> Result<()> {
        let client = &self.client;
        client.fetch(Method::GET, "/readyz", "*/*", None).await?;
        // The API server makes these in the background, and may report ready before they exist.
        for path in [
            "/api/v1/namespaces/kube-node-lease",
            "/api/v1/namespaces/kube-public",
            "/api/v1/namespaces/default/services/kubernetes",
        ] {
            client.get(path).await?;
        }
        Ok(())
    }
}
