//! Gives each manifest its resource and its namespace, as kubectl does.

use anyhow::{Result, bail, ensure};
use serde_json::Value;
use trimtab_api::{Kind, Selector};
use trimtab_runtime::discovery::Catalog;

use super::Context;
use crate::{
    json::{items, text},
    manifest::{self, Manifest},
    whatif::{
        args::Files,
        kinds::{self, DEFINITION},
        objects::{self, Item},
    },
};

pub struct Wanted {
    pub manifest: Manifest,
    pub item: Item,
    /// Whether its CustomResourceDefinition is among the manifests.
    pub is_defined_here: bool,
}

pub fn read(files: &Files, selector: Option<&str>, context: &Context<'_>) -> Result<Vec<Wanted>> {
    let mut manifests = if files.recursive {
        manifest::read_recursively(&files.filename)?
    } else {
        manifest::read_all(&files.filename)?
    };
    let selector: Selector = selector.unwrap_or_default().parse()?;
    manifests.retain(|it| selector.matches(&objects::labels(&it.object)));
    ensure!(
        !manifests.is_empty(),
        "no manifest has the labels {selector}"
    );
    let defined: Vec<_> = manifests
        .iter()
        .flat_map(|it| defined_by(&it.object))
        .collect();

    let mut all: Vec<Wanted> = Vec::new();
    let mut places = std::collections::HashMap::new();
    for manifest in manifests {
        let wanted = resolve(manifest, &defined, context)?;
        // Of two manifests of one object, the second undoes the first.
        let identity = (wanted.item.kind.to_string(), wanted.item.id().key());
        let place = *places.entry(identity).or_insert(all.len());
        match all.get_mut(place) {
            Some(earlier) => *earlier = wanted,
            None => all.push(wanted),
        }
    }
    Ok(all)
}

/// Each version of the kind that a CustomResourceDefinition defines.
fn defined_by(object: &Value) -> Vec<Kind> {
    if !kinds::is(object, &DEFINITION) {
        return Vec::new();
    }
    let in_version = |version: &Value| {
        Kind::new(
            format!("{}/{}", text(object, "/spec/group"), text(version, "/name")),
            text(object, "/spec/names/kind").to_owned(),
            text(object, "/spec/names/plural").to_owned(),
            text(object, "/spec/scope") == "Namespaced",
        )
    };
    items(object, "/spec/versions")
        .iter()
        .map(in_version)
        .collect()
}

fn resolve(manifest: Manifest, defined: &[Kind], context: &Context<'_>) -> Result<Wanted> {
    let object = &manifest.object;
    let api_version = text(object, "/apiVersion");
    let kind_name = text(object, "/kind");
    let catalog = &context.remote.catalog;
    let own = defined
        .iter()
        .find(|it| it.api_version() == api_version && it.name() == kind_name);
    let served = catalog
        .by_reference(api_version, kind_name)
        .map(|it| &it.kind);
    let Some(kind) = served.or(own) else {
        bail!(unserved(&manifest, catalog));
    };
    let fault = |field: &str, cause: &str| format!("{}: {field}: {cause}", manifest.place(field));
    let name = objects::name(object);
    ensure!(
        !name.is_empty(),
        fault("metadata.generateName", "kubectl needs a name here")
    );
    ensure!(
        !name.contains(['/', '%']) && !matches!(name, "." | ".."),
        fault("metadata.name", "it cannot be the name of an object")
    );
    for field in ["labels", "annotations"] {
        let value = &object["metadata"][field];
        ensure!(
            value.is_null() || value.is_object(),
            fault(&format!("metadata.{field}"), "expected a map")
        );
    }

    let mut item = Item::new(kind, object.clone());
    let stated = &object["metadata"]["namespace"];
    if !kind.is_namespaced() {
        objects::remove(&mut item.json, "/metadata", "namespace");
    } else if stated.is_null() || stated == "" {
        item.json["metadata"]["namespace"] = context.namespace.into();
    } else if !stated.is_string() {
        bail!(fault(
            "metadata.namespace",
            "expected text: put the value in quotes"
        ));
    } else if context.is_namespace_given && stated != context.namespace {
        let cause = format!("it is {stated}, but --namespace is {:?}", context.namespace);
        bail!(fault("metadata.namespace", &cause));
    }
    Ok(Wanted {
        is_defined_here: own.is_some(),
        item,
        manifest,
    })
}

fn unserved(manifest: &Manifest, catalog: &Catalog) -> String {
    let api_version = text(&manifest.object, "/apiVersion");
    let kind = text(&manifest.object, "/kind");
    match catalog.preferred().find(|it| it.kind.name() == kind) {
        Some(other) => format!(
            "{}: apiVersion: the server has {kind} in {}, and not in {api_version}",
            manifest.place("apiVersion"),
            other.kind.api_version()
        ),
        None => format!(
            "{}: kind: the server has no {kind} in {api_version}, and no manifest defines it",
            manifest.place("kind")
        ),
    }
}
