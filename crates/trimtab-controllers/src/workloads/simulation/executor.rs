//! The manager: reconciles that advance one request at a time, and requests that fail in every way.

use std::{any::Any, collections::BTreeMap};

use serde_json::json;
use trimtab_api::{
    Kind, Raw, Str, Time, Uid,
    meta::{FINALIZERS, METADATA},
    status::Status,
    wire::Path,
};
use trimtab_runtime::{
    Error, Result,
    client::Verb,
    plan::{Answer, Live, Outcome, Plan, Read, Step, Write},
    view::Format,
};

use super::{
    Verdict, World,
    planners::PLANNED,
    store::{Cache, Id, Item, Objects, id},
};
use crate::testing::{Draft, labels};

/// How long the server may work on a request.
const WRITE_TIMEOUT: i64 = 34;

#[derive(Default)]
pub struct Manager {
    pub cache: Cache,
    pub doubts: Vec<Doubt>,
    pub reconciles: BTreeMap<Id, Reconcile>,
    memories: BTreeMap<Uid, Box<dyn Any>>,
    pub writes: usize,
}

/// A create of unknown outcome, which holds its name and its slot.
#[derive(Clone)]
pub struct Doubt {
    pub id: Id,
    pub owner: Uid,
    slot: Str,
    until: Time,
    /// The request, while it is still on its way.
    write: Option<Write>,
}

pub struct Reconcile {
    todo: Todo,
    /// The cache that the plan was made from.
    seen: Objects,
    /// The names that were held then. They are reused even if their objects have turned up since.
    held: Vec<Doubt>,
    answers: Vec<(Read, Answer)>,
    /// `None` once only the status is left.
    outcomes: Option<Vec<Outcome>>,
}

enum Todo {
    Write(Box<Write>),
    All(Vec<Todo>, bool),
    Sequence(Vec<Todo>),
}

impl Todo {
    fn all(steps: &[Step]) -> Self {
        Self::All(steps.iter().map(Self::of).collect(), true)
    }

    fn of(step: &Step) -> Self {
        match step {
            Step::Write(write) => Self::Write(write.clone()),
            Step::All(steps) => Self::all(steps),
            Step::Sequence(steps) | Step::SlowStart(steps) => {
                Self::Sequence(steps.iter().rev().map(Self::of).collect())
            }
            _ => unimplemented!("the simulation lacks {step:?}"),
        }
    }

    /// Sends one write. Once none is left, it says whether all succeeded.
    fn advance(&mut self, pick: usize, send: &mut dyn FnMut(&Write) -> bool) -> Option<bool> {
        match self {
            Self::Write(write) => Some(send(write)),
            Self::All(open, all) => {
                if let Some(at) = pick.checked_rem(open.len()) {
                    *all &= open[at].advance(pick / 7, send)?;
                    open.remove(at);
                }
                open.is_empty().then_some(*all)
            }
            Self::Sequence(rest) => {
                let succeeded = rest
                    .last_mut()
                    .map_or(Some(true), |next| next.advance(pick, send))?;
                rest.pop();
                (!succeeded || rest.is_empty()).then_some(succeeded)
            }
        }
    }
}

fn refusal(code: i32, reason: &str, name: &str) -> Error {
    let mut status = Status::new(code, reason, reason);
    status.details.name = name.into();
    status.into()
}

fn no_answer() -> Error {
    Error::NoAnswer("lost".into())
}

impl World {
    fn keys(&self) -> Vec<Id> {
        let cached = self
            .manager
            .cache
            .objects
            .ids()
            .filter(|id| PLANNED.contains(&id.0.as_str()));
        cached
            .chain(self.manager.reconciles.keys())
            .cloned()
            .collect()
    }

    pub(super) fn work(&mut self) -> Verdict {
        let keys = self.keys();
        self.rng
            .choice(keys)
            .map_or(Ok(()), |key| self.advance(&key))
    }

    pub(super) fn work_on_everything(&mut self) -> Verdict {
        for key in self.keys() {
            self.advance(&key)?;
            while self.manager.reconciles.contains_key(&key) {
                self.advance(&key)?;
                self.look()?;
            }
        }
        Ok(())
    }

    /// The next leader waits out the Lease, by when the dead one's requests have ended, and reads before it writes.
    pub(super) fn crash(&mut self) -> Verdict {
        self.land_late_create()?;
        self.trace.push("crash".into());
        self.manager = Manager::default();
        self.manager.cache.catch_up(&self.server);
        self.now = self.now.plus_seconds(15);
        Ok(())
    }

    pub(super) fn land_late_create(&mut self) -> Verdict {
        self.settle_doubts();
        let late = self
            .rng
            .choice(self.manager.doubts.iter_mut())
            .and_then(|it| Some((it.write.take()?, it.id.clone())));
        let Some((write, id)) = late.filter(|(_, id)| self.server.get(id).is_none()) else {
            return Ok(());
        };
        self.trace.push(format!("the create of {id:?} lands late"));
        self.create(&write, &id)
    }

    fn settle_doubts(&mut self) {
        let Manager { doubts, cache, .. } = &mut self.manager;
        for doubt in doubts.extract_if(.., |doubt| doubt.until <= self.now) {
            cache.refresh(&self.server, &doubt.id);
        }
        doubts.retain(|doubt| cache.objects.get(&doubt.id).is_none());
    }

    fn advance(&mut self, key: &Id) -> Verdict {
        let Some(mut reconcile) = self.manager.reconciles.remove(key) else {
            self.settle_doubts();
            self.plan(key, Vec::new(), None);
            return Ok(());
        };
        let mut verdict = Ok(());
        let Reconcile {
            todo,
            seen,
            held,
            outcomes,
            ..
        } = &mut reconcile;
        let progress = todo.advance(self.rng.usize(..), &mut |write| {
            let outcome = self.send(key, seen, held, write, &mut verdict);
            let gone = outcome.verb == Verb::Delete
                && outcome
                    .result
                    .as_ref()
                    .is_err_and(|it| it.code() == Some(404));
            let succeeded = outcome.result.is_ok() || gone;
            for outcomes in outcomes.iter_mut() {
                outcomes.push(outcome.clone());
            }
            succeeded
        });
        match progress {
            None => _ = self.manager.reconciles.insert(key.clone(), reconcile),
            Some(_) if reconcile.outcomes.is_some() => {
                self.plan(key, reconcile.answers, reconcile.outcomes)
            }
            Some(_) => {}
        }
        verdict
    }

    fn plan(&mut self, key: &Id, mut answers: Vec<(Read, Answer)>, outcomes: Option<Vec<Outcome>>) {
        let plan = loop {
            let Some(item) = self.manager.cache.objects.get(key) else {
                return;
            };
            let plan = answers
                .iter()
                .cloned()
                .fold(Plan::at(self.now), |plan, (read, it)| {
                    plan.answering(read, it)
                });
            let mut plan = outcomes.iter().cloned().fold(plan, Plan::following);
            let mut memory = self.manager.memories.remove(item.meta.uid());
            self.decide(key, &item, &mut memory, &mut plan);
            self.manager
                .memories
                .extend(memory.map(|memory| (item.meta.uid().clone(), memory)));
            if plan.pending_reads().is_empty() {
                break plan;
            }
            answers.extend(
                plan.pending_reads()
                    .iter()
                    .map(|read| (read.clone(), self.read(read).into())),
            );
        };
        let (todo, outcomes) = match outcomes.is_none() && !plan.steps().is_empty() {
            true => (Todo::all(plan.steps()), Some(Vec::new())),
            false if plan.statuses().is_empty() => return,
            false => (
                Todo::all(
                    &plan
                        .statuses()
                        .iter()
                        .cloned()
                        .map(Step::from)
                        .collect::<Vec<_>>(),
                ),
                None,
            ),
        };
        let seen = self.manager.cache.objects.clone();
        let held = self.manager.doubts.clone();
        self.manager.reconciles.insert(
            key.clone(),
            Reconcile {
                todo,
                seen,
                held,
                answers,
                outcomes,
            },
        );
    }

    fn read(&mut self, read: &Read) -> Result<Vec<Live>> {
        if self.rng.u32(..100) < self.failure_rate {
            return Err(no_answer());
        }
        let kind = read.kind().expect("workload planners read objects");
        let list = Read::list(kind.clone(), &"test".into())
            .labels(labels().into())
            .format(Format::Protobuf);
        let live = |item: &Item| {
            let get = |format| Read::get(kind.clone(), item.meta.key()).format(format);
            if [&list, &get(Format::Protobuf), &get(Format::Metadata)].contains(&read) {
                return Some(Live::new(Raw::Protobuf(&item.draft.0)));
            }
            (get(Format::Json) == *read)
                .then(|| Live::new(Raw::Json(as_json(kind, item).as_bytes())))
        };
        Ok(self
            .server
            .of(kind)
            .filter_map(|item| live(item))
            .collect::<Result<_, _>>()?)
    }

    fn send(
        &mut self,
        key: &Id,
        seen: &Objects,
        held: &mut Vec<Doubt>,
        write: &Write,
        verdict: &mut Verdict,
    ) -> Outcome {
        let slot = write.outcome(Ok(())).slot;
        let owner = write
            .new_meta()
            .map(|meta| meta.owner_references[0].uid.clone())
            .unwrap_or_default();
        let mut target = id(write.kind(), &write.key().name);
        let is_generated = target.1.is_empty() && !write.is_dry_run();
        if let Some(meta) = write.new_meta().filter(|_| is_generated) {
            let fits =
                |held: &Doubt| held.owner == owner && held.slot == slot && held.id.0 == target.0;
            target = match held.iter().position(fits) {
                Some(at) => held.remove(at).id,
                None => id(
                    write.kind(),
                    &format!("{}{}", meta.generate_name, self.rng.u32(..)),
                ),
            };
        }
        let mut result = self.request(key, seen, write, &target, verdict);
        if write.verb() == Verb::Create
            && !write.is_dry_run()
            && !matches!(result, Err(Error::Stale))
        {
            let exists = self.manager.cache.objects.get(&target).is_some();
            if exists || matches!(result, Err(Error::NoAnswer(_))) {
                self.manager.doubts.retain(|doubt| doubt.id != target);
            }
            if !exists && matches!(result, Err(Error::NoAnswer(_))) {
                let until = self.now.plus_seconds(WRITE_TIMEOUT);
                let write = Some(write.clone());
                self.manager.doubts.push(Doubt {
                    id: target.clone(),
                    owner,
                    slot,
                    until,
                    write,
                });
            }
            if is_generated && result.as_ref().is_err_and(Error::is_already_exists) {
                result = Ok(());
            }
        }
        let verb = write.verb().as_str();
        let changes = write.changes();
        self.trace.push(format!(
            "{verb} {target:?} {changes:?}, since {}: {:?}",
            write.reason(),
            result.as_ref().map_err(Error::to_string)
        ));
        let mut outcome = write.outcome(result);
        outcome.key.name = target.1;
        outcome
    }

    fn request(
        &mut self,
        key: &Id,
        seen: &Objects,
        write: &Write,
        target: &Id,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let generation = |objects: &Objects| objects.get(key).map(|owner| owner.meta.generation());
        let is_guarded = matches!(write.verb(), Verb::Create | Verb::Delete);
        if is_guarded && generation(seen) != generation(&self.manager.cache.objects) {
            return Err(Error::Stale);
        }
        self.manager.writes += 1;
        let failure = (self.rng.u32(..100) < self.failure_rate).then(|| self.rng.u32(..3));
        let result = match failure {
            Some(0) => return Err(refusal(403, "Forbidden", "")),
            Some(1) => Err(no_answer()),
            _ if write.is_dry_run() => Ok(()),
            _ => self.apply(seen, write, target, verdict),
        };
        // The response, or the read that follows a conflict or an unknown outcome.
        self.manager.cache.refresh(&self.server, target);
        failure.map_or(result, |_| Err(no_answer()))
    }

    fn apply(
        &mut self,
        seen: &Objects,
        write: &Write,
        target: &Id,
        verdict: &mut Verdict,
    ) -> Result<()> {
        let kind = write.kind();
        let name = &target.1;
        let stored = match (write.verb(), self.server.get(target)) {
            (Verb::Create, Some(_)) => return Err(refusal(409, "AlreadyExists", name)),
            (Verb::Create, None) => {
                *verdict = self.create(write, target);
                return Ok(());
            }
            (_, None) => return Err(refusal(404, "NotFound", name)),
            (_, Some(stored)) => stored,
        };
        match write.protobuf().map(Draft) {
            Some(new) if new.meta().resource_version() == stored.meta.resource_version() => {
                self.server.put(target.clone(), new);
            }
            _ if write.verb() == Verb::Update
                || seen
                    .get(target)
                    .is_some_and(|it| it.meta.uid() != stored.meta.uid()) =>
            {
                return Err(refusal(409, "Conflict", name));
            }
            _ if write.verb() == Verb::Delete => {
                *verdict = self.judge_delete(target);
                self.server.delete(kind, name, self.now);
            }
            _ => {
                let removed = write.json().map(|patch| {
                    patch["metadata"]["$deleteFromPrimitiveList/finalizers"].is_array()
                });
                assert_eq!(removed, Some(true), "the simulation lacks {write:?}");
                self.server.change(kind, name, |draft| {
                    draft.with(FINALIZERS, Default::default())
                });
            }
        }
        Ok(())
    }

    fn create(&mut self, write: &Write, target: &Id) -> Verdict {
        let meta = write.new_meta().expect("a create has metadata").clone();
        let mut draft = write
            .protobuf()
            .map_or_else(|| Draft(Vec::new()).with(METADATA, meta), Draft);
        if target.0 == "pods" {
            let slot = write.outcome(Ok(())).slot;
            draft = draft.with(
                Path::new("", &[2, 10]),
                if slot.starts_with("node-") {
                    slot
                } else {
                    "any".into()
                },
            );
        }
        self.server
            .create(write.kind(), target.1.clone(), draft, self.now);
        self.judge_create(target)
    }
}

/// As much of a workload as planners read in JSON.
fn as_json(kind: &Kind, Item { draft, meta, .. }: &Item) -> String {
    let path: &[u32] = if kind.plural() == "daemonsets" {
        &[2, 2, 2, 2, 2]
    } else {
        &[2, 3, 2, 2, 2]
    };
    let image = Path::<Str>::new("", path)
        .get(&draft.0)
        .expect("a workload has an image");
    let template =
        json!({"metadata": {"labels": labels()}, "spec": {"containers": [{"image": image}]}});
    json!({"metadata": {"uid": meta.uid(), "generation": meta.generation()}, "spec": {"template": template}})
        .to_string()
}
