//! Certificates without cert-manager.

mod injection;
mod material;
mod rotation;
mod secret;
#[cfg(test)]
mod tests;

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use trimtab_api::{Key, Kind};

use self::{
    injection::Target,
    rotation::{Readiness, Rotation, Setup},
    secret::{SECRETS, SharedSecret},
};
use super::{Endpoint, Webhooks};
use crate::{
    Error, Failure, Manager, Result,
    cache::{Cache, Selection},
    manager::{Runnable, Stop},
    rate::{TokenBucket, jittered},
    rbac::{Rule, Verb},
    serve::Certificate,
    source::Subscription,
    view::Metadata,
};

const NAME: &str = "webhook-certificate";
const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
const SHORTEST_VALIDITY: Duration = Duration::from_secs(6);
/// The objects are read this often even if no watch reports a change.
const RESYNC: Duration = Duration::from_secs(600);
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(10);
/// Rounds a second, after a burst. It bounds a fight with anything else that writes the `caBundle`.
const ROUND_RATE: f64 = 1.0;
const ROUND_BURST: u32 = 30;

/// Makes the webhooks' certificate, has the API server trust it, and renews it.
///
/// The replicas share it through a Secret. Each of them, leader or not, keeps the `caBundle`
/// current in the webhook configurations, and in the CRDs that have a conversion webhook. A new
/// certificate is served only after its CA has been trusted for a while, beside the old one's.
///
/// ```no_run
/// # use trimtab_runtime::{Key, Manager, serve::Server, webhook::*};
/// # fn set_up(manager: &mut Manager, webhooks: Webhooks) -> trimtab_runtime::Result<()> {
/// let endpoint = Endpoint::service("hello-system", "hello", 443);
/// let secret = Key::new("hello-system", "hello-webhook-certificate");
/// let rotator = CertificateRotator::new(secret, "hello", &endpoint);
/// let certificate = rotator.add_to(manager, &webhooks)?;
/// manager.add("webhooks", Server::bind(":9443")?.tls(certificate)?.webhooks(&webhooks));
/// # Ok(()) }
/// ```
#[derive(Debug, Clone)]
#[must_use = "a rotator does nothing until it is added to a manager"]
pub struct CertificateRotator {
    secret: Key,
    name: String,
    endpoint: Endpoint,
    validity: Duration,
}

impl CertificateRotator {
    /// `name` and `endpoint` are as given to [`Webhooks::configurations`]. The rotator makes the
    /// Secret, and never writes or uses one of that name that it did not make.
    pub fn new(secret: Key, name: &str, endpoint: &Endpoint) -> Self {
        Self {
            secret,
            name: name.into(),
            endpoint: endpoint.clone(),
            validity: YEAR,
        }
    }

    /// How long each certificate is valid, from 6 s to 100 years. It is renewed after two thirds of
    /// that. The default is a year. A short one lets an outage of the API server outlast it.
    pub fn validity(self, validity: Duration) -> Self {
        Self { validity, ..self }
    }

    /// Has the manager run it, and gives the certificate for
    /// [`Server::tls`](crate::serve::Server::tls). It declares its own RBAC rules.
    ///
    /// The readiness check `webhook-certificate` fails until there is a certificate that the API
    /// server trusts. Nothing is read or written before the manager runs.
    pub fn add_to(self, manager: &mut Manager, webhooks: &Webhooks) -> Result<Certificate> {
        self.validate()?;
        // No API server trusts this one, and its name tells whoever meets it why.
        let (chain, key) = Certificate::generate(&["not-issued-yet.invalid"])?;
        let certificate = Certificate::from_pem(chain.as_bytes(), key.as_bytes())?;
        let waiting = Readiness::Waiting(format!("waiting for the Secret {}", self.secret));
        let readiness = Arc::new(Mutex::new(waiting));
        let setup = Setup {
            client: manager.cluster().client(NAME).without_leadership(),
            targets: Target::all(webhooks, &self.name),
            secret: SharedSecret {
                key: self.secret,
                owner: self.name,
            },
            host: self.endpoint.host()?,
            endpoint: self.endpoint,
            validity: self.validity,
            certificate: certificate.clone(),
            readiness: readiness.clone(),
        };
        manager.add_readiness_check(NAME, move || readiness.lock().check());
        manager.add(NAME, setup);
        Ok(certificate)
    }

    fn validate(&self) -> Result<()> {
        let Self {
            secret, validity, ..
        } = self;
        let mistake = if secret.namespace.is_empty() || secret.name.is_empty() {
            "its Secret needs a namespace and a name".into()
        } else if self.name.is_empty() {
            "the webhook configurations need a name".into()
        } else if !(SHORTEST_VALIDITY..=100 * YEAR).contains(validity) {
            format!("its validity is {validity:?}, and must be from 6 s to 100 years")
        } else {
            return Ok(());
        };
        Err(Error::config(format!(
            "cannot keep a webhook certificate: {mistake}"
        )))
    }
}

impl Runnable for Setup {
    async fn run(&self, stop: Stop) -> Result<(), Failure> {
        // The manager's own cache may be stopped on a standby.
        let cache = self.client.cache().sibling();
        let changed = Arc::new(Notify::new());
        let targets = self.targets.iter().map(|it| (&it.kind, &it.key));
        let _subscriptions: Vec<_> = std::iter::once((&SECRETS, &self.secret.key))
            .chain(targets)
            .map(|(kind, key)| watch(&cache, kind, key, changed.clone()))
            .collect();
        cache.start();
        let result = tokio::select! {
            biased;
            () = stop.requested() => Ok(()),
            error = cache.supervisor().failure() => Err(error.into()),
            never = keep_current(self, &changed) => match never {},
        };
        cache.stop();
        result
    }

    fn needs_leadership(&self) -> bool {
        false
    }

    fn rbac(&self) -> Vec<Rule> {
        const KEEP: [Verb; 4] = [Verb::Get, Verb::List, Verb::Watch, Verb::Patch];
        let Key { namespace, name } = &self.secret.key;
        let secret = Rule::on_kind(SECRETS, KEEP.into_iter().chain([Verb::Create]));
        let secret = secret.named(name).in_namespace(namespace);
        let targets = self.targets.iter();
        let targets = targets.map(|it| Rule::on_kind(it.kind.clone(), KEEP).named(&it.key.name));
        // Few tests last until a renewal.
        targets.chain([secret]).map(Rule::allow_unused).collect()
    }
}

/// Watches one object by its name, for which a rule with `resourceNames` is enough.
fn watch(cache: &Cache, kind: &Kind, key: &Key, changed: Arc<Notify>) -> Subscription {
    let selection = Selection::all()
        .namespaces([key.namespace.clone()])
        .field("metadata.name", &key.name);
    let informer = cache.informer_with::<Metadata>(kind, selection);
    informer.subscribe(move |_| changed.notify_one())
}

async fn keep_current(setup: &Setup, changed: &Notify) -> Infallible {
    let mut rotation = Rotation::new(setup);
    let mut rounds = TokenBucket::new(ROUND_RATE, ROUND_BURST, Instant::now());
    let mut retry = FIRST_RETRY;
    let mut reported = None;
    loop {
        sleep(rounds.take(Instant::now())).await;
        let pause = match rotation.advance().await {
            Ok(until_next_step) => {
                retry = FIRST_RETRY;
                reported = None;
                until_next_step.min(RESYNC)
            }
            Err(error) => {
                // A 409 means that another replica was first, and the next round reads its work.
                if error.code() != Some(409) {
                    report(setup, &error, &mut reported);
                }
                retry = (retry * 2).min(LONGEST_RETRY);
                jittered(retry)
            }
        };
        let _ = timeout(pause, changed.notified()).await;
    }
}

/// Logs a failure, unless it is the same as the last.
fn report(setup: &Setup, error: &Error, reported: &mut Option<String>) {
    let text = error.to_string();
    if let Readiness::Waiting(cause) = &mut *setup.readiness.lock() {
        cause.clone_from(&text);
    }
    if reported.as_ref() != Some(&text) {
        tracing::warn!(err = text, "Cannot keep the webhook certificate current");
        *reported = Some(text);
    }
}
