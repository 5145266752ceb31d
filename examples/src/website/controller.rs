//! The reconciler.

use k8s_openapi::api::{
    apps::v1::{ControllerRevision, Deployment},
    core::v1::{ConfigMap, Service},
};
use kube::api::Patch;
use serde_json::json;
use trimtab_runtime::{
    Action, Client, Failure, Key, Manager, Request, Result,
    api::{Map, Selector},
    conditions,
    finalizer::{Event, finalizer},
    history::History,
    kind, predicate,
    rbac::{Rule, Verb},
    record::Notice,
    view::Ref,
};

use super::{api::Website, children};

/// The directory lies in another namespace, where an owner reference cannot reach.
const FINALIZER: &str = "example.com/directory";
const REVISIONS_KEPT: usize = 10;

pub fn add_to(manager: &mut Manager) {
    use Verb::{Create, Delete, Get, List, Patch, Update};

    let directory = Rule::on::<ConfigMap>([Get, Create, Patch]);
    manager
        .controller("website")
        .for_(kind::<Website>().when(predicate::generation_changed()))
        .owns(kind::<Deployment>())
        .owns(kind::<Service>())
        .rbac(Rule::on::<Website>([Patch]))
        .rbac(Rule::on::<Website>([Patch]).subresource("status"))
        .rbac(Rule::on::<Deployment>([Create, Patch]))
        .rbac(Rule::on::<Service>([Create, Patch]))
        .rbac(Rule::on::<ControllerRevision>([Get, List, Create, Update]))
        // No test makes more revisions than are kept.
        .rbac(Rule::on::<ControllerRevision>([Delete]).allow_unused())
        .rbac(directory.in_namespace("default").named("websites"))
        .workers(4)
        .reconcile(reconcile);
}

pub async fn reconcile(request: Request, client: Client) -> Result<Action, Failure> {
    let Some(website) = client.get::<Website>(&request).await? else {
        return Ok(Action::Done);
    };
    finalizer(&client, FINALIZER, website, async |event| match event {
        Event::Apply(website) => serve(&client, &website).await,
        Event::Cleanup(_) => {
            publish(&client, &request, None).await?;
            Ok(Action::Done)
        }
    })
    .await
}

async fn serve(client: &Client, website: &Ref<Website>) -> Result<Action, Failure> {
    let selector = Selector::from(children::labels(website).into_iter().collect::<Map>());
    let history = History::new(client, website, &selector);
    if let Some(number) = website.spec.rollback_to {
        return roll_back(client, website, &history, number).await;
    }
    let collisions = website
        .status
        .as_ref()
        .and_then(|status| status.collision_count);
    let draft = history.draft(&json!({"image": website.spec.image}));
    let current = history.record(&draft, collisions).await?;
    history.truncate(REVISIONS_KEPT, |_| false).await?;

    let deployment = children::deployment(website)?;
    let deployment = client.apply_child(website, &deployment).await?;
    let service = children::service(website)?;
    client.apply_child(website, &service).await?;
    let key = website.meta.key();
    let url = format!("http://{}.{}.svc", key.name, key.namespace);
    publish(client, &key, Some(&url)).await?;

    let ready = is_rolled_out(&deployment);
    let reason = if ready { "Available" } else { "RollingOut" };
    let condition = conditions::new(&website.meta, "Ready", ready, reason, "");
    let report = |website: &mut Website| {
        let status = website.status.get_or_insert_default();
        status.revision = current.number;
        status.collision_count = current.collision_count;
        conditions::set(&mut status.conditions, condition);
    };
    client.modify_status(website, report).await?;
    Ok(Action::Done)
}

/// The new spec is an event of its own, which brings the next reconcile.
async fn roll_back(
    client: &Client,
    website: &Ref<Website>,
    history: &History<'_, Website>,
    number: i64,
) -> Result<Action, Failure> {
    let revision = history
        .list()
        .await?
        .into_iter()
        .find(|revision| revision.number == number);
    let data = revision
        .map(|revision| revision.parse::<serde_json::Value>())
        .transpose()?
        .unwrap_or_default();
    let image = data["image"].as_str();
    let restore = |website: &mut Website| {
        website.spec.rollback_to = None;
        if let Some(image) = image {
            website.spec.image = image.into();
        }
    };
    client.modify(website, restore).await?;
    client.record(match image {
        Some(image) => Notice::normal(
            website,
            "RolledBack",
            format!("Back at revision {number}, with {image}"),
        ),
        None => Notice::warning(
            website,
            "NoSuchRevision",
            format!("There is no revision {number} to go back to"),
        ),
    });
    Ok(Action::Done)
}

/// Sets or removes the Website's line in the ConfigMap `default/websites`.
async fn publish(client: &Client, website: &Key, url: Option<&str>) -> Result<()> {
    let directory = Key::new("default", "websites");
    let line = format!("{}.{}", website.namespace, website.name);
    match client.direct().get::<ConfigMap>(&directory).await? {
        Some(map) => {
            let published = map.data.as_ref().and_then(|data| data.get(&line));
            if published.map(String::as_str) != url {
                let patch = Patch::Merge(json!({"data": {line: url}}));
                client.patch::<ConfigMap>(&directory, &patch).await?;
            }
        }
        None => {
            let mut map = ConfigMap {
                data: url.map(|url| [(line, url.into())].into()),
                ..Default::default()
            };
            map.metadata.namespace = Some("default".into());
            map.metadata.name = Some("websites".into());
            client.create(&map).await?;
        }
    }
    Ok(())
}

fn is_rolled_out(deployment: &Ref<Deployment>) -> bool {
    let (Some(spec), Some(status)) = (&deployment.spec, &deployment.status) else {
        return false;
    };
    let counts = [
        status.replicas,
        status.updated_replicas,
        status.available_replicas,
    ];
    status.observed_generation == Some(deployment.meta.generation())
        && counts
            .iter()
            .all(|count| count.unwrap_or(0) == spec.replicas.unwrap_or(1))
}
