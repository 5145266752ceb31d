//! Makes up the objects that could not be read, as under the `view` role, so that no controller
//! takes them for deleted.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use trimtab_api::Kind;
use trimtab_runtime::discovery::Catalog;

use super::{Excerpt, needs};
use crate::{
    json::{items, text},
    whatif::{
        change::Step,
        kinds::{self, CLAIM, CLASS, LIMIT_RANGE, NAMESPACE, NODE, POD, QUOTA, SERVICE, VOLUME},
        objects::{self, Id, Item},
        remote::Unread,
    },
};

const NAME: &str = "unknown";

pub fn add(excerpt: &mut Excerpt, unread: &[(Kind, Unread)], steps: &[Step], catalog: &Catalog) {
    let lacks = |wanted: &Kind| unread.iter().any(|(kind, _)| kind == wanted);
    let mut made = Vec::new();
    if lacks(&NODE) {
        made.extend(nodes(excerpt));
    }
    if lacks(&VOLUME) {
        made.extend(excerpt.of(&CLAIM).filter_map(volume_of));
    }
    if lacks(&CLASS) {
        made.extend(classes(
            excerpt.items().chain(steps.iter().map(Step::subject)),
        ));
    }
    for item in excerpt.items() {
        for owner in objects::owners(&item.json) {
            let located = needs::locate(owner, item.namespace(), catalog);
            if let Some((kind, key)) = located.filter(|(kind, _)| lacks(kind)) {
                let metadata =
                    json!({"name": key.name, "namespace": key.namespace, "uid": owner["uid"]});
                made.push(Item::new(&kind, json!({"metadata": metadata})));
            }
        }
    }
    for (kind, unread) in unread {
        let every = Id::new(kind.name(), &unread.id.namespace, "");
        let why = |effect: &str| format!("{}, so {effect}", unread.cause());
        if *kind == NAMESPACE {
            made.push(Item::new(
                kind,
                json!({"metadata": {"name": unread.id.name}}),
            ));
        } else if *kind == NODE {
            excerpt
                .node_gap
                .add(every, why("every new pod is taken to find a node"));
        } else if [VOLUME, CLASS].contains(kind) {
            excerpt
                .gaps
                .add(every, why("what becomes of volumes is unknown"));
        } else if [QUOTA, LIMIT_RANGE, SERVICE].contains(kind) || unread.id.name.is_empty() {
            excerpt.gaps.add(every, why("they are left out"));
        }
    }
    for item in made {
        excerpt.insert(item);
    }
}

/// The nodes that pods are on, with the labels that those pods select.
fn nodes(excerpt: &Excerpt) -> Vec<Item> {
    let mut all = BTreeMap::from([(NAME, json!({}))]);
    for pod in excerpt.of(&POD) {
        let spec = &pod.json["spec"];
        let Some(node) = spec["nodeName"].as_str() else {
            continue;
        };
        let labels = all.entry(node).or_insert_with(|| json!({}));
        for (key, value) in spec["nodeSelector"].as_object().into_iter().flatten() {
            labels[key] = value.clone();
        }
        let required = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution";
        for rule in items(
            spec,
            &format!("{required}/nodeSelectorTerms/0/matchExpressions"),
        ) {
            if matches!(text(rule, "/operator"), "In" | "Exists") {
                labels[text(rule, "/key")] = text(rule, "/values/0").into();
            }
        }
    }
    // The spare node would give each DaemonSet one pod more.
    if all.len() > 1 {
        all.remove(NAME);
    }
    let node = |(name, labels): (&str, Value)| {
        let status = json!({"conditions": [{"type": "Ready", "status": "True"}]});
        Item::new(
            &NODE,
            json!({"metadata": {"name": name, "labels": labels}, "status": status}),
        )
    };
    all.into_iter().map(node).collect()
}

fn volume_of(claim: &Item) -> Option<Item> {
    let spec = &claim.json["spec"];
    let reference =
        json!({"namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid()});
    let volume = json!({
        "metadata": {"name": spec["volumeName"].as_str()?, "labels": {kinds::STAND_IN: ""}},
        "spec": {
            "claimRef": reference,
            "capacity": spec["resources"]["requests"],
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
        },
        "status": {"phase": "Bound"},
    });
    Some(Item::new(&VOLUME, volume))
}

/// A default class, and one for each name that a claim or a template gives.
fn classes<'a>(all: impl Iterator<Item = &'a Item>) -> Vec<Item> {
    let class = |metadata: Value| {
        Item::new(
            &CLASS,
            json!({"metadata": metadata, "provisioner": "unknown.example"}),
        )
    };
    let default = json!({"storageclass.kubernetes.io/is-default-class": "true"});
    let mut classes = vec![class(json!({"name": NAME, "annotations": default}))];
    for Item { json, .. } in all {
        let volumes = items(json, "/spec/template/spec/volumes").iter();
        let ephemeral = volumes.map(|it| &it["ephemeral"]["volumeClaimTemplate"]);
        for claim in items(json, "/spec/volumeClaimTemplates")
            .iter()
            .chain(ephemeral)
            .chain([json])
        {
            let name = text(claim, "/spec/storageClassName");
            if !name.is_empty() {
                classes.push(class(json!({"name": name})));
            }
        }
    }
    classes
}
