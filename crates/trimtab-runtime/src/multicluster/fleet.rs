//! The runnable that follows a provider, and starts and stops this replica's members.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::pending,
    sync::Arc,
    time::Duration,
};

use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use trimtab_api::Str;

use super::{
    leases::Leases,
    member::{Blueprint, Member},
    provider::{Known, Provider},
    sharing::Sharing,
};
use crate::{
    Failure,
    election::Election,
    manager::{Runnable, Stop},
    rbac::Rule,
};

/// Each decision looks at every cluster, so a burst of changes gets one.
const COALESCE: Duration = Duration::from_millis(20);

pub(super) struct Fleet<P> {
    provider: Arc<P>,
    blueprint: Arc<Blueprint>,
    election: Option<Election>,
    /// The members stop beside the manager's own controllers. One grace period after the other
    /// would outlast the pod's.
    ending: Stop,
}

impl<P> Fleet<P> {
    pub fn new(
        provider: P,
        blueprint: Blueprint,
        election: Option<Election>,
        ending: Stop,
    ) -> Self {
        Self {
            provider: Arc::new(provider),
            blueprint: Arc::new(blueprint),
            election,
            ending,
        }
    }
}

impl<P: Provider> Runnable for Fleet<P> {
    async fn run(&self, stop: Stop) -> Result<(), Failure> {
        let clusters = self.blueprint.clusters.clone();
        let management = clusters.management().clone();
        // Members read it, whether or not this replica leads.
        management.cache().start();

        let mut members = Members::new(self.blueprint.clone(), stop.0.child_token());
        let provider = self.provider.clone();
        members.spawn_helper(async move { clusters.follow(provider.as_ref()).await });
        if let Some(election) = &self.election {
            members.share(Leases::watch(management, election.clone()));
        }
        let result = tokio::select! {
            biased;
            () = stop.requested() => Ok(()),
            () = self.ending.requested() => Ok(()),
            failure = members.keep_current() => Err(failure),
        };
        members.stop().await;
        result
    }

    fn needs_leadership(&self) -> bool {
        false
    }

    fn rbac(&self) -> Vec<Rule> {
        let mut rules = self.provider.rbac();
        rules.extend(self.election.iter().map(Leases::rbac));
        rules
    }
}

/// This replica's members, and the tasks that serve them all. Dropping it cancels them.
struct Members {
    blueprint: Arc<Blueprint>,
    sharing: Option<Sharing>,
    stop: CancellationToken,
    /// What stops each member whose task has not ended. A cluster never has two.
    stops: BTreeMap<Str, CancellationToken>,
    /// A member's task gives its name.
    tasks: JoinSet<Option<Str>>,
}

impl Members {
    fn new(blueprint: Arc<Blueprint>, stop: CancellationToken) -> Self {
        Self {
            blueprint,
            sharing: None,
            stop,
            stops: BTreeMap::new(),
            tasks: JoinSet::new(),
        }
    }

    /// Spawns a task that is dropped on the stop.
    fn spawn_helper(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        let task = self.stop.clone().run_until_cancelled_owned(task);
        self.tasks.spawn(async move { task.await.and(None) });
    }

    fn share(&mut self, leases: Leases) {
        let sharing = Sharing::new(leases);
        let leases = sharing.leases.clone();
        self.spawn_helper(async move { leases.sweep().await });
        let leases = sharing.leases.clone();
        let digest = sharing.digest.clone();
        let stop = self.stop.clone();
        self.tasks.spawn(async move {
            leases.show_presence(&digest, stop).await;
            None
        });
        self.sharing = Some(sharing);
    }

    /// Returns only if a task has panicked outside any member's manager.
    async fn keep_current(&mut self) -> Failure {
        let clusters = self.blueprint.clusters.clone();
        let leases = self.leases();
        loop {
            while let Some(ended) = self.tasks.try_join_next() {
                if let Err(error) = ended.map(|name| self.forget(name)) {
                    return error.into();
                }
            }
            let generation = self.adjust(&clusters.known().read());
            let leases_changed = async {
                match &leases {
                    Some(leases) => leases.changed().await,
                    None => pending().await,
                }
            };
            let result: Result<(), Failure> = tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next() => {
                    ended.map(|name| self.forget(name)).map_err(Into::into)
                }
                changed = leases_changed => changed.map_err(Into::into),
                () = clusters.known().wait_until(|known| known.generation != generation) => Ok(()),
            };
            if let Err(failure) = result {
                return failure;
            }
            sleep(COALESCE).await;
        }
    }

    /// Starts and stops members. Gives the generation that it went by.
    fn adjust(&mut self, known: &Known) -> u64 {
        let running = self.stops.iter().filter(|(_, stop)| !stop.is_cancelled());
        let running: BTreeSet<_> = running.map(|(name, _)| name.clone()).collect();
        let chosen = match &mut self.sharing {
            Some(sharing) => sharing.choose(known, &running),
            None => {
                let usable = known.entries.iter().filter(|(_, it)| it.usable.is_some());
                usable.map(|(name, _)| name.clone()).collect()
            }
        };
        for name in running.difference(&chosen) {
            self.stops[name].cancel();
        }
        for name in chosen {
            if !self.stops.contains_key(&name) {
                self.start(name);
            }
        }
        known.generation
    }

    fn start(&mut self, name: Str) {
        let stop = self.stop.child_token();
        self.stops.insert(name.clone(), stop.clone());
        let member = Member::new(self.blueprint.clone(), name.clone(), stop.clone());
        let leases = self.leases();
        let all_stop = self.stop.clone();
        self.tasks.spawn(async move {
            let pause = leases.as_ref().map(|it| it.election().retry_period);
            member.run(leases).await;
            // Its Lease was refused or lost. It no longer counts as running, and is not tried
            // again at once.
            if let Some(pause) = pause.filter(|_| !stop.is_cancelled()) {
                stop.cancel();
                all_stop.run_until_cancelled(sleep(pause)).await;
            }
            Some(name)
        });
    }

    fn forget(&mut self, ended: Option<Str>) {
        if let Some(name) = ended {
            self.stops.remove(&name);
        }
    }

    fn leases(&self) -> Option<Arc<Leases>> {
        self.sharing.as_ref().map(|sharing| sharing.leases.clone())
    }

    /// Lets all members finish their reconciles and release their Leases, at the same time. One
    /// that outlasts the grace period is cancelled: it writes no more, and its Lease expires.
    async fn stop(&mut self) {
        self.stop.cancel();
        let grace = self.blueprint.options.grace_period;
        let all_ended = async { while self.tasks.join_next().await.is_some() {} };
        if timeout(grace, all_ended).await.is_err() {
            tracing::warn!(?grace, "Cancelling the clusters that did not stop in time");
            self.tasks.shutdown().await;
        }
    }
}
