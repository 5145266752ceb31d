//! A controller runs only while the server serves the kinds that it needs.

use std::sync::Arc;

use futures::{StreamExt, stream::FuturesUnordered};
use tokio_util::sync::CancellationToken;

use super::workers::Controller;
use crate::{cache::AnyInformer, queue::QueueKey};

impl<K: QueueKey> Controller<K> {
    /// What the controller waits for, if it does.
    pub(super) fn missing_api(&self) -> Option<String> {
        let mut needed = self.settings.needed.iter();
        needed.find_map(AnyInformer::missing_api)
    }

    /// Runs until `stop`, with a pause for as long as a kind that it needs is not served.
    pub(super) async fn serve_while_possible(self: &Arc<Self>, stop: CancellationToken) {
        while !stop.is_cancelled() {
            if let Some(missing) = self.missing_api() {
                let controller = self.settings.name.as_str();
                tracing::info!(controller, "Waiting for {missing}");
                stop.run_until_cancelled(self.apis_served()).await;
                continue;
            }
            let pause = stop.child_token();
            let watch_apis = async {
                pause.run_until_cancelled(self.api_lost()).await;
                pause.cancel();
            };
            tokio::join!(biased; self.serve(pause.clone()), watch_apis);
        }
    }

    async fn apis_served(&self) {
        for informer in &self.settings.needed {
            informer.served().await;
        }
    }

    async fn api_lost(&self) {
        let needed = self.settings.needed.iter();
        let mut losses: FuturesUnordered<_> = needed.map(AnyInformer::unserved).collect();
        if losses.next().await.is_none() {
            std::future::pending().await
        }
    }
}
