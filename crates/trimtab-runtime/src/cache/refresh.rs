//! The reads that make a shard reliable again. [`freshness`](super::freshness) says when each is
//! needed.

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use tokio::time::Instant;
use trimtab_api::{Key, Raw, Str, collections::HashSet};

use super::{
    early_reads::{EarlyReads, LARGEST_NAMESPACE},
    freshness::{Api, Freshness, Scope},
    shard::{EventCause, Shard},
    store::{Decoded, Store},
};
use crate::{Error, Result, transport::Lane};

/// A watch that was merely cut is back within this time, so waiting for it is cheaper than reading.
const RECONNECT_TIME: Duration = Duration::from_secs(1);
/// An aggregated API may have erratic versions, and must not have the whole cluster listed again
/// and again.
const EXTENSION_RESTORE_INTERVAL: Duration = Duration::from_secs(600);
/// The pause after a failure to look for an object whose create has an unknown outcome.
const SETTLE_RETRY: Duration = Duration::from_secs(5);
/// No watch follows an early read, so it serves only the reconciles that begin this soon after it.
const EARLY_READ_LIFETIME: Duration = Duration::from_secs(2);

impl Shard {
    /// Brings a part of the store up to date with a consistent list, which needs no right beyond
    /// the watch's.
    pub async fn refresh(&self, scope: &Scope) -> Result<()> {
        match scope {
            Scope::Object(_) => self.read(scope).await,
            Scope::Namespace(namespace) => self.refresh_namespace(namespace, Instant::now()).await,
        }
    }

    /// As [`refresh`](Self::refresh). After a failure, nothing is written in that scope until a
    /// later read succeeds.
    pub async fn refresh_or_mark_dirty(&self, scope: Scope) {
        if self.refresh(&scope).await.is_err() {
            self.refreshes.mark_dirty(scope);
        }
    }

    /// Callers share any read that began after `since`, so a namespace has one read under way at
    /// most.
    async fn refresh_namespace(&self, namespace: &Str, since: Instant) -> Result<()> {
        let shared = self.refreshes.namespace_read(namespace);
        let mut last = shared.lock().await;
        if let Some((began, result)) = &*last
            && *began > since
        {
            return result.clone();
        }
        let began = Instant::now();
        let result = self.read(&Scope::Namespace(namespace.clone())).await;
        *last = Some((began, result.clone()));
        result
    }

    async fn read(&self, scope: &Scope) -> Result<()> {
        if self.state.read().api == Api::Unserved {
            return Ok(());
        }
        if matches!(scope, Scope::Object(key) if !self.may_hold_name(&key.name)) {
            return Ok(());
        }
        let highest = self.highest();
        let mut found = Vec::new();
        let mut unreadable = None;
        let call = self.request(Some(scope))?.accept_list(self.format);
        let mut collect = |raw: Raw<'_>| match self.decode(raw) {
            Ok(decoded) => found.push(decoded),
            Err(error) => unreadable = Some(error),
        };
        let session = self.session.clone().on(Lane::Requests);
        let list = session.list(call, &mut collect).await?;
        if let Some(error) = unreadable {
            return Err(error.into());
        }
        let Some(at) = list.resource_version.number() else {
            return Ok(());
        };
        self.check_history(highest, at, &found)?;
        self.change(EventCause::Change, |store| {
            replace_scope(store, scope, found, at)
        });
        Ok(())
    }

    /// Fails if what a read has found at the version `at` cannot be merged, because of a restore.
    /// `highest` is the store's from before the read.
    fn check_history(&self, highest: Option<u64>, at: u64, found: &[Decoded]) -> Result<()> {
        if Some(at) < highest || self.store.read().is_contradicted_by(at, found) {
            return Err(self.went_backwards());
        }
        if self.state.read().needs_rebuild {
            return Err(self.behind());
        }
        Ok(())
    }

    /// Makes the store whole within one namespace, though its first list may not have ended. Says
    /// whether that was possible. A recent read will do, if it began after `changed`.
    pub async fn read_early(&self, namespace: &Str, changed: Option<Instant>) -> bool {
        let asked = Instant::now();
        let will_do = |began: Instant| Some(began) > changed && began + EARLY_READ_LIFETIME > asked;
        let read = async {
            if !self.holds(namespace) {
                return true;
            }
            let mut reads = self.refreshes.early.lock().await;
            let is_verified = self.state.read().is_trusted_in(Some(namespace));
            if is_verified && reads.last(namespace).is_some_and(will_do) {
                return true;
            }
            self.may_read_early()
                && reads.begin(namespace)
                && self
                    .read_small_namespace(namespace, &mut reads)
                    .await
                    .is_some()
        };
        tokio::select! {
            biased;
            () = self.state.wait_until(Freshness::is_listed) => true,
            is_whole = read => is_whole,
        }
    }

    /// Where the list fails, further reads would only add to the server's trouble.
    fn may_read_early(&self) -> bool {
        let state = self.state.read();
        self.kind.is_namespaced() && state.api == Api::Served && state.error.is_none()
    }

    /// Gives `None` if the read fails, or the namespace does not fit in one page.
    async fn read_small_namespace(&self, namespace: &Str, reads: &mut EarlyReads) -> Option<()> {
        let began = Instant::now();
        let generation = self.state.read().generation;
        let highest = self.highest();
        let scope = Scope::Namespace(namespace.clone());
        let call = self.request(Some(&scope)).ok()?.accept_list(self.format);
        let session = self.session.clone().on(Lane::Requests);
        let mut pager = session.pager(call);
        let mut objects = Vec::new();
        let mut collect = |raw: Raw<'_>| objects.push(self.decode(raw).ok());
        let page = pager.next_page(LARGEST_NAMESPACE, &mut collect).await;
        reads.fetched(objects.len());

        let page = page.ok().filter(|page| page.is_last_page())?;
        let at = page.resource_version.number()?;
        let found: Vec<Decoded> = objects.into_iter().collect::<Option<_>>()?;
        self.check_history(highest, at, &found).ok()?;
        self.change(EventCause::Replay, |store| {
            replace_scope(store, &scope, found, at);
            store.namespace_read(namespace, at);
        });
        self.state
            .update(|state| state.namespace_read(namespace, generation));
        reads.succeeded(namespace, began);
        Some(())
    }

    /// The server has contradicted what it said before. The kinds share etcd, so no other cache can
    /// be trusted either, though its own versions may show nothing wrong.
    pub fn went_backwards(&self) -> Error {
        if !self.state.read().needs_rebuild {
            self.report_restore();
        }
        self.behind()
    }

    fn behind(&self) -> Error {
        Error::CacheBehind(Box::new(self.kind.clone()))
    }

    fn report_restore(&self) {
        let group = self.kind.group();
        let is_extension = group.contains('.') && !group.ends_with(".k8s.io");
        let mut last_report = self.refreshes.last_restore.lock();
        let is_repeat = last_report.is_some_and(|time| time.elapsed() < EXTENSION_RESTORE_INTERVAL);
        if is_extension && is_repeat {
            tracing::warn!(
                kind = %self.kind,
                "Resource versions went backwards again; rebuilding this cache"
            );
            self.state.update(Freshness::restored);
            return;
        }
        *last_report = Some(Instant::now());
        tracing::warn!(
            kind = %self.kind,
            "Resource versions went backwards, as after a restore of etcd; rebuilding every cache"
        );
        (self.on_restore)();
    }

    /// Whether [`verify`](Self::verify) has nothing to do.
    pub fn is_verified(&self, namespace: Option<&Str>) -> bool {
        self.state.read().is_trusted_in(namespace) && self.refreshes.dirty_in(namespace).is_empty()
    }

    /// Makes the store fit to base writes on, within one namespace or everywhere.
    pub async fn verify(&self, namespace: Option<&Str>) -> Result<()> {
        self.regain_trust(namespace).await?;
        for (scope, since) in self.refreshes.dirty_in(namespace) {
            self.refresh(&scope).await?;
            self.refreshes.mark_clean(&scope, since);
        }
        Ok(())
    }

    /// Reads the one namespace where that will do, and otherwise waits for the list of the whole
    /// shard.
    async fn regain_trust(&self, namespace: Option<&Str>) -> Result<()> {
        let generation;
        let invalidated_at;
        let needs_whole_list;
        {
            let state = self.state.read();
            if state.is_trusted_in(namespace) {
                return Ok(());
            }
            generation = state.generation;
            invalidated_at = state.invalidated_at.unwrap_or_else(Instant::now);
            needs_whole_list = state.needs_rebuild || !self.kind.is_namespaced();
        }
        match namespace {
            Some(namespace) if !needs_whole_list => {
                if self.holds(namespace) {
                    self.refresh_namespace(namespace, invalidated_at).await?;
                }
                self.state
                    .update(|state| state.namespace_read(namespace, generation));
            }
            _ => self.state.wait_until(Freshness::is_trusted).await,
        }
        Ok(())
    }

    /// Makes up for a broken watch within one namespace, as of now. Says whether that was possible.
    pub async fn catch_up(&self, namespace: Option<&Str>) -> bool {
        if !self.state.read().is_listed() {
            return false;
        }
        let namespace = if self.kind.is_namespaced() {
            namespace
        } else {
            None
        };
        let Some(broken_since) = self.state.read().broken_since else {
            return true;
        };
        if namespace.is_some_and(|namespace| !self.holds(namespace)) {
            return true;
        }
        let reconnected = self.state.wait_until(|state| !state.is_behind());
        let deadline = broken_since + RECONNECT_TIME;
        if tokio::time::timeout_at(deadline, reconnected).await.is_ok() {
            return true;
        }
        let Some(namespace) = namespace else {
            return false;
        };
        // Where lists fail anyway, one for each waiting key would only add to the server's trouble.
        if self.state.read().list_fails {
            return false;
        }
        let refreshed = self.refresh_namespace(namespace, Instant::now()).await;
        refreshed.is_ok()
    }

    /// A create ended. One of unknown outcome counts as not made once a read after its time-out
    /// misses it.
    pub fn end_create(self: &Arc<Self>, key: &Key, outcome_known: bool) {
        let exists = self.uid_of(key).is_some();
        let may_land_until = self.pending_creates.end_attempt(key, outcome_known, exists);
        if !outcome_known
            && let Some(until) = may_land_until
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let task = settle_create(Arc::downgrade(self), key.clone(), until);
            runtime.spawn(self.session.scope().own(task));
        }
    }
}

/// Makes `scope` hold just the objects that a list at the version `at` has found.
pub(super) fn replace_scope(store: &mut Store, scope: &Scope, found: Vec<Decoded>, at: u64) {
    let present: HashSet<Key> = found.iter().map(|object| object.meta().key()).collect();
    for object in found {
        store.responded(object);
    }
    let expected: Vec<Key> = match scope {
        Scope::Object(key) => vec![key.clone()],
        Scope::Namespace(namespace) => store
            .metas()
            .filter(|meta| namespace.is_empty() || meta.namespace() == namespace)
            .map(|meta| meta.key())
            .collect(),
    };
    for key in &expected {
        if !present.contains(key) {
            store.absent(key, at);
        }
    }
}

/// Looks for the object at the time `until`, and again for as long as its create may still land.
async fn settle_create(shard: Weak<Shard>, key: Key, until: Instant) {
    let mut next = Some(until);
    while let Some(until) = next {
        tokio::time::sleep_until(until).await;
        let Some(shard) = shard.upgrade() else { return };
        let asked = Instant::now();
        next = match shard.refresh(&Scope::Object(key.clone())).await {
            Ok(()) => shard.pending_creates.missed(&key, asked),
            Err(_) => Some(Instant::now() + SETTLE_RETRY),
        };
    }
}
