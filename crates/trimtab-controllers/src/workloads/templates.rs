//! Reading a workload's template live, and making a pod from it with some fields changed.

use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;
use trimtab_api::{
    Kind, Map, Meta, NewMeta,
    wire::{Message, Path},
};
use trimtab_runtime::{
    plan::{Create, Plan, Read},
    view::Format,
};

use crate::views::{pod::Pod, template::Template};

/// How many labels, annotations and finalizers the new pods of one plan may have together.
const METADATA_ENTRIES: usize = 1 << 15;

/// The template as JSON and all of the object's annotations, if it is still of the generation that
/// was observed.
pub fn read_live(plan: &mut Plan, kind: Kind, observed: &Meta) -> Option<(Value, Map)> {
    let answer = plan.read(Read::get(kind, observed.key()).format(Format::Json))?;
    let is_current =
        |meta: &Meta| meta.uid() == observed.uid() && meta.generation() == observed.generation();
    let Some(live) = answer.object().ok()?.filter(|live| is_current(&live.meta)) else {
        plan.wake_in(Duration::from_secs(1));
        return None;
    };
    let mut object = live.json::<Value>().ok()?;
    let template = object.pointer_mut("/spec/template")?.take();
    Some((template, live.meta.annotations().clone()))
}

/// How many new pods with this metadata one plan may hold. They share their spec, but each has a
/// copy of `meta`, which can be huge.
pub fn max_pods_per_plan(meta: &NewMeta) -> usize {
    let entries =
        meta.labels.entries().len() + meta.annotations.entries().len() + meta.finalizers.len();
    (METADATA_ENTRIES / entries.max(1)).max(8)
}

/// A pod whose `fields` are made from the template only when its request is sent, so that a plan of
/// 500 pods holds one template.
pub fn pod(
    template: &Template,
    meta: NewMeta,
    fields: impl Fn(&Template) -> Bytes + Send + Sync + 'static,
) -> Create {
    let template = template.clone();
    Create::protobuf_with(Pod::KIND, meta, template.size(), move || {
        Ok(fields(&template))
    })
}

/// As [`Template::pod_fields`], with the fields of the spec that `T` names replaced.
pub fn with_spec_fields<T: Message>(template: &Template, change: impl FnOnce(T) -> T) -> Bytes {
    let spec = Path::<T>::new("spec", &[2]);
    let fields = template.pod_fields();
    // A spec that does not decode goes to the server as it is, whose refusal becomes an event.
    let Ok(own) = spec.get(&fields) else {
        return fields;
    };
    spec.merge(&fields, &change(own))
        .map_or(fields, Bytes::from)
}
