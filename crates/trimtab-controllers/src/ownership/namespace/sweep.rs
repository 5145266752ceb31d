//! Lists some kinds in a namespace, side by side, and deletes what it finds.

use std::collections::BTreeMap;

use trimtab_api::{Kind, Meta, Str};
use trimtab_runtime::{
    client::Verb,
    discovery::Resource,
    plan::{Delete, Live, Outcome, Plan, Propagation, Read, Step, Write},
};

use crate::{ownership::hindrance, views::pod::Pod};

const REASON: &str = "its namespace is being deleted";
const WAITS_PER_KIND: usize = 5;

/// The kinds whose server lists `deletecollection` among its verbs but lacks it, as some aggregated APIs do.
#[derive(Default, PartialEq)]
pub struct OneByOne(Vec<Kind>);

impl OneByOne {
    pub fn learn(&mut self, outcomes: &[Outcome]) {
        self.0.extend(
            outcomes
                .iter()
                .filter(|outcome| is_unsupported(outcome))
                .map(|outcome| outcome.kind.clone()),
        );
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
    pub blind: Vec<Write>,
}

impl Sweep {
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
        let blind = unlisted
            .iter()
            .filter(|resource| one_by_one.deletes_at_once(resource));
        let mut sweep = Self {
            blind: blind.map(|it| delete_all(&it.kind, namespace)).collect(),
            ..Self::default()
        };
        for (resource, answer) in listed.into_iter().zip(answers) {
            match answer.objects() {
                Ok(objects) => sweep.delete(
                    namespace,
                    &resource.kind,
                    objects,
                    one_by_one.deletes_at_once(resource),
                    plan,
                ),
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

    fn delete(
        &mut self,
        namespace: &Str,
        kind: &Kind,
        objects: &[Live],
        at_once: bool,
        plan: &mut Plan,
    ) {
        let objects = objects.iter().map(|object| &object.meta);
        self.found_something |= objects.len() > 0;
        let mut untouched = objects
            .clone()
            .filter(|object| !object.is_deleting())
            .peekable();
        if untouched.peek().is_some() && at_once {
            plan.write(delete_all(kind, namespace));
        } else {
            let delete = |object| {
                Delete::of(kind.clone(), object)
                    .propagation(Propagation::Background)
                    .because(REASON)
            };
            plan.write(Step::all(untouched.map(delete)));
        }

        let mut outcomes = plan
            .outcomes()
            .iter()
            .filter(|outcome| outcome.kind == *kind && !is_unsupported(outcome));
        let failure = outcomes.find_map(Outcome::failure).map(ToString::to_string);
        let stays =
            |it: &&Meta| *kind == Pod::KIND || it.is_deleting() || !it.finalizers().is_empty();
        for (index, object) in objects
            .filter(|object| failure.is_some() || stays(object))
            .enumerate()
        {
            *self
                .remaining
                .entry(format!("{}.{}", kind.plural(), kind.group()))
                .or_default() += 1;
            for it in object.finalizers().iter() {
                *self.finalizers.entry(it.clone()).or_default() += 1;
            }
            if index < WAITS_PER_KIND {
                plan.wait(hindrance(kind, object), [(kind.clone(), object.key())]);
            }
        }
        self.errors.extend(failure);
    }
}

fn delete_all(kind: &Kind, namespace: &Str) -> Write {
    Delete::collection(kind.clone(), namespace)
        .propagation(Propagation::Background)
        .because(REASON)
}
