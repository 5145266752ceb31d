//! Starting etcd and the API server.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::egress::Egress;
use super::files::Files;
use super::{ControlPlane, audit};
use crate::{Binaries, Client, Port, Process, Program, Result};

/// Options for a [`ControlPlane`].
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ControlPlaneBuilder {
    binaries: Binaries,
    flags: Vec<String>,
    audit: bool,
    loopback_only: bool,
    data_dir: Option<PathBuf>,
}

impl ControlPlaneBuilder {
    /// The release to run. The default is [`Binaries::default`].
    pub fn binaries(self, binaries: Binaries) -> Self {
        Self { binaries, ..self }
    }

    /// Adds a flag such as `--feature-gates=A=true` after the API server's usual ones.
    pub fn api_server_flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Records requests for [`ControlPlane::audit_log`]. Off by default, since the log only grows.
    pub fn audit(self) -> Self {
        Self {
            audit: true,
            ..self
        }
    }

    /// Lets the API server connect only to this machine, whatever a webhook, a Service or a pod
    /// names. Its connections then pass a task on the current Tokio runtime.
    pub fn loopback_only(self) -> Self {
        Self {
            loopback_only: true,
            ..self
        }
    }

    /// Keeps etcd's data in this folder, where a later control plane finds it. By default nothing
    /// is kept.
    pub fn data_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self {
            data_dir: Some(dir.into()),
            ..self
        }
    }

    /// Starts etcd and the API server, and waits until they serve.
    pub async fn start(self) -> Result<ControlPlane> {
        // Another program may take a port between its reservation and its use, so try again.
        for _ in 0..3 {
            match self.attempt().await {
                Err(error) if error.to_string().contains("address already in use") => {}
                outcome => return outcome,
            }
        }
        self.attempt().await
    }

    async fn attempt(&self) -> Result<ControlPlane> {
        let program = self.binaries.path(Program::Etcd).await?;
        let files = Files::new()?;
        let ports = [Port::reserve()?, Port::reserve()?, Port::reserve()?];
        let [api_port, etcd_port, peer_port] = &ports;
        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        let etcd_settings = EtcdSettings {
            program,
            data_dir: self
                .data_dir
                .clone()
                .unwrap_or_else(|| files.dir().join("etcd")),
            is_durable: self.data_dir.is_some(),
            port: etcd_port.number(),
            peer_port: peer_port.number(),
        };
        let etcd = etcd(&etcd_settings, &files).await?;

        let url = format!("https://127.0.0.1:{api_port}");
        let kubeconfig = files.kubeconfig(&url, "admin", &["system:masters"])?;
        let mut api_server_flags = self.api_server_flags(&files, api_port, &etcd_url)?;
        let mut egress = None;
        if self.loopback_only {
            let proxy = egress.insert(Egress::start(&files)?);
            api_server_flags.push(proxy.flag.clone());
        } else {
            // A simulated node has no address of this type, so `kubectl logs` dials nothing.
            api_server_flags.push("--kubelet-preferred-address-types=InternalDNS".into());
        }
        let plane = ControlPlane {
            api_server: Mutex::new(None),
            etcd: Mutex::new(Some(etcd)),
            etcd_settings,
            api_server_flags,
            api_server_binaries: Mutex::new(self.binaries.clone()),
            binaries: self.binaries.clone(),
            client: Client::from_kubeconfig(&kubeconfig).await?,
            manager_kubeconfig: files.kubeconfig(&url, "system:kube-controller-manager", &[])?,
            kubeconfig,
            url,
            etcd_url,
            _egress: egress,
            _ports: ports,
            files,
        };
        plane.restart_api_server().await?;
        Ok(plane)
    }

    fn api_server_flags(&self, files: &Files, port: &Port, etcd_url: &str) -> Result<Vec<String>> {
        let mut flags = vec![
            format!("--secure-port={port}"),
            format!("--etcd-servers={etcd_url}"),
        ];
        flags.extend(FIXED_FLAGS.iter().map(|flag| flag.to_string()));
        flags.extend(FILE_FLAGS.iter().map(|(flag, file)| files.flag(flag, file)));
        if self.audit {
            files.write("audit-policy.json", &audit::policy().to_string())?;
            files.write("audit.log", "")?;
            flags.push(files.flag("audit-policy-file", "audit-policy.json"));
            flags.push(files.flag("audit-log-path", "audit.log"));
            // The size, in megabytes, is never reached: a reader would lose its place if the log
            // were rotated.
            flags.push("--audit-log-maxsize=1000000".into());
        }
        flags.extend(self.flags.iter().cloned());
        Ok(flags)
    }
}

pub(super) struct EtcdSettings {
    program: PathBuf,
    pub data_dir: PathBuf,
    is_durable: bool,
    port: u16,
    peer_port: u16,
}

/// Starts etcd, and waits until it listens.
pub(super) async fn etcd(settings: &EtcdSettings, files: &Files) -> Result<Process> {
    let url = format!("http://127.0.0.1:{}", settings.port);
    let peer_url = format!("http://127.0.0.1:{}", settings.peer_port);
    let mut command = Command::new(&settings.program);
    // etcd refuses to start when a variable names the same option as a flag.
    command
        .env_clear()
        .arg("--data-dir")
        .arg(&settings.data_dir)
        .args(["--listen-client-urls", &url])
        .args(["--advertise-client-urls", &url])
        .args(["--listen-peer-urls", &peer_url])
        .args(["--initial-advertise-peer-urls", &peer_url])
        .args(["--initial-cluster", &format!("default={peer_url}")])
        .arg("--quota-backend-bytes=8000000000");
    // An older etcd lacks this option. It would refuse the flag, but ignores the variable.
    command.env("ETCD_UNSAFE_NO_FSYNC", (!settings.is_durable).to_string());
    if cfg!(target_arch = "aarch64") {
        command.env("ETCD_UNSUPPORTED_ARCH", "arm64");
    }
    let etcd = files.spawn("etcd", &mut command)?;
    let address = ("127.0.0.1", settings.port);
    ready(&etcd, || async {
        tokio::net::TcpStream::connect(address).await.map(drop)
    })
    .await?;
    Ok(etcd)
}

const FIXED_FLAGS: &[&str] = &[
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    // The reconciler refuses to advertise a loopback address.
    "--endpoint-reconciler-type=none",
    "--authorization-mode=Node,RBAC",
    "--allow-privileged=true",
    "--enable-bootstrap-token-auth=true",
    "--service-cluster-ip-range=10.96.0.0/16,fd00:10:96::/112",
    "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
    "--requestheader-allowed-names=front-proxy-client",
    "--requestheader-username-headers=X-Remote-User",
    "--requestheader-group-headers=X-Remote-Group",
    "--requestheader-extra-headers-prefix=X-Remote-Extra-",
];

const FILE_FLAGS: &[(&str, &str)] = &[
    ("tls-cert-file", "apiserver.crt"),
    ("tls-private-key-file", "apiserver.key"),
    ("client-ca-file", "ca.crt"),
    ("service-account-key-file", "sa.pub"),
    ("service-account-signing-key-file", "sa.key"),
    ("requestheader-client-ca-file", "front-proxy-ca.crt"),
    ("proxy-client-cert-file", "front-proxy-client.crt"),
    ("proxy-client-key-file", "front-proxy-client.key"),
];

/// Waits until `probe` succeeds, and gives up at once if the process ends.
pub async fn ready<E, F>(process: &Process, probe: impl Fn() -> F) -> Result<()>
where
    E: std::fmt::Display,
    F: Future<Output = Result<(), E>>,
{
    let start = Instant::now();
    loop {
        let outcome = tokio::time::timeout(Duration::from_secs(10), probe()).await;
        if let Some(status) = process.exit_status() {
            return Err(process.failure(&format!("ended while starting ({status})")));
        }
        let cause = match outcome {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer".into(),
        };
        if start.elapsed() > Duration::from_secs(300) {
            return Err(process.failure(&format!("not ready after 5 minutes: {cause}")));
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
