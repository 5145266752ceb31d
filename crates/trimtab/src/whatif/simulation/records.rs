//! What is noted of each change that the in-memory server stores.

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use serde_json::Value;
use trimtab_runtime::cache::Change;
use trimtab_world::Commit;

use super::{
    endpoints::Tallies,
    history::History,
    inventory::{Inventory, put, view},
    quota::Quotas,
};
use crate::whatif::{forecast::Reasons, kinds, objects::Id};

/// The server takes this lock while it holds its own. So never call the server while holding it.
pub type Shared = Arc<Mutex<Records>>;

/// What a simulation shows beyond the objects that came and went.
#[derive(Default)]
pub struct Findings {
    /// The uids of the objects that the command itself deletes or evicts, each with the reason.
    pub commanded: HashMap<String, String>,
    pub stuck: Reasons,
    pub not_evaluated: Reasons,
    pub notes: Reasons,
}

pub struct Records {
    pub history: History,
    pub inventory: Inventory,
    pub endpoints: Tallies,
    pub quotas: Quotas,
    /// What the stand-ins for admission, the scheduler and operators could not judge.
    pub doubts: Reasons,
    pub commits: usize,
}

impl Records {
    pub fn record(&mut self, commit: &Commit) {
        if commit.resource == "events" {
            return;
        }
        self.commits += 1;
        self.history.record(commit);

        let object = commit.object();
        let name = object.name();
        let new: Option<&Value> = commit.new.as_deref().map(|it| &**it);
        let contents = self.inventory.entry(object.namespace().into()).or_default();
        let count = contents
            .counts
            .entry(kinds::real_name(&commit.resource).into())
            .or_default();
        *count += i64::from(commit.new.is_some()) - i64::from(commit.old.is_some());
        let holdings = self.quotas.holdings(object.namespace());
        match commit.resource.as_str() {
            "pods" => {
                let new = new.and_then(view);
                let old = put(&mut contents.pods, name, new.clone());
                self.endpoints
                    .follow_pod(object.namespace(), old.as_ref(), new.as_ref());
                holdings.follow_pod(Change { old, new });
            }
            "services" => {
                let new = new.and_then(view);
                let old = put(&mut contents.services, name, new.clone());
                self.endpoints
                    .follow_service(Id::of(object), new.clone(), contents.pods.values());
                holdings.follow_service(Change { old, new });
            }
            "persistentvolumeclaims" => {
                let new = new.and_then(view);
                let old = put(&mut contents.claims, name, new.clone());
                holdings.follow_claim(Change { old, new });
            }
            "resourcequotas" => drop(put(&mut contents.quotas, name, new.and_then(view))),
            "limitranges" => drop(put(&mut contents.limit_ranges, name, new.cloned())),
            _ => {}
        }
    }

    /// Notes a doubt about a pod or a claim, under the name of its workload.
    pub fn doubt(&mut self, object: &Value, why: impl Into<String>) {
        self.doubts.add(self.history.known_as(object), why);
    }
}
