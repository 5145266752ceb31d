//! Deletes bootstrap tokens when they expire.

use trimtab_api::{Key, Meta, Time};
use trimtab_runtime::{
    Result,
    cache::Informer,
    plan::{Delete, Plan, Planner},
};

use crate::{
    setup::{Names, Setup},
    views::secret::{self, BootstrapToken},
};

const NAMES: Names = Names {
    queue: "token_cleaner",
    account: "token-cleaner",
    component: "token-cleaner",
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let tokens = BootstrapToken::informer(setup.manager.cluster().cache());
    setup
        .controller(NAMES)?
        .for_(&tokens)
        .plan(TokenCleaner(tokens));
    Ok(())
}

struct TokenCleaner(Informer<BootstrapToken>);

impl Planner for TokenCleaner {
    type Key = Key;
    /// A token, and when it expires.
    type Snapshot = (Meta, Time);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let token = self.0.get(key).filter(|token| !token.meta.is_deleting())?;
        Some((token.meta.clone(), token.expires?))
    }

    fn plan(&self, (token, expires): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        if plan.now() < *expires {
            plan.wake_at(*expires);
            return;
        }
        // The precondition spares a token that somebody has just prolonged.
        let delete = Delete::of(secret::KIND, token).if_unchanged();
        plan.write(delete.because("the bootstrap token's expiration is past, or is no time"));
    }
}
