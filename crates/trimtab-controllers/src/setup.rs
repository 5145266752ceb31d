//! What a controller's `start` function is given: the manager, the options, and shared caches.

use trimtab_api::Key;
use trimtab_runtime::{
    Client, Manager, Result, cache::Informer, controller::Builder, queue::QueueKey, view::Typed,
};

use crate::{every_kind::EveryKind, features::Features, options::Options};

/// Adds one controller to the manager.
pub type Start = fn(&mut Setup<'_>) -> Result<()>;

/// The names under which upstream runs a controller.
#[derive(Debug, Clone, Copy)]
pub struct Names {
    /// The work queue, in metrics.
    pub queue: &'static str,
    /// The service account in `kube-system`.
    pub account: &'static str,
    /// The source of events.
    pub component: &'static str,
}

/// What a controller is built from.
pub struct Setup<'a> {
    pub manager: &'a mut Manager,
    pub options: &'a Options,
    /// What the release in force and its gates turn on.
    pub features: Features,
    /// `--use-service-account-credentials`.
    service_accounts: bool,
    /// Made when the first controller asks for it.
    every_kind: Option<EveryKind>,
}

impl<'a> Setup<'a> {
    pub(crate) fn new(
        manager: &'a mut Manager,
        options: &'a Options,
        features: Features,
        service_accounts: bool,
    ) -> Self {
        Self {
            manager,
            options,
            features,
            service_accounts,
            every_kind: None,
        }
    }

    /// The cache of one kind, which all controllers share.
    pub fn informer<V: Typed>(&self) -> Informer<V> {
        self.manager.cluster().cache().informer()
    }

    /// The metadata of every kind, for the controllers that deal with all. They share its watches.
    pub fn every_kind(&mut self) -> EveryKind {
        self.every_kind
            .get_or_insert_with(|| EveryKind::install(self.manager))
            .clone()
    }

    /// A client with a rate limit of its own. The queues of one controller share it.
    pub fn client(&self, names: Names) -> Result<Client> {
        let cluster = self.manager.cluster();
        if self.service_accounts {
            cluster.client_as(names.component, Key::new("kube-system", names.account))
        } else {
            Ok(cluster.client(names.component))
        }
    }

    /// Begins a controller with a [`client`](Self::client) of its own.
    pub fn controller<K: QueueKey>(&mut self, names: Names) -> Result<Builder<'_, K>> {
        let client = self.client(names)?;
        Ok(self.manager.controller_of(names.queue).client(client))
    }
}
