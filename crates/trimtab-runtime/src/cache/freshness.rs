//! How far a shard can be relied on, and the reads that make it reliable again.
//!
//! | Event | Effect | Remedy |
//! | --- | --- | --- |
//! | A write's result cannot be read | That object is in doubt | Reading it |
//! | This process becomes the leader | Every shard is distrusted | A list, or for one namespace a read of it |
//! | A watch breaks | The shard is behind | The watch's return, or for one namespace a read of it |
//! | etcd was restored | Every shard is distrusted, and its versions mean nothing | A list |

use std::{
    sync::{Arc, Weak},
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;
use trimtab_api::{
    Key, Meta, Raw, Str,
    collections::{HashMap, HashSet},
};

use super::shard::{Cause, Scope, Shard};
use crate::{Error, Result, client::transport::Lane};

/// A watch that was merely cut is back within this time, so waiting for it is cheaper than reading.
const RECONNECT_TIME: Duration = Duration::from_secs(1);
/// An aggregated API may have erratic versions, and must not have the whole cluster listed again and again.
const EXTENSION_ALARM_INTERVAL: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(crate) struct State {
    /// Grows whenever the store stops being trusted.
    pub wanted: u64,
    /// When `wanted` last grew.
    distrusted: Option<Instant>,
    /// The value of `wanted` when the last complete list began.
    pub listed: Option<u64>,
    /// The namespaces that have been read since `wanted` grew.
    verified: HashSet<Str>,
    /// Whether the store's versions come from a history that a restore has undone.
    pub needs_rebuild: bool,
    /// Since when the watch is broken, if it is.
    pub broken: Option<Instant>,
    /// How often the watch has broken.
    breaks: u64,
    pub error: Option<Error>,
    /// Whether `error` is that of a list.
    pub list_fails: bool,
}

impl State {
    pub fn is_trusted(&self) -> bool {
        self.listed == Some(self.wanted)
    }

    fn is_trusted_in(&self, namespace: Option<&Str>) -> bool {
        self.is_trusted() || namespace.is_some_and(|namespace| self.verified.contains(namespace))
    }

    /// Whether changes may be passing unseen. A kind that the server no longer has cannot change.
    pub fn is_behind(&self) -> bool {
        self.broken.is_some() && !self.error.as_ref().is_some_and(Error::is_not_found)
    }

    /// Grows whenever something happens that may leave the store outdated.
    pub fn epoch(&self) -> u64 {
        self.wanted + self.breaks
    }

    pub fn distrust(&mut self) {
        self.wanted += 1;
        self.distrusted = Some(Instant::now());
        self.verified.clear();
    }

    pub fn restored(&mut self) {
        self.distrust();
        self.needs_rebuild = true;
    }

    pub fn watch_broke(&mut self) {
        if self.broken.is_none() {
            self.broken = Some(Instant::now());
            self.breaks += 1;
        }
    }

    pub fn watch_resumed(&mut self) {
        self.broken = None;
        self.error = None;
        self.list_fails = false;
    }

    /// A list has ended that began when `wanted` had this value.
    pub fn list_ended(&mut self, wanted: u64) {
        self.watch_resumed();
        self.listed = Some(wanted);
        if self.is_trusted() {
            self.needs_rebuild = false;
            self.verified = HashSet::default();
        }
    }
}

/// When the last read of a namespace began, and how it ended. It is locked during the next.
type NamespaceRead = tokio::sync::Mutex<Option<(Instant, Result<()>)>>;

/// A shard's bookkeeping of the reads that it makes beside its watch.
#[derive(Default)]
pub(crate) struct Refreshes {
    /// What a write may have changed and could not be read afterwards, and since when.
    doubts: Mutex<HashMap<Scope, Instant>>,
    namespaces: Mutex<HashMap<Str, Weak<NamespaceRead>>>,
    last_alarm: Mutex<Option<Instant>>,
}

impl Refreshes {
    fn doubts_in(&self, namespace: Option<&Str>) -> Vec<(Scope, Instant)> {
        let concerns = |scope: &Scope| {
            scope.namespace().is_empty() || namespace.is_none_or(|it| it == scope.namespace())
        };
        let doubts = self.doubts.lock();
        doubts
            .iter()
            .filter(|(scope, _)| concerns(scope))
            .map(|(scope, since)| (scope.clone(), *since))
            .collect()
    }

    fn namespace_read(&self, namespace: &Str) -> Arc<NamespaceRead> {
        let mut reads = self.namespaces.lock();
        reads.retain(|_, read| read.strong_count() > 0);
        reads
            .get(namespace)
            .and_then(Weak::upgrade)
            .unwrap_or_else(|| {
                let read = Arc::default();
                reads.insert(namespace.clone(), Arc::downgrade(&read));
                read
            })
    }
}

impl Shard {
    /// Brings a part of the store up to date with a consistent list, which needs no right beyond the watch's.
    pub async fn refresh(&self, scope: &Scope) -> Result<()> {
        match scope {
            Scope::Object(_) => self.read(scope).await,
            Scope::Namespace(namespace) => self.refresh_namespace(namespace, Instant::now()).await,
        }
    }

    /// Callers share any read that began after `since`, so a namespace has one read under way at most.
    async fn refresh_namespace(&self, namespace: &Str, since: Instant) -> Result<()> {
        let shared = self.refreshes.namespace_read(namespace);
        let mut last = shared.lock().await;
        if let Some((_, result)) = last.as_ref().filter(|(began, _)| *began > since) {
            return result.clone();
        }
        let began = Instant::now();
        let result = self.read(&Scope::Namespace(namespace.clone())).await;
        *last = Some((began, result.clone()));
        result
    }

    async fn read(&self, scope: &Scope) -> Result<()> {
        let highest = self.highest();
        let mut found = Vec::new();
        let mut unreadable = None;
        let call = self.request(Some(scope))?.accept_list(self.format);
        let mut collect = |raw: Raw<'_>| match (self.decoder)(raw) {
            Ok(decoded) => found.push(decoded),
            Err(error) => unreadable = Some(error),
        };
        let list = self
            .session
            .clone()
            .on(Lane::Requests)
            .list(&call, &mut collect)
            .await?;
        unreadable.map_or(Ok(()), Err)?;
        let Some(at) = list.resource_version.number() else {
            return Ok(());
        };
        if Some(at) < highest || self.store.read().is_contradicted_by(at, &found) {
            return Err(self.went_backwards());
        }
        if self.state.read().needs_rebuild {
            return Err(self.behind());
        }
        let present: HashSet<Key> = found.iter().map(|decoded| decoded.meta().key()).collect();
        self.change(Cause::Change, |store| {
            for decoded in found {
                store.responded(decoded);
            }
            let expected: Vec<Key> = match scope {
                Scope::Object(key) => vec![key.clone()],
                Scope::Namespace(namespace) => {
                    let inside =
                        |meta: &&Meta| namespace.is_empty() || meta.namespace() == namespace;
                    store.metas().filter(inside).map(Meta::key).collect()
                }
            };
            for key in expected.iter().filter(|key| !present.contains(*key)) {
                store.absent(key, at);
            }
        });
        Ok(())
    }

    pub async fn refresh_or_doubt(&self, scope: Scope) {
        if self.refresh(&scope).await.is_err() {
            self.refreshes.doubts.lock().insert(scope, Instant::now());
        }
    }

    /// The server has contradicted what it said before. The kinds share etcd, so no other cache can be trusted either,
    /// though its own versions may show nothing wrong.
    pub fn went_backwards(&self) -> Error {
        if !self.state.read().needs_rebuild {
            self.raise_alarm();
        }
        self.behind()
    }

    fn behind(&self) -> Error {
        Error::CacheBehind(Box::new(self.kind.clone()))
    }

    fn raise_alarm(&self) {
        let group = self.kind.group();
        let is_extension = group.contains('.') && !group.ends_with(".k8s.io");
        let mut last_alarm = self.refreshes.last_alarm.lock();
        if is_extension && last_alarm.is_some_and(|time| time.elapsed() < EXTENSION_ALARM_INTERVAL)
        {
            tracing::warn!(kind = %self.kind, "Resource versions went backwards again; rebuilding this cache");
            return self.state.update(State::restored);
        }
        *last_alarm = Some(Instant::now());
        tracing::warn!(kind = %self.kind, "Resource versions went backwards, as after a restore of etcd; rebuilding every cache");
        (self.on_restore)();
    }

    /// Whether [`verify`](Self::verify) has nothing to do.
    pub fn is_verified(&self, namespace: Option<&Str>) -> bool {
        self.state.read().is_trusted_in(namespace) && self.refreshes.doubts_in(namespace).is_empty()
    }

    /// Makes the store fit to base writes on, within one namespace or everywhere.
    pub async fn verify(&self, namespace: Option<&Str>) -> Result<()> {
        self.regain_trust(namespace).await?;
        for (scope, since) in self.refreshes.doubts_in(namespace) {
            self.refresh(&scope).await?;
            // A doubt that arose during the read is not settled by it.
            self.refreshes
                .doubts
                .lock()
                .retain(|known, time| *known != scope || *time != since);
        }
        Ok(())
    }

    async fn regain_trust(&self, namespace: Option<&Str>) -> Result<()> {
        let (wanted, distrusted, needs_rebuild) = {
            let state = self.state.read();
            if state.is_trusted_in(namespace) {
                return Ok(());
            }
            (state.wanted, state.distrusted, state.needs_rebuild)
        };
        let Some(namespace) = namespace.filter(|_| self.kind.is_namespaced() && !needs_rebuild)
        else {
            self.state.wait_until(State::is_trusted).await;
            return Ok(());
        };
        if self.holds(namespace) {
            self.refresh_namespace(namespace, distrusted.unwrap_or_else(Instant::now))
                .await?;
        }
        self.state.update(|state| {
            if state.wanted == wanted {
                state.verified.insert(namespace.clone());
            }
        });
        Ok(())
    }

    /// Makes up for a broken watch within one namespace, as of now. Says whether that was possible.
    pub async fn catch_up(&self, namespace: Option<&Str>) -> bool {
        let namespace = namespace.filter(|_| self.kind.is_namespaced());
        let Some(broken) = self.state.read().broken else {
            return true;
        };
        if namespace.is_some_and(|namespace| !self.holds(namespace)) {
            return true;
        }
        let reconnected = self.state.wait_until(|state| !state.is_behind());
        if tokio::time::timeout_at(broken + RECONNECT_TIME, reconnected)
            .await
            .is_ok()
        {
            return true;
        }
        // Where lists fail anyway, one for each waiting key would only add to the server's trouble.
        let Some(namespace) = namespace.filter(|_| !self.state.read().list_fails) else {
            return false;
        };
        self.refresh_namespace(namespace, Instant::now())
            .await
            .is_ok()
    }
}
