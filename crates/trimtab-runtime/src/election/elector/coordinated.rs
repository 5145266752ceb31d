//! In a coordinated election the API server names the holder, who then only renews the Lease.

use tokio_util::sync::CancellationToken;

use super::{Attempt, Elector};
use crate::{Result, clock::BootInstant, election::lease::Lease, view::Ref};

impl Elector {
    /// Begins to renew the Lease, if it has been given to this process.
    pub(super) async fn accept(&mut self, current: Option<Ref<Lease>>) -> Result<Attempt> {
        let Some(lease) = current.filter(|lease| !lease.spec.holder().is_empty()) else {
            return Ok(Attempt::Undecided);
        };
        let identity = &self.election.identity;
        if lease.spec.holder() != identity {
            return Ok(Attempt::HeldBy(lease.spec.holder().into()));
        }
        if lease.spec.prefers_other_than(identity) {
            // Should the other candidate die, the server would choose this one again. It forgets
            // its preference only when the holder changes.
            if self.cluster.gate().is_settled() {
                self.release().await?;
            }
            return Ok(Attempt::Undecided);
        }
        // The server compares the holder's clock with its own, and so may replace it too early.
        if self.rival_expiry.is_some_and(|it| BootInstant::now() < it) {
            return Ok(Attempt::Undecided);
        }
        // The server has overwritten what would tell how the last term ended.
        self.cluster.gate().begin_term(false);
        self.take_or_renew(Some(lease)).await?;
        Ok(Attempt::Won)
    }

    /// Is cancelled when the API server asks for the end of the term that begins now.
    pub fn end_of_term(&mut self) -> CancellationToken {
        self.end_of_term = CancellationToken::new();
        self.end_of_term.clone()
    }

    /// The renewals go on while the term ends, so that the last writes are made under the Lease.
    pub(super) fn heed_preference(&self) {
        if self.election.coordinated.is_some()
            && let Some((lease, _)) = &self.observed
            && lease.spec.prefers_other_than(&self.election.identity)
        {
            self.end_of_term.cancel();
        }
    }
}
