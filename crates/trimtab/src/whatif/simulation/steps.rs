//! Makes the change in the copy.

use anyhow::Result;
use serde_json::{Value, json};
use trimtab_api::Time;
use trimtab_runtime::internal::merge_patch;

use super::{
    admission::check_quotas,
    drain,
    loading::{self, path, path_of},
    records::Findings,
    world::World,
};
use crate::{
    json::{items, text},
    text::excerpt,
    whatif::{
        change::Step,
        kinds::{self, NODE},
        objects::{self, Item},
    },
};

pub async fn perform(world: &mut World, steps: &[Step]) -> Result<Findings> {
    let mut findings = Findings::default();
    // As with kubectl, all nodes are cordoned before the first is drained.
    for step in steps.iter().filter(|it| matches!(it, Step::Drain { .. })) {
        let path = path_of(&NODE, &step.subject().json);
        world
            .server
            .patch(&path, &json!({"spec": {"unschedulable": true}}))?;
    }
    for step in steps {
        let outcome = match step {
            Step::Put {
                old,
                new,
                is_checked,
            } => put(world, old.as_ref(), new, *is_checked),
            Step::Delete {
                target,
                options,
                why,
            } => {
                match world
                    .server
                    .delete(&path_of(&target.kind, &target.json), options)
                {
                    Err(error) if error.code() != 404 => Err(error),
                    _ => {
                        findings.commanded.insert(target.uid().into(), why.clone());
                        Ok(())
                    }
                }
            }
            Step::Drain {
                node,
                pods,
                is_refused,
                uses_eviction,
            } => {
                let drain = drain::Drain {
                    node,
                    uses_eviction: *uses_eviction,
                    is_dry_run: *is_refused,
                };
                drain.run(world, pods, &mut findings).await?;
                Ok(())
            }
            Step::Lose(node) => lose(world, node),
        };
        if let Err(error) = outcome {
            let why = format!(
                "the server would refuse it: {}",
                excerpt(text(&error.into_status(), "/message"))
            );
            findings.stuck.add(step.subject().id(), why);
        }
    }
    Ok(findings)
}

fn put(
    world: &World,
    old: Option<&Item>,
    new: &Item,
    is_checked: bool,
) -> trimtab_world::Result<()> {
    let server = &world.server;
    let kind = kinds::in_copy(&new.kind);
    let mut object = loading::prepare(new, &world.catalog);
    let own_path = path_of(&new.kind, &new.json);
    let exists = server.get(&own_path).is_ok();
    if !kinds::is_acted_on(&new.kind) {
        if !exists {
            check_quotas(&world.records, &new.kind, &new.json)?;
        }
        return server.load(&kind, object).map(drop);
    }
    if !exists {
        let collection = path(kind.api_version(), kind.plural(), new.namespace(), "");
        return server.create(&collection, &object).map(drop);
    }
    // Only the difference, since the controllers may have worked on the copy meanwhile.
    let before = old.map_or_else(|| json!({}), |old| loading::prepare(old, &world.catalog));
    let mut patch = merge_patch(&before, &object).unwrap_or_else(|| json!({}));
    objects::remove(&mut patch, "/metadata", "uid");
    match server.patch(&own_path, &patch) {
        // The real server allows some changes that this one does not.
        Err(_) if is_checked => {
            object = server.get(&own_path)?;
            json_patch::merge(&mut object, &patch);
            server.load(&kind, object).map(drop)
        }
        outcome => outcome.map(drop),
    }
}

/// Does what the node controller would after the grace period, which needs heartbeats to tell.
fn lose(world: &World, node: &Item) -> trimtab_world::Result<()> {
    world.nodes.silence(node.name())?;
    let ready = json!({
        "type": "Ready",
        "status": "Unknown",
        "reason": "NodeStatusUnknown",
        "message": "Kubelet stopped posting node status.",
        "lastTransitionTime": Time::now(),
    });
    let others = items(&node.json, "/status/conditions")
        .iter()
        .filter(|it| it["type"] != "Ready");
    let conditions: Vec<Value> = others.cloned().chain([ready]).collect();
    let path = format!("{}/status", path_of(&NODE, &node.json));
    world
        .server
        .patch(&path, &json!({"status": {"conditions": conditions}}))
        .map(drop)
}
