use std::borrow::Cow;

use crate::{DecodeError, schema::Message};

/// A value in either encoding.
#[derive(Debug, Clone)]
pub struct Node<'a>(pub(super) Content<'a>);

pub(super) type Member<'a> = (Cow<'a, str>, Content<'a>);

#[derive(Debug, Clone)]
pub(super) enum Content<'a> {
    Null,
    Bool(bool),
    Number(serde_json::Number),
    Text(Cow<'a, str>),
    List(Vec<Content<'a>>),
    Object(Vec<Member<'a>>),
    /// JSON other than null, yet to be opened.
    Json(&'a str),
    /// Protobuf that is yet to be opened.
    Message(&'static Message, Parts<'a>),
}

/// The occurrences of one message, which protobuf reads as if they were concatenated.
#[derive(Debug, Clone)]
pub(super) struct Parts<'a> {
    pub first: &'a [u8],
    pub others: Vec<&'a [u8]>,
}

impl<'a> Node<'a> {
    /// A JSON document.
    pub fn json(document: &'a [u8]) -> Result<Self, DecodeError> {
        Content::json_document(document).map(Self)
    }

    /// An encoded message. It reads as the JSON that kube-apiserver would send in its place, but
    /// without `apiVersion` and `kind`, and without the fields that the schema lacks.
    pub fn protobuf(message: &'static Message, encoded: &'a [u8]) -> Self {
        Self(Content::Message(message, Parts::one(encoded)))
    }
}

impl<'a> Content<'a> {
    pub fn json_document(document: &'a [u8]) -> Result<Self, DecodeError> {
        let text = str::from_utf8(document).map_err(|_| DecodeError::new("JSON is not UTF-8"))?;
        Ok(Self::json(text.trim_ascii()))
    }

    /// JSON without space around it.
    pub fn json(text: &'a str) -> Self {
        match text {
            "null" => Self::Null,
            _ => Self::Json(text),
        }
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Null)
    }
}

impl<'a> Parts<'a> {
    pub fn one(first: &'a [u8]) -> Self {
        Self {
            first,
            others: Vec::new(),
        }
    }
}
