//! An object of any kind, as the rules see it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};
use trimtab_api::{DecodeError, Map, Meta, Raw, Str, Time};
use trimtab_runtime::view::{Format, Ref, View};

use super::{
    code::Code,
    finding::{Cause, ObjectRef},
    pod::{Condition, Pod},
};
use crate::json;

pub const REVISION: &str = "deployment.kubernetes.io/revision";
pub const TEMPLATE_GENERATION: &str = "deprecated.daemonset.template.generation";
pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
pub const PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
pub const OLD_STORAGE_CLASS: &str = "volume.beta.kubernetes.io/storage-class";

/// The large fields of a spec or a status that no rule reads.
const SKIPPED: [&str; 6] = [
    "images",
    "jobTemplate",
    "request",
    "template",
    "versions",
    "volumeClaimTemplates",
];

/// An object's JSON, without its metadata and its large fields.
#[derive(Debug, Default)]
pub struct Fields {
    json: Value,
    conditions: Vec<Condition>,
    template_labels: Map,
    /// When anything but its status was last written, by its managed fields.
    edited: Option<Time>,
    /// When its status was.
    reported: Option<Time>,
    /// The field managers of its status.
    reporters: Vec<Str>,
}

type RawFields<'a> = BTreeMap<String, &'a RawValue>;

fn parsed<'a, T: Deserialize<'a>>(raw: &'a RawValue) -> Option<T> {
    serde_json::from_str(raw.get()).ok()
}

fn nested<'a>(fields: &RawFields<'a>, name: &str) -> Option<RawFields<'a>> {
    parsed(fields.get(name).copied()?)
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    labels: Map,
    managed_fields: Vec<Writer>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Writer {
    manager: Str,
    time: Option<Time>,
    subresource: String,
    fields_v1: WrittenFields,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct WrittenFields {
    #[serde(rename = "f:status")]
    status: Option<serde::de::IgnoredAny>,
}

impl Writer {
    /// A custom kind may have a status without the subresource.
    fn wrote_status(&self) -> bool {
        self.subresource == "status" || self.fields_v1.status.is_some()
    }
}

fn metadata(fields: &RawFields<'_>) -> Metadata {
    let raw = fields.get("metadata");
    raw.and_then(|raw| parsed(raw)).unwrap_or_default()
}

impl View for Fields {
    const FORMAT: Format = Format::Json;

    /// A custom resource may hold anything, so a field of the wrong type reads as absent.
    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let top: RawFields<'_> = serde_json::from_slice(object.json()?)?;
        let mut this = Self::default();
        for writer in metadata(&top).managed_fields {
            if writer.wrote_status() {
                this.reported = this.reported.max(writer.time);
                this.reporters.push(writer.manager);
            } else {
                this.edited = this.edited.max(writer.time);
            }
        }
        for (name, raw) in top {
            this.json[&name] = match name.as_str() {
                "metadata" => continue,
                "spec" | "status" => this.slimmed(raw),
                _ => parsed(raw).unwrap_or_default(),
            };
        }
        let conditions = json::items(&this.json, "/status/conditions");
        this.conditions = conditions.iter().map(condition).collect();
        if this.conditions.is_empty() {
            this.conditions = conditions_by_gateway(&this.json);
        }
        Ok(this)
    }

    fn keeps_annotation(key: &str) -> bool {
        [
            REVISION,
            TEMPLATE_GENERATION,
            SELECTED_NODE,
            PROVISIONER,
            OLD_STORAGE_CLASS,
        ]
        .contains(&key)
    }
}

impl Fields {
    fn slimmed(&mut self, raw: &RawValue) -> Value {
        let fields: RawFields<'_> = parsed(raw).unwrap_or_default();
        let job = nested(&fields, "jobTemplate").and_then(|job| nested(&job, "spec"));
        if let Some(template) = nested(job.as_ref().unwrap_or(&fields), "template") {
            self.template_labels = metadata(&template).labels;
        }
        let mut kept = serde_json::Map::new();
        for (name, raw) in fields {
            if !SKIPPED.contains(&name.as_str()) {
                kept.insert(name, parsed(raw).unwrap_or_default());
            }
        }
        kept.into()
    }
}

pub fn time_of(value: &Value) -> Option<Time> {
    Time::deserialize(value).ok()
}

fn condition(value: &Value) -> Condition {
    let status = match value["status"].as_bool() {
        Some(true) => "True",
        Some(false) => "False",
        None => json::text(value, "/status"),
    };
    Condition {
        r#type: json::text(value, "/type").into(),
        status: status.into(),
        last_transition_time: time_of(&value["lastTransitionTime"]),
        reason: json::text(value, "/reason").into(),
        message: json::text(value, "/message").into(),
        observed_generation: value["observedGeneration"].as_i64(),
    }
}

/// The Gateway API's routes and policies have conditions for each Gateway. The unmet ones come
/// first, so that one Gateway's approval hides no other's refusal.
fn conditions_by_gateway(object: &Value) -> Vec<Condition> {
    let mut conditions: Vec<_> = ["/status/parents", "/status/ancestors"]
        .into_iter()
        .flat_map(|place| json::items(object, place))
        .flat_map(|gateway| json::items(gateway, "/conditions"))
        .map(condition)
        .collect();
    conditions.sort_by_key(Condition::is_true);
    conditions
}

#[derive(Debug)]
pub enum Content {
    /// Only the metadata was read.
    None,
    Fields(Ref<Fields>),
    Pod(Ref<Pod>),
}

#[derive(Debug)]
pub struct Object {
    /// As `Deployment.apps`.
    pub kind: Str,
    pub meta: Meta,
    pub reference: ObjectRef,
    content: Content,
}

impl Object {
    pub fn new(kind: &str, meta: &Meta, content: Content) -> Self {
        Self {
            kind: kind.into(),
            reference: ObjectRef::new(kind, meta.namespace(), meta.name()),
            meta: meta.clone(),
            content,
        }
    }

    pub fn name(&self) -> &str {
        self.meta.name()
    }

    pub fn namespace(&self) -> &str {
        self.meta.namespace()
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.meta.labels().get(key).map(Str::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.meta.annotations().get(key).map(Str::as_str)
    }

    pub fn pod(&self) -> Option<&Pod> {
        match &self.content {
            Content::Pod(pod) => Some(pod.view()),
            _ => None,
        }
    }

    fn fields(&self) -> Option<&Fields> {
        match &self.content {
            Content::Fields(fields) => Some(fields.view()),
            _ => None,
        }
    }

    /// The field at a JSON pointer, or null.
    pub fn field(&self, pointer: &str) -> &Value {
        let field = self.fields().and_then(|it| it.json.pointer(pointer));
        field.unwrap_or(&Value::Null)
    }

    pub fn text(&self, pointer: &str) -> &str {
        self.field(pointer).as_str().unwrap_or_default()
    }

    pub fn items(&self, pointer: &str) -> &[Value] {
        json::items(self.field(pointer), "")
    }

    /// A count, which the API leaves out when it is zero.
    pub fn count(&self, pointer: &str) -> usize {
        let count = self.field(pointer).as_u64().unwrap_or_default();
        usize::try_from(count).unwrap_or(usize::MAX)
    }

    pub fn time(&self, pointer: &str) -> Option<Time> {
        time_of(self.field(pointer))
    }

    /// The labels of its pod template.
    pub fn template_labels(&self) -> Option<&Map> {
        self.fields().map(|fields| &fields.template_labels)
    }

    pub fn conditions(&self) -> &[Condition] {
        match &self.content {
            Content::None => &[],
            Content::Fields(fields) => &fields.conditions,
            Content::Pod(pod) => &pod.status.conditions,
        }
    }

    pub fn condition(&self, name: &str) -> Option<&Condition> {
        self.conditions().iter().find(|it| it.r#type == name)
    }

    /// The condition, if it is there and true.
    pub fn met(&self, name: &str) -> Option<&Condition> {
        self.condition(name).filter(|it| it.is_true())
    }

    /// The condition, if it is there and not true.
    pub fn unmet(&self, name: &str) -> Option<&Condition> {
        self.condition(name).filter(|it| !it.is_true())
    }

    /// When anything but its status last changed.
    pub fn edited(&self) -> Time {
        let edited = self.fields().and_then(|fields| fields.edited);
        edited.unwrap_or_default().max(self.meta.created())
    }

    /// When its status last changed, if that is known.
    pub fn reported(&self) -> Option<Time> {
        let transitions = self.conditions().iter().map(|it| it.last_transition_time);
        let written = self.fields().and_then(|fields| fields.reported);
        transitions.max().flatten().max(written)
    }

    /// The names of those who wrote its status.
    pub fn reporters(&self) -> &[Str] {
        self.fields().map_or(&[], |fields| &fields.reporters)
    }

    /// When it last changed at all.
    pub fn touched(&self) -> Time {
        let latest = self.reported().max(self.deletion_began());
        latest.unwrap_or_default().max(self.edited())
    }

    /// When it was deleted. A pod's `deletionTimestamp` is the end of its grace period.
    pub fn deletion_began(&self) -> Option<Time> {
        let grace = self.meta.grace_seconds().unwrap_or_default();
        Some(self.meta.deleted()?.plus_seconds(grace.saturating_neg()))
    }

    /// Whether its status describes an earlier spec.
    pub fn is_unobserved(&self) -> bool {
        let observed = self.field("/status/observedGeneration").as_i64();
        observed.unwrap_or_default() < self.meta.generation()
    }

    /// Whether it is a pod that has neither ended nor been deleted.
    pub fn is_active(&self) -> bool {
        !self.meta.is_deleting() && self.pod().is_some_and(|pod| !pod.has_ended())
    }

    /// Whether it is an active pod that is ready.
    pub fn is_ready(&self) -> bool {
        self.is_active() && self.met("Ready").is_some()
    }

    /// A cause with this object at its root. It is stuck unless a verdict is set.
    pub fn cause(&self, code: Code, what: impl Into<String>) -> Cause {
        let mut cause = Cause::new(code, self.reference.clone(), what);
        if let Some(owner) = self.meta.controller() {
            cause.family = owner.name.clone();
        }
        cause
    }
}
