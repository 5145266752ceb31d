//! The entries of `managedFields`, and what an update and an apply do to them.

use serde_json::{Value, json};
use trimtab_api::Time;

use super::{
    layout::Layout,
    set::{self, FieldSet, Path},
    walk::{Changes, Pruning, merge, stated_fields, unknown_fields},
};
use crate::{
    Error, Result,
    json::{entries, items, text, timestamp},
    resources::Resource,
};

/// It gets the fields of an object that has no `managedFields` at its first apply.
const BEFORE_FIRST_APPLY: Manager<'_> = Manager::named("before-first-apply");
const UNOWNED_METADATA: [&str; 8] = [
    "f:creationTimestamp",
    "f:generation",
    "f:managedFields",
    "f:name",
    "f:namespace",
    "f:resourceVersion",
    "f:selfLink",
    "f:uid",
];

/// An owner of fields. One name is several owners if it writes in several ways.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Manager<'a> {
    pub name: &'a str,
    pub is_applier: bool,
    pub subresource: &'a str,
}

impl<'a> Manager<'a> {
    /// One that updates the object itself.
    pub const fn named(name: &'a str) -> Self {
        Self {
            name,
            is_applier: false,
            subresource: "",
        }
    }

    /// Nobody owns an object's identity, or what the server takes back from a write.
    fn may_own(self, resource: &Resource, path: &[String]) -> bool {
        let step = |index: usize| path.get(index).map_or("", String::as_str);
        let writes_status = self.subresource == "status";
        match (step(0), step(1)) {
            ("" | "f:apiVersion" | "f:kind", _) | ("f:metadata", "") => false,
            ("f:metadata", field) if UNOWNED_METADATA.contains(&field) => false,
            ("f:status", _) => writes_status || !resource.has("status"),
            ("f:spec", _) => !writes_status,
            ("f:metadata", field) if writes_status => !matches!(
                (resource.rules(), field),
                ("deployments.apps", "f:labels") | ("pods", "f:ownerReferences")
            ),
            _ => true,
        }
    }

    fn describe(self, resource: &Resource) -> String {
        let mut text = format!("{:?}", self.name);
        if !self.subresource.is_empty() {
            text += &format!(" with subresource {:?}", self.subresource);
        }
        if !self.is_applier {
            text += &format!(" using {}", resource.kind.api_version());
        }
        text
    }
}

struct Entry<'a> {
    manager: Manager<'a>,
    /// When it last changed the object.
    time: Value,
    fields: FieldSet,
}

struct Ledger<'a> {
    resource: &'a Resource,
    entries: Vec<Entry<'a>>,
}

fn managed_fields(object: &Value) -> &[Value] {
    items(&object["metadata"]["managedFields"])
}

impl<'a> Ledger<'a> {
    fn read(resource: &'a Resource, object: &'a Value) -> Self {
        let entry = |entry: &'a Value| Entry {
            manager: Manager {
                name: text(&entry["manager"]),
                is_applier: entry["operation"] == "Apply",
                subresource: text(&entry["subresource"]),
            },
            time: entry["time"].clone(),
            fields: set::decode(&entry["fieldsV1"]),
        };
        let entries = managed_fields(object).iter().map(entry).collect();
        Self { resource, entries }
    }

    fn write(mut self) -> Value {
        self.entries.retain(|entry| !entry.fields.is_empty());
        self.entries
            .sort_by_cached_key(|Entry { manager, time, .. }| {
                (!manager.is_applier, text(time).to_owned(), *manager)
            });
        let write = |entry: &Entry<'_>| {
            json!({
                "apiVersion": self.resource.kind.api_version(),
                "fieldsType": "FieldsV1",
                "fieldsV1": set::encode(&entry.fields),
                "manager": entry.manager.name,
                "operation": if entry.manager.is_applier { "Apply" } else { "Update" },
                "subresource": entry.manager.subresource,
                "time": entry.time,
            })
        };
        self.entries.iter().map(write).collect()
    }

    fn entry(&mut self, manager: Manager<'a>) -> &mut Entry<'a> {
        let known = self.entries.iter().position(|it| it.manager == manager);
        let index = known.unwrap_or_else(|| {
            self.entries.push(Entry {
                manager,
                time: Value::Null,
                fields: FieldSet::new(),
            });
            self.entries.len() - 1
        });
        &mut self.entries[index]
    }

    fn changes(&self, old: &Value, new: &Value, manager: Manager<'_>) -> Changes {
        let mut changes = Changes::between(old, new, Layout::of(self.resource));
        for set in [&mut changes.written, &mut changes.removed] {
            set.retain(|path| manager.may_own(self.resource, path));
        }
        changes
    }

    /// Whoever owned a field that has changed loses it.
    fn disown(&mut self, changes: &Changes) {
        let is_untouched =
            |path: &Path| !changes.written.contains(path) && !changes.removed.contains(path);
        for entry in &mut self.entries {
            entry.fields.retain(is_untouched);
        }
    }

    fn record_update(&mut self, old: &Value, new: &Value, manager: Manager<'a>) {
        let changes = self.changes(old, new, manager);
        self.disown(&changes);
        if !changes.written.is_empty() {
            let entry = self.entry(manager);
            entry.fields.extend(changes.written);
            // A real server keeps no time for a write to the scale.
            if manager.subresource != "scale" {
                entry.time = timestamp(Time::now());
            }
        }
    }

    fn check_conflicts(&self, changes: &Changes) -> Result<()> {
        let mut owners: Vec<_> = self.entries.iter().collect();
        owners.sort_by_key(|entry| entry.manager);
        let mut conflicts = Vec::new();
        for entry in owners {
            let contested = entry.fields.intersection(&changes.written);
            let owner = entry.manager.describe(self.resource);
            conflicts.extend(contested.map(|path| (owner.clone(), set::show(path))));
        }
        if conflicts.is_empty() {
            return Ok(());
        }
        Err(conflict_error(&conflicts))
    }
}

/// Each conflict is an owner and a field.
fn conflict_error(conflicts: &[(String, String)]) -> Error {
    let message = if let [(owner, field)] = conflicts {
        format!("Apply failed with 1 conflict: conflict with {owner}: {field}")
    } else {
        let mut lines = Vec::new();
        for of_one_owner in conflicts.chunk_by(|a, b| a.0 == b.0) {
            lines.push(format!("conflicts with {}:", of_one_owner[0].0));
            lines.extend(of_one_owner.iter().map(|(_, field)| format!("- {field}")));
        }
        let count = conflicts.len();
        format!("Apply failed with {count} conflicts: {}", lines.join("\n"))
    };
    let add_cause = |error: Error, (owner, field): &(String, String)| {
        let message = format!("conflict with {owner}");
        error.with_cause(
            json!({"reason": "FieldManagerConflict", "message": message, "field": field}),
        )
    };
    let error = Error::new(409, "Conflict", message);
    conflicts.iter().fold(error, add_cause)
}

/// What an object is before anybody has set a field.
fn blank(resource: &Resource) -> Value {
    let normal = |message: &crate::schema::Message| message.normalize(Value::Null, |_, _| {}).ok();
    resource.message.and_then(normal).unwrap_or(json!({}))
}

/// The `managedFields` of `new`, which a create or an update is about to store in place of `old`.
/// An object that has none gets none from an update.
pub fn after_update(
    resource: &Resource,
    old: Option<&Value>,
    new: &Value,
    manager: Manager<'_>,
) -> Value {
    if manager.is_applier || resource.is_permissive {
        return new["metadata"]["managedFields"].clone();
    }
    // A client may rewrite the entries, but not through a subresource.
    let takes_stated = manager.subresource.is_empty() && !managed_fields(new).is_empty();
    let mut ledger = Ledger::read(resource, old.filter(|_| !takes_stated).unwrap_or(new));
    match old {
        None => ledger.record_update(&blank(resource), new, manager),
        Some(_) if ledger.entries.iter().all(|it| it.fields.is_empty()) => return Value::Null,
        Some(old) => ledger.record_update(old, new, manager),
    }
    ledger.write()
}

/// The object after `manager` has applied `applied`, with its new `managedFields`.
pub fn apply(
    resource: &Resource,
    live: Option<&Value>,
    applied: &Value,
    manager: Manager<'_>,
    is_forced: bool,
) -> Result<Value> {
    let layout = Layout::of(resource);
    let malformed = |cause: String| {
        let message = format!("failed to create typed patch object: {cause}");
        Error::new(500, "", message)
    };
    if let Some(field) = unknown_fields(applied, layout).first() {
        return Err(malformed(format!(".{field}: field not declared in schema")));
    }
    let mut stated = stated_fields(applied, layout).map_err(malformed)?;
    stated.retain(|path| manager.may_own(resource, path));

    let blank = blank(resource);
    let live = live.unwrap_or(&blank);
    let mut ledger = Ledger::read(resource, live);
    if ledger.entries.is_empty() {
        ledger.record_update(&blank, live, BEFORE_FIRST_APPLY);
    }
    let before = std::mem::take(&mut ledger.entry(manager).fields);
    let of_others = ledger.entries.iter().flat_map(|entry| &entry.fields);
    let pruning = Pruning {
        before: &before,
        owned: &of_others.chain(&stated).cloned().collect(),
    };
    let mut new = merge(live, applied, layout);
    pruning.prune(&mut new, layout, &mut Path::new());

    let changes = ledger.changes(live, &new, manager);
    if !is_forced {
        ledger.check_conflicts(&changes)?;
    }
    ledger.disown(&changes);
    let entry = ledger.entry(manager);
    entry.fields = stated;
    if new != *live {
        entry.time = timestamp(Time::now());
    }
    new["metadata"]["managedFields"] = ledger.write();
    Ok(new)
}

/// Whether two objects are equal but for the times in their `managedFields`, and so their order.
pub fn differs_only_in_times(old: &Value, new: &Value) -> bool {
    fn equal_but_for(key: &str, old: &Value, new: &Value) -> bool {
        let rest = |object| entries(object).filter(move |(own, _)| *own != key);
        rest(old).eq(rest(new))
    }
    let (before, after) = (managed_fields(old), managed_fields(new));
    let was_there = |entry| before.iter().any(|it| equal_but_for("time", it, entry));
    equal_but_for("metadata", old, new)
        && equal_but_for("managedFields", &old["metadata"], &new["metadata"])
        && before.len() == after.len()
        && after.iter().all(was_there)
}
