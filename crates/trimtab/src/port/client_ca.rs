//! The authorities whose client certificates count. Each comes from its flag's file, or else from
//! the ConfigMap that the API server publishes, and is read for every request, so a rotation needs
//! no restart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustls::pki_types::{CertificateDer, UnixTime};
use trimtab_runtime::{
    Cluster, Key, Kind,
    cache::{Informer, Selection},
    internal::pki::{Trust, attribute_text},
    view::Dynamic,
};

use super::user::User;
use crate::flags::{Authentication, RequestHeader};

const CONFIG_MAP: Kind = Kind::namespaced("v1", "ConfigMap", "configmaps");
/// Where the API server publishes its client CAs.
const NAMESPACE: &str = "kube-system";
const NAME: &str = "extension-apiserver-authentication";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Authorities(Arc<Trust>);

impl Authorities {
    fn parse(pem: &[u8]) -> Result<Self> {
        let trust = Trust::from_pem(pem).map_err(anyhow::Error::msg)?;
        Ok(Self(trust.into()))
    }

    /// The user that the first certificate names, if the chain leads to one of these authorities.
    pub fn verify(&self, chain: &[Vec<u8>]) -> Result<User> {
        let chain: Vec<_> = chain
            .iter()
            .map(|der| CertificateDer::from_slice(der))
            .collect();
        let (own, intermediates) = chain.split_first().context("there is no certificate")?;
        self.0.verify_client(own, intermediates, UnixTime::now())?;
        let (_, certificate) = x509_parser::parse_x509_certificate(own)?;
        let subject = certificate.subject();
        let name = subject.iter_common_name().last().and_then(attribute_text);
        Ok(User {
            name: name.unwrap_or_default(),
            groups: subject
                .iter_organization()
                .filter_map(attribute_text)
                .collect(),
            ..User::default()
        })
    }
}

/// A bundle in a file. While the file is unusable, the last good one stays.
struct File {
    path: PathBuf,
    last_good: Mutex<Authorities>,
}

impl File {
    fn read(path: &Path) -> Result<Authorities> {
        Authorities::parse(&std::fs::read(path)?)
    }

    fn open(flag: &str, path: Option<&PathBuf>) -> Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        let first =
            Self::read(path).with_context(|| format!("--{flag}: cannot use {}", path.display()))?;
        Ok(Some(Self {
            path: path.clone(),
            last_good: first.into(),
        }))
    }

    fn current(&self) -> Authorities {
        let mut last_good = self.last_good.lock();
        if let Ok(newest) = Self::read(&self.path) {
            *last_good = newest;
        }
        last_good.clone()
    }
}

pub struct ClientCas {
    clients: Option<File>,
    proxies: Option<File>,
    rules: RequestHeader,
    published: Option<Informer<Dynamic>>,
}

impl ClientCas {
    pub async fn new(flags: &Authentication, cluster: Option<&Cluster>) -> Result<Self> {
        let clients = File::open("client-ca-file", flags.client_ca_file.as_ref())?;
        let proxies = File::open(
            "requestheader-client-ca-file",
            flags.request_header.client_ca_file.as_ref(),
        )?;
        let needs_lookup = !flags.skip_lookup && (clients.is_none() || proxies.is_none());
        let published = match cluster {
            Some(cluster) if needs_lookup => Some(look_up(cluster, flags).await?),
            _ => None,
        };
        Ok(Self {
            clients,
            proxies,
            rules: flags.request_header.clone(),
            published,
        })
    }

    fn published(&self, key: &str) -> Option<String> {
        let map = self.published.as_ref()?.get(&Key::new(NAMESPACE, NAME))?;
        map.0["data"][key].as_str().map(Into::into)
    }

    fn published_authorities(&self, key: &str) -> Option<Authorities> {
        Authorities::parse(self.published(key)?.as_bytes()).ok()
    }

    pub fn clients(&self) -> Option<Authorities> {
        self.clients
            .as_ref()
            .map(File::current)
            .or_else(|| self.published_authorities("client-ca-file"))
    }

    pub fn proxies(&self) -> Option<(Authorities, RequestHeader)> {
        if let Some(file) = &self.proxies {
            return Some((file.current(), self.rules.clone()));
        }
        // A list that cannot be read must not pass for an empty one, which allows every name.
        let list = |name| {
            let json = self.published(&format!("requestheader-{name}"));
            let json = json.unwrap_or_default();
            if json.is_empty() {
                return Some(Vec::new());
            }
            let list: Option<Vec<String>> = serde_json::from_str(&json).ok()?;
            Some(list.unwrap_or_default())
        };
        let rules = RequestHeader {
            client_ca_file: None,
            allowed_names: list("allowed-names")?,
            username_headers: list("username-headers")?,
            uid_headers: list("uid-headers")?,
            group_headers: list("group-headers")?,
            extra_header_prefixes: list("extra-headers-prefix")?,
        };
        Some((
            self.published_authorities("requestheader-client-ca-file")?,
            rules,
        ))
    }
}

async fn look_up(cluster: &Cluster, flags: &Authentication) -> Result<Informer<Dynamic>> {
    let selection = Selection::all()
        .namespaces([NAMESPACE])
        .field("metadata.name", NAME);
    let informer = cluster.cache().informer_with(&CONFIG_MAP, selection);
    cluster.cache().start();
    match informer.synced_within(LOOKUP_TIMEOUT).await {
        Err(error) if flags.tolerate_lookup_failure => {
            tracing::warn!(err = %error, "Going on without the cluster's client CAs")
        }
        result => result.with_context(|| {
            format!(
                "cannot read the ConfigMap {NAMESPACE}/{NAME}; see --authentication-skip-lookup"
            )
        })?,
    }
    Ok(informer)
}
