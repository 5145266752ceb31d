//! The controller manager, the scheduler and aggregated APIs.

use std::time::Duration;

use trimtab_api::Time;

use super::{BRIEF, Judge, USUAL, assessment::Assessment};
use crate::diagnosis::{
    code::Code,
    finding::{Cause, Verdict},
    kinds,
    object::Object,
};

const SYSTEM: &str = "kube-system";
const MANAGER: &str = "kube-controller-manager";
const SCHEDULER: &str = "kube-scheduler";
/// The label of the Lease that each API server renews every ten seconds.
const API_SERVER: &str = "apiserver.kubernetes.io/identity";
/// How long after a Lease has run out a standby has surely taken it.
const TAKEOVER: Duration = Duration::from_secs(5);
/// More than an API server's Lease is ever behind its clock.
const FAR: Duration = Duration::from_secs(15);

/// The API servers' time, if this machine's clock is far from it.
pub fn cluster_time(judge: &Judge<'_>) -> Time {
    let leases = judge.list(kinds::LEASE, SYSTEM).unwrap_or_default();
    let servers = leases.iter().filter(|it| it.label(API_SERVER).is_some());
    let renewed = servers.filter_map(|it| it.time("/spec/renewTime")).max();
    let is_far = |renewed: &Time| judge.now.since(*renewed).max(renewed.since(judge.now)) > FAR;
    renewed.filter(is_far).unwrap_or(judge.now)
}

fn expiry(lease: &Object) -> Option<Time> {
    let seconds = lease.field("/spec/leaseDurationSeconds").as_i64()?;
    Some(lease.time("/spec/renewTime")?.plus_seconds(seconds))
}

/// A cluster without the Lease, or a role that may not read it, gives `None`.
fn outage(judge: &Judge<'_>, name: &'static str) -> Option<Cause> {
    if let Some(known) = judge.leaders.borrow().get(name) {
        return known.clone();
    }
    let outage = find_outage(judge, name);
    judge.leaders.borrow_mut().insert(name, outage.clone());
    outage
}

fn find_outage(judge: &Judge<'_>, name: &str) -> Option<Cause> {
    let leases = judge.list(kinds::LEASE, SYSTEM).ok()?;
    let lease = leases.iter().find(|lease| lease.name() == name)?;
    let has_run_out = |lease: &Object| expiry(lease).is_some_and(|it| it + TAKEOVER < judge.now);
    if !has_run_out(lease) || (name == MANAGER && manager_has_outlived(judge, lease)) {
        return None;
    }
    let (code, program) = match name {
        MANAGER => (Code::ManagerDown, "controller manager"),
        _ => (Code::SchedulerDown, "scheduler"),
    };
    let what = format!("has run out: the {program} is down");
    let cause = lease.cause(code, what).since(lease.time("/spec/renewTime"));
    let command = format!("kubectl logs -n {SYSTEM} -l component={name}");
    let next = format!("see why the {program} has stopped");
    Some(cause.next(next).command(command))
}

pub fn manager_outage(judge: &Judge<'_>) -> Option<Cause> {
    outage(judge, MANAGER)
}

pub fn scheduler_outage(judge: &Judge<'_>) -> Option<Cause> {
    outage(judge, SCHEDULER)
}

pub fn outages(judge: &Judge<'_>) -> impl Iterator<Item = Cause> {
    manager_outage(judge)
        .into_iter()
        .chain(scheduler_outage(judge))
}

/// A manager that now runs under another Lease, or under none, leaves the old one behind, but goes
/// on writing statuses.
fn manager_has_outlived(judge: &Judge<'_>, lease: &Object) -> bool {
    let sets = [kinds::REPLICA_SET, kinds::DAEMON_SET, kinds::STATEFUL_SET];
    let sets = sets.map(|kind| judge.list(kind, "").unwrap_or_default());
    let latest = sets.iter().flatten().filter_map(|it| it.reported()).max();
    latest > expiry(lease).map(|expiry| expiry + BRIEF)
}

/// That a built-in controller has yet to do `what`, such as "create pods".
pub fn awaits_controller(judge: &Judge<'_>, object: &Object, what: &str, since: Time) -> Cause {
    if let Some(outage) = manager_outage(judge) {
        return outage;
    }
    let what = format!("waits for its controller to {what}");
    let cause = object.cause(Code::AwaitsController, what);
    let next = "check that the controller manager runs this controller, and read its log";
    let command = format!("kubectl logs -n {SYSTEM} -l component={MANAGER}");
    judge.wait(cause.next(next).command(command), since, USUAL)
}

/// That the object's controller has not seen its latest spec, which makes its status worthless.
pub fn unobserved(judge: &Judge<'_>, object: &Object) -> Option<Cause> {
    let wait = || awaits_controller(judge, object, "see its latest spec", object.touched());
    object.is_unobserved().then(wait)
}

pub fn lease(judge: &Judge<'_>, lease: &Object) -> Assessment {
    let outage = match (lease.namespace(), lease.name()) {
        (SYSTEM, MANAGER) => manager_outage(judge),
        (SYSTEM, SCHEDULER) => scheduler_outage(judge),
        _ => None,
    };
    if let Some(outage) = outage {
        return outage.into();
    }
    if expiry(lease).is_some_and(|expiry| expiry + TAKEOVER >= judge.now) {
        return Assessment::fine("it is being renewed");
    }
    let cause = lease.cause(Code::NoEvidence, "is not being renewed");
    let cause = cause.next("check whether anything should hold it");
    cause.verdict(Verdict::Unknown).into()
}

pub fn api_service(judge: &Judge<'_>, api: &Object) -> Assessment {
    if api.met("Available").is_some() {
        return Assessment::fine("it is available");
    }
    let namespace = api.text("/spec/service/namespace");
    let name = api.text("/spec/service/name");
    let condition = api.condition("Available").cloned().unwrap_or_default();
    let since = condition.last_transition_time.unwrap_or(api.edited());
    if let Ok(Some(service)) = judge.get(kinds::SERVICE, namespace, name) {
        let causes = judge.causes_of([service]);
        if !causes.is_empty() {
            return Assessment::new("it is not available", causes);
        }
    }
    let cause = api.cause(Code::ApiUnavailable, "is not available");
    let cause = cause.detail(&condition.account()).kubectl("describe");
    let cause = cause.next("bring its server back, or delete it if that is gone for good");
    judge.fault(cause, since).into()
}

/// Why an API version such as `metrics.k8s.io/v1beta1` does not answer.
pub fn api_outage(judge: &Judge<'_>, api_version: &str) -> Vec<Cause> {
    let (group, version) = api_version.split_once('/').unwrap_or_default();
    let api = judge.get(kinds::API_SERVICE, "", &format!("{version}.{group}"));
    judge.causes_of(api.unwrap_or_default())
}
