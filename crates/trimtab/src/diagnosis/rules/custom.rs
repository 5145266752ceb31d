//! Any other kind, by the conventions that most follow: a generation, conditions, a phase, Warnings
//! and children.

use std::cmp::Reverse;

use super::{
    Judge, Judged, LONG, USUAL,
    assessment::Assessment,
    warnings::{self, Standing, tells_of_fault},
};
use crate::{
    diagnosis::{
        code::Code,
        facts::{Part, Term},
        finding::{Cause, Verdict},
        kinds,
        object::Object,
        pod::Condition,
    },
    text::excerpt,
};

/// The conditions that are true when all is well.
const GOOD: [&str; 11] = [
    "Ready",
    "Available",
    "Healthy",
    "Synced",
    "Reconciled",
    "Succeeded",
    "NamesAccepted",
    "Established",
    "Accepted",
    "Programmed",
    "ResolvedRefs",
];
/// The endings of the conditions that are true when it is not.
const BAD: [&str; 6] = [
    "Stalled",
    "Degraded",
    "Failed",
    "Failure",
    "Error",
    "ErrorOccurred",
];
/// Where kinds that stand for one run, such as a backup or a pipeline's, say when it ended.
const END_TIMES: [&str; 4] = [
    "/status/completedAt",
    "/status/completionTime",
    "/status/completionTimestamp",
    "/status/finishedAt",
];
const GOOD_PHASES: [&str; 12] = [
    "active",
    "available",
    "bound",
    "complete",
    "completed",
    "deployed",
    "healthy",
    "ok",
    "ready",
    "running",
    "succeeded",
    "successful",
];
const PASSING_PHASES: [&str; 8] = [
    "creating",
    "initializing",
    "inprogress",
    "pending",
    "progressing",
    "provisioning",
    "reconciling",
    "updating",
];

fn phase(object: &Object) -> &str {
    let places = ["/status/phase", "/status/state", "/status/health/status"];
    let mut phases = places.iter().map(|place| object.text(place));
    phases.find(|it| !it.is_empty()).unwrap_or_default()
}

/// The generation that its status describes, if it says.
fn observed_generation(object: &Object) -> Option<i64> {
    let of_conditions = object.conditions().iter().map(|it| it.observed_generation);
    let own = object.field("/status/observedGeneration").as_i64();
    own.or(of_conditions.max().flatten())
}

fn has_status(object: &Object) -> bool {
    object
        .field("/status")
        .as_object()
        .is_some_and(|it| !it.is_empty())
}

/// What its status says in its favour.
fn good_sign(object: &Object) -> Option<String> {
    if let Some(name) = GOOD.iter().find(|name| object.met(name).is_some()) {
        return Some(format!("it reports that it is {name}"));
    }
    let phase = phase(object);
    if GOOD_PHASES.contains(&phase.to_lowercase().as_str()) {
        return Some(format!("it reports that it is {phase}"));
    }
    let is_observed = observed_generation(object).is_some();
    (is_observed && !states_its_health(object))
        .then(|| "its controller has seen its latest spec".to_owned())
}

/// A status that does so in words that are not known here may say that it is broken.
fn states_its_health(object: &Object) -> bool {
    !phase(object).is_empty() || !object.conditions().is_empty()
}

/// Whether it is a run that has ended, and a later one of the same owner has ended well.
fn is_superseded(judge: &Judge<'_>, run: &Object) -> bool {
    let has_ended = |run: &Object| END_TIMES.iter().any(|place| run.time(place).is_some());
    let Some(owner) = run.meta.controller().filter(|_| has_ended(run)) else {
        return false;
    };
    let siblings = judge.find(&run.kind, run.namespace(), &Term::Owner(owner.uid.clone()));
    siblings.unwrap_or_default().into_iter().any(|it| {
        it.meta.created() > run.meta.created() && has_ended(it) && good_sign(it).is_some()
    })
}

pub fn any(judge: &Judge<'_>, object: &Object) -> Judged {
    let good_sign = good_sign(object);
    let standing = match good_sign {
        Some(_) if states_its_health(object) => Standing::Healthy,
        Some(_) => Standing::Observed,
        None if has_status(object) => Standing::Other,
        None => Standing::Silent,
    };
    let warning = warnings::worst(judge, object, standing);
    let children = children(judge, object);
    let mut causes = judge.causes_of(children.iter().copied());
    causes.retain(|cause| cause.code != Code::NoEvidence);

    let is_behind = observed_generation(object).is_some_and(|it| it < object.meta.generation());
    let own = if is_behind {
        Some(awaits_operator(
            judge,
            object,
            "has a spec that its operator has yet to report on",
        ))
    } else {
        by_conditions(judge, object)
            .or_else(|| by_phase(judge, object))
            .or_else(|| by_health(judge, object))
    };
    if !causes.iter().any(Cause::is_stuck) {
        let warned = warning.as_ref().ok().cloned().flatten();
        // The object's own words are the better account, unless they only tell of a wait.
        let worst = [warned, own]
            .into_iter()
            .flatten()
            .max_by_key(|it| it.verdict);
        causes.extend(worst);
    }
    if !causes.is_empty() {
        let only_runs = causes.iter().all(|cause| cause.code == Code::JobRunning);
        let is_routine = only_runs || is_superseded(judge, object);
        return Ok(Assessment::new("", causes).routine_if(is_routine));
    }
    warning?;
    if let Some(sign) = good_sign {
        return Ok(Assessment::fine(sign));
    }
    // A child that is still being judged, as in a circle of owners, has no summary.
    let is_fine = |child: &&Object| {
        let assessment = judge.assess(child);
        assessment.causes.is_empty() && !assessment.summary.is_empty()
    };
    // An empty status is an operator's too, as Flux leaves on what it need not reconcile.
    if object.field("/status").is_null() && is_overlooked(judge, object) {
        let what = "has no status, though others of its kind have one";
        return Ok(awaits_operator(judge, object, what).into());
    }
    if !states_its_health(object) && children.iter().any(is_fine) {
        return Ok(Assessment::fine(
            "what it owns is fine, and it has no Warnings",
        ));
    }
    let what = "reports nothing to judge it by: no known condition, Warning or child";
    let cause = object
        .cause(Code::NoEvidence, what)
        .since(object.meta.created())
        .verdict(Verdict::Unknown);
    Ok(cause
        .next("read its operator's log, if it has one")
        .kubectl("describe")
        .into())
}

/// Whether others of its kind show that an operator reports on such objects.
fn is_overlooked(judge: &Judge<'_>, object: &Object) -> bool {
    let table = judge.table(&object.kind, object.namespace(), Part::All);
    let others = table
        .map(|it| it.within(object.namespace()))
        .unwrap_or_default();
    // A few will do, and all of them for each would take long.
    others
        .iter()
        .take(50)
        .any(|other| good_sign(other).is_some())
}

/// Its children that have a state of their own.
fn children<'a>(judge: &Judge<'a>, object: &Object) -> Vec<&'a Object> {
    let mut children = Vec::new();
    if matches!(object.kind.as_str(), kinds::CRD | kinds::SERVICE_CIDR)
        || object.reference.group == "admissionregistration.k8s.io"
    {
        return children;
    }
    for kind in judge.kinds_within(object.namespace()) {
        if kinds::is_surveyed(kind) && !kinds::is_data(kind) {
            children.extend(judge.dependents(kind, object).unwrap_or_default());
        }
    }
    children.retain(|child| !judge.assess(child).is_routine);
    children
}

fn awaits_operator(judge: &Judge<'_>, object: &Object, what: &str) -> Cause {
    let cause = object.cause(Code::AwaitsOperator, what);
    let cause = cause.next("check that its operator runs, and read its log");
    judge.wait(cause, object.edited(), USUAL)
}

fn by_conditions(judge: &Judge<'_>, object: &Object) -> Option<Cause> {
    let cause = |condition: &Condition, what: String, is_fault: bool| {
        let since = condition.last_transition_time.unwrap_or(object.touched());
        let cause = object
            .cause(Code::Condition, what)
            .detail(&condition.account());
        let cause = cause.next("see what its status asks for, or read its operator's log");
        let cause = cause.kubectl("describe");
        if is_fault {
            cause.since(since)
        } else {
            judge.wait(cause, since, LONG)
        }
    };
    let bad = object.conditions().iter().filter(|it| is_bad(it));
    let bad = bad.map(|it| cause(it, format!("reports {}", excerpt(&it.r#type)), true));
    let unmet = GOOD.iter().filter_map(|name| object.unmet(name));
    let unmet = unmet.map(|it| {
        let what = format!("is not {}", it.r#type);
        match (it.r#type.as_str(), it.status.as_str()) {
            // A run may take any time, and its failure is final.
            ("Succeeded", "False") => cause(it, "has failed".into(), true),
            ("Succeeded", _) => Cause {
                code: Code::JobRunning,
                verdict: Verdict::Moving,
                ..cause(it, "is running".into(), false)
            },
            _ => cause(it, what, tells_of_fault(&it.reason)),
        }
    });
    let unready = object.met("NotReady");
    let unready = unready.map(|it| cause(it, "is not Ready".into(), tells_of_fault(&it.reason)));
    let busy = object
        .met("Reconciling")
        .map(|it| cause(it, "is being reconciled".into(), false));
    // Of the worst, the first.
    unmet
        .chain(unready)
        .chain(bad)
        .chain(busy)
        .min_by_key(|it| Reverse(it.verdict))
}

fn is_bad(condition: &Condition) -> bool {
    let name = condition.r#type.as_str();
    // As in `NoError` or `NotDegraded`, but not in `NodeDegraded`.
    let negates = |word: &str| {
        let rest = name.strip_prefix(word);
        rest.is_some_and(|rest| rest.starts_with(char::is_uppercase))
    };
    // Argo CD lists only the conditions that hold, and gives them no status.
    let holds = condition.is_true() || condition.status.is_empty();
    holds && !negates("No") && !negates("Not") && BAD.iter().any(|end| name.ends_with(end))
}

/// Some report their health beside a phase that only tells of the last reconcile.
fn by_health(judge: &Judge<'_>, object: &Object) -> Option<Cause> {
    let health = object.text("/status/health").to_lowercase();
    if !matches!(health.as_str(), "red" | "unhealthy") {
        return None;
    }
    let cause = object.cause(
        Code::Condition,
        format!("reports that its health is {health}"),
    );
    let cause = cause
        .next("read its log, and its operator's")
        .kubectl("describe");
    Some(judge.wait(cause, object.touched(), USUAL))
}

fn by_phase(judge: &Judge<'_>, object: &Object) -> Option<Cause> {
    let phase = phase(object);
    let cause = object
        .cause(
            Code::Condition,
            format!("reports that it is {}", excerpt(phase)),
        )
        .detail(object.text("/status/message"))
        .next("see what its status asks for, or read its operator's log")
        .kubectl("describe");
    if tells_of_fault(phase) {
        return Some(cause.since(object.touched()));
    }
    let is_passing = PASSING_PHASES.contains(&phase.to_lowercase().as_str());
    is_passing.then(|| judge.wait(cause, object.touched(), LONG))
}
