//! Takes a deleted token Secret off its ServiceAccount's list.

use std::fmt;

use trimtab_api::{Key, Str, Uid};
use trimtab_runtime::{
    controller::Builder,
    handler,
    plan::{Plan, Planner, Read, Update},
    queue::QueueKey,
    source::Event,
    view::Format,
};

use super::Caches;
use crate::views::{
    secret::TokenSecret,
    service_account::{SECRETS, ServiceAccount, secret_name},
};

/// Only the deletion tells that the name was a token's: an account may also list a Secret that is yet to be made.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Reference {
    account: Key,
    account_uid: Uid,
    secret: Str,
}

impl QueueKey for Reference {
    fn namespace(&self) -> Option<&Str> {
        Some(&self.account.namespace)
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.account.fmt(f)
    }
}

pub(super) fn start(controller: Builder<'_, Reference>, caches: Caches) {
    let known = caches.clone();
    let deletions = handler::from_fn(move |event: &Event<TokenSecret>, queue| {
        if let Event::Delete(secret) = event
            && let Some(account) = known.account_of(&secret.meta)
        {
            let account_uid = account.meta.uid().clone();
            let secret = secret.meta.name().clone();
            queue.add(Reference {
                account: account.meta.key(),
                account_uid,
                secret,
            });
        }
    });
    controller
        .watches(&caches.secrets, deletions)
        .reads(&caches.accounts)
        .plan(References(caches));
}

struct References(Caches);

impl Planner for References {
    type Key = Reference;
    type Snapshot = Reference;
    type Memory = ();

    fn observe(&self, key: &Reference) -> Option<Reference> {
        self.0
            .secrets
            .meta(&Key::new(&key.account.namespace, &key.secret))
            .is_none()
            .then(|| key.clone())
    }

    fn plan(
        &self,
        Reference {
            account,
            account_uid,
            secret,
        }: &Reference,
        (): &mut (),
        plan: &mut Plan,
    ) {
        if plan.is_follow_up() {
            return;
        }
        let Some(answer) =
            plan.read(Read::get(ServiceAccount::KIND, account.clone()).format(Format::Protobuf))
        else {
            return;
        };
        let Some(live) = answer
            .object()
            .ok()
            .flatten()
            .filter(|live| live.meta.uid() == account_uid)
        else {
            return;
        };
        let Ok(mut references) = SECRETS.get(live.bytes()) else {
            return;
        };
        references.retain(|reference| secret_name(reference) != *secret);
        let update = Update::of_live(ServiceAccount::KIND, live).set(SECRETS, references);
        plan.write(update.because(format!("its token Secret {secret} was deleted")));
    }
}
