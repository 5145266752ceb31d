//! The volumes that only lost or deleted nodes can reach, such as their local disks.
//!
//! No controller deletes these, and no pod need be using them, so a simulation would not show them.

use std::collections::HashSet;

use futures::future::try_join;
use serde::Deserialize;
use trimtab_runtime::internal::Listing;
use trimtab_world::nodes::Node;

use super::{
    change::Step,
    forecast::{Forecast, Reasons},
    kinds::{CLAIM, NODE, VOLUME},
    objects::{Id, Item},
    remote::Remote,
};
use crate::json::text;

pub async fn add(steps: &[Step], remote: &Remote, forecast: &mut Forecast) {
    let removals = steps
        .iter()
        .filter(|it| matches!(it, Step::Lose(_) | Step::Delete { .. }));
    let nodes = removals.map(Step::subject).filter(|it| it.kind == NODE);
    let gone: HashSet<_> = nodes.map(Item::name).collect();
    if gone.is_empty() {
        return;
    }
    let all = Listing::default();
    let lists = try_join(remote.list(&NODE, &all), remote.list(&VOLUME, &all)).await;
    match lists {
        Ok((nodes, volumes)) => forecast.not_evaluated.append(find(&gone, &nodes, &volumes)),
        Err(unread) => {
            let why = format!("{}, so the nodes' own volumes are unknown", unread.cause());
            forecast.not_evaluated.add(unread.id, why);
        }
    }
}

/// Each under the name of its claim, if it is bound. One that never had a claim holds no data.
fn find(gone: &HashSet<&str>, nodes: &[Item], volumes: &[Item]) -> Reasons {
    let nodes = nodes
        .iter()
        .filter_map(|it| Node::deserialize(&it.json).ok());
    let (gone, left): (Vec<_>, Vec<_>) = nodes.partition(|it| gone.contains(it.name()));
    let mut found = Reasons::default();
    for volume in volumes {
        let spec = &volume.json["spec"];
        let terms = &spec["nodeAffinity"]["required"]["nodeSelectorTerms"];
        let reaches = |node: &Node| node.is_selected_by(terms);
        let is_at_stake = terms.is_array() && spec["claimRef"]["uid"].is_string();
        if !is_at_stake || !gone.iter().any(reaches) || left.iter().any(reaches) {
            continue;
        }
        let id = if volume.json["status"]["phase"] == "Bound" {
            let namespace = text(spec, "/claimRef/namespace");
            Id::new(CLAIM.name(), namespace, text(spec, "/claimRef/name"))
        } else {
            volume.id()
        };
        let why = "none of the remaining nodes can reach its data, which may be lost";
        found.add(id, why);
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_used_volume_is_stranded_if_its_last_node_goes() {
        let node = |name| {
            let metadata = json!({"name": name, "labels": {"host": name}});
            Item::new(&NODE, json!({"metadata": metadata}))
        };
        let nodes = ["a", "b", "c"].map(node);
        for (hosts, phase, expected) in [
            (&["a"][..], "Bound", "PersistentVolumeClaim shop/data"),
            (&["a", "b"], "Released", "PersistentVolume disk"),
            (&["a"], "Available", ""),
            (&["a", "c"], "Bound", ""),
            (&["long-gone"], "Bound", ""),
        ] {
            let rule = json!({"key": "host", "operator": "In", "values": hosts});
            let claim = json!({"namespace": "shop", "name": "data", "uid": "1"});
            let spec = json!({
                "claimRef": (phase != "Available").then_some(claim),
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}},
            });
            let volume =
                json!({"metadata": {"name": "disk"}, "spec": spec, "status": {"phase": phase}});
            let found = find(&["a", "b"].into(), &nodes, &[Item::new(&VOLUME, volume)]);
            let ids: Vec<_> = found.entries().iter().map(|it| it.id.to_string()).collect();
            assert_eq!(ids.concat(), expected, "{hosts:?} {phase}");
        }
    }
}
