//! Judges the plan: what trimtab would do to this cluster once it leads.

use std::{collections::HashSet, time::Duration};

use tokio::time::{Instant, sleep};

use super::verdict::Verdict;
use crate::{
    plan::{PlannedWrite, Planning, Report},
    text::counted,
};

const TOPIC: &str = "cluster";
/// The lines of one kind that are shown. `trimtab plan` has them all.
const MAX_LINES: usize = 5;
const SEE_PLAN: &str = "`trimtab plan` with the pod's flags";

pub async fn check(mut planning: Planning, settle: Duration, verdict: &mut Verdict) {
    let problems = verdict.problems();
    let report = settled(&mut planning, settle).await;
    for blocker in report.blockers.iter().take(MAX_LINES) {
        let next_step = "leave that controller with kube-controller-manager";
        verdict.fail(TOPIC, blocker.line(), next_step);
    }
    let (blind, open): (Vec<_>, Vec<_>) = report.not_evaluated.iter().partition(|it| it.is_fatal);
    for remark in blind.iter().take(MAX_LINES) {
        let next_step = format!("trimtab could not work on it; {SEE_PLAN} lists all such");
        verdict.fail(TOPIC, remark.line(), next_step);
    }
    let mut disruptive: Vec<_> = report.writes.iter().filter(|it| disrupts(it)).collect();
    disruptive.dedup();
    for write in disruptive.iter().take(MAX_LINES) {
        verdict.fail(
            TOPIC,
            format!(
                "trimtab would {}, which no manager has done in {settle:?}",
                write.headline()
            ),
            format!("see that a manager runs now, and read the changes in {SEE_PLAN}"),
        );
    }
    for remark in open.iter().take(MAX_LINES) {
        verdict.note(TOPIC, format!("not evaluated: {}", remark.line()));
    }
    for remark in report.notes.iter().take(MAX_LINES) {
        verdict.note(TOPIC, remark.line());
    }
    if verdict.problems() > problems {
        return;
    }
    match report.writes.len() {
        0 => verdict.ok(TOPIC, "no write is pending"),
        count => verdict.ok(
            TOPIC,
            format!(
                "{} pending, and none deletes or rolls out; {SEE_PLAN} lists them",
                counted(count, "write")
            ),
        ),
    }
}

/// Whether it could cost a pod or an object: it destroys, or it begins a rollout.
fn disrupts(write: &PlannedWrite) -> bool {
    let revisions = ["replicasets.apps", "controllerrevisions.apps"];
    write.is_destructive || (write.verb == "create" && revisions.contains(&&*write.resource))
}

/// The plan, with only those disruptive writes that the running manager leaves undone. On a busy
/// cluster there are always some that it is about to make.
async fn settled(planning: &mut Planning, settle: Duration) -> Report {
    let deadline = Instant::now() + settle;
    let lasting = |report: &Report| -> HashSet<String> {
        let writes = report.writes.iter().filter(|it| disrupts(it));
        writes.map(PlannedWrite::identity).collect()
    };
    let mut report = planning.report().await;
    let mut undone = lasting(&report);
    while !undone.is_empty() && Instant::now() < deadline {
        sleep(Duration::from_secs(1).min(settle)).await;
        report = planning.report().await;
        let is_kept = |write: &PlannedWrite| !disrupts(write) || undone.contains(&write.identity());
        report.writes.retain(is_kept);
        undone = lasting(&report);
    }
    report
}
