//! What a manager's planners would do, without doing it.
//!
//! A preview sends only reads. It takes no Lease, records no event and posts no review.

use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use trimtab_api::{Key, Kind, Str};

use crate::{Cluster, cache::AnyInformer, plan::Plan};

/// How long sources that run by themselves get to add their first keys.
const FEED_TIME: Duration = Duration::from_millis(200);

/// What one controller makes of one key.
#[derive(Debug)]
#[non_exhaustive]
pub struct Finding {
    /// The controller's name.
    pub controller: Str,
    /// The key. It is empty if the finding concerns the whole controller.
    pub subject: String,
    /// The plan, or why there is none: an object that is set aside, a cache that cannot be filled.
    /// After a read that failed, a plan has only its waits and the error as its
    /// [`indecision`](crate::internal::PlanExt::indecision).
    pub plan: Result<Plan, String>,
}

impl Finding {
    /// How the reason begins if the server does not serve an API that the controller needs.
    pub const AWAITS_API: &str = "it waits for ";
}

/// One controller's part in a preview.
pub(crate) trait ControllerPreview: Send + Sync {
    fn findings<'a>(
        &'a mut self,
        about: Option<(&'a Kind, &'a Key)>,
    ) -> BoxFuture<'a, Vec<Finding>>;
}

/// Why an informer cannot be relied on.
pub(crate) fn obstacle(informer: &AnyInformer) -> Option<String> {
    let cause = match informer.error() {
        Some(error) => error.to_string(),
        None if informer.has_synced() => return None,
        None => "the list has not ended".into(),
    };
    let kind = informer.kind();
    Some(format!("cannot list and watch {kind}: {cause}"))
}

/// The controllers of a manager, with their caches running. See
/// [`ManagerExt::preview`](crate::internal::ManagerExt::preview).
pub struct Preview {
    clusters: Vec<Cluster>,
    controllers: Vec<Box<dyn ControllerPreview>>,
}

impl Preview {
    pub(crate) async fn start(
        clusters: Vec<Cluster>,
        controllers: Vec<BoxFuture<'static, Box<dyn ControllerPreview>>>,
    ) -> Self {
        for cluster in &clusters {
            cluster.cache().start();
        }
        let preview = Self {
            controllers: join_all(controllers).await,
            clusters,
        };
        tokio::time::sleep(FEED_TIME).await;
        preview
    }

    /// Plans every key, and gives those that want a write, wait, warn or cannot be planned.
    ///
    /// It can be called again and again. Planners keep their memory, and a key at rest is planned
    /// only after an event.
    pub async fn plan(&mut self) -> Vec<Finding> {
        let mut findings = self.findings(None).await;
        // Informers that were made at run time belong to no controller.
        for informer in self
            .clusters
            .iter()
            .flat_map(|cluster| cluster.cache().informers())
        {
            let Some(obstacle) = informer.error().and(obstacle(&informer)) else {
                continue;
            };
            if !findings
                .iter()
                .any(|finding| finding.plan.as_ref().err() == Some(&obstacle))
            {
                findings.push(Finding {
                    controller: "cache".into(),
                    subject: String::new(),
                    plan: Err(obstacle),
                });
            }
        }
        findings
    }

    /// As [`plan`](Self::plan), for the keys that stand for this object.
    pub async fn plan_for(&mut self, kind: &Kind, key: &Key) -> Vec<Finding> {
        self.findings(Some((kind, key))).await
    }

    async fn findings(&mut self, about: Option<(&Kind, &Key)>) -> Vec<Finding> {
        let all = join_all(
            self.controllers
                .iter_mut()
                .map(|controller| controller.findings(about)),
        )
        .await;
        let mut all: Vec<_> = all.into_iter().flatten().collect();
        all.sort_by(|a, b| (&a.controller, &a.subject).cmp(&(&b.controller, &b.subject)));
        all
    }
}

impl Drop for Preview {
    fn drop(&mut self) {
        for cluster in &self.clusters {
            cluster.cache().stop();
        }
    }
}

impl std::fmt::Debug for Preview {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Preview").finish_non_exhaustive()
    }
}
