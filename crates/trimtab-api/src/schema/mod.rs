//! The fields of the built-in kinds, as `tools/api-schema.py` read them from kube-apiserver.
//!
//! With it, [`reader`](crate::reader) reads protobuf by the fields' JSON names, and the in-memory
//! server encodes and patches its objects. Nothing is parsed before its first use.

mod encode;
mod normalize;

use std::{
    collections::BTreeMap,
    sync::{LazyLock, OnceLock},
};

pub use normalize::Defaulter;

static MESSAGES: LazyLock<BTreeMap<&str, Message>> =
    LazyLock::new(|| parse(include_str!("messages.txt")));

/// A struct of the API.
#[derive(Debug)]
pub struct Message {
    /// Such as `apps/v1.Deployment`.
    pub name: &'static str,
    rows: &'static str,
    fields: OnceLock<Vec<Field>>,
}

/// A field of a [`Message`].
#[derive(Debug)]
pub struct Field {
    /// Its number in protobuf.
    pub number: u32,
    /// `None` if JSON has this field's own fields in its place.
    pub key: Option<&'static str>,
    /// How many values it has.
    pub count: Count,
    /// What each value is.
    pub shape: Shape,
    omit_empty: bool,
    omit_zero: bool,
    /// For a list that a patch merges: the key that identifies an item, empty if items are scalars.
    pub merge_key: Option<&'static str>,
}

/// How many values a [`Field`] has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Count {
    /// It always has a value, if only zero.
    One,
    /// One or none.
    Optional,
    /// A list of them.
    List,
    /// A map from strings to them.
    Map,
}

/// What a value of a [`Field`] is.
#[derive(Debug)]
pub enum Shape {
    /// True or false.
    Bool,
    /// Of 32 or 64 bits.
    Int,
    /// A text, or the value of an enum.
    String,
    /// Base64 in JSON.
    Bytes,
    /// To the second.
    Time,
    /// To the microsecond.
    MicroTime,
    /// Such as `100m`.
    Quantity,
    /// Such as `1` or `25%`.
    IntOrString,
    /// Any JSON, which protobuf carries as its text.
    Json,
    /// A list of strings that is the value of a map.
    Strings,
    /// Messages refer to each other, so each is looked up at its first use.
    Message(&'static str, OnceLock<&'static Message>),
}

impl Message {
    /// The message of a built-in kind.
    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        let (group, version) = api_version
            .rsplit_once('/')
            .unwrap_or(("core", api_version));
        let package = group.strip_suffix(".k8s.io").unwrap_or(group);
        let package = package.strip_suffix(".authorization").unwrap_or(package);
        let package = package.strip_suffix(".apiserver").unwrap_or(package);
        MESSAGES.get(format!("{package}/{version}.{kind}").as_str())
    }

    /// A message that all groups share, such as `Status`.
    pub fn meta(kind: &str) -> &'static Self {
        Self::of("meta.k8s.io/v1", kind).expect("the schema has the messages of meta/v1")
    }

    /// In the order of their numbers.
    pub fn fields(&self) -> &[Field] {
        let parse = || self.rows.lines().map(parse_field).collect();
        self.fields.get_or_init(parse)
    }

    /// The field with this JSON key.
    pub fn field(&self, key: &str) -> Option<&Field> {
        self.fields().iter().find_map(|field| match field.key {
            Some(own) => (own == key).then_some(field),
            None => field.message()?.field(key),
        })
    }
}

impl Field {
    /// The message that it holds, or that its items are.
    pub fn message(&self) -> Option<&'static Message> {
        match &self.shape {
            Shape::Message(name, found) => Some(found.get_or_init(|| &MESSAGES[name])),
            _ => None,
        }
    }

    /// Whether a valid object has it, and not as null.
    pub fn is_always_present(&self) -> bool {
        let is_plain_struct = self.count == Count::One && self.message().is_some();
        !self.omit_zero && (is_plain_struct || !self.omit_empty)
    }

    /// Whether JSON leaves it out if it is zero, empty or null. Go's `omitempty` leaves a struct in
    /// place, be it a time that is written as null.
    pub fn omits_zero(&self) -> bool {
        let is_scalar = matches!(
            self.shape,
            Shape::Bool | Shape::Int | Shape::String | Shape::Bytes
        );
        if self.count == Count::One && !is_scalar {
            self.omit_zero
        } else {
            self.omit_empty
        }
    }
}

fn parse(mut table: &'static str) -> BTreeMap<&'static str, Message> {
    let mut messages = BTreeMap::new();
    while let Some((name, rest)) = table.split_once('\n') {
        let lines = rest.split_inclusive('\n');
        let rows = lines.take_while(|line| line.starts_with(' '));
        let (rows, rest) = rest.split_at(rows.map(str::len).sum());
        table = rest;
        if !name.starts_with('#') {
            let name = name.trim_end();
            let fields = OnceLock::new();
            messages.insert(name, Message { name, rows, fields });
        }
    }
    messages
}

fn parse_field(line: &'static str) -> Field {
    let words: Vec<_> = line.split_whitespace().collect();
    let counts = [
        ("*", Count::Optional),
        ("[]", Count::List),
        ("{}", Count::Map),
    ];
    let (shape, count) = counts
        .into_iter()
        .find_map(|(prefix, count)| Some((words[2].strip_prefix(prefix)?, count)))
        .unwrap_or((words[2], Count::One));
    let options = &words[3..];
    Field {
        number: words[0].parse().expect("a field begins with its number"),
        key: Some(words[1]).filter(|key| *key != "-"),
        count,
        shape: match shape {
            "bool" => Shape::Bool,
            "int" => Shape::Int,
            "string" => Shape::String,
            "bytes" => Shape::Bytes,
            "time" => Shape::Time,
            "microtime" => Shape::MicroTime,
            "quantity" => Shape::Quantity,
            "intorstring" => Shape::IntOrString,
            "json" => Shape::Json,
            "strings" => Shape::Strings,
            name => Shape::Message(name, Default::default()),
        },
        omit_empty: options.contains(&"omitempty"),
        omit_zero: options.contains(&"omitzero"),
        merge_key: options
            .iter()
            .find_map(|option| option.strip_prefix("merge=")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_message_that_a_field_names_exists() {
        for field in MESSAGES.values().flat_map(Message::fields) {
            if let Shape::Message(name, _) = field.shape {
                assert!(MESSAGES.contains_key(name), "{name}");
            }
        }
    }

    #[test]
    fn a_custom_group_is_not_taken_for_a_built_in_one() {
        assert!(Message::of("rbac.authorization.k8s.io/v1", "ClusterRole").is_some());
        assert!(Message::of("flowcontrol.apiserver.k8s.io/v1", "FlowSchema").is_some());
        assert!(Message::of("apps.example.com/v1", "Deployment").is_none());
    }
}
