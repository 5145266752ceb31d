use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use kube::config::{KubeConfigOptions, Kubeconfig};
use trimtab_api::transport::Transport;

use crate::{Error, Result, error::with_causes};

/// Where the API server is and how to authenticate to it.
#[derive(Clone)]
pub struct Config {
    pub(crate) kube: kube::Config,
    /// Takes the place of the network.
    pub(crate) transport: Option<Arc<dyn Transport>>,
}

impl Config {
    /// As kubectl finds it (`KUBECONFIG`, then `~/.kube/config`), or else the pod's service
    /// account.
    pub async fn infer() -> Result<Self> {
        Self::load(None, None).await
    }

    /// The current context of a kubeconfig file.
    pub async fn from_kubeconfig(path: impl AsRef<Path>) -> Result<Self> {
        Self::load(Some(path.as_ref()), None).await
    }

    /// As kubectl does with `--kubeconfig` and `--context`. Without either it is
    /// [`infer`](Self::infer).
    pub async fn load(kubeconfig: Option<&Path>, context: Option<&str>) -> Result<Self> {
        let found = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty())
            || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        let (name, file) = match kubeconfig {
            Some(path) => (
                format!("the kubeconfig {}", path.display()),
                Kubeconfig::read_from(path),
            ),
            None if found || context.is_some() => ("the kubeconfig".into(), Kubeconfig::read()),
            None => return Self::in_cluster(),
        };
        let options = KubeConfigOptions {
            context: context.map(Into::into),
            ..Default::default()
        };
        let file = file.map_err(|error| unusable(&name, &error))?;
        let root_cert_file = authority_file(&file, context);
        let mut config = kube::Config::from_custom_kubeconfig(file, &options)
            .await
            .map_err(|error| unusable(&name, &error))?;
        config.root_cert_file = root_cert_file;
        Ok(config.into())
    }

    /// The service account of the pod that this process runs in.
    pub fn in_cluster() -> Result<Self> {
        kube::Config::incluster().map(Self::from).map_err(|error| {
            Error::Config(format!(
                "no kubeconfig was given, and this is not a pod of a cluster: {}",
                with_causes(&error)
            ))
        })
    }

    /// A server that is reached without credentials.
    pub fn from_server(url: &str) -> Result<Self> {
        Ok(kube::Config::new(parse_server(url, "http")?).into())
    }

    /// A server that is reached by other means than the network, such as that of `trimtab-world`.
    pub fn from_transport(transport: impl Transport) -> Self {
        Self {
            kube: kube::Config::new(http::Uri::from_static("http://in-memory.invalid")),
            transport: Some(Arc::new(transport)),
        }
    }

    /// The same credentials for another address of the server.
    pub fn with_server(mut self, url: &str) -> Result<Self> {
        self.kube.cluster_url =
            parse_server(url, self.kube.cluster_url.scheme_str().unwrap_or("https"))?;
        Ok(self)
    }

    /// The server's URL.
    pub fn server(&self) -> String {
        self.kube
            .cluster_url
            .to_string()
            .trim_end_matches('/')
            .into()
    }

    /// The namespace of the kubeconfig's context, or of the pod.
    pub fn namespace(&self) -> &str {
        &self.kube.default_namespace
    }

    /// The server's certificate authorities, as DER.
    pub fn root_certificates(&self) -> &[Vec<u8>] {
        self.kube.root_cert.as_deref().unwrap_or_default()
    }
}

impl std::fmt::Debug for Config {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Config").field(&self.kube).finish()
    }
}

impl From<kube::Config> for Config {
    fn from(config: kube::Config) -> Self {
        Self {
            kube: config,
            transport: None,
        }
    }
}

impl From<Config> for kube::Config {
    fn from(config: Config) -> Self {
        config.kube
    }
}

/// kube reads the bundle once and forgets its path, which is needed to notice a rotation.
fn authority_file(file: &Kubeconfig, context: Option<&str>) -> Option<PathBuf> {
    let name = context.or(file.current_context.as_deref())?;
    let context = file.contexts.iter().find(|known| known.name == name)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = file.clusters.iter().find(|known| known.name == *name)?;
    let cluster = cluster.cluster.as_ref()?;
    if cluster.certificate_authority_data.is_some() {
        return None;
    }
    cluster.certificate_authority.as_ref().map(Into::into)
}

fn parse_server(url: &str, default_scheme: &str) -> Result<http::Uri> {
    let full = if url.contains("://") {
        url.to_owned()
    } else {
        format!("{default_scheme}://{url}")
    };
    match full.parse::<http::Uri>() {
        Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => Ok(uri),
        _ => Err(Error::Config(format!(
            "{url:?} is not the URL of an API server"
        ))),
    }
}

fn unusable(name: &str, error: &(dyn std::error::Error + 'static)) -> Error {
    // A YAML error goes on to quote the lines around the fault, which may hold a key or a token.
    let cause = with_causes(error);
    Error::Config(format!(
        "cannot use {name}: {}",
        cause.lines().next().unwrap_or_default()
    ))
}
