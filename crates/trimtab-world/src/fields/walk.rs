//! Walks through an object along its layout: to list, compare, merge and remove its fields.

use serde_json::Value;

use super::{
    layout::Layout,
    set::{FieldSet, Path, reaches, show},
};
use crate::json::{entries, items};

/// A field or an item that can have an owner of its own.
struct Part<'a> {
    step: String,
    value: &'a Value,
    layout: Layout<'a>,
    /// A field that the schema names is there for the sake of its parts. A map's key or a list's
    /// item is owned as well as its parts.
    is_named: bool,
}

fn parts<'a>(value: &'a Value, layout: Layout<'a>) -> Vec<Part<'a>> {
    match value {
        Value::Object(fields) if !layout.is_atomic() => {
            let part = |(key, value): (&String, &'a Value)| {
                let named = layout.named_field(key);
                Some(Part {
                    step: format!("f:{key}"),
                    value,
                    layout: named.or_else(|| layout.entry(key))?,
                    is_named: named.is_some(),
                })
            };
            fields.iter().filter_map(part).collect()
        }
        Value::Array(list) => {
            let Some(keys) = layout.list_keys() else {
                return Vec::new();
            };
            let part = |value| Part {
                step: layout.step_to_item(&keys, value),
                value,
                layout: layout.item(),
                is_named: false,
            };
            list.iter().map(part).collect()
        }
        _ => Vec::new(),
    }
}

fn find<'p, 'a>(parts: &'p [Part<'a>], step: &str) -> Option<&'p Part<'a>> {
    parts.iter().find(|part| part.step == step)
}

/// The fields that the schema lacks, such as `spec.ports[0].nmae`.
pub fn unknown_fields(object: &Value, layout: Layout<'_>) -> Vec<String> {
    fn visit(value: &Value, layout: Layout<'_>, place: &str, found: &mut Vec<String>) {
        for (index, item) in items(value).iter().enumerate() {
            visit(item, layout.item(), &format!("{place}[{index}]"), found);
        }
        for (key, inner) in entries(value) {
            let place = format!("{place}.{key}");
            match layout.entry(key) {
                Some(layout) => visit(inner, layout, &place, found),
                None => found.push(place[1..].to_owned()),
            }
        }
    }
    let mut found = Vec::new();
    visit(object, layout, "", &mut found);
    found
}

/// The fields that an applied object states. The error names an item that a list has twice.
pub fn stated_fields(object: &Value, layout: Layout<'_>) -> Result<FieldSet, String> {
    fn visit(all: &[Part<'_>], path: &mut Path, set: &mut FieldSet) -> Result<(), String> {
        for part in all {
            path.push(part.step.clone());
            let inner = parts(part.value, part.layout);
            let is_keyed_list = part.value.is_array() && part.layout.list_keys().is_some();
            let is_leaf = inner.is_empty() && !is_keyed_list;
            if (is_leaf || !part.is_named) && !set.insert(path.clone()) {
                return Err(format!("duplicate entries for {}", show(path)));
            }
            visit(&inner, path, set)?;
            path.pop();
        }
        Ok(())
    }
    let mut set = FieldSet::new();
    visit(&parts(object, layout), &mut Path::new(), &mut set)?;
    Ok(set)
}

/// How two versions of an object differ.
#[derive(Default)]
pub struct Changes {
    /// Added, or given another value.
    pub written: FieldSet,
    pub removed: FieldSet,
}

impl Changes {
    pub fn between(old: &Value, new: &Value, layout: Layout<'_>) -> Self {
        let mut changes = Self::default();
        changes.visit(Some(old), Some(new), layout, &mut Path::new());
        changes
    }

    fn visit(
        &mut self,
        old: Option<&Value>,
        new: Option<&Value>,
        layout: Layout<'_>,
        path: &mut Path,
    ) {
        // A built-in kind cannot tell a null from no value. A custom one can.
        let is_built_in = matches!(layout, Layout::BuiltIn { .. });
        let is_unset = |value: Option<&Value>| value.is_none_or(Value::is_null);
        let is_same = old == new || (is_built_in && is_unset(old) && is_unset(new));
        if is_same || *path == ["f:metadata", "f:managedFields"] {
            return;
        }
        let before = old.map(|old| parts(old, layout)).unwrap_or_default();
        let after = new.map(|new| parts(new, layout)).unwrap_or_default();
        if new.is_none() {
            self.removed.insert(path.clone());
        } else if old.is_none() || (before.is_empty() && after.is_empty()) {
            self.written.insert(path.clone());
        }
        let dropped = before.iter().filter(|it| find(&after, &it.step).is_none());
        for part in after.iter().chain(dropped) {
            let [old, new] = [&before, &after].map(|all| Some(find(all, &part.step)?.value));
            path.push(part.step.clone());
            self.visit(old, new, part.layout, path);
            path.pop();
        }
    }
}

/// `live` with all that `applied` states.
pub fn merge(live: &Value, applied: &Value, layout: Layout<'_>) -> Value {
    let known = parts(live, layout);
    if known.is_empty() {
        return applied.clone();
    }
    match (live, applied) {
        (Value::Array(_), Value::Array(_)) => merge_items(&known, &parts(applied, layout)).into(),
        (Value::Object(_), Value::Object(fields)) => {
            let mut merged = live.clone();
            for (key, value) in fields {
                if let Some(layout) = layout.entry(key) {
                    merged[key] = merge(&live[key], value, layout);
                }
            }
            merged
        }
        // A null gives up the applier's own parts, and leaves those of others.
        (_, Value::Null) => live.clone(),
        _ => applied.clone(),
    }
}

/// The applied items keep their order. Each of the others stays in front of the applied item that
/// it preceded.
fn merge_items(known: &[Part<'_>], applied: &[Part<'_>]) -> Vec<Value> {
    let is_foreign = |part: &&Part<'_>| find(applied, &part.step).is_none();
    let mut rest = known.iter().peekable();
    let mut merged = Vec::new();
    for (index, part) in applied.iter().enumerate() {
        let next_shared = applied[index..].iter().find_map(|it| find(known, &it.step));
        let next_shared = next_shared.map(|shared| &shared.step);
        while let Some(passed) = rest.next_if(|it| Some(&it.step) != next_shared) {
            if is_foreign(&passed) {
                merged.push(passed.value.clone());
            }
        }
        let live = find(known, &part.step).map_or(&Value::Null, |it| it.value);
        merged.push(merge(live, part.value, part.layout));
        rest.next_if(|it| it.step == part.step);
    }
    merged.extend(rest.filter(is_foreign).map(|part| part.value.clone()));
    merged
}

/// Removes what an applier has dropped: each part of `before` that nobody owns now.
pub struct Pruning<'a> {
    pub before: &'a FieldSet,
    pub owned: &'a FieldSet,
}

impl Pruning<'_> {
    pub fn prune(&self, value: &mut Value, layout: Layout<'_>, path: &mut Path) {
        if !reaches(self.before, path) {
            return;
        }
        match value {
            Value::Object(fields) if !layout.is_atomic() => fields.retain(|key, value| {
                let is_named = layout.named_field(key).is_some();
                let Some(layout) = layout.entry(key) else {
                    return true;
                };
                self.keeps(value, layout, format!("f:{key}"), is_named, path)
            }),
            Value::Array(list) => {
                if let Some(keys) = layout.list_keys() {
                    list.retain_mut(|item| {
                        let step = layout.step_to_item(&keys, item);
                        self.keeps(item, layout.item(), step, false, path)
                    });
                }
            }
            _ => {}
        }
    }

    fn keeps(
        &self,
        value: &mut Value,
        layout: Layout<'_>,
        step: String,
        is_named: bool,
        path: &mut Path,
    ) -> bool {
        path.push(step);
        let is_in = |set: &FieldSet| set.contains(path) || (is_named && reaches(set, path));
        let stays = !is_in(self.before) || is_in(self.owned) || *path == ["f:metadata"];
        if stays {
            self.prune(value, layout, path);
        }
        path.pop();
        stays
    }
}
