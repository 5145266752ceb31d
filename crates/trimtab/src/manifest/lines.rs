//! Finds the line of a field. Only a message needs one, so the text is read a second time for it.

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_saphyr::Spanned;

/// Where an object was read from.
#[derive(Debug, Clone, Default)]
pub struct Source {
    pub file: Arc<str>,
    pub text: Arc<str>,
    /// Counted from zero, without the empty ones.
    pub document: usize,
    /// The way from the document to the object, such as `items[2]`.
    pub path: String,
    /// The file's documents, shared by all its objects, once a message has needed a line.
    pub(super) outline: Arc<OnceLock<Vec<Node>>>,
}

impl Source {
    /// The line of a field such as `spec.ports[0].name`, or else of its nearest ancestor.
    pub fn line_of(&self, field: &str) -> Option<u64> {
        let documents = self.outline.get_or_init(|| outline(&self.text));
        let mut node = documents.get(self.document)?;
        let mut line = node.0.first()?.line;
        let path = format!("{}.{field}", self.path);
        let mut rest = path.as_str();
        while let Some((child, after)) = node.child_at(rest.trim_start_matches('.')) {
            line = child.line;
            node = &child.node;
            rest = after;
        }
        Some(line).filter(|line| *line > 0)
    }
}

/// The documents that are not empty.
fn outline(text: &str) -> Vec<Node> {
    let documents: Vec<Spanned<Node>> =
        serde_saphyr::from_str_multiple_with_options(text, super::yaml_options())
            .unwrap_or_default();
    let nodes = documents.into_iter().map(|it| it.value);
    nodes.filter(|it| !it.0.is_empty()).collect()
}

/// The entries of a map or the items of a list. A scalar has none.
#[derive(Debug, Default)]
pub(super) struct Node(Vec<Child>);

#[derive(Debug)]
struct Child {
    /// A key, or an index.
    name: String,
    line: u64,
    node: Node,
}

impl Node {
    /// The child with which a path begins, and the rest of the path. A key may have dots itself.
    fn child_at<'a>(&self, path: &'a str) -> Option<(&Child, &'a str)> {
        let rest_after = |name: &str| {
            let plain = path.strip_prefix(name);
            let plain = plain.filter(|rest| rest.is_empty() || rest.starts_with(['.', '[']));
            plain.or_else(|| path.strip_prefix(&format!("[{name}]")))
        };
        let named = self.0.iter().filter(|child| !child.name.is_empty());
        let candidates = named.filter_map(|child| Some((child, rest_after(&child.name)?)));
        candidates.max_by_key(|(child, _)| child.name.len())
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(NodeVisitor)
    }
}

struct NodeVisitor;

macro_rules! visit_scalars {
    ($($method:ident($($scalar:ty)?)),*) => {$(
        fn $method<E: serde::de::Error>(self $(, _: $scalar)?) -> Result<Node, E> {
            Ok(Node::default())
        }
    )*};
}

impl<'de> Visitor<'de> for NodeVisitor {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("any value")
    }

    visit_scalars!(
        visit_unit(),
        visit_none(),
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some(item) = items.next_element::<Spanned<Node>>()? {
            children.push(Child {
                name: children.len().to_string(),
                line: item.referenced.line(),
                node: item.value,
            });
        }
        Ok(Node(children))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let mut children = Vec::new();
        while let Some((key, node)) = entries.next_entry::<Spanned<String>, Node>()? {
            children.push(Child {
                line: key.referenced.line(),
                name: key.value,
                node,
            });
        }
        Ok(Node(children))
    }
}

#[cfg(test)]
mod tests {
    use crate::manifest::parse;

    #[test]
    fn a_field_is_found_on_its_line_or_on_that_of_its_nearest_ancestor() {
        let text = "\
---
# Source: chart/templates/empty.yaml
---
{apiVersion: v1, kind: A, metadata: {name: a}}
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: B
  metadata:
    name: b
    labels:
      app.example.com/name: x
      80: yes
  spec:
    ports:
    - port: 1
    - port: 2
      name: null
";
        for text in [text.to_owned(), text.replace('\n', "\r\n")] {
            let manifests = parse("f", text.as_bytes()).unwrap();
            let is_read_again = || manifests[1].source.outline.get().is_some();
            assert!(!is_read_again(), "good manifests need no lines");
            assert_eq!(manifests[0].place(""), "f:4");
            assert!(is_read_again(), "one reading serves all objects of a file");
            for (field, line) in [
                ("", 9),
                ("kind", 10),
                ("metadata.labels.app.example.com/name", 14),
                ("metadata.labels[80]", 15),
                ("spec.ports[1].name", 20),
                ("spec.ports[0].missing", 18),
                ("specs", 9),
            ] {
                assert_eq!(manifests[1].place(field), format!("f:{line}"), "{field}");
            }
        }
    }
}
