//! Finds kinds by name, and the paths to their objects.

use http::Method;
use serde_json::Value;

use super::{Client, escape};
use crate::{Error, Result};

const AGGREGATED_DISCOVERY: &str =
    "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList";

/// A kind that the API server serves, and the paths to its objects.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Resource {
    /// Such as `apps/v1`.
    pub api_version: String,
    /// Such as `Deployment`.
    pub kind: String,
    /// Such as `deployments`.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub namespaced: bool,
    group: String,
    short_names: Vec<String>,
}

impl Resource {
    /// The path of the collection in one namespace, or in all. A cluster-scoped kind ignores the
    /// namespace.
    pub fn collection(&self, namespace: Option<&str>) -> String {
        let root = if self.group.is_empty() { "api" } else { "apis" };
        let root = format!("/{root}/{}", self.api_version);
        match namespace {
            Some(namespace) if self.namespaced => {
                format!("{root}/namespaces/{}/{}", escape(namespace), self.plural)
            }
            _ => format!("{root}/{}", self.plural),
        }
    }

    /// The path of one object. A cluster-scoped kind ignores the namespace.
    pub fn object(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(Some(namespace)), escape(name))
    }

    fn is_called(&self, name: &str) -> bool {
        let (name, group) = name.split_once('.').unwrap_or((name, &self.group));
        group == self.group
            && (name == self.plural
                || name.eq_ignore_ascii_case(&self.kind)
                || self.short_names.iter().any(|short| short == name))
    }
}

impl Client {
    /// Finds a kind, in its preferred version, by a name that kubectl takes: `deployments`,
    /// `deployment`, `deploy` or `deployments.apps`.
    pub async fn resource(&self, name: &str) -> Result<Resource> {
        self.find(name, &|resource| resource.is_called(name)).await
    }

    /// Finds a kind by the `apiVersion` and `kind` of its objects.
    pub async fn resource_of(&self, api_version: &str, kind: &str) -> Result<Resource> {
        let wanted =
            |resource: &Resource| resource.api_version == api_version && resource.kind == kind;
        self.find(&format!("{kind} in {api_version}"), &wanted)
            .await
    }

    async fn find(
        &self,
        what: &str,
        wanted: &(dyn Fn(&Resource) -> bool + Sync),
    ) -> Result<Resource> {
        let known = self.resources.lock().iter().find(|it| wanted(it)).cloned();
        if let Some(known) = known {
            return Ok(known);
        }
        let mut all = Vec::new();
        for root in ["/api", "/apis"] {
            let groups = self.call(Method::GET, root, AGGREGATED_DISCOVERY, None);
            read_groups(&groups.await?, &mut all);
        }
        let found = all.iter().find(|resource| wanted(resource)).cloned();
        *self.resources.lock() = all;
        found.ok_or_else(|| Error::Api {
            code: 404,
            reason: "NotFound".into(),
            message: format!("the server has no kind {what}"),
        })
    }
}

fn read_groups(list: &Value, all: &mut Vec<Resource>) {
    fn each(list: &Value) -> impl Iterator<Item = &Value> {
        list.as_array().into_iter().flatten()
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for item in each(&list["items"]) {
        let group = text(&item["metadata"]["name"]);
        for version in each(&item["versions"]) {
            let api_version = format!("{group}/{}", text(&version["version"]))
                .trim_start_matches('/')
                .to_owned();
            all.extend(each(&version["resources"]).map(|resource| Resource {
                api_version: api_version.clone(),
                kind: text(&resource["responseKind"]["kind"]),
                plural: text(&resource["resource"]),
                namespaced: resource["scope"] == "Namespaced",
                group: group.clone(),
                short_names: each(&resource["shortNames"]).map(text).collect(),
            }));
        }
    }
}
