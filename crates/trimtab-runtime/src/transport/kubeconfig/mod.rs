//! Loads kubeconfigs by client-go's rules.
//!
//! kube has a loader too, and its types are used here. But it refuses files that kubectl writes and
//! takes, and it chooses a proxy by other rules.

mod files;
mod self_contained;
mod validation;

use std::path::PathBuf;

use base64::{Engine, prelude::BASE64_STANDARD};
use kube::config::{AuthInfo, Cluster, ExecAuthCluster};
use trimtab_api::ErrorMessage;

pub(super) use self::{files::Merged, self_contained::check_self_contained};
use super::proxy::parse_url;
use crate::pki::pem;

/// What a context names.
pub(super) struct Selected {
    pub cluster: Cluster,
    /// Whether the files have an entry for that cluster.
    pub has_cluster: bool,
    pub user: AuthInfo,
    /// Whether the context names a user for which the files have no entry.
    pub lacks_user: bool,
    pub namespace: Option<String>,
    pub names: Names,
}

/// The names of a kubeconfig's entries, which are no credentials.
#[derive(Clone)]
pub(super) struct Names {
    pub context: String,
    pub user: String,
}

#[derive(Default, serde::Deserialize)]
#[serde(default)]
struct Context {
    cluster: String,
    user: String,
    namespace: Option<String>,
}

impl Context {
    /// Without a name, everything is empty.
    fn of(files: &Merged, name: Option<&str>) -> Result<Self, String> {
        let Some(name) = name else {
            return Ok(Self::default());
        };
        let context = files.contexts.get(name)?;
        context.ok_or_else(|| format!("it has no context {name:?}"))
    }
}

impl Selected {
    /// The context of this name, or else the current one. Without either, everything is empty.
    pub fn from(files: &Merged, context: Option<&str>) -> Result<Self, String> {
        let name = context.filter(|name| !name.is_empty());
        let name = name.or(files.current_context.as_deref());
        let context = Context::of(files, name)?;
        let cluster = files.clusters.get(&context.cluster)?;
        let user = files.users.get(&context.user)?.unwrap_or_default();
        Ok(Self {
            has_cluster: cluster.is_some(),
            cluster: cluster.unwrap_or_default(),
            user,
            lacks_user: !context.user.is_empty() && !files.users.contains(&context.user),
            namespace: context.namespace,
            names: Names {
                context: name.unwrap_or_default().into(),
                user: context.user,
            },
        })
    }

    /// The settings for reaching `server` with this cluster's trust and this user's credentials.
    pub fn into_config(self, server: http::Uri) -> Result<kube::Config, ErrorMessage> {
        let Self {
            cluster,
            mut user,
            namespace,
            ..
        } = self;
        validation::check_cluster(&cluster)?;
        validation::check_user(&user)?;

        let mut config = kube::Config::new(server);
        let bundle = read_authority(&cluster)?;
        if !bundle.is_empty() {
            let certificates = pem::intact_certificates(&bundle)
                .map_err(|cause| format!("certificate-authority: {cause}"))?;
            config.root_cert = Some(certificates.iter().map(|der| der.to_vec()).collect());
            config.root_cert_file = cluster.certificate_authority.as_ref().map(PathBuf::from);
        }
        if let Some(url) = &cluster.proxy_url {
            let url = parse_url(url, "http").filter(|_| url.contains("://"));
            config.proxy_url = Some(url.ok_or("proxy-url is not a URL with a scheme")?);
        }
        if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
            let server = config.cluster_url.to_string();
            exec.cluster = Some(cluster_info(&cluster, &server, bundle));
        }
        if let Some(namespace) = namespace {
            config.default_namespace = namespace;
        }
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
        config.disable_compression = cluster.disable_compression == Some(true);
        config.tls_server_name = cluster.tls_server_name;
        config.auth_info = user;
        Ok(config)
    }
}

/// The contents of a field such as `client-key`, from its `-data` twin or else from its file.
pub(super) fn read_field(
    field: &str,
    data: Option<&str>,
    path: Option<&str>,
) -> Result<Option<Vec<u8>>, ErrorMessage> {
    let contents = match (data, path) {
        (Some(data), _) => BASE64_STANDARD
            .decode(data)
            .map_err(|_| format!("{field}-data is not base64"))?,
        (None, Some(path)) => {
            let contents = std::fs::read(path).map_err(ErrorMessage::of);
            contents.map_err(|cause| cause.context(format!("cannot read {field} {path}")))?
        }
        (None, None) => return Ok(None),
    };
    Ok(Some(contents))
}

fn read_authority(cluster: &Cluster) -> Result<Vec<u8>, ErrorMessage> {
    let data = cluster.certificate_authority_data.as_deref();
    let path = cluster.certificate_authority.as_deref();
    Ok(read_field("certificate-authority", data, path)?.unwrap_or_default())
}

/// What a plugin is told of the cluster, if it asks.
fn cluster_info(cluster: &Cluster, server: &str, bundle: Vec<u8>) -> ExecAuthCluster {
    let mut extensions = cluster.extensions.iter().flatten();
    let for_plugin = extensions.find(|it| it.name == "client.authentication.k8s.io/exec");
    ExecAuthCluster {
        server: Some(server.trim_end_matches('/').into()),
        insecure_skip_tls_verify: cluster.insecure_skip_tls_verify,
        certificate_authority_data: Some(bundle).filter(|bundle| !bundle.is_empty()),
        proxy_url: cluster.proxy_url.clone(),
        tls_server_name: cluster.tls_server_name.clone(),
        config: for_plugin.map(|it| it.extension.clone()),
    }
}
