//! The ControllerRevision that holds the template of a StatefulSet or DaemonSet.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use trimtab_api::{Key, Map, Selector, Str, Uid, gojson};
use trimtab_runtime::{
    history::{self, Draft, Revision, Summary},
    plan::{Plan, Read},
    record::Notice,
    view::{Format, Object, Ref, Typed},
};

use crate::views::{statefulset::StatefulSet, template::Template};

/// The label by which a pod names its revision.
pub const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Latest {
    pub name: Str,
    pub hash: Str,
    /// The hashes of older revisions of the same meaning.
    pub equivalents: Vec<Str>,
    pub collision_count: Option<i32>,
}

/// Which revision was found to hold which template. After a restart it is found again, by live reads.
#[derive(Debug, Default, PartialEq)]
pub struct Known(Option<(Uid, Template, Latest)>);

/// A workload, as far as its history goes.
pub struct Parent<'a, W> {
    pub object: &'a Object<W>,
    pub selector: &'a Selector,
    pub template: &'a Template,
    pub collision_count: Option<i32>,
    /// The cached revisions that it controls.
    pub revisions: &'a [Ref<Summary>],
}

impl Known {
    pub fn remember<W>(&mut self, parent: &Parent<'_, W>, latest: Latest) {
        self.0 = Some((
            parent.object.meta.uid().clone(),
            parent.template.clone(),
            latest,
        ));
    }

    /// The revision of the template, which is made or renumbered if need be. `None` means that this must come first.
    /// `adjust` is given the template as JSON.
    pub fn latest<W: Typed>(
        &mut self,
        plan: &mut Plan,
        parent: &Parent<'_, W>,
        adjust: impl FnOnce(Draft, &Value) -> Draft,
    ) -> Option<Latest> {
        let newest = parent
            .revisions
            .iter()
            .map(|revision| revision.number)
            .max();
        let is_newest = |name| {
            parent
                .revisions
                .iter()
                .any(|it| it.meta.name() == name && Some(it.number) == newest)
        };
        if let Some((uid, template, latest)) = &self.0
            && (uid, template) == (parent.object.meta.uid(), parent.template)
            && is_newest(&latest.name)
        {
            return Some(latest.clone());
        }
        let draft = draft(plan, parent, adjust);
        let recorded = draft.map(|draft| history::record(plan, &draft, parent.collision_count));
        let Some(current) =
            recorded.and_then(|it| it.inspect_err(|error| plan.fail(error.to_string())).ok()?)
        else {
            plan.wait("its template to be recorded in a ControllerRevision", []);
            return None;
        };
        if !parent
            .revisions
            .iter()
            .any(|revision| *revision.meta.name() == current.name)
        {
            // It may be a predecessor's, and its collection would wake nobody.
            plan.wake_in(Duration::from_secs(30));
        }
        let history::Current {
            name,
            hash,
            equivalents,
            collision_count,
            ..
        } = current;
        let latest = Latest {
            name,
            hash,
            equivalents,
            collision_count,
        };
        self.remember(parent, latest.clone());
        Some(latest)
    }
}

/// The old revisions that were found to hold a template. After a restart they are read again.
#[derive(Debug, Default, PartialEq)]
pub struct Readable(pub(super) Vec<Uid>);

impl Readable {
    /// Whether a rollout may replace the pods of these revisions. If one cannot be read, nobody knows whether its pods
    /// have the present template already.
    pub fn all<W: Typed>(
        &mut self,
        plan: &mut Plan,
        parent: &Object<W>,
        revisions: &[&Ref<Summary>],
    ) -> bool {
        let known = std::mem::take(&mut self.0);
        for revision in revisions {
            if known.contains(revision.meta.uid())
                || read(plan, parent, revision.meta.name()).is_some()
            {
                self.0.push(revision.meta.uid().clone());
            }
        }
        self.0.len() == revisions.len()
    }
}

/// Only the server's JSON has every field of the template by name, so the workload is read live.
fn draft<W: Typed>(
    plan: &mut Plan,
    parent: &Parent<'_, W>,
    adjust: impl FnOnce(Draft, &Value) -> Draft,
) -> Option<Draft> {
    let (mut template, annotations) =
        super::templates::read_live(plan, W::kind(), &parent.object.meta)?;
    drop_null_times(&mut template);
    let mut patch = template.clone();
    if W::kind() == StatefulSet::KIND {
        // Go passes a StatefulSet's integers through a 64-bit float, but not a DaemonSet's.
        patch = serde_json::from_slice(&gojson::to_vec(&patch)).ok()?;
    }
    patch
        .as_object_mut()?
        .insert("$patch".into(), "replace".into());
    let draft = Draft::new(
        parent.object,
        parent.selector,
        &json!({"spec": {"template": patch}}),
    );
    let draft = draft
        .labels(parent.template.labels.clone())
        .annotations(annotations);
    Some(adjust(draft.compare_with(gojson::same_meaning), &template))
}

/// A template as a revision holds it.
#[derive(Deserialize)]
pub struct Recorded {
    #[serde(default)]
    pub metadata: RecordedMeta,
    pub spec: serde_json::Map<String, Value>,
    /// About how many bytes it has.
    #[serde(skip)]
    pub size: usize,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RecordedMeta {
    pub labels: Map,
    pub annotations: Map,
    pub finalizers: Vec<Str>,
}

/// Reads a revision's template live. If it holds none, `parent` gets a Warning and waits.
pub fn read<W: Typed>(plan: &mut Plan, parent: &Object<W>, name: &Str) -> Option<Recorded> {
    let key = Key::new(parent.meta.namespace(), name);
    let answer = plan.read(Read::get(history::KIND, key.clone()).format(Format::Protobuf))?;
    let live = answer.object().ok()??;
    let data = live
        .view::<Revision>()
        .and_then(|revision| revision.parse::<Value>());
    let template = data.map_err(|error| error.to_string()).and_then(|data| {
        Recorded::deserialize(&data["spec"]["template"])
            .map_err(|error| format!("spec.template: {error}"))
    });
    if let Err(error) = &template {
        let message = format!(
            "ControllerRevision {name} holds no pod template, so the pods that depend on it wait until it is deleted: {error}"
        );
        plan.notice(Notice::warning(parent, "UnreadableRevision", message));
        plan.wait(
            format!("somebody to delete ControllerRevision {name}, which cannot be read"),
            [(history::KIND, key)],
        );
    }
    template.ok().map(|template| Recorded {
        size: live.bytes().len(),
        ..template
    })
}

/// A 1.33 server sends them, and Go's manager 1.34 leaves them out.
fn drop_null_times(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_null_times),
        Value::Object(fields) => {
            fields.retain(|key, value| key != "creationTimestamp" || !value.is_null());
            fields.values_mut().for_each(drop_null_times);
        }
        _ => {}
    }
}

/// `revisionHistoryLimit`, with its default.
pub fn limit(history_limit: Option<i32>) -> usize {
    usize::try_from(history_limit.unwrap_or(10)).unwrap_or(usize::MAX)
}
