//! The one path that every write takes, and the way back from its response into the cache.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use http::Method;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use trimtab_api::{Key, Kind, Meta, Time, Uid};

use super::{
    Client,
    basis::{BASIS, PendingWrite},
    call::{Call, Reply, WRITE_TIMEOUT},
    not_found::may_lack,
};
use crate::{
    Error, Result,
    cache::{Claim, Scope, Shard},
    journal::{self, Entry},
    view::Format,
};

/// What a write does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Makes an object.
    Create,
    /// Replaces an object.
    Update,
    /// Changes part of an object.
    Patch,
    /// Deletes an object.
    Delete,
    /// Deletes a kind's objects in a namespace.
    DeleteCollection,
}

impl Verb {
    /// The verb as RBAC spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::DeleteCollection => "deletecollection",
        }
    }

    pub(crate) fn method(self) -> Method {
        match self {
            Self::Create => Method::POST,
            Self::Update => Method::PUT,
            Self::Patch => Method::PATCH,
            Self::Delete | Self::DeleteCollection => Method::DELETE,
        }
    }
}

/// A write, apart from its body.
pub(crate) struct Mutation<'a> {
    pub verb: Verb,
    pub kind: &'a Kind,
    /// The name is empty if the server chooses it.
    pub key: &'a Key,
    pub subresource: &'a str,
    pub reason: &'a str,
    /// The object that is meant, where the request insists on it.
    pub uid: Option<&'a Uid>,
    /// For a create: the slot that it holds until its outcome is known.
    pub claim: Option<Claim>,
    /// Gives up a write that has not been sent yet.
    pub abandon: Option<&'a CancellationToken>,
    /// Whether it destroys something, or leads to that.
    pub destructive: bool,
}

impl<'a> Mutation<'a> {
    pub fn new(verb: Verb, kind: &'a Kind, key: &'a Key) -> Self {
        let destructive = matches!(verb, Verb::Delete | Verb::DeleteCollection);
        Self {
            verb,
            kind,
            key,
            subresource: "",
            reason: "",
            uid: None,
            claim: None,
            abandon: None,
            destructive,
        }
    }
}

/// What a shard held before a request, against which the response is judged.
pub(crate) struct Before {
    pub shard: Arc<Shard>,
    object: Option<Meta>,
    highest: Option<u64>,
}

impl Before {
    /// The server said that nothing has the name of the object that the shard held.
    pub fn bury(&self) {
        if let Some(object) = &self.object {
            self.shard.bury(&object.key(), object.uid());
        }
    }
}

/// A write under way. If it is dropped unfinished, as when its reconcile is cancelled, its outcome is unknown.
struct Flight<'a> {
    client: &'a Client,
    mutation: &'a Mutation<'a>,
    shards: &'a [Before],
    outcome_known: bool,
}

impl<'a> Flight<'a> {
    fn begin(client: &'a Client, mutation: &'a Mutation<'a>, shards: &'a [Before]) -> Self {
        client.gate().take_off();
        if let Some(claim) = &mutation.claim {
            for before in shards.iter() {
                before.shard.ledger.hold(mutation.key, claim);
            }
        }
        Self {
            client,
            mutation,
            shards,
            outcome_known: false,
        }
    }
}

impl Drop for Flight<'_> {
    fn drop(&mut self) {
        self.client.gate().land(self.outcome_known);
        let Mutation {
            verb,
            key,
            subresource,
            claim,
            ..
        } = self.mutation;
        if claim.is_some() {
            for before in self.shards.iter() {
                before.shard.end_create(key, self.outcome_known);
            }
        } else if !self.outcome_known
            && subresource.is_empty()
            && let Some((shard, object)) = self
                .shards
                .iter()
                .find_map(|it| Some((&it.shard, it.object.clone()?)))
        {
            let until = Instant::now() + WRITE_TIMEOUT;
            let write = PendingWrite {
                verb: *verb,
                shard: shard.clone(),
                object,
                until,
            };
            let _ = BASIS.try_with(|basis| basis.add_pending(write));
        }
    }
}

impl Client {
    pub(crate) fn before(&self, kind: &Kind, key: &Key) -> Vec<Before> {
        let shards = self
            .cache()
            .shards_holding(kind, &key.namespace)
            .into_iter();
        shards
            .map(|shard| Before {
                object: shard.meta_of(key),
                highest: shard.highest(),
                shard,
            })
            .collect()
    }

    /// Sends a write. `prepare` makes the request once it is this write's turn, and so sees the newest cache.
    pub(crate) async fn mutate(
        &self,
        mutation: &Mutation<'_>,
        prepare: &(dyn Fn() -> Result<Call> + Sync),
    ) -> Result<Reply> {
        check_basis(mutation)?;
        let _pending = self.gate().backlog.begin_write();
        let admitted = async {
            let turn = match mutation.key.name.is_empty() {
                true => None,
                false => Some(self.gate().turn(mutation.kind, mutation.key).await),
            };
            (turn, self.session().admit(&mutation.verb.method()).await)
        };
        let _admitted = match mutation.abandon {
            Some(abandon) => abandon
                .run_until_cancelled(admitted)
                .await
                .ok_or(Error::Stale)?,
            None => admitted.await,
        };
        let shards = self.before(mutation.kind, mutation.key);
        // The slot is held before `prepare` checks the owner. So whoever scales the owner down meanwhile either
        // stops this create or sees it.
        let mut flight = Flight::begin(self, mutation, &shards);
        let result = self.send(mutation, &shards, prepare).await;
        flight.outcome_known = !result.as_ref().is_err_and(Error::is_outcome_unknown);
        drop(flight);
        self.log(mutation, &result);
        result
    }

    async fn send(
        &self,
        mutation: &Mutation<'_>,
        shards: &[Before],
        prepare: &(dyn Fn() -> Result<Call> + Sync),
    ) -> Result<Reply> {
        let mut call = prepare()?;
        if !call.headers.contains_key(http::header::ACCEPT) {
            let json = shards
                .iter()
                .any(|before| before.shard.format == Format::Json);
            call = call.accept(if json { Format::Json } else { Format::Protobuf });
        }
        if self.gate().dry_run {
            call = as_dry_run(call)?;
        }
        let is_retry = AtomicBool::new(false);
        let last_check = || {
            self.may_write()?;
            check_basis(mutation)?;
            // A request that was turned away may wait for minutes, and its reasons may lapse meanwhile.
            match is_retry.swap(true, Ordering::Relaxed) {
                true if mutation
                    .abandon
                    .is_some_and(CancellationToken::is_cancelled) =>
                {
                    Err(Error::Stale)
                }
                true => prepare().map(drop),
                false => Ok(()),
            }
        };
        let result = match self.session().open(&call, &last_check).await {
            Ok(response) => response.collect().await,
            Err(error) => Err(error),
        };
        if !is_dry_run(&call) && mutation.verb != Verb::DeleteCollection {
            for before in shards {
                absorb(mutation, before, &result).await;
            }
        }
        match result {
            Err(error) => Err(self
                .explain_not_found(mutation.kind, mutation.key, mutation.subresource, error)
                .await),
            Ok(reply) => Ok(reply),
        }
    }

    fn log(&self, mutation: &Mutation<'_>, result: &Result<Reply>) {
        let outcome = match result {
            Ok(_) if self.gate().dry_run => "dry run".into(),
            Ok(_) => "ok".into(),
            Err(Error::Stale) => return,
            // A refusal may quote the values that it refuses.
            Err(Error::Api(status)) if mutation.kind.plural() == "secrets" => status.reason.clone(),
            Err(error) => error.to_string(),
        };
        let verb = mutation.verb.as_str();
        let resource = mutation.kind.to_string();
        let Mutation {
            key,
            subresource,
            reason,
            ..
        } = mutation;
        tracing::debug!(verb, resource, subresource, object = %key, reason, outcome, "Write");
        self.gate().journal.add(Entry {
            time: Time::now(),
            decision: journal::bounded(reason),
            verb: verb.into(),
            resource: resource.into(),
            subresource: (*subresource).into(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            outcome: journal::bounded(&outcome),
            ..Entry::default()
        });
    }
}

fn check_basis(mutation: &Mutation<'_>) -> Result<()> {
    BASIS
        .try_with(|basis| basis.check(mutation))
        .unwrap_or(Ok(()))
}

/// The server reads the options of a delete from its body, if it has one, and then ignores the query.
fn as_dry_run(call: Call) -> Result<Call> {
    if call.method != Method::DELETE || call.body.is_empty() {
        return Ok(call.query("dryRun", "All"));
    }
    let mut options: serde_json::Map<_, _> = crate::view::from_json(&call.body)
        .map_err(|error| Error::Invalid(format!("cannot make a delete a dry run: {error}")))?;
    options.insert("dryRun".into(), ["All"].into());
    Ok(call.json(&options.into()))
}

fn is_dry_run(call: &Call) -> bool {
    let in_body = || {
        serde_json::from_slice::<serde_json::Value>(&call.body)
            .is_ok_and(|body| body["dryRun"][0] == "All")
    };
    call.uri.contains("dryRun=All") || (call.method == Method::DELETE && in_body())
}

/// Brings what a response tells into one shard, so that the next read sees it.
async fn absorb(mutation: &Mutation<'_>, before: &Before, result: &Result<Reply>) {
    let shard = &before.shard;
    let mut key = mutation.key.clone();
    let absorbed = match result {
        Ok(reply) => absorb_reply(mutation, before, reply, &mut key).unwrap_or(false),
        Err(error)
            if error.is_absence_of(&key) && may_lack(mutation.kind, mutation.subresource) =>
        {
            false
        }
        Err(error) if error.is_absence_of(&key) && mutation.verb != Verb::Create => {
            before.bury();
            true
        }
        Err(error) => error.code() != Some(409) && !error.is_outcome_unknown(),
    };
    match (absorbed, key.name.is_empty()) {
        (true, _) => {}
        (false, false) => shard.refresh_or_doubt(Scope::Object(key)).await,
        (false, true) => {
            shard
                .refresh_or_doubt(Scope::Namespace(key.namespace))
                .await
        }
    }
}

/// Says whether the reply was enough for the shard.
fn absorb_reply(
    mutation: &Mutation<'_>,
    before: &Before,
    reply: &Reply,
    key: &mut Key,
) -> Result<bool> {
    let shard = &before.shard;
    let kind = reply.encoding.kind_in(&reply.body)?;
    if kind == "Status" && mutation.verb == Verb::Delete {
        for uid in mutation
            .uid
            .or(before.object.as_ref().map(Meta::uid))
            .iter()
        {
            shard.bury(key, uid);
        }
        return Ok(true);
    }
    if kind != shard.kind.name() && kind != "PartialObjectMetadata" {
        return Ok(!matches!(
            mutation.subresource,
            "scale" | "binding" | "eviction"
        ));
    }
    let object = reply.object()?;
    let meta = Meta::decode(object, |_| false)?;
    *key = meta.key();
    if mutation.verb == Verb::Create
        && meta
            .resource_version()
            .number()
            .is_some_and(|new| Some(new) <= before.highest)
    {
        shard.went_backwards();
        return Ok(true);
    }
    if is_last_word(mutation.verb, &meta) {
        shard.bury(key, meta.uid());
        return Ok(true);
    }
    let complete = kind == shard.kind.name() && mutation.kind.version() == shard.kind.version();
    Ok(shard.respond(object, &meta, complete))
}

/// Whether the server removed the object as it answered with `meta`.
fn is_last_word(verb: Verb, meta: &Meta) -> bool {
    let due = if meta.is_deleting() {
        meta.grace_seconds() == Some(0)
    } else {
        verb == Verb::Delete
    };
    due && meta.finalizers().is_empty()
}
