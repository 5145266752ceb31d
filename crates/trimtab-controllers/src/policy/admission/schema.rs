//! The server's OpenAPI v3 documents, as far as they give the fields of a kind their types.

use serde::Deserialize;
use trimtab_api::{Kind, openapi};
use trimtab_runtime::{internal::ReadExt, plan::Read};

/// The schemas of one API version.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct OpenApiDocument(openapi::Document);

/// The schema of one value.
#[derive(Clone, Copy)]
pub struct Schema<'a> {
    document: &'a OpenApiDocument,
    node: &'a openapi::Schema,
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
        Read::path(openapi::Document::path(kind), &[])
    }

    pub fn schema_of(&self, kind: &Kind) -> Option<Schema<'_>> {
        Some(self.follow(self.0.schema_of(kind)?))
    }

    /// The schema that `node` refers to, or its own.
    fn follow<'a>(&'a self, node: &'a openapi::Schema) -> Schema<'a> {
        Schema {
            document: self,
            node: self.0.follow(node),
        }
    }
}

impl<'a> Schema<'a> {
    pub fn shape(self) -> Shape<'a> {
        let Self { document, node } = self;
        if node.is_int_or_string() {
            return Shape::Unknown;
        }
        match (node.r#type.as_str(), node.format.as_str()) {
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
            ("object", _) => match node.values() {
                Some(values) => Shape::Map(document.follow(values)),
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
        self.node.is_open()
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
