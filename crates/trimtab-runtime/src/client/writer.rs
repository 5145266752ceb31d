//! The one path that every write takes.

use std::{
    borrow::Cow,
    sync::{
        LazyLock,
        atomic::{AtomicBool, Ordering},
    },
};

use http::Method;
use tokio_util::sync::CancellationToken;
use trimtab_api::Time;

use super::{
    Client, checkpoint::CHECKPOINT, in_flight::InFlight, mutation::Mutation,
    redaction::without_secret_data, response::CachedBefore,
};
use crate::{
    Error, Result,
    journal::{self, Entry},
    metrics::Counters,
    transport::{
        Verb,
        call::{Call, Reply},
    },
    view::Format,
};

static DENIED: LazyLock<Counters<2>> = LazyLock::new(|| {
    Counters::reserved(
        "trimtab_denied_writes",
        "Writes that the API server refused for want of credentials or a right.",
        ["verb", "resource"],
    )
});

/// Makes the request of a write, or says why it must no longer be sent.
type Prepare<'a> = &'a (dyn Fn() -> Result<Call> + Sync);

impl Client {
    /// Sends a write whose request is ready.
    pub(super) async fn send_call(&self, mut mutation: Mutation<'_>, call: Call) -> Result<Reply> {
        mutation.dry_run = is_dry_run(&call);
        self.mutate(&mutation, &|| Ok(call.clone())).await
    }

    /// Sends a write. `prepare` is called once the object is locked, and so sees the newest cache.
    pub(crate) async fn mutate(
        &self,
        mutation: &Mutation<'_>,
        prepare: Prepare<'_>,
    ) -> Result<Reply> {
        check_checkpoint(mutation)?;
        let gate = self.gate();
        let _counted = gate.backlog.begin_write();
        let admission = async {
            let mut lock = None;
            if !mutation.key.name.is_empty() {
                lock = Some(gate.lock_object(mutation.kind, mutation.key).await);
            }
            let permit = self.session().admit(&mutation.verb.method()).await;
            (lock, permit)
        };
        let _admitted = match mutation.stop {
            Some(stop) => stop
                .run_until_cancelled(admission)
                .await
                .ok_or(Error::Stopping)?,
            None => admission.await,
        };

        let shards = CachedBefore::all(self.cache(), mutation.kind, mutation.key);
        let result = if self.stores_nothing(mutation) {
            // Whatever becomes of a dry run, it cannot land later or change the cache.
            self.send(mutation, &shards, prepare).await
        } else {
            // The slot is reserved before `prepare` checks the owner. So whoever scales the owner
            // down meanwhile either stops this create or sees it.
            let in_flight = InFlight::begin(gate, mutation, &shards);
            let result = self.send(mutation, &shards, prepare).await;
            if mutation.verb != Verb::DeleteCollection {
                for before in &shards {
                    before.apply(mutation, &result).await;
                }
            }
            in_flight.end(!result.as_ref().is_err_and(Error::is_outcome_unknown));
            result
        };
        self.log(mutation, &result);
        result
    }

    fn stores_nothing(&self, mutation: &Mutation<'_>) -> bool {
        mutation.dry_run || self.gate().dry_run
    }

    async fn send(
        &self,
        mutation: &Mutation<'_>,
        shards: &[CachedBefore],
        prepare: Prepare<'_>,
    ) -> Result<Reply> {
        let mut call = self.add_options(mutation.verb, prepare()?);
        if !call.headers.contains_key(http::header::ACCEPT) {
            let needs_json = shards
                .iter()
                .any(|before| before.shard.format == Format::Json);
            call = call.accept(if needs_json {
                Format::Json
            } else {
                Format::Protobuf
            });
        }
        if self.gate().dry_run || (mutation.dry_run && !is_dry_run(&call)) {
            call = as_dry_run(call)?;
        }
        let is_retry = AtomicBool::new(false);
        let last_check = || {
            self.may_write()?;
            check_checkpoint(mutation)?;
            // A request that was turned away may wait for minutes, and its reasons may lapse
            // meanwhile.
            if is_retry.swap(true, Ordering::Relaxed) {
                if mutation.stop.is_some_and(CancellationToken::is_cancelled) {
                    return Err(Error::Stopping);
                }
                prepare()?;
            }
            Ok(())
        };
        match self.session().open(&call, &last_check).await {
            Ok(response) => response.collect().await,
            Err(error) => {
                let Mutation {
                    kind,
                    key,
                    subresource,
                    ..
                } = mutation;
                let error = without_secret_data(kind, error);
                Err(self.explain_not_found(kind, key, subresource, error).await)
            }
        }
    }

    fn log(&self, mutation: &Mutation<'_>, result: &Result<Reply>) {
        let outcome: Cow<'_, str> = match result {
            Ok(_) if self.stores_nothing(mutation) => "dry run".into(),
            Ok(_) => "ok".into(),
            Err(Error::Stale | Error::Stopping | Error::EarlierWritePending) => return,
            // A refusal may quote the values that it refuses.
            Err(Error::Api(status)) if mutation.kind.plural() == "secrets" => {
                status.reason.as_str().into()
            }
            Err(error) => error.to_string().into(),
        };
        let outcome = &*outcome;
        let verb = mutation.verb.as_str();
        let resource = mutation.kind.to_string();
        let Mutation {
            key,
            subresource,
            reason,
            ..
        } = mutation;
        let may_be_stored = !self.stores_nothing(mutation)
            && result.as_ref().err().is_none_or(Error::is_outcome_unknown);
        // Only a plan's writes have a reason. Others are for their author to log.
        let is_of_note = (mutation.destructive || mutation.notable) && !reason.is_empty();
        if may_be_stored && is_of_note {
            tracing::info!(verb, resource, object = %key, reason, outcome, "Write");
        } else {
            tracing::debug!(verb, resource, subresource, object = %key, reason, outcome, "Write");
        }
        if result.as_ref().is_err_and(Error::is_denied) {
            DENIED.add([verb, &resource], 1);
        }
        self.gate().journal.add(Entry {
            time: Time::now(),
            decision: journal::bounded(reason),
            verb: verb.into(),
            resource: resource.into(),
            subresource: (*subresource).into(),
            namespace: key.namespace.clone(),
            name: key.name.clone(),
            outcome: journal::bounded(outcome),
            ..Entry::default()
        });
    }
}

fn check_checkpoint(mutation: &Mutation<'_>) -> Result<()> {
    CHECKPOINT
        .try_with(|checkpoint| checkpoint.check(mutation))
        .unwrap_or(Ok(()))
}

/// The server reads the options of a delete from its body, if it has one, and then ignores the
/// query.
fn as_dry_run(call: Call) -> Result<Call> {
    if call.method != Method::DELETE || call.body.is_empty() {
        return Ok(call.query("dryRun", "All"));
    }
    let mut options: serde_json::Map<_, _> = crate::view::from_json(&call.body)
        .map_err(|error| Error::invalid_from("cannot make a delete a dry run", error))?;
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
