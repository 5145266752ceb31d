//! Clusters from kubeconfig Secrets.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{ByteString, api::core::v1::Secret};
use tokio::sync::Notify;
use trimtab_api::{DecodeError, Map, Raw, ResourceVersion, Selector, Str};

use super::provider::{Clusters, Provider};
use crate::{
    Config, Error, Failure,
    cache::{self, Cache, Informer, Selection},
    rbac::{Rule, Verb},
    view::{Format, Ref, Typed, View, from_json},
};

const LABEL: &str = "sigs.k8s.io/multicluster-runtime-kubeconfig";

/// A cluster for each labelled Secret in one namespace of the management cluster, under the
/// Secret's name. Its kubeconfig is [not trusted](Config::from_untrusted_kubeconfig).
///
/// The defaults are those of multicluster-runtime.
#[derive(Debug, Clone)]
pub struct Secrets {
    namespace: Str,
    labels: Selector,
    key: Str,
}

/// Not `Secret` itself, whose annotations may hold a second copy of the data.
#[derive(serde::Deserialize)]
struct Data {
    data: Option<BTreeMap<String, ByteString>>,
}

impl View for Data {
    const FORMAT: Format = Format::Json;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        from_json(object.json()?).map_err(|_| DecodeError::new("its data is not base64"))
    }

    fn keeps_annotation(_: &str) -> bool {
        false
    }
}

impl Secrets {
    /// The Secrets of this namespace. Whoever can write one there can have the operator connect to
    /// any address.
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            labels: Map::from_iter([(LABEL, "true")]).into(),
            key: "kubeconfig".into(),
        }
    }

    /// Which Secrets count. The default is `sigs.k8s.io/multicluster-runtime-kubeconfig=true`.
    #[must_use]
    pub fn labels(self, labels: Selector) -> Self {
        Self { labels, ..self }
    }

    /// The key of the kubeconfig in a Secret's data. The default is `kubeconfig`.
    #[must_use]
    pub fn key(self, key: &str) -> Self {
        Self {
            key: key.into(),
            ..self
        }
    }

    async fn follow(&self, secrets: &Informer<Data>, clusters: &Clusters) -> Result<(), Failure> {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        let _watch = secrets.subscribe(move |_| notify.notify_one());
        let mut read = BTreeMap::<Str, ResourceVersion>::new();
        loop {
            // Only a whole list shows that a Secret is gone.
            for shard in secrets.shards() {
                shard.state.wait_until(|state| state.is_trusted()).await;
            }
            let metas = secrets.metas().into_iter();
            let set_aside = secrets.set_aside().into_iter().map(|(meta, _)| meta);
            let versions = metas.chain(set_aside);
            let versions = versions.map(|it| (it.name().clone(), it.resource_version().clone()));
            let versions: BTreeMap<_, _> = versions.collect();
            clusters.retain(|name| versions.contains_key(name));
            for secret in secrets.all() {
                let meta = &secret.meta;
                if read.get(meta.name()) != Some(meta.resource_version()) {
                    self.insert(secret, clusters).await?;
                }
            }
            read = versions;
            changed.notified().await;
        }
    }

    async fn insert(&self, secret: Ref<Data>, clusters: &Clusters) -> Result<(), Failure> {
        let key = self.key.clone();
        let clusters = clusters.clone();
        let insert = move || {
            let text = secret.data.as_ref().and_then(|data| data.get(key.as_str()));
            let text = text.map(|text| text.0.as_slice());
            let config = match text {
                Some(text) => Config::from_untrusted_kubeconfig(text),
                None => Err(Error::config(format!("its Secret has no key {key:?}"))),
            };
            clusters.insert(secret.meta.name(), text, config);
        };
        Ok(tokio::task::spawn_blocking(insert).await?)
    }
}

impl Provider for Secrets {
    async fn run(&self, clusters: Clusters) -> Result<(), Failure> {
        if self.namespace.is_empty() {
            return Err("the kubeconfig Secrets need a namespace".into());
        }
        // A cache of its own, so that no reconciler finds these Secrets in the shared one.
        let session = clusters.management().cache().session().clone();
        let cache = Cache::new(session, cache::Options::default());
        let selection = Selection::all()
            .namespaces([&self.namespace])
            .labels(self.labels.clone());
        let secrets = cache.informer_with::<Data>(&Secret::kind(), selection);
        cache.start();
        let state = &secrets.shards()[0].state;
        // A watch that was cut resumes by itself. To begin again then would drop the Secrets that
        // are still to be read.
        let lasting_error = state.wait_for(|state| {
            let is_lasting = state.list_fails || state.is_denied;
            state.error.clone().filter(|_| is_lasting)
        });
        tokio::select! {
            biased;
            error = cache.supervisor().failure() => Err(error.into()),
            error = lasting_error => {
                Err(format!("cannot watch the Secrets in {}: {error}", self.namespace).into())
            }
            result = self.follow(&secrets, &clusters) => result,
        }
    }

    fn rbac(&self) -> Vec<Rule> {
        vec![Rule::on::<Secret>([Verb::List, Verb::Watch]).in_namespace(&self.namespace)]
    }
}
