//! What an operator's test needs: its CRDs and webhooks installed, and the built-in controllers
//! running.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use trimtab_runtime::k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions;
use trimtab_runtime::serve::{Certificate, Server};
use trimtab_runtime::webhook::{Endpoint, Webhooks};
use trimtab_runtime::{Config, Manager};

use super::ControlPlane;
use crate::error::Context;
use crate::logs::unlogged;
use crate::{Error, Result, Running, controllers};

const CANARY: &str = "canary.testenv.trimtab.dev";

impl ControlPlane {
    /// An administrator's configuration, for a [`Manager`].
    pub async fn config(&self) -> Result<Config> {
        Config::from_kubeconfig(self.kubeconfig())
            .await
            .context("cannot connect")
    }

    /// Runs trimtab's default controllers inside the test: Deployments get pods, and dependents are
    /// collected. With [`Nodes`](crate::Nodes), the pods become ready.
    pub async fn start_controllers(&self) -> Result<Running> {
        let root_ca_file = self.dir().join("ca.crt");
        controllers::start(self.config().await?, Some(root_ca_file)).await
    }

    /// Installs a CRD, and waits until its objects can be listed.
    pub async fn install_crd(
        &self,
        crd: &apiextensions::v1::CustomResourceDefinition,
    ) -> Result<()> {
        self.client.apply(&json!(crd)).await?;
        for version in crd.spec.versions.iter().filter(|version| version.served) {
            let api_version = format!("{}/{}", crd.spec.group, version.name);
            let is_served = || async {
                let resource = self
                    .client
                    .resource_of(&api_version, &crd.spec.names.kind)
                    .await?;
                self.client.list(&resource.collection(None)).await.map(drop)
            };
            retry(&format!("{api_version} is not served"), is_served).await?;
        }
        Ok(())
    }

    /// Serves `webhooks` on loopback, installs their configurations and the CRDs, and waits until
    /// all are in force.
    ///
    /// Once the result is dropped, requests that need one of the webhooks fail.
    pub async fn install(
        &self,
        crds: impl IntoIterator<Item = apiextensions::v1::CustomResourceDefinition>,
        webhooks: &Webhooks,
    ) -> Result<Running> {
        let (chain, key) = self.serving_certificate(&[])?;
        let server = Certificate::from_files(chain, key)
            .and_then(|certificate| Server::bind("127.0.0.1:0")?.tls(certificate))
            .context("cannot serve the webhooks")?
            .webhooks(webhooks);
        let authority = std::fs::read(self.dir().join("ca.crt")).context("cannot read ca.crt")?;
        let endpoint =
            Endpoint::url(&format!("https://{}", server.address())).ca_bundle(&authority);
        let name = format!("testenv-{}", server.address().port());
        let mut manager =
            Manager::new(self.config().await?, Default::default()).context("cannot connect")?;
        manager.add("webhooks", server);
        let running = Running::unjudged(manager);

        for crd in crds {
            self.install_crd(&webhooks.with_conversion(crd, &endpoint))
                .await?;
        }
        for configuration in webhooks.configurations(&name, &endpoint) {
            self.put_in_force(configuration, &name).await?;
        }
        Ok(running)
    }

    /// Applies a webhook configuration, and waits until the API server has loaded it.
    ///
    /// The server does not report that. So the configuration gets one more webhook, a canary, which
    /// refuses any ConfigMap with a label that nobody else uses.
    async fn put_in_force(&self, mut configuration: Value, name: &str) -> Result<()> {
        let label = json!({format!("{CANARY}/{name}"): configuration["kind"]});
        let mut canary = configuration["webhooks"][0].clone();
        let url = canary["clientConfig"]["url"].as_str().unwrap_or_default();
        canary["clientConfig"]["url"] = format!("{url}/none").into();
        canary["name"] = CANARY.into();
        canary["failurePolicy"] = "Fail".into();
        canary["matchConditions"] = json!([]);
        canary["namespaceSelector"] = json!({});
        canary["objectSelector"] = json!({"matchLabels": label});
        canary["rules"] = json!([{
            "apiGroups": [""],
            "apiVersions": ["v1"],
            "resources": ["configmaps"],
            "operations": ["CREATE"],
        }]);
        if let Some(webhooks) = configuration["webhooks"].as_array_mut() {
            webhooks.push(canary);
        }
        self.client.apply(&configuration).await?;

        let config_map = json!({"metadata": {"name": "canary", "labels": label}});
        let dry_run = "/api/v1/namespaces/default/configmaps?dryRun=All";
        let is_refused = || async {
            match self.client.create(dry_run, &config_map).await {
                Err(error) if error.to_string().contains(CANARY) => Ok(()),
                Err(error) => Err(error),
                Ok(_) => Err(Error::Other("the API server does not call them".into())),
            }
        };
        retry("the webhooks are not in force", is_refused).await
    }
}

pub(super) async fn retry<F: Future<Output = Result<()>>>(
    what: &str,
    attempt: impl Fn() -> F,
) -> Result<()> {
    let start = Instant::now();
    loop {
        match unlogged(attempt()).await {
            Err(_) if start.elapsed() < Duration::from_secs(60) => {
                tokio::time::sleep(Duration::from_millis(50)).await
            }
            result => return result.context(what),
        }
    }
}
