//! Judges objects: fine, still moving, stuck, or not to be judged, and what is at the root.
//!
//! It only reads, and works whichever manager runs. The `rules` are pure: they look at `facts` and
//! the time. A rule that lacks a fact says which, `gather` reads it, and the rules run again. So
//! each list is read once, and only if some verdict depends on it.

mod code;
mod facts;
mod finding;
mod gather;
mod kinds;
mod object;
mod pod;
mod rules;
mod scope;

use std::time::Duration;

use anyhow::Result;
use trimtab_api::Time;
use trimtab_runtime::{Cluster, Config, client::RateLimit, cluster};

pub use self::{
    code::Code,
    finding::{Cause, Diagnosis, Finding, ObjectRef, Unread, Verdict},
    scope::{Scope, Target},
};
use self::{facts::Facts, rules::Judge};

/// How long a controller that seems idle gets to show that it is not.
const SECOND_LOOK: Duration = Duration::from_secs(2);

/// A connection that suits [`diagnose`], which sends many lists at once.
pub fn connect(config: Config) -> Result<Cluster> {
    let mut options = cluster::Options::default();
    options.rate_limit = RateLimit::Adaptive;
    Ok(Cluster::new(config, options)?)
}

/// One finding for each object in the scope.
///
/// It fails if the server cannot be reached, or lacks a kind or a namespace that the scope names.
pub async fn diagnose(cluster: &Cluster, scope: &Scope) -> Result<Diagnosis> {
    let diagnosis = look(cluster, scope).await?;
    // Lists are not read at one instant. A pod that went between two of them looks like one that
    // its controller has long failed to replace.
    let mut causes = diagnosis.findings.iter().flat_map(|it| &it.causes);
    let blames_controller =
        |cause: &Cause| cause.code == Code::AwaitsController && cause.verdict == Verdict::Stuck;
    if !causes.any(blames_controller) {
        return Ok(diagnosis);
    }
    tokio::time::sleep(SECOND_LOOK).await;
    look(cluster, scope).await
}

async fn look(cluster: &Cluster, scope: &Scope) -> Result<Diagnosis> {
    let now = Time::now();
    let client = cluster.client("explain");
    let catalog = cluster.discovery().refresh().await?;
    let mut facts = Facts::new(gather::served(&catalog), catalog.failed().to_vec());
    let selection = scope::select(&client, &catalog, scope, &mut facts).await?;
    loop {
        let wanted = {
            let judge = Judge::new(&facts, now, scope.stuck_after);
            let diagnosis = judge.diagnose(&selection);
            let wanted = judge.into_wanted();
            if wanted.is_empty() {
                return Ok(diagnosis);
            }
            wanted
        };
        // Each round adds what was wanted, or why it cannot be had, so this ends.
        gather::read(&client, &mut facts, wanted).await;
    }
}
