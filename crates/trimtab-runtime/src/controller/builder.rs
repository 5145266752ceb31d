use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use trimtab_api::{Key, Kind};

use super::{
    AnyController, Feed, Reconciler, Settings, Work, delivery::Delivery, reconciler::Reconciling,
    workers::Controller,
};
use crate::{
    Client, Cluster,
    cache::AnyInformer,
    handler::{self, Handler},
    plan::{Executor, Planner},
    predicate::Predicate,
    queue::{Backoff, ByPriority, Order, Queue, QueueKey, RateLimiter},
    rbac::Rule,
    source::{Origin, Source},
    view::{Metadata, Object},
};

/// What a builder needs of the manager that it adds its controller to.
pub(crate) trait Registrar: Send + Sync {
    fn cluster(&self) -> &Cluster;
    fn sync_timeout(&self) -> Option<Duration>;
    fn add_controller(&mut self, controller: Arc<dyn AnyController>);
    /// Notes a mistake in the set-up, which the manager reports when it is run.
    fn reject(&mut self, mistake: String);
}

/// Describes a controller. [`reconcile`](Self::reconcile) or [`plan`](Self::plan) adds it to its
/// manager.
#[must_use = "a controller is added by `reconcile` or `plan`"]
pub struct Builder<'a, K = Key> {
    manager: &'a mut dyn Registrar,
    client: Option<Client>,
    pub(super) settings: Settings<K>,
    /// The kind given to `for_`, which `owns` needs even if it is called first.
    primary: Arc<std::sync::OnceLock<Kind>>,
}

impl<'a, K: QueueKey> Builder<'a, K> {
    pub(crate) fn new(manager: &'a mut dyn Registrar, name: &str) -> Self {
        let settings = Settings {
            name: name.into(),
            workers: 1,
            spare_workers: 0,
            feeds: Vec::new(),
            informers: Vec::new(),
            needed: Vec::new(),
            preparations: Vec::new(),
            primary: None,
            owned: Vec::new(),
            changes_only: Vec::new(),
            early: None,
            rules: Vec::new(),
            has_own_client: false,
            filters: Vec::new(),
            limiter: Box::new(Backoff::default()),
            order: Box::new(|| Box::new(ByPriority::default())),
            debounce: None,
            timeout: None,
            sync_timeout: manager.sync_timeout(),
            needs_leadership: true,
            span: None,
        };
        Self {
            manager,
            client: None,
            settings,
            primary: Arc::default(),
        }
    }

    /// Hands the events of `source` to `handler`.
    pub fn watches<V: Send + Sync + 'static>(
        mut self,
        source: impl Into<Source<V>>,
        handler: impl Handler<V, K>,
    ) -> Self {
        self.attach(source.into(), Arc::new(handler));
        self
    }

    /// Starts `source` with each term. Gives its informer, if it has one.
    fn attach<V: Send + Sync + 'static>(
        &mut self,
        source: Source<V>,
        handler: Arc<dyn Handler<V, K>>,
    ) -> Option<AnyInformer> {
        let delivery = Arc::new(Delivery {
            predicates: source.predicates,
            handler,
        });
        match source.origin {
            Origin::Informer(resolve, to_view) => {
                let informer = resolve(self.manager.cluster().cache());
                self.settings
                    .feeds
                    .push(delivery.of_informer(informer.clone(), to_view));
                self.add_informer(&informer);
                Some(informer)
            }
            Origin::Channel(receiver) => {
                self.settings.feeds.push(delivery.of_channel(receiver));
                None
            }
        }
    }

    fn add_informer(&mut self, informer: &AnyInformer) {
        if !self.settings.informers.contains(informer) {
            self.settings.informers.push(informer.clone());
        }
    }

    /// A source that is a function: it runs while the controller does, and adds whatever keys it
    /// likes.
    pub fn feeds<F>(mut self, feed: impl Fn(Queue<K>) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.settings
            .feeds
            .push(Feed::Task(Box::new(move |queue, _| feed(queue).boxed())));
        self
    }

    /// An informer that is read but not watched. The controller waits for it to sync.
    pub fn reads(mut self, informer: &AnyInformer) -> Self {
        self.add_informer(informer);
        self
    }

    /// Declares what the controller writes, or reads past the cache, for the manager's
    /// [`permissions`](crate::Manager::permissions). Its watches and events need no rule.
    pub fn rbac(mut self, rule: Rule) -> Self {
        self.settings.rules.push(rule);
        self
    }

    /// Something else that the controller waits for before it starts, such as discovery. It is run
    /// for each term.
    pub fn waits_for<F>(mut self, prepare: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.settings
            .preparations
            .push(Box::new(move || prepare().boxed()));
        self
    }

    /// Drops the events, of every source, that `predicate` does not pass.
    pub fn when(mut self, predicate: Predicate<Metadata>) -> Self {
        self.settings.filters.push(predicate);
        self
    }

    /// How many keys are reconciled at once. The default is 1.
    pub fn workers(mut self, workers: usize) -> Self {
        self.settings.workers = workers.max(1);
        self
    }

    /// The client to act with. The default has the cluster's credentials and the controller's name.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self.settings.has_own_client = true;
        self
    }

    /// How long a key waits after a failure. The default is [`Backoff::default`].
    pub fn rate_limiter(mut self, limiter: impl RateLimiter<K>) -> Self {
        self.settings.limiter = Box::new(limiter);
        self
    }

    /// The order of the queue, made anew for each term of leadership. The default is by priority.
    pub fn order<O: Order<K>>(mut self, order: impl Fn() -> O + Send + Sync + 'static) -> Self {
        self.settings.order = Box::new(move || Box::new(order()));
        self
    }

    /// Reconciles a key only once it has had no event for `quiet`, so that a burst costs one
    /// reconcile. Constant events delay it by `at_most`, and no longer. Start-up, resyncs, retries
    /// and requeues are not delayed. By default a key is reconciled at once.
    pub fn debounce(mut self, quiet: Duration, at_most: Duration) -> Self {
        if at_most < quiet {
            let name = &self.settings.name;
            self.manager.reject(format!(
                "controller {name} is to debounce for {quiet:?}, but for at most {at_most:?}: give \
                 the shorter time first"
            ));
        }
        self.settings.debounce = Some((quiet, at_most));
        self
    }

    /// Cancels and retries a reconcile that takes longer than this. By default there is no limit.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.settings.timeout = Some(timeout);
        self
    }

    /// Runs the controller on every replica, and not only on the leader.
    pub fn without_leadership(mut self) -> Self {
        self.settings.needs_leadership = false;
        self
    }

    /// The span of each reconcile, in place of `reconcile{controller, key}`.
    pub fn span(mut self, span: impl Fn(&K) -> tracing::Span + Send + Sync + 'static) -> Self {
        self.settings.span = Some(Box::new(span));
        self
    }

    /// Adds the controller, with an async function or a [`Reconciler`] that does its work.
    pub fn reconcile(self, reconciler: impl Reconciler<K>) {
        self.finish(Arc::new(Reconciling(reconciler)));
    }

    /// Adds the controller, with a pure [`Planner`] that decides its work.
    pub fn plan(self, planner: impl Planner<Key = K>) {
        self.finish(Arc::new(Executor::new(planner)));
    }

    fn finish(self, work: Arc<dyn Work<K>>) {
        let Self {
            manager,
            client,
            settings,
            primary,
        } = self;
        if !settings.owned.is_empty() && primary.get().is_none() {
            return manager.reject(format!(
                "controller {} calls `owns` without `for_`",
                settings.name
            ));
        }
        let client = client.unwrap_or_else(|| manager.cluster().client(&settings.name));
        let client = if settings.needs_leadership {
            client
        } else {
            client.without_leadership()
        };
        manager.add_controller(Arc::new(Controller::new(settings, client, work)));
    }
}

impl Builder<'_, Key> {
    /// The kind that the controller is for. Each event enqueues its object.
    pub fn for_<V: Send + Sync + 'static>(mut self, source: impl Into<Source<V>>) -> Self {
        let Some(informer) = self.attach(source.into(), Arc::new(handler::object())) else {
            return self;
        };
        if self.primary.set(informer.kind().clone()).is_err() {
            let name = &self.settings.name;
            self.manager.reject(format!(
                "controller {name} calls `for_` twice; use `watches`"
            ));
        }
        self.settings.needed.push(informer.clone());
        self.settings.primary = Some(informer);
        self
    }

    /// A kind that the controller creates. Each event enqueues the object's controlling owner.
    pub fn owns<V: Send + Sync + 'static>(mut self, source: impl Into<Source<V>>) -> Self {
        let primary = self.primary.clone();
        let owner = handler::map(move |object: &Object<V>| {
            object.meta.controller()?.key(primary.get()?, &object.meta)
        });
        if let Some(informer) = self.attach(source.into(), Arc::new(owner)) {
            self.settings.owned.push(informer);
        }
        self
    }
}
