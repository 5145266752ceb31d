//! Every state that the objects of a kind go through, for rules that must hold at every moment.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use tokio::task::JoinHandle;
use trimtab_testenv::Change;

use super::cluster::lock;
use super::wait::show;
use super::{Object, Test, runtime};

pub struct Recorder {
    t: Test,
    kind: String,
    changes: Arc<Mutex<Vec<Change<Value>>>>,
    task: JoinHandle<()>,
}

impl Test {
    /// Records a kind, which may end in a query, from now on.
    #[track_caller]
    pub fn record(&self, kind: &str) -> Recorder {
        let changes = Arc::new(Mutex::new(Vec::new()));
        let mut watch = self.client().watch(&self.collection(kind));
        let sink = changes.clone();
        let task = runtime().spawn(async move {
            loop {
                let change = watch.next().await;
                lock(&sink).push(change);
            }
        });
        self.wait_until("the recording starts", || {
            lock(&changes).contains(&Change::Listed)
        });
        Recorder {
            t: self.in_namespace(&self.namespace),
            kind: kind.into(),
            changes,
            task,
        }
    }
}

/// Each method first waits until the recording has caught up with the server.
impl Recorder {
    /// Asserts that the rule held at the start and after every single change.
    #[track_caller]
    pub fn always(&self, rule: &str, holds: impl Fn(&[Value]) -> bool) {
        let mut broken = None;
        self.each_moment(&mut |objects| {
            if broken.is_none() && !holds(objects) {
                broken = Some(show(objects));
            }
        });
        if let Some(objects) = broken {
            panic!("broken at some moment: {rule}\n{}: {objects}", self.kind);
        }
    }

    /// The highest value that `measure` ever had.
    #[track_caller]
    pub fn peak(&self, measure: impl Fn(&[Value]) -> usize) -> usize {
        let mut peak = 0;
        self.each_moment(&mut |objects| peak = peak.max(measure(objects)));
        peak
    }

    /// Shows `visit` the objects at the start and after every change.
    #[track_caller]
    pub fn each_moment(&self, visit: &mut dyn FnMut(&[Value])) {
        replay(&self.changes(), visit);
    }

    /// The objects that appeared, in order, each as first seen.
    #[track_caller]
    pub fn created(&self) -> Vec<Value> {
        let mut seen = HashSet::new();
        let mut created = Vec::new();
        let mut begun = false;
        for change in self.changes() {
            match change {
                Change::Listed => begun = true,
                Change::Put(object) if seen.insert(object.uid().to_owned()) && begun => {
                    created.push(object)
                }
                _ => {}
            }
        }
        created
    }

    /// Waits until at least this many objects have appeared, and returns them as `created` does.
    #[track_caller]
    pub fn wait_created(&self, least: usize) -> Vec<Value> {
        self.t
            .until(&format!("{least} {} are made", self.kind), || {
                let made = self.created();
                if made.len() >= least {
                    Ok(made)
                } else {
                    Err(show(&made))
                }
            })
    }

    /// The objects whose deletion began, in order, each as seen at that moment.
    #[track_caller]
    pub fn deleted(&self) -> Vec<Value> {
        let mut seen = HashSet::new();
        let doomed = self
            .changes()
            .into_iter()
            .filter_map(|change| match change {
                Change::Put(object) if object.is_terminating() => Some(object),
                Change::Gone(object) => Some(object),
                _ => None,
            });
        doomed
            .filter(|object| seen.insert(object.uid().to_owned()))
            .collect()
    }

    /// The raw changes, beginning with the first list.
    #[track_caller]
    pub fn changes(&self) -> Vec<Change<Value>> {
        let versions = |objects: &[Value]| -> HashSet<_> {
            objects
                .iter()
                .map(|object| object.text("/metadata/resourceVersion").to_owned())
                .collect()
        };
        // The state to reach is read once and looked for in the whole recording, so that busy
        // objects are no obstacle.
        let now = versions(&self.t.list(&self.kind));
        self.t.until("the recording catches up", || {
            let changes = lock(&self.changes).clone();
            let mut reached = false;
            replay(&changes, &mut |objects| {
                // No objects at all is a state that may have been passed before.
                let is_now = objects.len() == now.len() && versions(objects) == now;
                reached = is_now || (reached && !now.is_empty());
            });
            reached.then_some(changes).ok_or_else(String::new)
        })
    }
}

fn replay(changes: &[Change<Value>], visit: &mut dyn FnMut(&[Value])) {
    let mut objects = Vec::<Value>::new();
    let mut listing = false;
    for change in changes {
        match change {
            Change::Listing => {
                objects.clear();
                listing = true;
            }
            Change::Put(object) => match objects.iter_mut().find(|old| old.uid() == object.uid()) {
                Some(old) => *old = object.clone(),
                None => objects.push(object.clone()),
            },
            Change::Gone(object) => objects.retain(|old| old.uid() != object.uid()),
            _ => listing = false,
        }
        if !listing {
            visit(&objects);
        }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        self.task.abort();
    }
}
