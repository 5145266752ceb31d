//! What the change leaves stuck. The root cause comes from a diagnosis of the copy, as
//! `trimtab explain` would make it afterwards.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
    time::Duration,
};

use anyhow::Result;
use serde_json::json;
use trimtab_runtime::Config;
use trimtab_world::Object;

use super::{
    history::History,
    loading,
    records::Findings,
    shortfall::{self, Shortfalls},
    world::World,
};
use crate::{
    diagnosis::{self, Cause, Code, Finding, Scope, Target, Verdict},
    json::{items, text},
    whatif::{
        change::Step,
        kinds::{self, CLAIM, NODE, POD, QUOTA},
        objects::{self, Id},
    },
};

/// The most causes to name for one object.
const MOST_CAUSES: usize = 2;

struct Suspect {
    object: Arc<Object>,
    target: Target,
    /// Whether the change is to blame: the object is worse off, or the command names it.
    is_new: bool,
}

pub async fn find(
    world: &World,
    steps: &[Step],
    earlier: &Shortfalls,
    findings: &mut Findings,
) -> Result<()> {
    let suspects = suspects(&world.records.lock().history, steps, earlier, findings);
    update_quotas(world)?;
    let cluster = diagnosis::connect(Config::from_transport(world.server.connect("diagnosis")))?;
    for (namespace, suspects) in suspects {
        let scope = Scope {
            namespace: namespace.into(),
            targets: suspects.iter().map(|it| it.target.clone()).collect(),
            // Nothing moves any more, so no wait will end.
            stuck_after: Some(Duration::ZERO),
            ..Scope::default()
        };
        let diagnosis = diagnosis::diagnose(&cluster, &scope).await?;
        let by_name: BTreeMap<_, _> = diagnosis
            .findings
            .iter()
            .map(|it| ((it.object.kind.as_str(), it.object.name.as_str()), it))
            .collect();
        for Suspect { object, is_new, .. } in suspects {
            let finding = by_name
                .get(&(text(&object, "/kind"), object.name()))
                .copied();
            // A claim may rightly wait for its first pod.
            if kinds::is(&object, &CLAIM) && finding.is_some_and(|it| it.verdict == Verdict::Fine) {
                continue;
            }
            let why = why(finding);
            if !is_new {
                findings.notes.add(
                    Id::of(&object),
                    format!("it is held up without this change too: {why}"),
                );
            } else if kinds::is(&object, &POD)
                && object.is_deleting()
                && objects::controller(&object).is_none()
            {
                findings.stuck.add(
                    Id::of(&object),
                    format!("it has no owner to replace it, and {why}"),
                );
            } else {
                findings.stuck.add(Id::of(&object), why);
            }
        }
    }
    note_spared_nodes(world, steps, findings);
    Ok(())
}

/// No quota controller runs, and a diagnosis takes a quota with room for one that refuses no more.
fn update_quotas(world: &World) -> Result<()> {
    let mut patches = Vec::new();
    let records = world.records.lock();
    for (namespace, contents) in &records.inventory {
        for (name, quota) in &contents.quotas {
            let path = loading::path(QUOTA.api_version(), QUOTA.plural(), namespace, name);
            let used = records.quotas.used(quota, contents);
            patches.push((path + "/status", json!({"status": {"used": used}})));
        }
    }
    drop(records);
    for (path, patch) in patches {
        world.server.patch(&path, &patch)?;
    }
    Ok(())
}

/// By namespace.
fn suspects(
    history: &History,
    steps: &[Step],
    earlier: &Shortfalls,
    findings: &Findings,
) -> BTreeMap<String, Vec<Suspect>> {
    let edited = steps.iter().filter(|it| matches!(it, Step::Put { .. }));
    let edited: HashSet<_> = edited.map(|it| it.subject().uid()).collect();
    let lost: HashSet<_> = lost_nodes(steps).collect();
    let mut all = BTreeMap::<_, Vec<_>>::new();
    for (uid, amount) in shortfall::all(history) {
        let Some(object) = history.latest(&uid) else {
            continue;
        };
        let is_named = edited.contains(uid.as_str()) || findings.commanded.contains_key(&uid);
        let is_worse = history.is_deleted(&uid) || earlier.get(&uid).is_none_or(|it| amount > *it);
        // Such a pod stays until its node is deleted. What matters is whether it is replaced.
        let is_left_behind =
            lost.contains(text(object, "/spec/nodeName")) && objects::controller(object).is_some();
        let is_background = !is_named && !is_worse && !kinds::is_workload(object);
        if is_left_behind || is_background {
            continue;
        }
        let (group, _) = text(object, "/apiVersion")
            .rsplit_once('/')
            .unwrap_or_default();
        let kind = format!("{}.{group}", history.plural(&uid));
        all.entry(object.namespace().to_owned())
            .or_default()
            .push(Suspect {
                target: Target {
                    kind: kind.trim_end_matches('.').into(),
                    name: Some(object.name().into()),
                },
                object: object.clone(),
                is_new: is_named || is_worse,
            });
    }
    all
}

fn lost_nodes(steps: &[Step]) -> impl Iterator<Item = &str> {
    steps
        .iter()
        .filter(|it| matches!(it, Step::Lose(_)))
        .map(|it| it.subject().name())
}

fn why(finding: Option<&Finding>) -> String {
    // These would only describe the simulation.
    let is_telling = |cause: &&Cause| {
        !matches!(
            cause.code,
            Code::ManagerDown | Code::SchedulerDown | Code::Unreadable | Code::NotFound
        )
    };
    let sentence = |cause: &Cause| match cause.detail.as_str() {
        "" => cause.to_string(),
        detail => format!("{cause} ({detail})"),
    };
    let causes = finding.iter().flat_map(|it| &it.causes).filter(is_telling);
    let sentences: Vec<_> = causes.take(MOST_CAUSES).map(sentence).collect();
    match finding {
        _ if !sentences.is_empty() => sentences.join("; "),
        Some(finding) if !finding.summary.is_empty() => finding.summary.clone(),
        _ => "it does not get to where its spec asks".into(),
    }
}

/// The node controller evicts nothing while too many nodes are down.
fn note_spared_nodes(world: &World, steps: &[Step], findings: &mut Findings) {
    let lost: HashSet<_> = lost_nodes(steps).collect();
    for node in world.server.objects(&NODE.to_string()) {
        let is_evicting = items(&node, "/spec/taints")
            .iter()
            .any(|it| it["effect"] == "NoExecute");
        if lost.contains(node.name()) && !is_evicting {
            let why =
                "its pods are not evicted, since too many nodes of its zone or cluster are down";
            findings.notes.add(Id::of(&node), why);
        }
    }
}
