//! Which fields a kind has, from the server's OpenAPI v3 documents.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};
use trimtab_api::Kind;
use trimtab_runtime::{internal::ReadExt, plan::Read};

/// The schemas of one API version.
#[derive(Deserialize)]
pub struct OpenApiDocument {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, SchemaNode>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SchemaNode {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<SchemaNode>,
    properties: BTreeMap<String, SchemaNode>,
    additional_properties: Option<IgnoredAny>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    is_open: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_embedded: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<BTreeMap<String, String>>,
}

#[derive(Clone, Copy)]
pub struct Schema<'a>(&'a OpenApiDocument, &'a SchemaNode);

impl OpenApiDocument {
    pub fn read(kind: &Kind) -> Read {
        let root = if kind.group().is_empty() {
            "api"
        } else {
            "apis"
        };
        Read::path(["openapi", "v3", root, kind.group(), kind.version()], &[])
    }

    pub fn schema_of(&self, kind: &Kind) -> Option<Schema<'_>> {
        let wanted = [kind.group(), kind.name(), kind.version()];
        let is_its = |node: &&SchemaNode| node.kinds.iter().any(|named| named.values().eq(wanted));
        self.components
            .schemas
            .values()
            .find(is_its)
            .map(|node| Schema(self, node))
    }
}

impl Schema<'_> {
    /// The position of the first field that certainly does not exist. Nothing is certain within a
    /// map, in an object that keeps unknown fields, or about a name that is escaped.
    pub fn first_undefined<'a>(self, fields: impl Iterator<Item = &'a str>) -> Option<usize> {
        let Self(document, mut node) = self;
        for (position, field) in fields.enumerate() {
            if let Some(reference) = node
                .all_of
                .iter()
                .chain([node])
                .find_map(|it| it.reference.as_ref())
            {
                node = document
                    .components
                    .schemas
                    .get(reference.rsplit('/').next()?)?;
            }
            let is_closed = !node.properties.is_empty()
                && node.additional_properties.is_none()
                && !node.is_open;
            match node.properties.get(field) {
                Some(inner) => node = inner,
                None => {
                    let is_escaped = field.contains("__");
                    return (is_closed && !node.is_embedded && !is_escaped).then_some(position);
                }
            }
        }
        None
    }
}
