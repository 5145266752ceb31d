//! Fills in the token Secrets that users create for a ServiceAccount, and deletes those whose
//! account is gone.
//!
//! No token is cached: a Secret is read live when it is to be changed.

mod key;
pub mod legacy;
mod mounts;
mod references;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use bytes::Bytes;
use trimtab_api::{Key, Meta, Str, meta::ANNOTATIONS};
use trimtab_runtime::{
    Result,
    cache::{Index, Informer},
    handler::{self, Handler},
    internal::ReadExt,
    plan::{Delete, Live, Plan, Planner, Read, Update},
    view::{Format, Object, Ref},
};

use self::key::TokenKey;
use crate::{
    setup::Setup,
    views::{
        secret::{self, ACCOUNT_NAME, ACCOUNT_UID, DATA, TokenSecret},
        service_account::ServiceAccount,
    },
};

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let Some(key_file) = &setup.options.tokens.private_key_file else {
        tracing::info!(
            "No token Secret will be filled in, since --service-account-private-key-file is not set"
        );
        return Ok(());
    };
    let issuer = Issuer {
        key: Arc::new(TokenKey::load(key_file)?),
        root_ca: super::ca_bundle::load(setup)?.into(),
    };
    let caches = TokenCaches::new(setup);
    let workers = setup.options.tokens.workers;
    // Upstream has no service account for this controller: the manager's own role holds its rights.
    let client = setup.manager.cluster().client("tokens-controller");
    setup
        .manager
        .controller("serviceaccount_tokens_secret")
        .client(client.clone())
        .workers(workers)
        .for_(&caches.secrets)
        .watches(&caches.accounts, caches.its_secrets())
        .plan(TokenFiller {
            caches: caches.clone(),
            issuer,
        });
    let controller = setup
        .manager
        .controller_of("serviceaccount_tokens_service")
        .client(client)
        .workers(workers);
    references::start(controller, caches);
    Ok(())
}

#[derive(Clone)]
struct TokenCaches {
    secrets: Informer<TokenSecret>,
    by_account: Index<TokenSecret, Key>,
    accounts: Informer<ServiceAccount>,
}

impl TokenCaches {
    fn new(setup: &Setup<'_>) -> Self {
        let secrets = TokenSecret::informer(setup.manager.cluster().cache());
        Self {
            by_account: secrets.index(|secret| account_key(&secret.meta)),
            secrets,
            accounts: setup.informer(),
        }
    }

    fn its_secrets(&self) -> impl Handler<ServiceAccount> + use<> {
        let by_account = self.by_account.clone();
        handler::map(move |account| {
            by_account
                .get(&account.meta.key())
                .into_iter()
                .map(|secret| secret.meta.key())
        })
    }

    fn account_of(&self, secret: &Meta) -> Option<Ref<ServiceAccount>> {
        self.accounts
            .get(&account_key(secret)?)
            .filter(|account| belongs_to(secret, &account.meta))
    }
}

fn account_key(secret: &Meta) -> Option<Key> {
    let name = secret
        .annotations()
        .get(ACCOUNT_NAME)
        .filter(|name| !name.is_empty())?;
    Some(Key::new(secret.namespace(), name))
}

/// A Secret that has not been filled in yet names no uid, and is for whichever account has the
/// name.
fn belongs_to(secret: &Meta, account: &Meta) -> bool {
    let uid = secret
        .annotations()
        .get(ACCOUNT_UID)
        .filter(|uid| !uid.is_empty());
    account_key(secret) == Some(account.key())
        && uid.is_none_or(|uid| *account.uid() == uid.as_str().into())
}

struct TokenFiller {
    caches: TokenCaches,
    issuer: Issuer,
}

struct Issuer {
    key: Arc<TokenKey>,
    root_ca: Bytes,
}

impl Planner for TokenFiller {
    type Key = Key;
    /// A Secret, and whether the cache has its account.
    type Snapshot = (Ref<TokenSecret>, bool);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let secret = self.caches.secrets.get(key)?;
        let has_account = self.caches.account_of(&secret.meta).is_some();
        Some((secret, has_account))
    }

    fn plan(&self, (secret, has_account): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        if !plan.is_follow_up() {
            self.issuer.decide(secret, *has_account, plan);
        }
    }
}

impl Issuer {
    fn decide(&self, secret: &Object<TokenSecret>, has_account: bool, plan: &mut Plan) {
        let is_settled = if has_account {
            self.is_complete(secret)
        } else {
            secret.meta.is_deleting()
        };
        if is_settled {
            return;
        }
        let Some(account_key) = account_key(&secret.meta) else {
            return;
        };
        // This is a list and not a get, since the annotation may hold any text, and a name in a
        // path may not.
        let Some(answer) = plan.read(Read::find(ServiceAccount::KIND, &account_key)) else {
            return;
        };
        let Ok(account) = answer.object() else { return };
        let Some(account) = account.filter(|it| belongs_to(&secret.meta, &it.meta)) else {
            let delete = Delete::of(secret::KIND, &secret.meta).if_unchanged();
            plan.write(
                delete.because(format!("its ServiceAccount {:?} is gone", account_key.name)),
            );
            return;
        };
        let read = Read::get(secret::KIND, secret.meta.key()).format(Format::Protobuf);
        let Some(answer) = plan.read(read) else {
            return;
        };
        let Ok(Some(live)) = answer.object() else {
            return;
        };
        // If the cache is behind, the newer version is on its way, and is planned when it arrives.
        let is_current = live.meta.resource_version() == secret.meta.resource_version();
        if is_current && !self.is_complete(secret) {
            self.fill(secret, live, &account.meta, plan);
        }
    }

    fn is_complete(&self, secret: &TokenSecret) -> bool {
        secret.has_token
            && secret.has_namespace
            && (self.root_ca.is_empty() || *secret.root_ca == *self.root_ca)
    }

    /// Has the executor sign a token. Returns `None` while that is pending, or if it has failed.
    fn token(&self, secret: &Meta, account: &Meta, plan: &mut Plan) -> Option<Bytes> {
        let key = self.key.clone();
        let account = account.clone();
        let name = secret.name().clone();
        let what = format!("a token of the ServiceAccount {}", account.uid());
        let token = plan.read(Read::supplied(what, move || {
            key.issue(&account, &name).map(String::into_bytes)
        }))?;
        Some(token.object().ok()??.bytes().clone())
    }

    fn fill(&self, secret: &TokenSecret, live: &Live, account: &Meta, plan: &mut Plan) {
        let mut data = match DATA.get(live.bytes()) {
            Ok(data) => data,
            Err(error) => {
                plan.fail(error.to_string());
                return;
            }
        };
        if !secret.has_token {
            let Some(token) = self.token(&live.meta, account, plan) else {
                return;
            };
            data.insert(TokenSecret::TOKEN.into(), token);
        }
        if !secret.has_namespace {
            data.insert(
                TokenSecret::NAMESPACE.into(),
                account.namespace().to_string().into(),
            );
        }
        if !self.root_ca.is_empty() {
            data.insert(TokenSecret::ROOT_CA.into(), self.root_ca.clone());
        }
        let annotations = live
            .meta
            .annotations()
            .with(ACCOUNT_UID, Str::from(account.uid().to_string()));
        let update = Update::of_live(secret::KIND, live)
            .set(DATA, data)
            .set(ANNOTATIONS, annotations);
        plan.write(update.because("a token Secret holds a token, its namespace and the root CA"));
    }
}
