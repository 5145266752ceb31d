//! One pass over a namespace: lists some kinds in parallel, and deletes what it finds.

use std::collections::BTreeMap;

use trimtab_api::{Kind, Meta, Str};
use trimtab_runtime::{
    client::Verb,
    discovery::Resource,
    plan::{Delete, Live, Outcome, Plan, Propagation, Read, Step, Write},
};

use crate::{ownership::deletion_blocker, views::pod::Pod};

const REASON: &str = "its namespace is being deleted";
const WAITS_PER_KIND: usize = 5;

/// The kinds whose server lists `deletecollection` among its verbs but lacks it, as some aggregated
/// APIs do.
#[derive(Default, PartialEq)]
pub struct OneByOne(Vec<Kind>);

impl OneByOne {
    /// Adds the kinds whose `deletecollection` has just been refused as unknown.
    pub fn learn(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            if is_unsupported(outcome) {
                self.0.push(outcome.kind.clone());
            }
        }
    }

    fn deletes_at_once(&self, resource: &Resource) -> bool {
        resource.supports(&["deletecollection"]) && !self.0.contains(&resource.kind)
    }
}

fn is_unsupported(outcome: &Outcome) -> bool {
    outcome.verb == Verb::DeleteCollection
        && outcome
            .result
            .as_ref()
            .is_err_and(|error| matches!(error.code(), Some(404 | 405)))
}

#[derive(Default)]
pub struct Sweep {
    found_something: bool,
    /// How many objects of each resource outlast their deletion.
    pub remaining: BTreeMap<String, usize>,
    /// How many of them have each finalizer.
    pub finalizers: BTreeMap<Str, usize>,
    pub errors: Vec<String>,
    /// The deletes of kinds that cannot be listed. They are sent once, at the end.
    pub unlistable_deletes: Vec<Write>,
}

impl Sweep {
    /// Returns `None` while a list has not been answered.
    pub fn plan(
        namespace: &Str,
        resources: &[&Resource],
        one_by_one: &OneByOne,
        plan: &mut Plan,
    ) -> Option<Self> {
        let (listed, unlisted): (Vec<&Resource>, Vec<_>) =
            resources.iter().partition(|it| it.supports(&["list"]));
        let answers: Vec<_> = listed
            .iter()
            .map(|it| plan.read(Read::list(it.kind.clone(), namespace)))
            .collect();
        let answers: Vec<_> = answers.into_iter().collect::<Option<_>>()?;
        let unlistable_deletes = unlisted
            .iter()
            .filter(|resource| one_by_one.deletes_at_once(resource));
        let mut sweep = Self {
            unlistable_deletes: unlistable_deletes
                .map(|it| delete_all(&it.kind, namespace))
                .collect(),
            ..Self::default()
        };
        for (resource, answer) in listed.into_iter().zip(answers) {
            match answer.objects() {
                Ok(objects) => {
                    sweep.found_something |= !objects.is_empty();
                    delete(namespace, resource, objects, one_by_one, plan);
                    sweep.count_remaining(&resource.kind, objects, plan);
                }
                // The kind has vanished since discovery.
                Err(error) if matches!(error.code(), Some(404 | 405)) => {}
                Err(error) => {
                    plan.wait(
                        format!("{} to be listed, which fails: {error}", resource.kind),
                        [],
                    );
                    sweep.errors.push(error.to_string());
                }
            }
        }
        Some(sweep)
    }

    pub fn is_clean(&self) -> bool {
        !self.found_something && self.errors.is_empty()
    }

    /// Notes the objects that will outlast their delete, for the namespace's conditions.
    fn count_remaining(&mut self, kind: &Kind, objects: &[Live], plan: &mut Plan) {
        let mut outcomes = plan
            .outcomes()
            .iter()
            .filter(|outcome| outcome.kind == *kind && !is_unsupported(outcome));
        let failure = outcomes.find_map(Outcome::failure).map(ToString::to_string);
        let stays = |object: &&Meta| {
            failure.is_some()
                || *kind == Pod::KIND
                || object.is_deleting()
                || !object.finalizers().is_empty()
        };
        let remaining = objects.iter().map(|object| &object.meta).filter(stays);
        for (index, object) in remaining.enumerate() {
            let resource = format!("{}.{}", kind.plural(), kind.group());
            *self.remaining.entry(resource).or_default() += 1;
            for finalizer in object.finalizers() {
                *self.finalizers.entry(finalizer.clone()).or_default() += 1;
            }
            if index < WAITS_PER_KIND {
                plan.wait(
                    deletion_blocker(kind, object),
                    [(kind.clone(), object.key())],
                );
            }
        }
        self.errors.extend(failure);
    }
}

/// Deletes those of `objects` that are not being deleted yet, in one request if the kind allows it.
fn delete(
    namespace: &Str,
    resource: &Resource,
    objects: &[Live],
    one_by_one: &OneByOne,
    plan: &mut Plan,
) {
    let kind = &resource.kind;
    let mut untouched = objects
        .iter()
        .map(|object| &object.meta)
        .filter(|object| !object.is_deleting())
        .peekable();
    if untouched.peek().is_some() && one_by_one.deletes_at_once(resource) {
        plan.write(delete_all(kind, namespace));
    } else {
        let delete = |object| {
            Delete::of(kind.clone(), object)
                .propagation(Propagation::Background)
                .because(REASON)
        };
        plan.write(Step::all(untouched.map(delete)));
    }
}

fn delete_all(kind: &Kind, namespace: &Str) -> Write {
    Delete::collection(kind.clone(), namespace)
        .propagation(Propagation::Background)
        .because(REASON)
}
