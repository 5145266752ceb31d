//! Keeps a shard current: a paged list, then a watch that resumes, and a list in place when it
//! cannot.

use std::{
    sync::{Arc, LazyLock},
    time::Duration,
};

use tokio::time::Instant;
use trimtab_api::{
    Raw, ResourceVersion,
    frames::{EventType, WatchSplitter},
    status::Status,
};

use super::{
    freshness::{Api, Freshness, Scope},
    peek,
    shard::{EventCause, Shard},
    store::{Decoded, Store},
};
use crate::{
    Error, Result,
    metrics::Counters,
    rate::jittered,
    transport::{call::Call, metered::Response, session::PAGE},
    view::Format,
};

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// All watches share one attempt to connect, so looking for a server that is away costs little.
const LONGEST_PAUSE_WHILE_AWAY: Duration = Duration::from_secs(2);
/// A watch that ends sooner, without an event, counts as refused.
const SHORTEST_WATCH: Duration = Duration::from_secs(1);
/// A server that was away this long may be back with another history, in which a watch would resume
/// unawares.
const LONGEST_OUTAGE: Duration = Duration::from_secs(3);
/// A server that has just started refuses what it will allow, so the first failures are not worth a
/// warning.
const QUIET_FAILURES: u32 = 3;
/// How long it may do so to a kind that has worked before.
const QUIET_TIME: Duration = Duration::from_secs(20);
/// What waits for a new leader needs only its own namespace read, and is done before large lists
/// occupy the server.
const HEAD_START: Duration = Duration::from_secs(1);
const PAGE_BYTES: usize = 16 << 20;

static LISTS: LazyLock<Counters<1>> = LazyLock::new(|| {
    Counters::reserved(
        "trimtab_cache_lists",
        "Complete lists of a resource.",
        ["resource"],
    )
});

pub(super) async fn run(shard: Arc<Shard>, resync: Option<Duration>) {
    let reflector = Reflector {
        shard: &shard,
        position: None,
        failures: 0,
        refusals: 0,
        refused_since: None,
        denied_since: None,
        reported: None,
    };
    match resync {
        Some(period) if !period.is_zero() => {
            tokio::join!(reflector.run(), resync_every(period, &shard));
        }
        _ => reflector.run().await,
    }
}

async fn resync_every(period: Duration, shard: &Shard) {
    loop {
        tokio::time::sleep(period.saturating_add(jittered(period / 10))).await;
        shard.resync();
    }
}

/// Whether a watch that failed so has to be followed by a list.
fn cannot_resume(error: &Error) -> bool {
    match error {
        Error::Decode(_) | Error::CacheBehind(_) => true,
        Error::Api(status) => {
            let mut causes = status.details.causes.iter();
            status.code == 410 || causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
        }
        _ => false,
    }
}

struct Reflector<'a> {
    shard: &'a Shard,
    /// Where the watch resumes; `None` if a list is due.
    position: Option<ResourceVersion>,
    failures: u32,
    /// Those of the failures that the server answered with.
    refusals: u32,
    /// Since when the server has been there, and has answered with errors.
    refused_since: Option<Instant>,
    /// Since when it has answered every attempt with 401 or 403.
    denied_since: Option<Instant>,
    reported: Option<String>,
}

impl Reflector<'_> {
    async fn run(mut self) {
        let state = &self.shard.state;
        loop {
            let generation = state.read().generation;
            tokio::select! {
                biased;
                () = self.follow(generation) => {}
                () = state.wait_until(|state| state.generation != generation) => {}
            }
            let is_large =
                self.shard.kind.is_namespaced() && self.shard.store.read().table.len() > PAGE;
            if is_large && self.position.is_some() && !state.read().needs_rebuild {
                let _ = tokio::time::timeout(HEAD_START, self.follow(generation)).await;
            }
            self.position = None;
        }
    }

    /// Lists and watches, with a pause after each failure. It never returns.
    async fn follow(&mut self, generation: u64) {
        self.wait_for_api(generation).await;
        loop {
            let (verb, result) = match self.position.clone() {
                None => ("list", self.list(generation).await),
                Some(position) => ("watch", self.watch(&position).await),
            };
            let Err(error) = result else { continue };
            let needs_list = cannot_resume(&error);
            let is_overloaded = error.code() == Some(429);
            let pause = self.report(verb, error);
            tokio::time::sleep(pause).await;
            let broken_since = self.shard.state.read().broken_since;
            let is_long_outage = broken_since.is_some_and(|it| it.elapsed() >= LONGEST_OUTAGE);
            if needs_list || (is_long_outage && !is_overloaded) {
                self.position = None;
            }
        }
    }

    /// A kind that is not served counts as having no objects. When that changes, so does the
    /// generation.
    async fn wait_for_api(&self, generation: u64) {
        let Shard { choice, state, .. } = self.shard;
        if let Some(choice) = choice
            && state.read().api == Api::Unknown
        {
            choice.ask_discovery();
        }
        state.wait_until(|state| state.api != Api::Unknown).await;
        if state.read().api == Api::Unserved {
            self.shard.change(EventCause::Change, |store| {
                store.begin_rebuild();
                store.end_list(&ResourceVersion::default(), true);
            });
            state.update(|state| state.list_ended(generation));
            std::future::pending().await
        }
    }

    /// Gives the pause before the next attempt.
    fn report(&mut self, verb: &str, error: Error) -> Duration {
        let is_away = matches!(error, Error::Unreachable { .. });
        self.failures += 1;
        self.refusals += u32::from(!is_away);
        let text = format!("Cannot {verb} {}: {error}", self.shard.kind);
        if is_away || matches!(error, Error::NoAnswer(_)) {
            self.refused_since = None;
        } else {
            self.refused_since.get_or_insert_with(Instant::now);
        }
        // One line per kind for a server that restarts would hide the one that matters.
        let is_lasting = self
            .refused_since
            .is_some_and(|it| it.elapsed() >= QUIET_TIME);
        let is_quiet = !is_lasting && self.shard.state.read().is_listed();
        if self.failures > QUIET_FAILURES && !is_quiet && self.reported.as_ref() != Some(&text) {
            let needs = (error.code() == Some(403)).then(|| self.shard.needed_rule());
            tracing::warn!(needs, "{text}");
            self.reported = Some(text);
        } else {
            tracing::debug!("{text}");
        }
        let is_not_found = error.is_not_found();
        let is_denied = self.is_denied_for_good(&error);
        self.shard.state.update(|state| {
            state.is_denied = (state.is_denied || is_denied) && !is_not_found;
            state.watch_broke();
            state.error = Some(error);
            state.list_fails = verb == "list";
        });
        if is_not_found && let Some(choice) = &self.shard.choice {
            choice.ask_discovery();
        }
        let pause = if is_away {
            backoff(self.failures).min(LONGEST_PAUSE_WHILE_AWAY)
        } else {
            backoff(self.refusals).min(LONGEST_PAUSE)
        };
        jittered(pause)
    }

    /// Notes a failure, and says whether denials have outlasted those of a server that has just
    /// started.
    fn is_denied_for_good(&mut self, error: &Error) -> bool {
        if !matches!(error.code(), Some(401 | 403)) {
            self.denied_since = None;
            return false;
        }
        self.denied_since.get_or_insert_with(Instant::now).elapsed() >= QUIET_TIME
    }

    /// The watch has proved to work.
    fn recover(&mut self) {
        self.failures = 0;
        self.refusals = 0;
        self.refused_since = None;
        if self.reported.take().is_some() {
            tracing::info!(kind = %self.shard.kind, "Watching again");
        }
    }

    async fn list(&mut self, generation: u64) -> Result<()> {
        let shard = self.shard;
        let call = shard.request(None)?.accept_list(shard.format);
        let is_first = !shard.state.read().is_listed();
        let cause = if is_first {
            EventCause::Replay
        } else {
            EventCause::Change
        };
        let rebuilds = shard.state.read().needs_rebuild;
        let highest = shard.highest();
        if rebuilds {
            shard.change(cause, Store::begin_rebuild);
        } else {
            shard.change(cause, Store::begin_list);
        }

        let mut pager = shard.session.pager(call);
        let mut limit = PAGE;
        let mut complete = true;
        let position = loop {
            let mut page = Page::default();
            let meta = pager
                .next_page(limit, &mut |raw| page.add(shard, raw))
                .await?;
            if let Some(check) = &shard.view_check {
                Box::pin(check.pass_or_stop()).await?;
            }
            if !rebuilds
                && let Some(at) = meta.resource_version.number()
                && (Some(at) < highest || shard.store.read().is_contradicted_by(at, &page.objects))
            {
                return Err(shard.went_backwards());
            }
            complete &= !page.skipped_an_object;
            limit = next_limit(shard.format, page.objects.len(), page.bytes);
            shard.change(cause, |store| {
                store.listed(&meta.resource_version, page.objects)
            });
            if meta.is_last_page() {
                break meta.resource_version;
            }
        };
        shard.change(cause, |store| store.end_list(&position, complete));
        self.position = Some(position);
        LISTS.add([&shard.kind.to_string()], 1);
        shard.state.update(|state| state.list_ended(generation));
        Ok(())
    }

    /// After a restore of etcd a watch from the future is accepted and stays silent, so a list has
    /// to tell.
    async fn check_direction(&self) -> Result<()> {
        let highest = self.shard.highest();
        // Any list gives the revision, and that of a small namespace costs the server least.
        let is_wide = self.shard.kind.is_namespaced() && self.shard.namespace.is_empty();
        let scope = is_wide.then(|| Scope::Namespace("kube-public".into()));
        let call = self.shard.request(scope.as_ref())?;
        let mut pager = self.shard.session.pager(call.accept_list(Format::Metadata));
        let list = pager.next_page(1, &mut |_| {}).await?;
        let now = list.resource_version.number();
        if now.is_some() && now < highest {
            return Err(self.shard.went_backwards());
        }
        Ok(())
    }

    async fn watch(&mut self, from: &ResourceVersion) -> Result<()> {
        let shard = self.shard;
        if shard.state.read().broken_since.is_some() {
            self.check_direction().await?;
        }
        let seconds = fastrand::u64(300..600);
        let call = Call {
            deadline: Duration::from_secs(seconds + 30),
            ..shard.request(None)?.accept(shard.format)
        }
        .query("watch", "true")
        .query("allowWatchBookmarks", "true")
        .query("resourceVersion", &from.to_string())
        .query("timeoutSeconds", &seconds.to_string());
        let asked = Instant::now();
        let response = shard.session.open(&call, &|| Ok(())).await?;
        let opened = Instant::now();
        self.denied_since = None;
        shard.state.update(|state| {
            state.watch_resumed();
            state.is_denied = false;
        });
        let result = self.receive(response).await;
        if opened.elapsed() < SHORTEST_WATCH {
            return result.and(Err(Error::no_answer("the watch ended at once".into())));
        }
        // A balancer may cut a quiet watch again and again, which is no reason to come back later
        // each time.
        if matches!(result, Ok(()) | Err(Error::NoAnswer(_))) {
            self.recover();
        }
        if asked.elapsed() < Duration::from_secs(seconds) {
            shard.state.update(Freshness::watch_broke);
        }
        result
    }

    async fn receive(&mut self, mut response: Response) -> Result<()> {
        let mut splitter = WatchSplitter::new(response.encoding());
        while let Some(chunk) = response.chunk().await? {
            let mut failure = None;
            splitter.feed(&chunk, &mut |event, object| {
                if failure.is_none() {
                    failure = self.apply(event, object).err();
                }
            })?;
            if let Some(error) = failure {
                return Err(error);
            }
            self.recover();
        }
        Ok(())
    }

    fn apply(&mut self, event: EventType, object: Raw<'_>) -> Result<()> {
        if let (EventType::Added | EventType::Modified, Raw::Protobuf(bytes)) = (event, object) {
            let version = peek::version(object)?;
            let key = || peek::key(bytes).ok();
            if self.shard.store.write().skip_if_known(&version, key) {
                self.position = Some(version);
                return Ok(());
            }
        }
        // In JSON a look at the metadata is dear too, so it is taken only while an echo is due.
        let is_echo_due = || self.shard.store.read().is_ahead_of_watch();
        if let (EventType::Added | EventType::Modified, Raw::Json(_)) = (event, object)
            && is_echo_due()
        {
            let meta = self.shard.read_meta(object)?;
            let version = meta.resource_version();
            let key = || Some(meta.key());
            if self.shard.store.write().skip_if_known(version, key) {
                self.position = Some(version.clone());
                return Ok(());
            }
        }
        let position = match event {
            EventType::Error => return Err(Status::read(object)?.into()),
            EventType::Bookmark => {
                let position = peek::version(object)?;
                self.shard
                    .change(EventCause::Change, |store| store.bookmark(&position));
                position
            }
            EventType::Added | EventType::Modified | EventType::Deleted => {
                let decoded = self.shard.decode(object)?;
                let position = decoded.meta().resource_version().clone();
                self.shard.change(EventCause::Change, |store| match event {
                    EventType::Deleted => store.watched_deletion(decoded),
                    _ => store.watched(decoded),
                });
                position
            }
            EventType::Unset | EventType::Other => return Ok(()),
        };
        self.position = Some(position);
        Ok(())
    }
}

/// One page of a list, decoded.
#[derive(Default)]
struct Page {
    objects: Vec<Decoded>,
    bytes: usize,
    /// If so, the list cannot show that anything is gone.
    skipped_an_object: bool,
}

impl Page {
    fn add(&mut self, shard: &Shard, object: Raw<'_>) {
        match shard.decode(object) {
            Ok(decoded) => {
                let (Raw::Protobuf(encoded) | Raw::Json(encoded)) = object;
                self.bytes += encoded.len();
                self.objects.push(decoded);
            }
            Err(error) => {
                tracing::warn!(
                    kind = %shard.kind,
                    err = %error,
                    "Skipping an object without readable metadata"
                );
                self.skipped_an_object = true;
            }
        }
    }
}

fn backoff(failures: u32) -> Duration {
    FIRST_PAUSE * (1 << failures.min(10)) / 2
}

/// etcd counts all that follows each page, so many small pages take quadratic time. But the server
/// holds a page in memory, as whole objects even if it sends their metadata.
fn next_limit(format: Format, objects: usize, bytes: usize) -> usize {
    match format {
        Format::Metadata => PAGE,
        Format::Protobuf | Format::Json => {
            (PAGE_BYTES / (bytes / objects.max(1)).max(1)).clamp(PAGE, 10 * PAGE)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_grow_only_for_objects_known_to_be_small() {
        for (format, each, limit) in [
            (Format::Protobuf, 300, 5000),
            (Format::Protobuf, 8 << 10, 2048),
            (Format::Json, 1 << 20, 500),
            (Format::Metadata, 300, 500),
        ] {
            assert_eq!(
                next_limit(format, 500, 500 * each),
                limit,
                "{format:?} of {each} bytes"
            );
        }
    }
}
