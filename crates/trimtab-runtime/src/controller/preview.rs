//! Plans a controller's keys for a preview.

use std::{any::Any, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, StreamExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use trimtab_api::{Key, Kind, collections::HashSet};

use super::workers::Controller;
use crate::{
    cache::AnyInformer,
    plan::Plan,
    preview::{ControllerPreview, Finding, obstacle},
    queue::{Queue, QueueKey},
    reconcile::ReconcileContext,
};

/// A list that has been failing for this long is given up on.
const LIST_TIMEOUT: Duration = Duration::from_secs(3);
const PREPARATION_TIMEOUT: Duration = Duration::from_secs(120);
const KEYS_AT_ONCE: usize = 8;

struct Previewing<K> {
    controller: Arc<Controller<K>>,
    context: Arc<ReconcileContext>,
    queue: Queue<K>,
    /// Keys that are not known to be at rest.
    open: HashSet<K>,
    /// Behind a lock only to be `Sync`.
    _sources: Mutex<Vec<Box<dyn Any + Send>>>,
    obstacle: Option<String>,
}

pub(super) async fn start<K: QueueKey>(
    controller: Arc<Controller<K>>,
) -> Box<dyn ControllerPreview> {
    futures::future::join_all(controller.informers().iter().map(synced_or_failing)).await;
    let mut obstacle = None;
    if controller.informers().iter().all(AnyInformer::has_synced) {
        obstacle = match timeout(PREPARATION_TIMEOUT, controller.synced()).await {
            Ok(Ok(())) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("it did not get ready in time".into()),
        };
    }
    let (queue, context) = controller.begin(Default::default());
    let sources = controller.feed(&queue).into();
    Box::new(Previewing {
        controller,
        context,
        queue,
        open: HashSet::default(),
        _sources: sources,
        obstacle,
    })
}

async fn synced_or_failing(informer: &AnyInformer) {
    let mut last_good = Instant::now();
    while !informer.has_synced() && last_good.elapsed() < LIST_TIMEOUT {
        if informer.error().is_none() {
            last_good = Instant::now();
        }
        sleep(Duration::from_millis(10)).await;
    }
}

impl<K: QueueKey> Previewing<K> {
    fn finding(&self, subject: String, plan: Result<Plan, String>) -> Finding {
        Finding {
            controller: self.context.name.clone(),
            subject,
            plan,
        }
    }

    fn obstacle(&self) -> Option<String> {
        if let Some(missing) = self.controller.missing_api() {
            return Some(format!("{}{missing}", Finding::AWAITS_API));
        }
        self.controller
            .informers()
            .iter()
            .find_map(obstacle)
            .or_else(|| self.obstacle.clone())
    }

    fn stands_for(&self, key: &K, (kind, object): (&Kind, &Key)) -> bool {
        let primary = self.controller.settings.primary.as_ref();
        key.stands_for(kind, object)
            || (key.object() == Some(object)
                && primary.is_some_and(|primary| primary.kind().same_resource(kind)))
    }

    async fn plan(&self, key: &K) -> Result<Option<Plan>, String> {
        if key
            .object()
            .is_some_and(|key| self.controller.is_set_aside(key))
        {
            return Err("it, or an object that it controls, cannot be decoded".into());
        }
        let work = self.controller.work.clone();
        let plan = AssertUnwindSafe(work.preview(key.clone(), self.context.clone()));
        plan.catch_unwind()
            .await
            .unwrap_or_else(|_| Err("its planner panicked".into()))
    }
}

impl<K: QueueKey> ControllerPreview for Previewing<K> {
    fn findings<'a>(
        &'a mut self,
        about: Option<(&'a Kind, &'a Key)>,
    ) -> BoxFuture<'a, Vec<Finding>> {
        async move {
            if let Some(obstacle) = self.obstacle() {
                return vec![self.finding(String::new(), Err(obstacle))];
            }
            self.open.extend(self.queue.drain());
            let keys = self
                .open
                .iter()
                .filter(|key| about.is_none_or(|about| self.stands_for(key, about)));
            let plans: Vec<_> = keys
                .map(|key| self.plan(key).map(|plan| (key.clone(), plan)))
                .collect();
            let plans: Vec<_> = futures::stream::iter(plans)
                .buffer_unordered(KEYS_AT_ONCE)
                .collect()
                .await;

            let mut findings = Vec::new();
            for (key, plan) in plans {
                match plan {
                    Ok(Some(plan)) if !plan.says_nothing() => {
                        findings.push(self.finding(key.to_string(), Ok(plan)))
                    }
                    Err(error) => findings.push(self.finding(key.to_string(), Err(error))),
                    // It may have something to say when its timer is due.
                    Ok(Some(plan)) if plan.wake().is_some() => {}
                    Ok(_) => {
                        self.open.remove(&key);
                    }
                }
            }
            for (meta, error) in self
                .controller
                .settings
                .primary
                .iter()
                .flat_map(AnyInformer::set_aside)
            {
                let subject = meta.key().to_string();
                if about.is_none_or(|(_, key)| *key == meta.key()) {
                    findings.retain(|finding| finding.subject != subject);
                    findings
                        .push(self.finding(subject, Err(format!("it cannot be decoded: {error}"))));
                }
            }
            findings
        }
        .boxed()
    }
}
