//! The rules, a file to a family of kinds. They are pure: facts and the time go in, and causes come
//! out. This file has the [`Judge`], through which they read facts and ask about other objects.

mod assessment;
mod autoscalers;
mod budgets;
mod certificates;
mod containers;
mod control_plane;
mod custom;
mod deletion;
mod events;
mod jobs;
mod lookup;
mod nodes;
mod pods;
mod quotas;
mod refusals;
mod schedules;
mod scheduling;
mod services;
mod sets;
mod storage;
#[cfg(test)]
mod tests;
mod warnings;
mod workloads;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    rc::Rc,
    time::Duration,
};

use trimtab_api::{Time, collections::HashMap};

use self::assessment::Assessment;
use super::{
    code::Code,
    facts::{Facts, Selection, Source},
    finding::{Cause, Diagnosis, FORBIDDEN, Finding, ObjectRef, Unread, Verdict},
    kinds,
    object::Object,
};

/// Long enough for the rest of one `kubectl apply` to arrive.
const MOMENT: Duration = Duration::from_secs(2);
/// The limit for a wait that takes a healthy cluster a few seconds.
const BRIEF: Duration = Duration::from_secs(30);
/// The limit for a wait on another controller.
const USUAL: Duration = Duration::from_secs(2 * 60);
/// The limit for real work, such as a pull, a start or a cloud's answer.
const LONG: Duration = Duration::from_secs(10 * 60);
/// Owners may form a chain of any length, but the stack may not.
const MAX_DEPTH: usize = 24;
const ABSENT: &str = "does not exist";

/// A fact that a rule lacks. It is `None` if it has yet to be read.
#[derive(Debug)]
struct Gap(Option<Unread>);

type Judged = Result<Assessment, Gap>;

pub struct Judge<'a> {
    facts: &'a Facts,
    now: Time,
    stuck_after: Option<Duration>,
    /// What rules have asked for, and has not been read.
    wanted: RefCell<BTreeSet<Source>>,
    /// What they have asked for, and cannot be read.
    unread: RefCell<BTreeSet<Unread>>,
    assessed: RefCell<HashMap<ObjectRef, Rc<Assessment>>>,
    /// The verdict on each Lease of the control plane.
    leaders: RefCell<HashMap<&'static str, Option<Cause>>>,
    /// Why no node fits, by a pod's encoded demands.
    misfits: RefCell<HashMap<Vec<u8>, Option<Cause>>>,
    depth: Cell<usize>,
}

impl<'a> Judge<'a> {
    pub fn new(facts: &'a Facts, now: Time, stuck_after: Option<Duration>) -> Self {
        let mut judge = Self {
            facts,
            now,
            stuck_after,
            wanted: RefCell::default(),
            unread: RefCell::default(),
            assessed: RefCell::default(),
            leaders: RefCell::default(),
            misfits: RefCell::default(),
            depth: Cell::new(0),
        };
        judge.now = control_plane::cluster_time(&judge);
        judge.unread.take();
        judge
    }

    /// What has to be read before the diagnosis holds.
    pub fn into_wanted(self) -> BTreeSet<Source> {
        self.wanted.into_inner()
    }

    pub fn diagnose(&self, selection: &Selection) -> Diagnosis {
        let mut findings = Vec::new();
        for subject in &selection.subjects {
            let assessment = self.assess(&subject.object);
            findings.push(assessment.finding(&subject.object, subject.is_named));
        }
        for (object, unread) in &selection.lacking {
            let cause = match unread {
                Some(unread) => unreadable(object, unread),
                None => Cause::new(Code::NotFound, object.clone(), "does not exist")
                    .verdict(Verdict::Unknown)
                    .next("check its name, and the namespace"),
            };
            findings.push(Assessment::from(cause).finding_about(object));
        }
        if selection.has_control_plane {
            for cause in control_plane::outages(self) {
                let lease = cause.object.clone();
                findings.push(Assessment::from(cause).finding_about(&lease));
            }
        }

        let counts = |finding: &&Finding| !(selection.is_survey && finding.is_silent());
        let worst = findings.iter().filter(counts).map(|it| it.verdict).max();
        let is_incomplete = !selection.unlisted.is_empty();
        let matches_nothing = selection.is_filtered && worst.is_none();
        let mut verdict = worst.unwrap_or(Verdict::Fine);
        let mut unread = self.unread.take();
        unread.retain(|it| verdict != Verdict::Fine && !selection.unlisted.contains(it));
        if is_incomplete || matches_nothing {
            verdict = verdict.max(Verdict::Unknown);
        }
        Diagnosis {
            verdict,
            now: self.now,
            findings,
            unlisted: selection.unlisted.clone(),
            unread: unread.into_iter().collect(),
        }
    }

    fn assess(&self, object: &Object) -> Rc<Assessment> {
        let reference = &object.reference;
        if let Some(known) = self.assessed.borrow().get(reference) {
            return known.clone();
        }
        let depth = self.depth.get();
        if depth > MAX_DEPTH {
            return Rc::default();
        }
        // Objects that wait for each other find this, and so come to an end.
        let pending = Rc::default();
        self.assessed
            .borrow_mut()
            .insert(reference.clone(), pending);
        self.depth.set(depth + 1);
        let assessment = match self.apply_rules(object) {
            Ok(assessment) => assessment,
            Err(Gap(Some(unread))) => unreadable(reference, &unread).into(),
            Err(Gap(None)) => Assessment::default(),
        };
        self.depth.set(depth);
        let assessment = Rc::new(assessment.merged());
        let mut assessed = self.assessed.borrow_mut();
        assessed.insert(reference.clone(), assessment.clone());
        assessment
    }

    fn apply_rules(&self, object: &Object) -> Judged {
        if let Some(pod) = object.pod() {
            return pods::pod(self, object, pod);
        }
        if object.meta.is_deleting() {
            return deletion::deleted(self, object);
        }
        match object.kind.as_str() {
            kinds::DEPLOYMENT => workloads::deployment(self, object),
            kinds::REPLICA_SET | kinds::REPLICATION_CONTROLLER => {
                workloads::replica_set(self, object)
            }
            kinds::STATEFUL_SET => sets::stateful_set(self, object),
            kinds::DAEMON_SET => sets::daemon_set(self, object),
            kinds::JOB => jobs::job(self, object),
            kinds::CRON_JOB => schedules::cron_job(self, object),
            kinds::AUTOSCALER => autoscalers::autoscaler(self, object),
            kinds::BUDGET => budgets::budget(self, object),
            kinds::QUOTA => quotas::quota(self, object),
            kinds::SERVICE => services::service(self, object),
            kinds::SLICE | kinds::ENDPOINTS => services::endpoints(self, object),
            kinds::INGRESS => services::ingress(self, object),
            kinds::NODE => nodes::node(self, object),
            kinds::CLAIM => storage::claim(self, object),
            kinds::VOLUME => storage::volume(self, object),
            kinds::ATTACHMENT => Ok(storage::attachment(self, object)),
            kinds::RESOURCE_CLAIM => storage::resource_claim(self, object),
            kinds::CERTIFICATE_REQUEST => Ok(certificates::request(self, object)),
            kinds::LEASE => Ok(control_plane::lease(self, object)),
            kinds::API_SERVICE => Ok(control_plane::api_service(self, object)),
            kinds::NAMESPACE => Ok(Assessment::fine(format!(
                "it is active, which says nothing of its content: see `trimtab explain -n {}`",
                object.name()
            ))),
            kind if kinds::is_data(kind) || kind == kinds::STORAGE_CLASS => Ok(Assessment::fine(
                "it is only data, and is not being deleted",
            )),
            _ => custom::any(self, object),
        }
    }

    /// What holds up these objects, as causes for whatever waits for them.
    fn causes_of<'o>(&self, objects: impl IntoIterator<Item = &'o Object>) -> Vec<Cause> {
        let mut causes = Vec::new();
        for object in objects {
            for cause in &self.assess(object).causes {
                let mut cause = cause.clone();
                if cause.object != object.reference {
                    cause.via.insert(0, object.reference.clone());
                }
                causes.push(cause);
            }
        }
        causes
    }

    /// Those of them that are stuck.
    fn stuck_among<'o>(&self, objects: impl IntoIterator<Item = &'o Object>) -> Vec<Cause> {
        let mut causes = self.causes_of(objects);
        causes.retain(Cause::is_stuck);
        causes
    }

    /// A wait that began at `since`. It is moving at first, and stuck once it has lasted `limit`.
    fn wait(&self, cause: Cause, since: Time, limit: Duration) -> Cause {
        let limit = self.stuck_after.unwrap_or(limit);
        self.settle(cause, since, limit)
    }

    /// A fault that is certain, unless it is so new that its cure may be on the way.
    fn fault(&self, cause: Cause, since: Time) -> Cause {
        let limit = self.stuck_after.map_or(MOMENT, |it| it.min(MOMENT));
        self.settle(cause, since, limit)
    }

    fn settle(&self, cause: Cause, since: Time, limit: Duration) -> Cause {
        let verdict = if self.now.since(since) >= limit {
            Verdict::Stuck
        } else {
            Verdict::Moving
        };
        cause.verdict(verdict).since(since)
    }
}

fn unreadable(object: &ObjectRef, unread: &Unread) -> Cause {
    let resource = &unread.resource;
    let what = format!("cannot be judged without reading {resource}");
    let cause = Cause::new(Code::Unreadable, object.clone(), what).verdict(Verdict::Unknown);
    if unread.why == FORBIDDEN {
        cause.next(format!("ask with a role that may get and list {resource}"))
    } else {
        cause.detail(&unread.why).next("try again")
    }
}

/// That an object does not exist.
fn missing(code: Code, kind: &str, namespace: &str, name: &str) -> Cause {
    Cause::new(code, ObjectRef::new(kind, namespace, name), ABSENT)
}

/// The text between `start` and the next `end`, or up to the end of the message.
fn between<'t>(message: &'t str, start: &str, end: char) -> Option<&'t str> {
    let (_, rest) = message.split_once(start)?;
    rest.split(end).next()
}
