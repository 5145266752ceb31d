//! OpenAPI v3 schemas, as far as they give the fields of a kind their types.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use crate::{Kind, List, Str};

/// The schemas of one API version, as the API server publishes them.
#[derive(Debug, Default, Deserialize)]
pub struct Document {
    #[serde(default)]
    components: Components,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Components {
    schemas: BTreeMap<String, Schema>,
}

/// The schema of one value.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Schema {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Schema>,
    /// Such as `string`, or empty for any.
    pub r#type: String,
    /// Such as `date-time`.
    pub format: String,
    /// Of a list.
    pub items: Option<Box<Schema>>,
    /// Of an object.
    pub properties: BTreeMap<String, Schema>,
    /// The properties that an object must have.
    pub required: List<Str>,
    /// Whether the server fills in a value that is absent.
    pub default: Option<IgnoredAny>,
    additional_properties: Option<AdditionalProperties>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    keeps_unknown_fields: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_embedded: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<BTreeMap<String, String>>,
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
enum AdditionalProperties {
    Of(Box<Schema>),
    Any(IgnoredAny),
}

impl Document {
    /// The segments of the path of the document that has this kind. The core group's is empty.
    pub fn path(kind: &Kind) -> [&str; 5] {
        let is_core = kind.group().is_empty();
        let root = if is_core { "api" } else { "apis" };
        ["openapi", "v3", root, kind.group(), kind.version()]
    }

    /// The schema of a kind's objects.
    pub fn schema_of(&self, kind: &Kind) -> Option<&Schema> {
        let wanted = [kind.group(), kind.name(), kind.version()];
        let is_its = |it: &&Schema| it.kinds.iter().any(|named| named.values().eq(wanted));
        let schema = self.components.schemas.values().find(is_its)?;
        Some(self.follow(schema))
    }

    /// The schema that `schema` refers to, or itself.
    pub fn follow<'a>(&'a self, schema: &'a Schema) -> &'a Schema {
        let target = schema.target_name();
        let target = target.and_then(|name| self.components.schemas.get(name));
        target.unwrap_or(schema)
    }
}

impl Schema {
    /// The name of the schema that it refers to, such as `io.k8s.api.core.v1.Container`.
    pub fn target_name(&self) -> Option<&str> {
        let mut parts = self.all_of.iter().chain([self]);
        parts.find_map(|part| part.reference.as_deref()?.rsplit('/').next())
    }

    /// Whether a value is an integer or a string.
    pub fn is_int_or_string(&self) -> bool {
        self.is_int_or_string || self.format == "int-or-string"
    }

    /// The schema of a map's values.
    pub fn values(&self) -> Option<&Schema> {
        match &self.additional_properties {
            Some(AdditionalProperties::Of(values)) => Some(values),
            _ => None,
        }
    }

    /// Whether an object may have fields that the schema does not name.
    pub fn is_open(&self) -> bool {
        self.keeps_unknown_fields || self.is_embedded || self.additional_properties.is_some()
    }
}
