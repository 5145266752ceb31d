//! The server's OpenAPI v3 documents, as far as they give the fields of a kind their types.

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
    schemas: BTreeMap<String, Node>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Node {
    #[serde(rename = "$ref")]
    reference: Option<String>,
    all_of: Vec<Node>,
    r#type: String,
    format: String,
    items: Option<Box<Node>>,
    properties: BTreeMap<String, Node>,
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

#[derive(Deserialize)]
#[serde(untagged)]
enum AdditionalProperties {
    Of(Box<Node>),
    Any(IgnoredAny),
}

/// The schema of one value.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    document: &'a OpenApiDocument,
    node: &'a Node,
}

/// What a schema allows.
pub enum Shape<'a> {
    /// More than one type, as a quantity has, or one that the schema does not give.
    Unknown,
    /// A value of this CEL type.
    Scalar(&'static str),
    List(Schema<'a>),
    Map(Schema<'a>),
    Object,
}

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
        let is_its = |node: &&Node| node.kinds.iter().any(|named| named.values().eq(wanted));
        let node = self.components.schemas.values().find(is_its)?;
        Some(self.follow(node))
    }

    /// The schema that `node` refers to, or its own.
    fn follow<'a>(&'a self, node: &'a Node) -> Schema<'a> {
        let mut parts = node.all_of.iter().chain([node]);
        let target = parts
            .find_map(|part| part.reference.as_deref()?.rsplit('/').next())
            .and_then(|name| self.components.schemas.get(name));
        Schema {
            document: self,
            node: target.unwrap_or(node),
        }
    }
}

impl<'a> Schema<'a> {
    pub fn shape(self) -> Shape<'a> {
        let Self { document, node } = self;
        if node.is_int_or_string {
            return Shape::Unknown;
        }
        match (node.r#type.as_str(), node.format.as_str()) {
            (_, "int-or-string") => Shape::Unknown,
            ("boolean", _) => Shape::Scalar("bool"),
            ("integer", _) => Shape::Scalar("int"),
            ("number", _) => Shape::Scalar("double"),
            ("string", "byte") => Shape::Scalar("bytes"),
            ("string", "duration") => Shape::Scalar("duration"),
            ("string", "date" | "date-time") => Shape::Scalar("timestamp"),
            ("string", _) => Shape::Scalar("string"),
            ("array", _) => match &node.items {
                Some(items) => Shape::List(document.follow(items)),
                None => Shape::Unknown,
            },
            ("object", _) => match &node.additional_properties {
                Some(AdditionalProperties::Of(values)) => Shape::Map(document.follow(values)),
                _ if node.properties.is_empty() => Shape::Unknown,
                _ => Shape::Object,
            },
            _ => Shape::Unknown,
        }
    }

    /// The field that an expression calls `name`.
    pub fn field(self, name: &str) -> Option<Self> {
        let fields = &self.node.properties;
        let node = fields.get(name).or_else(|| fields.get(&unescape(name)))?;
        Some(self.document.follow(node))
    }

    /// Whether an object may have fields that the schema does not name.
    pub fn is_open(self) -> bool {
        let node = self.node;
        node.keeps_unknown_fields || node.is_embedded || node.additional_properties.is_some()
    }
}

/// Undoes Kubernetes' escapes, by which `a__dash__b` is `a-b` and `__if__` is `if`.
fn unescape(name: &str) -> String {
    let unescaped = name
        .replace("__dash__", "-")
        .replace("__dot__", ".")
        .replace("__slash__", "/")
        .replace("__underscores__", "__");
    let keyword = name.strip_prefix("__").and_then(|it| it.strip_suffix("__"));
    match keyword {
        Some(keyword) if unescaped == name => keyword.to_owned(),
        _ => unescaped,
    }
}
