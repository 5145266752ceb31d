//! The ControllerRevisions that hold the templates of a StatefulSet or DaemonSet.
//!
//! Only their metadata is cached. Finding out what one holds takes a live read, so the answers are
//! kept in the planner's memory.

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

/// The revision that holds a workload's present template.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct LatestRevision {
    pub name: Str,
    pub hash: Str,
    /// The hashes of older revisions whose template means the same.
    pub equivalents: Vec<Str>,
    pub collision_count: Option<i32>,
}

/// The latest revision, kept until the template changes. After a restart it is found again.
#[derive(Debug, Default, PartialEq)]
pub struct KnownRevision(Option<Found>);

#[derive(Debug, PartialEq)]
struct Found {
    parent: Uid,
    template: Template,
    latest: LatestRevision,
}

/// What the history needs to know of a workload.
pub struct Parent<'a, W> {
    pub object: &'a Object<W>,
    pub selector: &'a Selector,
    pub template: &'a Template,
    pub collision_count: Option<i32>,
    /// The cached revisions that it controls.
    pub revisions: &'a [Ref<Summary>],
}

impl KnownRevision {
    pub fn remember<W>(&mut self, parent: &Parent<'_, W>, latest: LatestRevision) {
        self.0 = Some(Found {
            parent: parent.object.meta.uid().clone(),
            template: parent.template.clone(),
            latest,
        });
    }

    /// The revision of the template. If it has yet to be found, created or renumbered, the plan is
    /// given that to do, and the result is `None`. `adjust` is given the template as JSON.
    pub fn find_or_record<W: Typed>(
        &mut self,
        plan: &mut Plan,
        parent: &Parent<'_, W>,
        adjust: impl FnOnce(Draft, &Value) -> Draft,
    ) -> Option<LatestRevision> {
        if let Some(found) = &self.0
            && found.parent == *parent.object.meta.uid()
            && found.template == *parent.template
            && has_highest_number(parent.revisions, &found.latest.name)
        {
            return Some(found.latest.clone());
        }
        let Some(latest) = record(plan, parent, adjust) else {
            plan.wait("its template to be recorded in a ControllerRevision", []);
            return None;
        };
        let is_controlled = parent
            .revisions
            .iter()
            .any(|revision| *revision.meta.name() == latest.name);
        if !is_controlled {
            // It may belong to a deleted workload of the same name. The garbage collector would
            // then delete it, and no event would tell us.
            plan.wake_in(Duration::from_secs(30));
        }
        self.remember(parent, latest.clone());
        Some(latest)
    }
}

fn has_highest_number(revisions: &[Ref<Summary>], name: &Str) -> bool {
    let highest = revisions.iter().map(|revision| revision.number).max();
    revisions
        .iter()
        .any(|revision| revision.meta.name() == name && Some(revision.number) == highest)
}

fn record<W: Typed>(
    plan: &mut Plan,
    parent: &Parent<'_, W>,
    adjust: impl FnOnce(Draft, &Value) -> Draft,
) -> Option<LatestRevision> {
    let revision = describe(plan, parent, adjust)?;
    let current = match history::record(plan, &revision, parent.collision_count) {
        Ok(current) => current?,
        Err(error) => {
            plan.fail(error.to_string());
            return None;
        }
    };
    Some(LatestRevision {
        name: current.name,
        hash: current.hash,
        equivalents: current.equivalents,
        collision_count: current.collision_count,
    })
}

/// The old revisions that were found to hold a template. After a restart they are read again.
#[derive(Debug, Default, PartialEq)]
pub struct ReadableRevisions(pub(super) Vec<Uid>);

impl ReadableRevisions {
    /// Whether a rollout may replace the pods of these revisions. If one cannot be read, nobody
    /// knows whether its pods have the present template already.
    pub fn check_all<W: Typed>(
        &mut self,
        plan: &mut Plan,
        parent: &Object<W>,
        revisions: &[&Ref<Summary>],
    ) -> bool {
        let known = std::mem::take(&mut self.0);
        for revision in revisions {
            let uid = revision.meta.uid();
            if known.contains(uid) || read(plan, parent, revision.meta.name()).is_some() {
                self.0.push(uid.clone());
            }
        }
        self.0.len() == revisions.len()
    }
}

/// The revision that the template should have. Only the server's JSON has every field of the
/// template by name, so the workload is read live.
///
/// The JSON keeps the server's spelling, such as 1.33's `creationTimestamp: null`. Upstream of that
/// release compares bytes, and after a handover it would restart the pods of any other spelling.
fn describe<W: Typed>(
    plan: &mut Plan,
    parent: &Parent<'_, W>,
    adjust: impl FnOnce(Draft, &Value) -> Draft,
) -> Option<Draft> {
    let (template, annotations) =
        super::templates::read_live(plan, W::kind(), &parent.object.meta)?;
    let mut patch = template.clone();
    if W::kind() == StatefulSet::KIND {
        // Upstream passes a StatefulSet's integers through a 64-bit float, but not a DaemonSet's.
        patch = serde_json::from_slice(&gojson::to_vec(&patch)).ok()?;
    }
    patch
        .as_object_mut()?
        .insert("$patch".into(), "replace".into());
    let data = json!({"spec": {"template": patch}});
    let revision = Draft::new(parent.object, parent.selector, &data)
        .labels(parent.template.labels.clone())
        .annotations(annotations)
        .compare_with(gojson::same_meaning);
    Some(adjust(revision, &template))
}

/// A template as a revision holds it.
#[derive(Deserialize)]
pub struct RecordedTemplate {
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
pub fn read<W: Typed>(plan: &mut Plan, parent: &Object<W>, name: &Str) -> Option<RecordedTemplate> {
    let key = Key::new(parent.meta.namespace(), name);
    let answer = plan.read(Read::get(history::KIND, key.clone()).format(Format::Protobuf))?;
    let live = answer.object().ok()??;
    let data = live
        .view::<Revision>()
        .and_then(|revision| revision.parse::<Value>());
    let error = match data.map(|data| RecordedTemplate::deserialize(&data["spec"]["template"])) {
        Ok(Ok(mut template)) => {
            template.size = live.bytes().len();
            return Some(template);
        }
        Ok(Err(error)) => format!("spec.template: {error}"),
        Err(error) => error.to_string(),
    };
    let message = format!(
        "ControllerRevision {name} holds no pod template, so the pods that depend on it wait \
         until it is deleted: {error}"
    );
    plan.notice(Notice::warning(parent, "UnreadableRevision", message));
    let reason = format!("somebody to delete ControllerRevision {name}, which cannot be read");
    plan.wait(reason, [(history::KIND, key)]);
    None
}

/// `revisionHistoryLimit`, with its default.
pub fn history_limit(history_limit: Option<i32>) -> usize {
    usize::try_from(history_limit.unwrap_or(10)).unwrap_or(usize::MAX)
}
