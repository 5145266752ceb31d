//! The cluster's workloads and pods, as a tree by ownership.

use std::collections::{HashMap, HashSet};

use anyhow::Result;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use trimtab_testenv::{Change, Client};

use super::progress;
use super::screen::Row;
use crate::json::{items, text};

const KINDS: [&str; 8] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "CronJob",
    "Job",
    "ReplicaSet",
    "ReplicationController",
    "Pod",
];

pub struct Workloads {
    /// By uid.
    objects: HashMap<String, Value>,
    changes: mpsc::UnboundedReceiver<(&'static str, Change<Value>)>,
    _watches: JoinSet<()>,
}

fn uid(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

fn controller(object: &Value) -> Option<&str> {
    let owner = items(object, "/metadata/ownerReferences")
        .iter()
        .find(|owner| owner["controller"] == true);
    owner.map(|owner| text(owner, "/uid"))
}

fn title(object: &Value) -> String {
    let name = format!(
        "{}/{}",
        text(object, "/kind").to_lowercase(),
        text(object, "/metadata/name")
    );
    match text(object, "/metadata/namespace") {
        namespace if namespace == "default" || controller(object).is_some() => name,
        namespace => format!("{name} -n {namespace}"),
    }
}

/// Sorts by namespace, then age, then name.
fn sort(objects: &mut [&Value]) {
    objects.sort_by_key(|object| {
        (
            text(object, "/metadata/namespace"),
            text(object, "/metadata/creationTimestamp"),
            text(object, "/metadata/name"),
        )
    });
}

/// Of a condition or an event.
fn reason_and_message(report: &Value) -> String {
    format!("{}: {}", text(report, "/reason"), text(report, "/message"))
}

impl Workloads {
    /// Returns once every kind has been listed.
    pub async fn follow(client: &Client) -> Result<Self> {
        let (sender, changes) = mpsc::unbounded_channel();
        let mut watches = JoinSet::new();
        for kind in KINDS {
            let mut watch = client.watch(&client.resource(kind).await?.collection(None));
            let sender = sender.clone();
            watches.spawn(async move { while sender.send((kind, watch.next().await)).is_ok() {} });
        }
        let mut workloads = Self {
            objects: HashMap::new(),
            changes,
            _watches: watches,
        };
        let mut unlisted = HashSet::from(KINDS);
        while !unlisted.is_empty()
            && let Some((kind, change)) = workloads.changes.recv().await
        {
            if change == Change::Listed {
                unlisted.remove(kind);
            }
            workloads.apply(kind, change);
        }
        Ok(workloads)
    }

    pub fn catch_up(&mut self) {
        while let Ok((kind, change)) = self.changes.try_recv() {
            self.apply(kind, change);
        }
    }

    fn apply(&mut self, kind: &str, change: Change<Value>) {
        match change {
            Change::Listing => self.objects.retain(|_, object| object["kind"] != kind),
            Change::Put(object) => self.put(kind, object),
            Change::Gone(object) => drop(self.objects.remove(uid(&object))),
            _ => {}
        }
    }

    /// Stores the object unless a newer version is known: the answer to a write may overtake the
    /// watch.
    pub fn put(&mut self, kind: &str, mut object: Value) {
        let version = |object| {
            text(object, "/metadata/resourceVersion")
                .parse::<u64>()
                .ok()
        };
        let known = self.objects.get(uid(&object));
        if known.is_none_or(|known| version(known) < version(&object)) {
            object["kind"] = kind.into();
            self.objects.insert(uid(&object).into(), object);
        }
    }

    /// The objects that nothing shown here controls.
    pub fn roots(&self) -> impl Iterator<Item = &Value> {
        self.objects.values().filter(|object| {
            controller(object).is_none_or(|owner| !self.objects.contains_key(owner))
        })
    }

    pub fn unready(&self) -> Vec<&Value> {
        self.roots()
            .filter(|root| !progress::of(root).ready)
            .collect()
    }

    /// Each object under the roots, depth first, with the branches that lead to it.
    fn walk<'a>(&'a self, mut roots: Vec<&'a Value>) -> Vec<(String, &'a Value)> {
        let mut by_controller = HashMap::<_, Vec<_>>::new();
        for object in self.objects.values() {
            by_controller
                .entry(controller(object))
                .or_default()
                .push(object);
        }
        // Siblings go on the stack last to first, so that they come off it in order.
        sort(&mut roots);
        let mut stack = Vec::new();
        for root in roots.into_iter().rev() {
            stack.push((String::new(), root));
        }
        let mut walked = Vec::new();
        while let Some((branch, object)) = stack.pop() {
            let indent = branch.replace("├─", "│ ").replace("└─", "  ");
            let mut children = by_controller.remove(&Some(uid(object))).unwrap_or_default();
            sort(&mut children);
            for (from_end, child) in children.into_iter().rev().enumerate() {
                let fork = if from_end == 0 { "└─" } else { "├─" };
                stack.push((format!("{indent}{fork} "), child));
            }
            walked.push((branch, object));
        }
        walked
    }

    pub fn rows(&self) -> Vec<Row> {
        let row = |(branch, object)| Row {
            uid: uid(object).into(),
            branch,
            title: title(object),
            progress: progress::of(object),
        };
        self.walk(self.roots().collect())
            .into_iter()
            .map(row)
            .collect()
    }

    /// Everything that is not ready under the unready workloads, with what its conditions and
    /// Warning events say.
    pub fn stuck(&self, warnings: &[Value]) -> Vec<String> {
        let mut lines = Vec::new();
        for (branch, object) in self.walk(self.unready()) {
            let progress = progress::of(object);
            if progress.ready {
                continue;
            }
            let indent = " ".repeat(branch.chars().count() + 2);
            lines.push(format!("{indent}{}  {}", title(object), progress.summary));
            let mut causes: Vec<_> = progress::failing_conditions(object).collect();
            if causes.is_empty() {
                let is_about_it =
                    |event: &&Value| text(event, "/involvedObject/uid") == uid(object);
                causes.extend(warnings.iter().rfind(is_about_it));
            }
            for cause in causes {
                lines.push(format!("{indent}  {}", reason_and_message(cause)));
            }
        }
        lines
    }
}
