//! The resources that a server has: those of `resources.txt`, and custom ones.

use std::sync::{Arc, LazyLock};

use serde_json::Value;
use trimtab_api::Kind;

use crate::{
    Error, Object, Result,
    json::{items, text},
    schema::Message,
};

pub static BUILT_IN: LazyLock<Vec<Arc<Resource>>> = LazyLock::new(|| {
    let rows = include_str!("resources.txt")
        .lines()
        .filter(|line| !line.starts_with('#'));
    rows.map(Resource::parse).map(Arc::new).collect()
});

/// A kind, and how the server treats its objects. `resources.txt` explains the flags.
#[derive(Debug)]
pub struct Resource {
    pub kind: Kind,
    /// Such as `deployments.apps`.
    pub id: String,
    /// `None` if its objects are kept as they come.
    pub message: Option<&'static Message>,
    /// The CustomResourceDefinition of a custom resource.
    pub definition: Option<Arc<Object>>,
    pub subresources: Vec<&'static str>,
    pub counts_generations: bool,
    pub returns_deleted: bool,
    pub needs_version: bool,
    pub is_always_empty: bool,
    /// It has none of the rules of its kind. See [`Server::permissive`](crate::Server::permissive).
    pub is_permissive: bool,
}

impl Resource {
    fn schemaless(kind: Kind) -> Self {
        Self {
            id: kind.to_string(),
            kind,
            message: None,
            definition: None,
            subresources: Vec::new(),
            counts_generations: true,
            returns_deleted: false,
            needs_version: true,
            is_always_empty: false,
            is_permissive: false,
        }
    }

    fn parse(row: &'static str) -> Self {
        let words: Vec<_> = row.split(' ').collect();
        let flags = &words[4..];
        let kind = Kind::new(words[0], words[1], words[2], words[3] == "namespaced");
        Self {
            message: Message::of(words[0], words[1]).filter(|_| !flags.contains(&"schemaless")),
            subresources: flags
                .iter()
                .filter_map(|flag| flag.strip_prefix('/'))
                .collect(),
            counts_generations: flags.contains(&"generation"),
            returns_deleted: flags.contains(&"returns-deleted"),
            needs_version: flags.contains(&"needs-version"),
            is_always_empty: flags.contains(&"always-empty"),
            ..Self::schemaless(kind)
        }
    }

    pub fn permissive(kind: Kind) -> Self {
        Self {
            returns_deleted: true,
            needs_version: false,
            is_permissive: true,
            ..Self::schemaless(kind)
        }
    }

    /// The resource that a CustomResourceDefinition defines. Nothing converts between versions,
    /// so only the one that is stored is served.
    pub fn custom(definition: Arc<Object>) -> Result<Self> {
        let spec = &definition["spec"];
        let version = storage_version(&definition)?;
        let kind = Kind::new(
            format!("{}/{}", text(&spec["group"]), text(&version["name"])),
            text(&spec["names"]["kind"]).to_owned(),
            text(&spec["names"]["plural"]).to_owned(),
            spec["scope"] == "Namespaced",
        );
        let mut resource = Self::schemaless(kind);
        if version["subresources"]["status"].is_object() {
            resource.subresources.push("status");
        }
        resource.definition = Some(definition);
        Ok(resource)
    }

    /// What a custom resource's definition says of the version that is served. Otherwise null.
    pub fn custom_version(&self) -> &Value {
        let definition = self.definition.as_ref();
        let version = definition.and_then(|it| storage_version(it).ok());
        version.unwrap_or(&Value::Null)
    }

    /// The OpenAPI schema of a custom resource. Otherwise null.
    pub fn schema(&self) -> &Value {
        &self.custom_version()["schema"]["openAPIV3Schema"]
    }

    pub fn has(&self, subresource: &str) -> bool {
        self.subresources.contains(&subresource)
    }

    /// The name by which the rules of a built-in kind know it, and for any other the empty text.
    pub fn rules(&self) -> &str {
        if self.is_permissive { "" } else { &self.id }
    }
}

/// The entry of a CustomResourceDefinition's `versions` in which its objects are stored.
pub fn storage_version(definition: &Value) -> Result<&Value> {
    match items(&definition["spec"]["versions"]) {
        [only] => Ok(only),
        several => several
            .iter()
            .find(|it| it["storage"] == true)
            .ok_or_else(|| Error::not_modelled("a custom resource without a storage version")),
    }
}
