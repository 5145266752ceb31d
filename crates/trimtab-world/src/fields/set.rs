//! Sets of fields, and their form in `managedFields`.

use std::{collections::BTreeSet, ops::Bound};

use serde_json::{Value, json};

use crate::json::entries;

/// The steps from an object to one of its parts. A step is `f:NAME` for a field, `k:{KEYS}` for an
/// item of a list, and `v:VALUE` for a member of a set.
pub type Path = Vec<String>;

pub type FieldSet = BTreeSet<Path>;

/// Whether the set has this path or one below it.
pub fn reaches(set: &FieldSet, path: &[String]) -> bool {
    let mut following = set.range::<[String], _>((Bound::Included(path), Bound::Unbounded));
    following.next().is_some_and(|next| next.starts_with(path))
}

/// The set as `fieldsV1`: a tree of steps, in which `.` marks an inner node that is a member.
pub fn encode(set: &FieldSet) -> Value {
    let mut tree = json!({});
    let mut paths = set.iter().peekable();
    while let Some(path) = paths.next() {
        let node = path.iter().fold(&mut tree, |node, step| &mut node[step]);
        let is_inner = paths.peek().is_some_and(|next| next.starts_with(path));
        *node = if is_inner {
            json!({".": {}})
        } else {
            json!({})
        };
    }
    tree
}

pub fn decode(tree: &Value) -> FieldSet {
    fn visit(node: &Value, path: &mut Path, set: &mut FieldSet) {
        for (step, inner) in entries(node).filter(|(step, _)| *step != ".") {
            path.push(step.clone());
            if inner.get(".").is_some() || entries(inner).next().is_none() {
                set.insert(path.clone());
            }
            visit(inner, path, set);
            path.pop();
        }
    }
    let mut set = FieldSet::new();
    visit(tree, &mut Path::new(), &mut set);
    set
}

/// A path as errors show it, such as `.spec.containers[name="app"].image`.
pub fn show(path: &[String]) -> String {
    let show_step = |step: &String| match step.split_once(':') {
        Some(("k", keys)) => {
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            let pairs = entries(&keys).map(|(key, value)| format!("{key}={value}"));
            format!("[{}]", pairs.collect::<Vec<_>>().join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        _ => format!(".{}", step.strip_prefix("f:").unwrap_or(step)),
    };
    path.iter().map(show_step).collect()
}
