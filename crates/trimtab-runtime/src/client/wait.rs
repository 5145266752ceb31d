//! Waiting for an object to reach a state.

use std::{sync::Arc, time::Duration};

use tokio::sync::mpsc;
use trimtab_api::{Key, SharedError, Uid};

use super::{Client, reads::scoped};
use crate::{
    Error, Result,
    cache::{Informer, Scope, shard::Listener, store::StoreEvent, table::typed},
    view::{Object, Ref, Typed},
};

/// The server is asked at doubling intervals between these.
const SHORTEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

impl Client {
    /// Waits until `condition` holds for an object, which need not exist yet. It fails with
    /// [`Error::Deleted`] if the object goes meanwhile, and with [`Error::TimedOut`].
    ///
    /// It follows the cache if that holds the kind in the view `V`, unfiltered by labels or fields.
    /// Otherwise it asks the server up to every 2 s, which needs `get`.
    ///
    /// A reconcile that waits holds up a worker. It is better to watch the kind, return, and be
    /// woken by the change.
    pub async fn wait_until<V: Typed>(
        &self,
        key: &Key,
        timeout: Duration,
        mut condition: impl FnMut(&Object<V>) -> bool,
    ) -> Result<Ref<V>> {
        let mut seen: Option<Uid> = None;
        let judge = |state: Option<Ref<V>>| {
            let uid = state.as_ref().map(|object| object.meta.uid().clone());
            if seen.is_some() && seen != uid {
                return Some(Err(Error::Deleted {
                    kind: Box::new(V::kind()),
                    key: key.clone(),
                }));
            }
            seen = uid;
            state.filter(|object| condition(object)).map(Ok)
        };
        self.wait(key, None, timeout, judge).await?
    }

    /// Waits until this very object is gone, as [`wait_until`](Self::wait_until) does for a
    /// condition. A later object of its name does not count as it.
    pub async fn wait_until_deleted<V: Typed>(
        &self,
        object: &Object<V>,
        timeout: Duration,
    ) -> Result<()> {
        let uid = object.meta.uid();
        let judge = |state: Option<Ref<V>>| {
            let is_gone = state.is_none_or(|current| current.meta.uid() != uid);
            is_gone.then_some(())
        };
        self.wait(&object.meta.key(), Some(uid), timeout, judge)
            .await
    }

    /// Shows `judge` each state of the object, until it has a result. `known` is an object that has
    /// existed under that key.
    async fn wait<V: Typed, T>(
        &self,
        key: &Key,
        known: Option<&Uid>,
        timeout: Duration,
        judge: impl FnMut(Option<Ref<V>>) -> Option<T>,
    ) -> Result<T> {
        let key = scoped(&V::kind(), key)?;
        let mut last_error = None;
        let waiting = async {
            match self.unfiltered_informer::<V>(&key).await? {
                Some(informer) => follow(&informer, &key, known, judge).await,
                None => self.poll(&key, judge, &mut last_error).await,
            }
        };
        if let Ok(result) = tokio::time::timeout(timeout, waiting).await {
            return result;
        }
        let cause = last_error.or_else(|| self.cache().peek::<V>()?.error());
        Err(Error::TimedOut {
            kind: Box::new(V::kind()),
            key,
            timeout,
            source: cause.map(SharedError::new),
        })
    }

    /// In a filtered cache, an object that leaves the selection looks deleted.
    async fn unfiltered_informer<V: Typed>(&self, key: &Key) -> Result<Option<Informer<V>>> {
        let informer = match self.cached::<V>(&key.namespace).await {
            Err(Error::NotCached(_)) => None,
            other => other?,
        };
        Ok(informer.filter(|it| it.shard(key).is_some_and(|shard| !shard.is_filtered())))
    }

    async fn poll<V: Typed, T>(
        &self,
        key: &Key,
        mut judge: impl FnMut(Option<Ref<V>>) -> Option<T>,
        last_error: &mut Option<Error>,
    ) -> Result<T> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            *last_error = match self.direct().get::<V>(key).await.map(&mut judge) {
                Ok(Some(result)) => return Ok(result),
                Ok(None) => None,
                Err(error) if may_pass(&error) => Some(error),
                Err(error) => return Err(error),
            };
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}

fn may_pass(error: &Error) -> bool {
    matches!(error, Error::Unreachable { .. } | Error::NoAnswer(_))
        || error.code().is_some_and(|code| code == 429 || code >= 500)
}

async fn follow<V: Typed, T>(
    informer: &Informer<V>,
    key: &Key,
    known: Option<&Uid>,
    mut judge: impl FnMut(Option<Ref<V>>) -> Option<T>,
) -> Result<T> {
    let Some(shard) = informer.shard(key) else {
        return Err(Error::NotCached(format!("{} {key}", V::kind())));
    };
    if known.is_some() && shard.uid_of(key).as_ref() != known {
        // The cache may not have heard of it yet.
        shard.refresh(&Scope::Object(key.clone())).await?;
    }
    // Every state is passed on, so that one is seen which a deletion follows at once.
    let (sender, mut states) = mpsc::unbounded_channel();
    let awaited = key.clone();
    let listener: Arc<Listener> = Arc::new(move |event, _| {
        let (meta, state) = match event {
            StoreEvent::Added(item) | StoreEvent::Updated(_, item) => (item.meta(), Some(item)),
            StoreEvent::Removed(item) => (item.meta(), None),
            StoreEvent::SetAside(..) => return,
        };
        if *meta.name() == awaited.name && *meta.namespace() == awaited.namespace {
            let _ = sender.send(state.cloned().and_then(typed::<V>));
        }
    });
    let mut state = shard.listen_from_now(&listener, || informer.try_get(key))?;
    loop {
        if let Some(result) = judge(state) {
            return Ok(result);
        }
        // The sender lives in `listener`, so the channel stays open.
        state = states.recv().await.flatten();
    }
}
