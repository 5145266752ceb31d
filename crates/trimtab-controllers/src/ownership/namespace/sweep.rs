//! Lists some kinds in a namespace, side by side, and deletes what it finds.

use std::collections::BTreeMap;

use trimtab_api::{Kind, Meta, Str};
use trimtab_runtime::{
    discovery::Resource,
    plan::{Delete, Live, Plan, Propagation, Read, Step, Write},
};

use crate::{ownership::hindrance, views::pod::Pod};

const REASON: &str = "its namespace is being deleted";
const WAITS_PER_KIND: usize = 5;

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
    pub fn plan(namespace: &Str, resources: &[&Resource], plan: &mut Plan) -> Option<Self> {
        let (listed, unlisted): (Vec<&Resource>, Vec<_>) = resources.iter().partition(|it| it.supports(&["list"]));
        let answers: Vec<_> = listed.iter().map(|it| plan.read(Read::list(it.kind.clone(), namespace))).collect();
        let answers: Vec<_> = answers.into_iter().collect::<Option<_>>()?;
        let blind = unlisted.iter().filter(|resource| resource.supports(&["deletecollection"]));
        let mut sweep = Self { blind: blind.map(|it| delete_all(&it.kind, namespace)).collect(), ..Self::default() };
        for (resource, answer) in listed.into_iter().zip(answers) {
            match answer.objects() {
                Ok(objects) => sweep.delete(namespace, resource, objects, plan),
                // The kind has vanished since discovery.
                Err(error) if matches!(error.code(), Some(404 | 405)) => {}
                Err(error) => {
                    plan.wait(format!("{} to be listed, which fails: {error}", resource.kind), []);
                    sweep.errors.push(error.to_string());
                }
            }
        }
        Some(sweep)
    }

    pub fn is_clean(&self) -> bool {
        !self.found_something && self.errors.is_empty()
    }

    fn delete(&mut self, namespace: &Str, resource: &Resource, objects: &[Live], plan: &mut Plan) {
        let (kind, objects) = (&resource.kind, objects.iter().map(|object| &object.meta));
        self.found_something |= objects.len() > 0;
        let mut untouched = objects.clone().filter(|object| !object.is_deleting()).peekable();
        if untouched.peek().is_some() && resource.supports(&["deletecollection"]) {
            plan.write(delete_all(kind, namespace));
        } else {
            let delete = |object| Delete::of(kind.clone(), object).propagation(Propagation::Background).because(REASON);
            plan.write(Step::all(untouched.map(delete)));
        }

        let failure = plan.outcomes().iter().filter(|outcome| outcome.kind == *kind).find_map(|it| it.failure());
        let failure = failure.map(ToString::to_string);
        let stays = |it: &&Meta| *kind == Pod::KIND || it.is_deleting() || !it.finalizers().is_empty();
        for (index, object) in objects.filter(|object| failure.is_some() || stays(object)).enumerate() {
            *self.remaining.entry(format!("{}.{}", kind.plural(), kind.group())).or_default() += 1;
            object.finalizers().iter().for_each(|it| *self.finalizers.entry(it.clone()).or_default() += 1);
            if index < WAITS_PER_KIND {
                plan.wait(hindrance(kind, object), [(kind.clone(), object.key())]);
            }
        }
        self.errors.extend(failure);
    }
}

fn delete_all(kind: &Kind, namespace: &Str) -> Write {
    Delete::collection(kind.clone(), namespace).propagation(Propagation::Background).because(REASON)
}
