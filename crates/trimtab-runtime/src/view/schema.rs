//! What a view is checked against: the table of built-in kinds or an OpenAPI schema, in one form.

use serde_json::{Value, json};
use trimtab_api::{
    openapi::{self, Document},
    schema::{self as table, Count, Field, Message},
};

/// The schema of one value.
#[derive(Clone, Copy)]
pub(super) enum Schema<'a> {
    Message(&'static Message),
    Field(&'static Field),
    /// One of the values of a field that is a list or a map.
    ItemOf(&'static Field),
    Scalar(Scalar),
    OpenApi(&'a Document, &'a openapi::Schema),
}

/// What a schema allows.
pub(super) enum Shape<'a> {
    Any,
    Scalar(Scalar),
    List(Schema<'a>),
    Map(Schema<'a>),
    Object(Object<'a>),
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalar {
    Bool,
    Int,
    Number,
    /// A string that may hold anything, even a time.
    Text,
    /// A string that is known to be no time and no base64.
    PlainText,
    Bytes,
    Time,
    Quantity,
    IntOrString,
}

pub(super) struct Object<'a> {
    /// Such as `Container`. The parts of a custom resource have none.
    pub name: Option<&'a str>,
    pub properties: Vec<Property<'a>>,
    /// Whether it may have other properties too.
    pub is_open: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Property<'a> {
    pub key: &'a str,
    pub schema: Schema<'a>,
    pub is_always_present: bool,
}

impl<'a> Schema<'a> {
    pub fn shape(self) -> Shape<'a> {
        match self {
            Self::Message(message) => Shape::Object(Object {
                name: message.name.rsplit('.').next(),
                properties: properties_of(message),
                is_open: false,
            }),
            Self::Field(field) => match (field.count, &field.shape) {
                (Count::List, _) => Shape::List(Self::ItemOf(field)),
                (Count::Map, _) => Shape::Map(Self::ItemOf(field)),
                (_, table::Shape::String) => Shape::Scalar(Scalar::PlainText),
                _ => item_shape(field),
            },
            Self::ItemOf(field) => item_shape(field),
            Self::Scalar(scalar) => Shape::Scalar(scalar),
            Self::OpenApi(document, schema) => openapi_shape(document, schema),
        }
    }
}

fn properties_of<'a>(message: &'static Message) -> Vec<Property<'a>> {
    let mut properties = Vec::new();
    for field in message.fields() {
        let Some(key) = field.key else {
            properties.extend(field.message().into_iter().flat_map(properties_of));
            continue;
        };
        properties.push(Property {
            key,
            schema: Schema::Field(field),
            is_always_present: field.is_always_present(),
        });
    }
    properties
}

fn item_shape<'a>(field: &'static Field) -> Shape<'a> {
    Shape::Scalar(match field.shape {
        table::Shape::Bool => Scalar::Bool,
        table::Shape::Int => Scalar::Int,
        table::Shape::String => Scalar::Text,
        table::Shape::Bytes => Scalar::Bytes,
        table::Shape::Time | table::Shape::MicroTime => Scalar::Time,
        table::Shape::Quantity => Scalar::Quantity,
        table::Shape::IntOrString => Scalar::IntOrString,
        table::Shape::Strings => return Shape::List(Schema::Scalar(Scalar::Text)),
        table::Shape::Json | table::Shape::Message(..) => {
            let message = field.message().map(Schema::Message);
            return message.map_or(Shape::Any, Schema::shape);
        }
    })
}

fn openapi_shape<'a>(document: &'a Document, schema: &'a openapi::Schema) -> Shape<'a> {
    let name = schema.target_name().and_then(|it| it.rsplit('.').next());
    let schema = document.follow(schema);
    let part = |schema| Schema::OpenApi(document, schema);
    let property = |(key, inner): (&'a String, &'a openapi::Schema)| Property {
        key,
        schema: part(inner),
        is_always_present: inner.default.is_some()
            || schema.required.iter().any(|it| it == key.as_str()),
    };
    match (schema.r#type.as_str(), schema.format.as_str()) {
        _ if name == Some("Quantity") => Shape::Scalar(Scalar::Quantity),
        _ if schema.is_int_or_string() => Shape::Scalar(Scalar::IntOrString),
        ("boolean", _) => Shape::Scalar(Scalar::Bool),
        ("integer", _) => Shape::Scalar(Scalar::Int),
        ("number", _) => Shape::Scalar(Scalar::Number),
        ("string", "byte") => Shape::Scalar(Scalar::Bytes),
        ("string", "date-time") => Shape::Scalar(Scalar::Time),
        ("string", _) => Shape::Scalar(Scalar::Text),
        ("array", _) => (schema.items.as_deref()).map_or(Shape::Any, |it| Shape::List(part(it))),
        ("object", _) => match schema.values() {
            Some(values) => Shape::Map(part(values)),
            None => Shape::Object(Object {
                name,
                properties: schema.properties.iter().map(property).collect(),
                is_open: schema.is_open() || schema.properties.is_empty(),
            }),
        },
        _ => Shape::Any,
    }
}

impl Shape<'_> {
    /// What to call it, and a value of each JSON type that it can have.
    pub fn samples(&self) -> (&'static str, Vec<Value>) {
        match self {
            Self::Any => ("anything", vec![Value::Null]),
            Self::List(_) => ("a list", vec![json!([])]),
            Self::Map(_) => ("a map", vec![json!({})]),
            Self::Object(_) => ("an object", vec![json!({})]),
            Self::Scalar(Scalar::Bool) => ("a boolean", vec![json!(true)]),
            Self::Scalar(Scalar::Int) => ("an integer", vec![json!(1)]),
            Self::Scalar(Scalar::Number) => ("a number", vec![json!(0.5)]),
            Self::Scalar(Scalar::Text | Scalar::PlainText) => ("a string", vec![json!("1")]),
            Self::Scalar(Scalar::Bytes) => ("bytes in base64", vec![json!("MQ==")]),
            Self::Scalar(Scalar::Time) => ("a time", vec![json!("2001-01-01T00:00:00Z")]),
            Self::Scalar(Scalar::Quantity) => ("a quantity", vec![json!("1")]),
            Self::Scalar(Scalar::IntOrString) => {
                ("an integer or a string", vec![json!(1), json!("1")])
            }
        }
    }

    /// Whether a value may have fields, to which a later release may add.
    pub fn holds_objects(&self) -> bool {
        match self {
            Self::Object(_) => true,
            Self::List(inner) | Self::Map(inner) => inner.shape().holds_objects(),
            Self::Any | Self::Scalar(_) => false,
        }
    }
}

impl<'a> Object<'a> {
    pub fn property(&self, key: &str) -> Option<Property<'a>> {
        self.properties.iter().find(|it| it.key == key).copied()
    }

    /// Makes it the schema of a whole object. A CRD says next to nothing of the metadata.
    pub fn add_metadata(&mut self) {
        let is_described = self.property("metadata").is_some_and(
            |it| matches!(it.schema.shape(), Shape::Object(object) if object.name.is_some()),
        );
        self.properties.retain(|it| match it.key {
            "apiVersion" | "kind" => false,
            "metadata" => is_described,
            _ => true,
        });
        if !is_described {
            self.properties.push(Property {
                key: "metadata",
                schema: Schema::Message(Message::meta("ObjectMeta")),
                is_always_present: true,
            });
        }
    }
}
