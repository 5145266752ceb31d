//! The order in which a manager starts, leads and stops.

use std::{pin::Pin, time::Duration};

use futures::FutureExt;

use super::{Manager, runnable::Group};
use crate::{
    Error, Result,
    election::{Candidacy, Elector},
};

/// Events are a courtesy, and not worth holding up a handover for.
const EVENT_FLUSH: Duration = Duration::from_millis(100);

type Shutdown<'a> = Pin<&'a mut (dyn Future<Output = ()> + Send)>;

impl Manager {
    pub(super) async fn run_lifecycle(&self, mut shutdown: Shutdown<'_>) -> Result<()> {
        let mut always = Group::start(
            self.runnables
                .iter()
                .filter(|entry| !entry.needs_leadership),
        );
        let ending = async {
            let result = tokio::select! {
                biased;
                () = &mut shutdown => Ok(()),
                error = always.failure() => Err(error),
                error = self.background_failure() => Err(error),
            };
            self.ending.0.cancel();
            result
        };
        let ending = self.stand_as_candidate(ending);
        let result = self.campaign(std::pin::pin!(ending)).await;
        always.stop(self.options.grace_period).await;
        for cluster in self.clusters() {
            cluster.cache().stop();
        }
        result
    }

    /// In a coordinated election, stands until `ending`. It withdraws before the Lease is released,
    /// so that the API server does not hand the Lease back.
    async fn stand_as_candidate(&self, ending: impl Future<Output = Result<()>>) -> Result<()> {
        let election = self.options.election.as_ref();
        let Some(mut candidacy) = election.and_then(|it| Candidacy::new(it, &self.cluster)) else {
            return ending.await;
        };
        let result = tokio::select! {
            biased;
            result = ending => result,
            never = Box::pin(candidacy.stand()) => match never {},
        };
        Box::pin(candidacy.withdraw()).await;
        result
    }

    async fn background_failure(&self) -> Error {
        let failures: Vec<_> = self
            .clusters()
            .map(|cluster| cluster.cache().supervisor().failure().boxed())
            .collect();
        let (first, ..) = futures::future::select_all(failures).await;
        first
    }

    fn start_caches(&self) {
        for cluster in self.clusters() {
            cluster.cache().start();
        }
    }

    fn start_leading(&self) -> Group {
        self.start_caches();
        Group::start(self.runnables.iter().filter(|entry| entry.needs_leadership))
    }

    /// Stands by and leads in turn, until `ending` says why the manager is to end.
    async fn campaign(&self, mut ending: Pin<&mut impl Future<Output = Result<()>>>) -> Result<()> {
        let Some(election) = &self.options.election else {
            // Nothing tells how the process before this one ended.
            self.cluster.gate().begin_term(false);
            let mut leading = self.start_leading();
            let result = tokio::select! {
                biased;
                result = ending => result,
                error = leading.failure() => Err(error),
            };
            if !self.drain(&mut leading).await {
                // A member cluster's Lease is held outside its manager.
                self.cluster.gate().unsettle();
            }
            return result;
        };
        let mut elector = Elector::new(election.clone(), self.cluster.clone());
        loop {
            tokio::select! {
                biased;
                result = &mut ending => return result,
                () = self.stand_by(&mut elector, election.warm_standby) => {}
            }
            match self.lead(&mut elector, ending.as_mut()).await {
                Err(error @ Error::LeadershipLost(_)) if election.campaign_again => {
                    tracing::warn!("Standing by: {error}")
                }
                result => return result,
            }
        }
    }

    /// Returns once this process leads.
    async fn stand_by(&self, elector: &mut Elector, warm: bool) {
        // A process that leads from its start lists once. Any other has lists that may predate
        // another's writes.
        if !elector.try_acquire().await {
            let runs_on_standby = self.controllers().iter().any(|it| !it.needs_leadership());
            if warm || runs_on_standby {
                self.start_caches();
            }
            elector.acquire().await;
        }
        for cluster in self.clusters() {
            cluster.cache().invalidate();
        }
    }

    /// One term. It ends with `ending`, with the failure of a runnable, with the loss of the
    /// Lease, or when the API server prefers another leader.
    async fn lead(
        &self,
        elector: &mut Elector,
        ending: Pin<&mut impl Future<Output = Result<()>>>,
    ) -> Result<()> {
        let mut leading = self.start_leading();
        let mut asked_to_end = None;
        let end_of_term = elector.end_of_term();
        let term = async {
            asked_to_end = Some(tokio::select! {
                biased;
                result = ending => result,
                error = leading.failure() => Err(error),
                () = end_of_term.cancelled() => {
                    Err(Error::LeadershipLost("the API server prefers another candidate".into()))
                }
            });
            self.drain(&mut leading).await
        };
        let drained = tokio::select! {
            biased;
            drained = term => Ok(drained),
            cause = elector.hold() => Err(Error::LeadershipLost(cause)),
        };
        elector.step_down();
        leading.cancel().await;
        match drained {
            Ok(true) if self.cluster.gate().is_settled() => match elector.release().await {
                Ok(()) => tracing::info!("Released the Lease"),
                Err(error) => {
                    tracing::warn!(err = %error, "Cannot release the Lease; it will expire")
                }
            },
            Ok(_) => {
                tracing::warn!("Letting the Lease expire, since a write may still take effect")
            }
            Err(error) if asked_to_end.is_none() => return Err(error),
            Err(_) => {}
        }
        asked_to_end.unwrap_or(Ok(()))
    }

    /// Says whether everything ended by itself.
    async fn drain(&self, leading: &mut Group) -> bool {
        let ended = leading.stop(self.options.grace_period).await;
        let _ = tokio::time::timeout(EVENT_FLUSH, self.cluster.flush_events()).await;
        ended
    }
}
