//! One replica's part in keeping the certificate current.
//!
//! | When | Step |
//! | --- | --- |
//! | Two thirds of the certificate's life are over | A new one is stored, with both CAs. |
//! | The Secret or a target changes | The Secret's CAs are injected. |
//! | They have been in place for one overlap | The new certificate is served. |
//! | They have been in place for three | The earlier CA is dropped. |
//!
//! Every replica takes every step, and resource versions decide whose write counts.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use rustls::pki_types::ServerName;
use tokio::time::Instant;
use trimtab_api::Time;

use super::{
    injection::{Injection, Target},
    material::Material,
    secret::{SharedSecret, Stored},
};
use crate::{Client, Result, serve::Certificate, webhook::Endpoint};

/// By then every replica has long changed over, even one whose watch was down for a while.
const OVERLAPS_UNTIL_DISTRUST: u32 = 3;
const LONGEST_OVERLAP: Duration = Duration::from_secs(3600);

/// What does not change while the manager runs.
pub(super) struct Setup {
    pub client: Client,
    pub secret: SharedSecret,
    pub targets: Vec<Target>,
    pub endpoint: Endpoint,
    pub host: String,
    pub validity: Duration,
    pub certificate: Certificate,
    pub readiness: Arc<Mutex<Readiness>>,
}

/// Once a replica is ready it stays so until its certificate expires: it can serve while the API
/// server is away, or while a renewal fails.
pub(super) enum Readiness {
    Waiting(String),
    Until(Time),
}

impl Readiness {
    pub fn check(&self) -> Result<(), String> {
        match self {
            Self::Waiting(cause) => Err(cause.clone()),
            Self::Until(expiry) if Time::now() < *expiry => Ok(()),
            Self::Until(expiry) => Err(format!("the certificate expired at {expiry}")),
        }
    }
}

pub(super) struct Rotation<'a> {
    setup: &'a Setup,
    served: Option<Material>,
    /// The Secret's certificate, and since when every target has been seen to trust it.
    trusted: Option<(String, Instant)>,
    /// The targets that the log has called unused.
    unused: Vec<&'a Target>,
}

impl<'a> Rotation<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self {
            setup,
            served: None,
            trusted: None,
            unused: Vec::new(),
        }
    }

    /// Takes the steps that are due, and says how long it is until the next.
    pub async fn advance(&mut self) -> Result<Duration> {
        let Setup {
            client,
            targets,
            endpoint,
            ..
        } = self.setup;
        // The targets are read before the Secret. If another replica then injects newer CAs, our
        // patch meets a conflict, so older ones never replace them.
        let mut objects = Vec::new();
        for target in targets {
            objects.push(target.read(client).await);
        }
        let read = self.setup.secret.read(client).await?;
        // A renewal that is refused must not put a valid certificate out of use.
        let (stored, mut failure) = match self.renew(read.as_ref()).await {
            Ok(material) => (material, None),
            Err(error) => match read.and_then(|it| it.material) {
                Some(old) if self.is_usable(&old) => (old, Some(error)),
                _ => return Err(error),
            },
        };
        if self
            .served
            .as_ref()
            .is_none_or(|it| it.details.expires <= Time::now())
        {
            self.serve(&stored);
        }

        // One target that fails must not keep the CAs from the others.
        let mut is_trusted = true;
        for (target, object) in targets.iter().zip(objects) {
            let injection = match object {
                Ok(Some(object)) => {
                    let object = &object.view().0;
                    target
                        .inject(client, object, endpoint, &stored.bundle)
                        .await
                }
                Ok(None) => Ok(Injection::Unused),
                Err(error) => Err(error),
            };
            match injection {
                Ok(injection) => self.log(target, injection),
                Err(error) => {
                    is_trusted = false;
                    failure.get_or_insert(error);
                }
            }
        }
        let until_next_step = is_trusted.then(|| self.change_over(&stored));
        match failure {
            Some(error) => Err(error),
            None => Ok(until_next_step.unwrap_or_default()),
        }
    }

    /// What the Secret holds, after any write that was due.
    async fn renew(&self, read: Option<&Stored>) -> Result<Material> {
        let Setup {
            client,
            secret,
            host,
            validity,
            ..
        } = self.setup;
        let stored = read.and_then(|it| it.material.as_ref());
        let now = Time::now();
        let is_good = |it: &&Material| now < it.details.due && self.is_usable(it);
        if let Some(good) = stored.filter(is_good) {
            let is_settled = self.trusted_for(good) >= self.overlap() * OVERLAPS_UNTIL_DISTRUST;
            let pruned = good.without_earlier_authorities();
            let pruned = pruned.filter(|it| is_settled && self.is_usable(it));
            let Some(pruned) = pruned else {
                return Ok(good.clone());
            };
            secret.write(client, read, &pruned).await?;
            return Ok(pruned);
        }

        // While an operator moves to another Service, its old and new replicas want different
        // hosts. With both in the certificate, they do not replace each other's for ever.
        let others = stored.filter(|it| now < it.details.due);
        let mut hosts = others.map_or_else(Vec::new, |it| it.details.hosts.clone());
        hosts.retain(|it| ServerName::try_from(it.as_str()).is_ok());
        if !hosts.contains(host) {
            hosts.push(host.clone());
        }
        // If the Secret was deleted, only this replica's memory has the CA of what it serves.
        let earlier = self.served.iter().chain(stored);
        let earlier: Vec<_> = earlier.map(|it| it.bundle.as_str()).collect();
        let new = Material::issue(hosts, *validity, &earlier)?;
        secret.write(client, read, &new).await?;
        let expires = new.details.expires;
        tracing::info!(secret = %secret.key, %expires, "Made a webhook certificate");
        Ok(new)
    }

    /// Every target trusts `stored`. Serves it, once the API servers have had time to learn that.
    fn change_over(&mut self, stored: &Material) -> Duration {
        let is_stored = |(certificate, _): &(String, Instant)| *certificate == stored.certificate;
        if !self.trusted.as_ref().is_some_and(is_stored) {
            self.trusted = Some((stored.certificate.clone(), Instant::now()));
        }
        let now = Time::now();
        let trusted_for = self.trusted_for(stored);
        let overlap = self.overlap();
        let can_wait = self.served.as_ref().is_some_and(|served| {
            let at_its_end = now + overlap;
            served.is_accepted(&stored.bundle, &self.setup.host, at_its_end)
        });
        if trusted_for >= overlap || !can_wait {
            self.serve(stored);
        }
        let served = self.served.as_ref().unwrap_or(stored);
        *self.setup.readiness.lock() = Readiness::Until(served.details.expires);

        let steps = [overlap, overlap * OVERLAPS_UNTIL_DISTRUST];
        let ahead = steps.into_iter().filter(|step| *step > trusted_for);
        let waits = ahead.map(|step| step - trusted_for);
        waits.fold(stored.details.due.since(now), Duration::min)
    }

    fn serve(&mut self, material: &Material) {
        let served = self.served.replace(material.clone());
        if served.is_none_or(|it| it.certificate != material.certificate) {
            self.setup.certificate.replace(material.key_pair.clone());
            tracing::info!(expires = %material.details.expires, "Serving a webhook certificate");
        }
    }

    fn is_usable(&self, material: &Material) -> bool {
        material.is_accepted(&material.bundle, &self.setup.host, Time::now())
    }

    fn trusted_for(&self, material: &Material) -> Duration {
        match &self.trusted {
            Some((certificate, since)) if *certificate == material.certificate => since.elapsed(),
            _ => Duration::ZERO,
        }
    }

    fn overlap(&self) -> Duration {
        (self.setup.validity / 12).min(LONGEST_OVERLAP)
    }

    fn log(&mut self, target: &'a Target, injection: Injection) {
        match injection {
            Injection::Unused if self.unused.contains(&target) => {}
            Injection::Unused => {
                let host = &self.setup.host;
                tracing::warn!("No CA is injected: {target} is missing, or does not name {host}");
                self.unused.push(target);
            }
            Injection::Written => {
                tracing::info!("Injected the CA into {target}");
                self.unused.retain(|known| *known != target);
            }
            Injection::Current => self.unused.retain(|known| *known != target),
        }
    }
}
