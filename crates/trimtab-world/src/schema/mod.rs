//! The fields of the built-in kinds, as `tools/api-schema.py` read them from kube-apiserver.
//!
//! Clients speak JSON or protobuf, and the server keeps JSON. The schema converts between the two,
//! and tells how a strategic merge patch treats each list.

mod normalize;
mod protobuf;

use std::{collections::BTreeMap, sync::LazyLock};

static MESSAGES: LazyLock<BTreeMap<&str, Message>> =
    LazyLock::new(|| parse(include_str!("messages.txt")));

/// A struct of the API.
#[derive(Debug)]
pub struct Message {
    /// Such as `apps/v1.Deployment`.
    pub name: &'static str,
    /// In the order of their numbers.
    fields: Vec<Field>,
}

#[derive(Debug)]
pub struct Field {
    number: u32,
    /// `None` if JSON has this field's own fields in its place.
    key: Option<&'static str>,
    count: Count,
    shape: Shape,
    omit_empty: bool,
    omit_zero: bool,
    /// For a list that a patch merges: the key that identifies an item, empty if items are scalars.
    pub merge_key: Option<&'static str>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Count {
    /// It always has a value, if only zero.
    One,
    Optional,
    List,
    Map,
}

#[derive(Debug)]
enum Shape {
    Bool,
    Int,
    String,
    /// Base64 in JSON.
    Bytes,
    Time,
    MicroTime,
    Quantity,
    IntOrString,
    /// Any JSON, which protobuf carries as its text.
    Json,
    /// A list of strings that is the value of a map.
    Strings,
    /// Messages refer to each other, so each is looked up at its first use.
    Message(&'static str, std::sync::OnceLock<&'static Message>),
}

impl Message {
    /// The message of a built-in kind.
    pub fn of(api_version: &str, kind: &str) -> Option<&'static Self> {
        let (group, version) = api_version
            .rsplit_once('/')
            .unwrap_or(("core", api_version));
        let package = group.strip_suffix(".k8s.io").unwrap_or(group);
        let package = package.strip_suffix(".authorization").unwrap_or(package);
        MESSAGES.get(format!("{package}/{version}.{kind}").as_str())
    }

    /// A message that all groups share, such as `Status`.
    pub fn meta(kind: &str) -> &'static Self {
        Self::of("meta.k8s.io/v1", kind).expect("the schema has the messages of meta/v1")
    }

    /// The field with this JSON key.
    pub fn field(&self, key: &str) -> Option<&Field> {
        self.fields.iter().find_map(|field| match field.key {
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
}

fn parse(table: &'static str) -> BTreeMap<&'static str, Message> {
    let mut messages: Vec<Message> = Vec::new();
    for line in table.lines().filter(|line| !line.starts_with('#')) {
        match messages.last_mut() {
            Some(message) if line.starts_with(' ') => message.fields.push(parse_field(line)),
            _ => messages.push(Message {
                name: line,
                fields: Vec::new(),
            }),
        }
    }
    messages
        .into_iter()
        .map(|message| (message.name, message))
        .collect()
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
        for field in MESSAGES.values().flat_map(|message| &message.fields) {
            if let Shape::Message(name, _) = field.shape {
                assert!(MESSAGES.contains_key(name), "{name}");
            }
        }
    }

    #[test]
    fn a_custom_group_is_not_taken_for_a_built_in_one() {
        assert!(Message::of("rbac.authorization.k8s.io/v1", "ClusterRole").is_some());
        assert!(Message::of("apps.example.com/v1", "Deployment").is_none());
    }
}
