use std::{
    net::Ipv6Addr,
    path::{Path, PathBuf},
    sync::Arc,
};

use http::Uri;
use trimtab_api::{ErrorMessage, transport::Transport};

use super::{
    kubeconfig::{Merged, Names, Selected},
    offline::Offline,
    proxy::{self, parse_url},
};
use crate::{Error, Result, pki::pem};

/// Where a pod's service account is mounted.
const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub(crate) type Layer = Arc<dyn Fn(Arc<dyn Transport>) -> Arc<dyn Transport> + Send + Sync>;

/// Where the API server is and how to authenticate to it.
///
/// Kubeconfigs and the proxy variables are read as client-go reads them.
#[derive(Clone)]
pub struct Config {
    pub(crate) kube: kube::Config,
    /// Takes the place of the network.
    pub(crate) transport: Option<Arc<dyn Transport>>,
    /// Wraps the transport, for a test that looks at each request.
    pub(crate) layer: Option<Layer>,
    /// Whether the program made `kube` itself. It is then taken as it is: no variable chooses a
    /// proxy, and credentials are sent even without TLS.
    is_custom: bool,
    /// The kubeconfig's names for the context and its user, if it came from one.
    names: Option<Box<Names>>,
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
        Self::read(kubeconfig, context, None)
    }

    /// As [`load`](Self::load). With a `server`, the kubeconfig need not name one.
    pub(crate) fn read(
        kubeconfig: Option<&Path>,
        context: Option<&str>,
        server: Option<&str>,
    ) -> Result<Self> {
        let paths = kubeconfig.map_or_else(default_kubeconfigs, |path| vec![path.to_owned()]);
        if paths.is_empty() && context.is_none() {
            return Self::in_cluster();
        }
        let mut files = Merged::default();
        for path in &paths {
            files.add(path).map_err(|cause| unusable(&[path], cause))?;
        }
        let refuse = |cause: ErrorMessage| unusable(&paths, cause);
        let selected = Selected::from(&files, context).map_err(|cause| refuse(cause.into()))?;
        let url = match (server, selected.cluster.server.as_deref()) {
            (Some(server), Some(own)) if own.starts_with("http://") => parse_server(server, "http"),
            (Some(server), _) => parse_server(server, "https"),
            (None, Some(own)) => parse_server(own, "http"),
            (None, None) => {
                let cause = "it has no current context whose cluster has a server";
                // A cluster without a server is a mistake, and the pod's cluster may be another one.
                if context.is_none()
                    && !selected.has_cluster
                    && let Ok(config) = Self::in_cluster()
                {
                    tracing::warn!("Using the pod's account, as the kubeconfig names no cluster");
                    return Ok(config);
                }
                return Err(refuse(cause.into()));
            }
        };
        let url = url.map_err(|error| refuse(ErrorMessage::of(error)))?;
        let names = Some(Box::new(selected.names.clone()));
        let config = Self::new(selected.into_config(url).map_err(refuse)?);
        Ok(Self { names, ..config })
    }

    /// The service account of the pod that this process runs in.
    pub fn in_cluster() -> Result<Self> {
        let variable = |name| {
            let value = std::env::var(name).ok().filter(|value| !value.is_empty());
            value.ok_or_else(|| not_a_pod(format!("{name} is not set").into()))
        };
        let host = variable("KUBERNETES_SERVICE_HOST")?;
        let port = variable("KUBERNETES_SERVICE_PORT")?;
        Self::of_pod(&host, &port, Path::new(SERVICE_ACCOUNT))
    }

    fn of_pod(host: &str, port: &str, account: &Path) -> Result<Self> {
        let address = match host.parse::<Ipv6Addr>() {
            Ok(_) => format!("[{host}]:{port}"),
            Err(_) => format!("{host}:{port}"),
        };
        let address = address.strip_suffix(":443").unwrap_or(&address);
        let mut config = kube::Config::new(parse_server(address, "https")?);

        let token = account.join("token");
        std::fs::File::open(&token)
            .map_err(ErrorMessage::of)
            .map_err(|cause| {
                not_a_pod(cause.context(format!("cannot read {}", token.display())))
            })?;
        config.auth_info.token_file = Some(token.to_string_lossy().into());
        if let Ok(namespace) = std::fs::read_to_string(account.join("namespace")) {
            config.default_namespace = namespace.trim().into();
        }
        let authority = account.join("ca.crt");
        let bundle = std::fs::read(&authority).map_err(|error| error.to_string());
        match bundle.and_then(|bundle| pem::intact_certificates(&bundle)) {
            Ok(certificates) => {
                config.root_cert = Some(certificates.iter().map(|der| der.to_vec()).collect());
                config.root_cert_file = Some(authority);
            }
            Err(cause) => tracing::warn!(
                err = cause,
                file = %authority.display(),
                "Trusting the system's CAs, since the pod's own cannot be read"
            ),
        }
        Ok(Self::new(config))
    }

    /// A server that is reached without credentials.
    pub fn from_server(url: &str) -> Result<Self> {
        Ok(Self::new(kube::Config::new(parse_server(url, "http")?)))
    }

    /// A server that is reached by other means than the network, such as that of `trimtab-world`.
    pub fn from_transport(transport: impl Transport) -> Self {
        Self {
            transport: Some(Arc::new(transport)),
            ..kube::Config::new(Uri::from_static("http://in-memory.invalid")).into()
        }
    }

    pub(crate) fn offline() -> Self {
        Self::from_transport(Offline)
    }

    pub(super) fn new(kube: kube::Config) -> Self {
        Self {
            kube,
            transport: None,
            layer: None,
            is_custom: false,
            names: None,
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

    /// Logs which cluster a program is about to act on, and as whom. It is for a configuration from
    /// [`load`](Self::load), whose URL has no user or password.
    pub(crate) fn log_destination(&self) {
        let names = self.names.as_deref();
        tracing::info!(
            server = self.server(),
            context = names.map(|it| it.context.as_str()),
            user = names.map_or("the pod's service account", |it| it.user.as_str()),
            impersonating = self.kube.auth_info.impersonate.as_deref(),
            "Starting"
        );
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
    // The rest is left out, since a proxy's URL or a plugin's arguments may hold a password.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Config")
            .field("server", &self.server())
            .field("namespace", &self.namespace())
            .finish_non_exhaustive()
    }
}

impl From<kube::Config> for Config {
    fn from(config: kube::Config) -> Self {
        Self {
            is_custom: true,
            ..Self::new(config)
        }
    }
}

/// Settles what depends on the server's address: the proxy, and whether credentials are sent.
impl From<Config> for kube::Config {
    fn from(config: Config) -> Self {
        let mut kube = config.kube;
        if config.is_custom {
            return kube;
        }
        if kube.proxy_url.is_none() {
            kube.proxy_url = proxy::from_environment(&kube.cluster_url);
        }
        if kube.cluster_url.scheme_str() != Some("https") {
            let user = std::mem::take(&mut kube.auth_info);
            kube.auth_info.impersonate = user.impersonate;
            kube.auth_info.impersonate_uid = user.impersonate_uid;
            kube.auth_info.impersonate_groups = user.impersonate_groups;
            kube.auth_info.impersonate_user_extra = user.impersonate_user_extra;
            if kube.root_cert.is_some() {
                tracing::warn!(
                    server = %kube.cluster_url,
                    "Using no TLS and no credentials, since the server does not begin with https://"
                );
            }
        }
        kube
    }
}

/// The files in `KUBECONFIG`, or else `~/.kube/config`, as far as they exist.
fn default_kubeconfigs() -> Vec<PathBuf> {
    let listed = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let mut paths: Vec<_> = match listed {
        Some(list) => std::env::split_paths(&list).collect(),
        None => Vec::from_iter(std::env::home_dir().map(|home| home.join(".kube/config"))),
    };
    paths.retain(|path| path.try_exists().unwrap_or(true));
    paths
}

pub(super) fn parse_server(text: &str, default_scheme: &str) -> Result<Uri> {
    // A user and a password in the URL mean nothing to an API server, and would be logged.
    let without_user = |url: Uri| {
        let address = url.authority()?.as_str().rsplit('@').next()?;
        let scheme = url
            .scheme_str()
            .filter(|it| ["http", "https"].contains(it))?;
        format!("{scheme}://{address}{}", url.path()).parse().ok()
    };
    let url = parse_url(text, default_scheme).and_then(without_user);
    let shown = text.rsplit('@').next().unwrap_or_default();
    url.ok_or_else(|| Error::config(format!("{shown:?} is not the URL of an API server")))
}

fn unusable(paths: &[impl AsRef<Path>], cause: ErrorMessage) -> Error {
    let paths = paths.iter().map(|it| format!(" {}", it.as_ref().display()));
    let paths = Vec::from_iter(paths).join(",");
    let first_line = cause.map_text(|text| text.lines().next().unwrap_or_default().into());
    Error::Config(first_line.context(format!("cannot use the kubeconfig{paths}")))
}

fn not_a_pod(cause: ErrorMessage) -> Error {
    Error::Config(cause.context("no kubeconfig was found, and this is not a pod of a cluster"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{error::with_causes, transport::metered::MeteredTransport};

    #[test]
    fn a_pod_needs_only_its_token() {
        let account = tempfile::tempdir().unwrap();
        let write = |name, text: &str| std::fs::write(account.path().join(name), text).unwrap();
        let config = |host, port| Config::of_pod(host, port, account.path());
        let refusal = config("192.0.2.1", "443").unwrap_err().to_string();
        assert!(refusal.contains("not a pod"), "{refusal}");

        write("token", "secret");
        let bare = config("192.0.2.1", "443").unwrap();
        assert_eq!(bare.server(), "https://192.0.2.1");
        assert_eq!(bare.namespace(), "default");

        let authority = rcgen::generate_simple_self_signed([]).unwrap().cert;
        write("ca.crt", &authority.pem());
        write("namespace", "shop\n");
        let whole = config("2001:db8::1", "6443").unwrap();
        assert_eq!(whole.server(), "https://[2001:db8::1]:6443");
        assert_eq!(whole.namespace(), "shop");
        assert_eq!(whole.root_certificates(), [authority.der().to_vec()]);
    }

    #[test]
    fn a_mistake_is_named_without_the_value() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let context = "current-context: c\ncontexts: [{name: c, context: {user: u}}]\n";
        for (text, cause) in [
            ("users: [{name: u, user: {token: 31337}}]", "token must be"),
            ("users: [{name: u, user: '31337'}]", "is not a map"),
            ("users: '31337'", "users must be a sequence"),
            ("users: [{user: {token: '31337'}", "line"),
            ("users: [{name: u}, {name: u}]", "two users"),
        ] {
            std::fs::write(&file, format!("{context}{text}")).unwrap();
            let loaded = Config::read(Some(file.path()), None, Some("api.example"));
            let error = loaded.unwrap_err().to_string();
            assert!(error.contains(cause) && !error.contains("31337"), "{error}");
        }
    }

    #[test]
    fn a_file_that_cannot_be_read_is_the_source_of_the_error() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("kubeconfig");
        let assert_not_found = |case: &str| {
            let config = Config::read(Some(&path), None, Some("api.example"));
            let error = config.and_then(|it| MeteredTransport::new(&it).map(drop));
            let error = error.unwrap_err();
            let source = std::error::Error::source(&error);
            let source = source.and_then(|it| it.downcast_ref::<std::io::Error>());
            assert!(matches!(error, Error::Config(_)), "{case}: {error}");
            let kind = source.map(std::io::Error::kind);
            assert_eq!(kind, Some(std::io::ErrorKind::NotFound), "{case}: {error}");
            assert_eq!(with_causes(&error), error.to_string());
        };

        assert_not_found("no kubeconfig");
        let context = "current-context: c\ncontexts: [{name: c, context: {cluster: k, user: u}}]\n";
        for entry in [
            "clusters: [{name: k, cluster: {certificate-authority: absent}}]",
            "users: [{name: u, user: {tokenFile: absent}}]",
            "users: [{name: u, user: {client-certificate: absent, client-key: absent}}]",
        ] {
            std::fs::write(&path, format!("{context}{entry}")).unwrap();
            assert_not_found(entry);
        }
    }

    #[test]
    fn a_given_server_needs_none_in_the_kubeconfig() {
        let file = tempfile::NamedTempFile::new().unwrap();
        for (server, expected) in [
            ("api.example:6443", Some("https://api.example:6443")),
            (
                "http://a:b@api.example/k8s/?x",
                Some("http://api.example/k8s"),
            ),
            ("api.example:port", None),
            ("ftp://api.example", None),
            ("https://", None),
        ] {
            let config = Config::read(Some(file.path()), None, Some(server));
            assert_eq!(config.ok().map(|it| it.server()).as_deref(), expected);
        }
    }
}
