//! The operator that `trimtab new` makes, written with kube-rs.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::{api::apps::v1::Deployment, apimachinery::pkg::apis::meta::v1::Condition};
use kube::{
    Api, Client, CustomResource, CustomResourceExt, Resource, ResourceExt,
    api::{Patch, PatchParams},
    runtime::{Controller, controller::Action},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "example.com",
    version = "v1",
    kind = "App",
    namespaced,
    status = "AppStatus"
)]
struct AppSpec {
    image: String,
    replicas: i32,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
struct AppStatus {
    conditions: Vec<Condition>,
}

async fn reconcile(app: Arc<App>, client: Arc<Client>) -> Result<Action, kube::Error> {
    let name = app.name_any();
    let namespace = app.namespace().unwrap_or_default();
    let labels = json!({"example.com/app": app.uid()});
    let wanted = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "ownerReferences": [app.controller_owner_ref(&())]},
        "spec": {
            "replicas": app.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "main", "image": app.spec.image}]},
            },
        },
    });
    let wanted: Deployment = serde_json::from_value(wanted).map_err(kube::Error::SerdeError)?;
    let deployments: Api<Deployment> = Api::namespaced(Client::clone(&client), &namespace);
    let as_us = PatchParams::apply("app");
    let deployment = deployments
        .patch(&name, &as_us, &Patch::Apply(&wanted))
        .await?;

    let available = deployment
        .status
        .and_then(|status| status.available_replicas);
    let ready = if available == Some(app.spec.replicas) {
        "True"
    } else {
        "False"
    };
    let status = json!({"status": {"conditions": [{"type": "Ready", "status": ready}]}});
    let apps: Api<App> = Api::namespaced(Client::clone(&client), &namespace);
    apps.patch_status(&name, &PatchParams::default(), &Patch::Merge(status))
        .await?;
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().nth(1).as_deref() == Some("crd") {
        println!("{}", serde_json::to_string_pretty(&App::crd())?);
        return Ok(());
    }
    tracing_subscriber::fmt::init();
    let client = Client::try_default().await?;
    let retry = |_, _: &kube::Error, _| Action::requeue(Duration::from_secs(5));
    Controller::new(Api::<App>::all(client.clone()), Default::default())
        .owns(Api::<Deployment>::all(client.clone()), Default::default())
        .shutdown_on_signal()
        .run(reconcile, retry, Arc::new(client))
        .for_each(|_| async {})
        .await;
    Ok(())
}
