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

use super::TokenCaches;
use crate::views::{
    secret::TokenSecret,
    service_account::{SECRETS, ServiceAccount, secret_name},
};

/// A deleted token Secret that an account may still list. The key names the Secret, because only
/// its deletion tells that the name was a token's: an account may also list a Secret that is yet to
/// be made.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SecretReference {
    account: Key,
    account_uid: Uid,
    secret: Str,
}

impl QueueKey for SecretReference {
    fn namespace(&self) -> Option<&Str> {
        Some(&self.account.namespace)
    }
}

impl fmt::Display for SecretReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.account.fmt(f)
    }
}

pub(super) fn start(controller: Builder<'_, SecretReference>, caches: TokenCaches) {
    let known = caches.clone();
    let deletions = handler::from_fn(move |event: &Event<TokenSecret>, queue| {
        if let Event::Delete(secret) = event
            && let Some(account) = known.account_of(&secret.meta)
        {
            let account_uid = account.meta.uid().clone();
            let secret = secret.meta.name().clone();
            queue.add(SecretReference {
                account: account.meta.key(),
                account_uid,
                secret,
            });
        }
    });
    controller
        .watches(&caches.secrets, deletions)
        .reads(&caches.accounts)
        .plan(ReferenceRemover(caches));
}

struct ReferenceRemover(TokenCaches);

impl Planner for ReferenceRemover {
    type Key = SecretReference;
    type Snapshot = SecretReference;
    type Memory = ();

    fn observe(&self, key: &SecretReference) -> Option<SecretReference> {
        let secret = Key::new(&key.account.namespace, &key.secret);
        self.0.secrets.meta(&secret).is_none().then(|| key.clone())
    }

    fn plan(&self, reference: &SecretReference, (): &mut (), plan: &mut Plan) {
        let SecretReference {
            account,
            account_uid,
            secret,
        } = reference;
        if plan.is_follow_up() {
            return;
        }
        let Some(answer) =
            plan.read(Read::get(ServiceAccount::KIND, account.clone()).format(Format::Protobuf))
        else {
            return;
        };
        let Ok(Some(live)) = answer.object() else {
            return;
        };
        if live.meta.uid() != account_uid {
            return;
        }
        let Ok(mut references) = SECRETS.get(live.bytes()) else {
            return;
        };
        references.retain(|reference| secret_name(reference) != *secret);
        let update = Update::of_live(ServiceAccount::KIND, live).set(SECRETS, references);
        plan.write(update.because(format!("its token Secret {secret} was deleted")));
    }
}
