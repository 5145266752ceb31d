//! What a Website owns. Each child names only the fields that we care for, and is applied.

use std::collections::BTreeMap;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use serde_json::{Result, from_value, json};
use trimtab_runtime::view::Ref;

use super::api::Website;

pub fn labels(website: &Ref<Website>) -> BTreeMap<String, String> {
    let name = website.meta.name().to_string();
    [("example.com/website".into(), name)].into()
}

pub fn deployment(website: &Ref<Website>) -> Result<Deployment> {
    from_value(json!({
        "metadata": {"name": website.meta.name()},
        "spec": {
            "replicas": website.spec.replicas.unwrap_or(1),
            "selector": {"matchLabels": labels(website)},
            "template": {
                "metadata": {"labels": labels(website)},
                "spec": {"containers": [{"name": "web", "image": website.spec.image}]},
            },
        },
    }))
}

pub fn service(website: &Ref<Website>) -> Result<Service> {
    from_value(json!({
        "metadata": {"name": website.meta.name()},
        "spec": {"selector": labels(website), "ports": [{"port": 80}]},
    }))
}
