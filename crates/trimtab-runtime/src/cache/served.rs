//! An informer whose kind has several [`Versions`](crate::versions::Versions) follows the one that
//! the server serves.

use std::sync::Arc;

use trimtab_api::Kind;

use super::{AnyInformer, freshness::Api, shard::Shard};
use crate::Error;

impl AnyInformer {
    /// Chooses a version, given the kinds that discovery lists. One that is still served is kept,
    /// since during an upgrade the other servers may lack the newer one.
    pub(crate) fn choose_version<'a>(&self, listed: impl Iterator<Item = &'a Kind>) {
        let Some(choice) = &self.0.choice else {
            return;
        };
        let current = choice.current();
        let listed: Vec<_> = listed.filter(|it| it.same_resource(current)).collect();
        let api = self.api();
        if api == Api::Served {
            // A server that is starting lists only some of what it serves. So a kind that is merely
            // missing is given up only once its own requests agree.
            let is_not_found = self.error().as_ref().is_some_and(Error::is_not_found);
            if listed.contains(&current) || (listed.is_empty() && !is_not_found) {
                return;
            }
        }
        let best = choice.kinds.iter().position(|kind| listed.contains(&kind));
        let next = match best {
            Some(position) => {
                choice.choose(position);
                Api::Served
            }
            None if api == Api::Unserved => return,
            None => Api::Unserved,
        };
        if api != Api::Unknown && next == Api::Served {
            let version = choice.current().api_version();
            tracing::info!(kind = %current, version, "Watching the version that is served now");
        }
        for shard in self.shards() {
            shard.state.update(|state| state.change_api(next));
        }
    }

    pub(crate) fn api(&self) -> Api {
        let api_of = |shard: &Arc<Shard>| shard.state.read().api;
        self.shards().first().map_or(Api::Served, api_of)
    }

    /// What a controller that needs this kind waits for, if it has to wait.
    pub(crate) fn missing_api(&self) -> Option<String> {
        let choice = self.0.choice.as_ref()?;
        let versions: Vec<_> = choice.kinds.iter().map(Kind::version).collect();
        (self.api() == Api::Unserved).then(|| {
            let versions = versions.join(" or ");
            format!("the API server to serve {} in {versions}", self.kind())
        })
    }

    /// Waits until a version is served and has been listed.
    pub(crate) async fn served(&self) {
        for shard in self.shards() {
            let state = &shard.state;
            state.wait_until(|state| state.is_filled()).await;
        }
    }

    /// Waits until no version is served.
    pub(crate) async fn unserved(&self) {
        for shard in self.shards() {
            let state = &shard.state;
            state.wait_until(|state| state.api == Api::Unserved).await;
        }
    }
}

/// What only the built-in controllers need of an informer.
#[doc(hidden)]
pub trait InformerExt {
    /// The kind in the version to create and to read objects in, unless the server serves none.
    fn served_kind(&self) -> Option<Kind>;
}

impl InformerExt for AnyInformer {
    fn served_kind(&self) -> Option<Kind> {
        (self.api() == Api::Served).then(|| self.kind().clone())
    }
}
