//! What a Website owns. Each edit sets only the fields that we care for, so the server's defaults
//! cause no write.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Container, Service, ServicePort},
};
use trimtab_runtime::{Client, Result, owners::set_controller, view::Ref};

use super::api::Website;

pub fn labels(website: &Ref<Website>) -> BTreeMap<String, String> {
    [(
        "example.com/website".into(),
        website.meta.name().to_string(),
    )]
    .into()
}

fn named<K: kube::Resource + Default>(website: &Ref<Website>) -> K {
    let mut child = K::default();
    child
        .meta_mut()
        .namespace
        .clone_from(&website.metadata.namespace);
    child.meta_mut().name.clone_from(&website.metadata.name);
    child
}

pub async fn deployment(client: &Client, website: &Ref<Website>) -> Result<Ref<Deployment>> {
    let edit = |deployment: &mut Deployment| {
        let spec = deployment.spec.get_or_insert_default();
        spec.replicas = website.spec.replicas.or(Some(1));
        spec.selector.match_labels = Some(labels(website));
        spec.template.metadata.get_or_insert_default().labels = Some(labels(website));
        let containers = &mut spec.template.spec.get_or_insert_default().containers;
        if containers.is_empty() {
            containers.push(Container {
                name: "web".into(),
                ..Default::default()
            });
        }
        containers[0].image = Some(website.spec.image.clone());
        set_controller(deployment, website)
    };
    let (child, _) = client.create_or_patch(named(website), edit).await?;
    Ok(child)
}

pub async fn service(client: &Client, website: &Ref<Website>) -> Result<Ref<Service>> {
    let edit = |service: &mut Service| {
        let spec = service.spec.get_or_insert_default();
        spec.selector = Some(labels(website));
        spec.ports.get_or_insert_with(|| {
            vec![ServicePort {
                port: 80,
                ..Default::default()
            }]
        });
        set_controller(service, website)
    };
    let (child, _) = client.create_or_patch(named(website), edit).await?;
    Ok(child)
}
