//! The authorities whose client certificates count. Each comes from its flag's file, or else from
//! the ConfigMap that the API server publishes, and follows its source, so a rotation needs no
//! restart.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use rustls::pki_types::{CertificateDer, UnixTime};
use trimtab_runtime::{
    Cluster, Error, Key, Kind,
    api::ErrorMessage,
    cache::{Informer, Selection},
    internal::{
        Reloaded,
        pki::{Trust, attribute_text},
    },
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
struct File(Reloaded<Trust>);

impl File {
    fn read(path: &Path) -> Result<Arc<Trust>, Error> {
        let pem = std::fs::read(path).map_err(|error| Error::config(ErrorMessage::of(error)))?;
        Trust::from_pem(&pem).map(Arc::new).map_err(Error::config)
    }

    fn open(flag: &str, path: Option<&PathBuf>) -> Result<Option<Self>> {
        let Some(path) = path else { return Ok(None) };
        let file = path.clone();
        let load = move || Self::read(&file);
        let trust = Reloaded::from_files("client CAs", vec![path.clone()], load)
            .with_context(|| format!("--{flag}: cannot use {}", path.display()))?;
        Ok(Some(Self(trust)))
    }

    fn current(&self) -> Authorities {
        Authorities(self.0.current())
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
