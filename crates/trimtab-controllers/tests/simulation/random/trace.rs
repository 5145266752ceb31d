//! The changes that a story stores, for its log and to compare two runs.

use serde_json::Value;
use trimtab_api::Time;
use trimtab_world::Commit;

#[derive(Default)]
pub struct Trace(Vec<(Time, Commit)>);

impl Trace {
    pub fn add(&mut self, commit: &Commit) {
        if !is_heartbeat(commit) {
            tracing::info!("{commit}");
        }
        self.0.push((Time::now(), commit.clone()));
    }

    /// Every change in full, with its time and its author.
    pub fn commits(&self) -> Vec<String> {
        let in_full = |(time, commit): &(Time, Commit)| {
            format!("{time:?} {} {}", commit.author, ***commit.object())
        };
        self.0.iter().map(in_full).collect()
    }
}

fn is_heartbeat(commit: &Commit) -> bool {
    let holder = |lease: &Value| lease["spec"]["holderIdentity"].clone();
    commit.resource.starts_with("leases")
        && commit
            .old
            .as_ref()
            .is_some_and(|old| holder(old) == holder(commit.object()))
}
