//! A running manager's journal for one object.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use trimtab_runtime::{
    Config, Error, Key,
    internal::{get_json, pki::pem},
    journal::Entry,
};

use crate::text::{printable, with_subresource};

#[derive(Debug, clap::Args)]
#[group(id = "journal")]
pub struct Args {
    /// Add the journal of the manager at this URL, such as https://127.0.0.1:10257. Over HTTPS it
    /// is shown the kubeconfig's credentials
    #[arg(long, value_name = "URL")]
    from: Option<http::Uri>,
    /// The certificate, or its authority, to trust for --from. The default is the cluster's
    /// authority
    #[arg(long, value_name = "FILE", requires = "from")]
    from_ca: Option<PathBuf>,
    /// Trust any certificate for --from, as a self-signed one needs. Whoever answers there sees
    /// your token
    #[arg(long, requires = "from", conflicts_with = "from_ca")]
    from_insecure: bool,
}

impl Args {
    pub fn is_wanted(&self) -> bool {
        self.from.is_some()
    }

    pub async fn fetch(&self, cluster: Config, key: &Key) -> Result<Option<Vec<Entry>>> {
        let Some(url) = &self.from else {
            return Ok(None);
        };
        let entries = self.entries(url, cluster.into(), key).await;
        let entries = entries.with_context(|| format!("no journal from {url}"))?;
        Ok(Some(entries))
    }

    async fn entries(
        &self,
        url: &http::Uri,
        cluster: kube::Config,
        key: &Key,
    ) -> Result<Vec<Entry>> {
        ensure!(
            matches!(url.scheme_str(), Some("http" | "https")),
            "the URL must begin with https:// or http://"
        );
        let mut config = kube::Config::new(url.clone());
        config.accept_invalid_certs = self.from_insecure;
        if url.scheme_str() == Some("https") {
            config.auth_info = cluster.auth_info;
            config.root_cert = cluster.root_cert;
        }
        if let Some(path) = &self.from_ca {
            let bundle = std::fs::read(path).map_err(|error| error.to_string());
            let certificates = bundle
                .and_then(|bundle| pem::certificates(&bundle))
                .map_err(|cause| anyhow!("cannot read {}: {cause}", path.display()))?;
            config.root_cert = Some(certificates.iter().map(|der| der.to_vec()).collect());
        }
        let mut query = form_urlencoded::Serializer::new(String::new());
        let query = query
            .append_pair("namespace", &key.namespace)
            .append_pair("name", &key.name)
            .finish();
        let config = config.into();
        let answer = get_json(&config, format!("/debug/journal?{query}"));
        let answer = tokio::time::timeout(Duration::from_secs(15), answer).await?;
        let body = answer.map_err(|error| match error {
            Error::Unreachable { cause, .. } if cause.contains("invalid peer certificate") => {
                anyhow!("its certificate is not trusted; see --from-ca and --from-insecure")
            }
            Error::Unreachable { cause, .. } => anyhow!("{}", printable(&cause)),
            other => anyhow!("{}", printable(&other.to_string())),
        })?;
        Ok(serde_json::from_slice(&body)?)
    }
}

pub fn lines(entries: &[Entry]) -> Vec<String> {
    let title = if entries.is_empty() {
        "The manager's journal has nothing on it."
    } else {
        "The manager's journal:"
    };
    let mut lines = vec![String::new(), title.into()];
    lines.extend(entries.iter().map(line));
    lines
}

fn line(entry: &Entry) -> String {
    let Entry {
        controller,
        verb,
        resource,
        decision,
        outcome,
        ..
    } = entry;
    let resource = with_subresource(resource, &entry.subresource);
    let trigger = if entry.trigger.is_empty() {
        "a timer or a retry"
    } else {
        &entry.trigger
    };
    let time = entry.time.timestamp();
    let object = Key::new(&entry.namespace, &entry.name);
    format!(
        "  {time:.0} {controller}, after {trigger}: {decision} \
         -> {verb} {resource} {object} -> {outcome}"
    )
}
