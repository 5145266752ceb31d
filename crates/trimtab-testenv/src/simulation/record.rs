//! What has happened in one run, as far as the checks and a failure's message need it.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt::{Display, Write},
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::{sync::Notify, time::Instant};
use trimtab_world::{Commit, Object};

/// The names of the connections.
pub const OPERATOR: &str = "operator";
pub const TEST: &str = "test";

const LINES_KEPT: usize = 25;
const LONGEST_LINE: usize = 400;
/// An operator that changes one object this often, unasked, is in a loop. Stopping it there saves
/// simulating minutes of that.
const HOT_LOOP: u32 = 300;
/// How many revisions there are depends on which specs the operator has seen.
const HISTORY: &str = "controllerrevisions.apps";

/// The names of the objects that the operator has made and that still exist, by resource.
pub type Children = BTreeMap<String, BTreeSet<String>>;

/// Whether a resource is written in passing, also at rest.
pub fn is_routine(resource: &str) -> bool {
    matches!(resource, "events" | "leases" | "leases.coordination.k8s.io")
}

#[derive(Clone)]
pub struct Record(Arc<Shared>);

struct Shared {
    began: Instant,
    ignored: Vec<String>,
    prints_errors: bool,
    state: Mutex<State>,
    found_loop: Notify,
}

#[derive(Default)]
struct State {
    faults: Vec<String>,
    lines: VecDeque<String>,
    /// The operator's last change, or the end of the last fault, which may lie ahead.
    calm_from: Option<Instant>,
    changes: usize,
    /// Since the test's last write, by object. Those with generated names count as one.
    repeats: BTreeMap<String, u32>,
    children: Children,
    /// Those that the operator has added to any object.
    finalizers: BTreeSet<String>,
    deleting: BTreeMap<String, Arc<Object>>,
}

fn finalizers_of(object: &Object) -> impl Iterator<Item = &str> {
    let finalizers = object["metadata"]["finalizers"].as_array();
    finalizers
        .into_iter()
        .flatten()
        .filter_map(|it| it.as_str())
}

impl Record {
    pub fn new(ignored: Vec<String>, prints_errors: bool) -> Self {
        Self(Arc::new(Shared {
            began: Instant::now(),
            ignored,
            prints_errors,
            state: Mutex::default(),
            found_loop: Notify::new(),
        }))
    }

    fn stamped(&self, text: impl Display) -> String {
        let mut line = format!("{:9.3}s {text}", self.0.began.elapsed().as_secs_f64());
        line.truncate(line.floor_char_boundary(LONGEST_LINE));
        line
    }

    /// Adds a line to what a failure shows.
    pub fn note(&self, text: impl Display) {
        tracing::info!("{text}");
        let line = self.stamped(text);
        let lines = &mut self.0.state.lock().lines;
        if lines.len() == LINES_KEPT {
            lines.pop_front();
        }
        lines.push_back(line);
    }

    /// Under faults errors are expected, and only a failure shows them.
    pub fn note_error(&self, text: String) {
        if self.0.prints_errors {
            eprintln!("{text}");
        }
        self.note(text);
    }

    /// A fault whose direct effects last this long.
    pub fn note_fault(&self, text: impl Display, duration: Duration) {
        tracing::info!("{text}");
        let line = self.stamped(text);
        self.0.state.lock().faults.push(line);
        self.disturb(duration);
    }

    /// There is no rest until this much time has passed.
    pub fn disturb(&self, duration: Duration) {
        let calm_from = &mut self.0.state.lock().calm_from;
        *calm_from = (*calm_from).max(Some(Instant::now() + duration));
    }

    pub fn add(&self, commit: &Commit) {
        let resource = &commit.resource;
        if is_routine(resource) {
            return;
        }
        // A write that lands late has a suffix.
        let is_operators = commit.author.starts_with(OPERATOR);
        if is_operators || &*commit.author == TEST {
            self.note(commit);
        }
        let plural = resource.split('.').next();
        let is_ignored = |name: &String| name == resource || Some(name.as_str()) == plural;
        if self.0.ignored.iter().any(is_ignored) {
            return;
        }
        let object = commit.object();
        let name = format!("{}/{}", object.namespace(), object.name());
        if is_operators {
            self.disturb(Duration::ZERO);
            self.add_operators(commit, &name);
        }
        let mut state = self.0.state.lock();
        if &*commit.author == TEST {
            state.repeats.clear();
        }
        if commit.new.is_none() {
            state.deleting.remove(&format!("{resource} {name}"));
            if let Some(names) = state.children.get_mut(resource) {
                names.remove(&name);
            }
        } else if object.is_deleting() {
            state
                .deleting
                .insert(format!("{resource} {name}"), object.clone());
        }
    }

    fn add_operators(&self, commit: &Commit, name: &str) {
        let resource = &commit.resource;
        let object = commit.object();
        let mut state = self.0.state.lock();
        state.changes += 1;
        if commit.old.is_none() && resource != HISTORY {
            let names = state.children.entry(resource.clone()).or_default();
            names.insert(name.into());
        }
        for finalizer in finalizers_of(object) {
            let mut before = commit.old.iter().flat_map(|old| finalizers_of(old));
            // The server adds those of Kubernetes itself.
            let is_own = finalizer.contains('/') && !finalizer.starts_with("kubernetes.io/");
            if is_own && !before.any(|it| it == finalizer) {
                state.finalizers.insert(finalizer.into());
            }
        }
        let stem = object["metadata"]["generateName"].as_str();
        let subject = format!(
            "{resource} {}/{}",
            object.namespace(),
            stem.unwrap_or(object.name())
        );
        let repeats = state.repeats.entry(subject).or_default();
        *repeats += 1;
        if *repeats == HOT_LOOP {
            self.0.found_loop.notify_one();
        }
    }

    /// Returns once the operator is found to be in a loop.
    pub async fn hot_loop(&self) -> String {
        self.0.found_loop.notified().await;
        let state = self.0.state.lock();
        let hottest = state.repeats.iter().max_by_key(|(_, count)| **count);
        let subject = hottest.map_or("an object", |(subject, _)| subject);
        format!(
            "the operator never falls silent: it has written {subject} {HOT_LOOP} times, unasked"
        )
    }

    pub fn calm_from(&self) -> Option<Instant> {
        self.0.state.lock().calm_from
    }

    /// How many changes of the operator's were stored.
    pub fn changes(&self) -> usize {
        self.0.state.lock().changes
    }

    pub fn children(&self) -> Children {
        self.0.state.lock().children.clone()
    }

    /// Fails if a finalizer that the operator has added holds up a deletion.
    pub fn check_finalizers(&self) -> Result<(), String> {
        let state = self.0.state.lock();
        for (subject, object) in &state.deleting {
            if let Some(held) = finalizers_of(object).find(|it| state.finalizers.contains(*it)) {
                return Err(format!(
                    "{subject} is deleted, but the operator never removes its finalizer {held}"
                ));
            }
        }
        Ok(())
    }

    pub fn report(&self) -> String {
        let state = self.0.state.lock();
        let faults: Vec<_> = state.faults.iter().collect();
        let lines = state.lines.iter().collect();
        let mut text = String::new();
        for (title, lines) in [("Faults", faults), ("The last writes and errors", lines)] {
            if !lines.is_empty() {
                let _ = writeln!(text, "\n{title}:");
                text.extend(lines.into_iter().flat_map(|line| [line, "\n"]));
            }
        }
        text
    }
}
