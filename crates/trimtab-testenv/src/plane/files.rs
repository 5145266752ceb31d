//! The folder of a control plane: keys, certificates, kubeconfigs and logs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::pki::{self, Authority, Identity};
use crate::error::Context;
use crate::process::Scratch;
use crate::{Process, Result};

pub struct Files {
    scratch: Scratch,
    ca: Authority,
    serial: AtomicUsize,
}

impl Files {
    pub fn new() -> Result<Self> {
        let files = Self {
            scratch: Scratch::in_memory_if_possible()?,
            ca: Authority::new("kubernetes")?,
            serial: 1.into(),
        };
        let front_proxy = Authority::new("front-proxy-ca")?;
        files.write_pair("ca", &files.ca.identity())?;
        let api_server = files.ca.server(&["kubernetes", "kubernetes.default.svc"])?;
        files.write_pair("apiserver", &api_server)?;
        files.write_pair("front-proxy-ca", &front_proxy.identity())?;
        let proxy_client = front_proxy.client("front-proxy-client", &[])?;
        files.write_pair("front-proxy-client", &proxy_client)?;
        let (private, public) = pki::token_keys()?;
        files.write("sa.key", &private)?;
        files.write("sa.pub", &public)?;
        Ok(files)
    }

    pub fn dir(&self) -> &Path {
        self.scratch.path()
    }

    /// A flag whose value is one of these files.
    pub fn flag(&self, flag: &str, file: &str) -> String {
        format!("--{flag}={}", self.dir().join(file).display())
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.dir().join(name);
        std::fs::write(&path, text).context(format_args!("cannot write {}", path.display()))?;
        Ok(path)
    }

    fn write_pair(&self, name: &str, identity: &Identity) -> Result<(PathBuf, PathBuf)> {
        Ok((
            self.write(&format!("{name}.crt"), &identity.cert)?,
            self.write(&format!("{name}.key"), &identity.key)?,
        ))
    }

    fn unique(&self, name: &str) -> String {
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        format!("{name}-{}", self.serial.fetch_add(1, Ordering::Relaxed))
    }

    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Process> {
        Process::spawn(
            command,
            self.dir().join(format!("{}.log", self.unique(name))),
        )
    }

    pub fn serving_certificate(&self, hosts: &[&str]) -> Result<(PathBuf, PathBuf)> {
        self.write_pair(&self.unique("server"), &self.ca.server(hosts)?)
    }

    pub fn kubeconfig(&self, url: &str, user: &str, groups: &[&str]) -> Result<PathBuf> {
        let (identity, mut login) = if groups.len() <= pki::MAX_GROUPS {
            (self.ca.client(user, groups)?, json!({}))
        } else {
            (
                self.ca.client("impersonator", &["system:masters"])?,
                json!({"as": user, "as-groups": groups}),
            )
        };
        login["client-certificate-data"] = BASE64_STANDARD.encode(identity.cert).into();
        login["client-key-data"] = BASE64_STANDARD.encode(identity.key).into();
        let ca = BASE64_STANDARD.encode(self.ca.identity().cert);
        let cluster = json!({"server": url, "certificate-authority-data": ca});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "trimtab", "cluster": cluster}],
            "users": [{"name": user, "user": login}],
            "contexts": [{"name": "trimtab", "context": {"cluster": "trimtab", "user": user}}],
            "current-context": "trimtab",
        });
        self.write(
            &format!("{}.kubeconfig", self.unique(user)),
            &format!("{config:#}\n"),
        )
    }
}
