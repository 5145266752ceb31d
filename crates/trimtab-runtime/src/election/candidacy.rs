//! The LeaseCandidate by which this process stands in a coordinated election.

use std::{convert::Infallible, sync::Arc, time::Duration};

use http::Method;
use tokio::{sync::Notify, time::timeout};
use trimtab_api::{
    DecodeError, Key, Kind, NewMeta, Raw, Str, Time, message,
    meta::METADATA,
    wire::{Path, Stored},
};

use super::{Election, Versions};
use crate::{
    Cluster, Result,
    cache::{self, Cache, Selection},
    client::RateLimit,
    rate::jittered,
    transport::{
        Lane,
        call::{Call, collection_path, object_path},
        session::Session,
    },
    view::{Format, Object, Ref, View},
};

const SPEC: Path<Spec> = Path::new("spec", &[2]);
/// The API server forgets a candidate that has not been renewed for this long.
const LIFETIME: Duration = Duration::from_secs(30 * 60);
const RENEWAL_PERIOD: Duration = Duration::from_secs(5 * 60);
/// The API server waits five seconds for the answer to a ping.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A stop is held up no longer by a withdrawal.
const WITHDRAWAL_TIMEOUT: Duration = Duration::from_secs(1);

message! {
    /// The numbers are the same in each version of the API.
    struct Spec {
        1 => pub lease: Str,
        2 => pub pinged: Option<Time>,
        3 => pub renewed: Option<Time>,
        4 => pub binary_version: Str,
        5 => pub emulation_version: Str,
        6 => pub strategy: Str,
    }
}

struct Candidate {
    spec: Spec,
    stored: Stored,
}

impl View for Candidate {
    const FORMAT: Format = Format::Protobuf;

    fn decode(object: Raw<'_>) -> Result<Self, DecodeError> {
        let object = object.protobuf()?;
        Ok(Self {
            spec: SPEC.get(object)?,
            stored: Stored::new(object)?,
        })
    }
}

pub(crate) struct Candidacy {
    cluster: Cluster,
    session: Session,
    key: Key,
    /// The spec, without its times.
    spec: Spec,
    retry_period: Duration,
    /// The version of the API that was last found to be served.
    kind: Option<Kind>,
}

impl Candidacy {
    /// `None` unless the election is coordinated.
    pub fn new(election: &Election, cluster: &Cluster) -> Option<Self> {
        let Versions { binary, emulation } = election.coordinated.as_ref()?;
        let session = cluster.session("leader-election", RateLimit::None);
        Some(Self {
            cluster: cluster.clone(),
            session: session.on(Lane::Lease),
            key: Key::new(&election.lease.namespace, election.identity.as_str()),
            spec: Spec {
                lease: election.lease.name.clone(),
                binary_version: binary.as_str().into(),
                emulation_version: emulation.as_str().into(),
                strategy: "OldestEmulationVersion".into(),
                ..Spec::default()
            },
            retry_period: election.retry_period,
            kind: None,
        })
    }

    /// Keeps the candidate fresh, and answers the API server's pings.
    pub async fn stand(&mut self) -> Infallible {
        let mut reported = String::new();
        loop {
            let Err(error) = self.stand_until_error().await;
            let text = error.to_string();
            if text != reported {
                tracing::error!("Cannot stand as the LeaseCandidate {}: {text}", self.key);
                reported = text;
            }
            tokio::time::sleep(jittered(self.retry_period)).await;
            // An upgraded server may have moved to another version.
            if error.is_not_found() {
                let _ = self.cluster.discovery().refresh().await;
            }
        }
    }

    async fn stand_until_error(&mut self) -> Result<Infallible> {
        let discovery = self.cluster.discovery();
        let resource = discovery.resolve_kind("coordination.k8s.io", "LeaseCandidate");
        let kind = resource.await?.kind;
        self.kind = Some(kind.clone());

        let cache = Cache::new(self.session.clone(), cache::Options::default());
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        let selection = Selection::all()
            .namespaces([&self.key.namespace])
            .field("metadata.name", &self.key.name);
        let informer = cache.informer_with::<Candidate>(&kind, selection);
        let _watch = informer.subscribe(move |_| notify.notify_one());
        cache.start();

        let mut is_due = true;
        loop {
            match self.renew(&kind, is_due).await {
                // A ping came in between.
                Err(error) if error.is_conflict() => continue,
                other => other?,
            }
            is_due = timeout(RENEWAL_PERIOD, changed.notified()).await.is_err();
        }
    }

    /// Creates the candidate, or renews it if that is due or it has been pinged.
    async fn renew(&self, kind: &Kind, is_due: bool) -> Result<()> {
        let now = Some(Time::now());
        let Some(current) = self.fetch(kind).await? else {
            let meta = NewMeta {
                name: self.key.name.clone(),
                namespace: self.key.namespace.clone(),
                ..NewMeta::default()
            };
            let spec = Spec {
                renewed: now,
                ..self.spec.clone()
            };
            let call = Call::write(Method::POST, collection_path(kind, &self.key.namespace)?);
            return self
                .store(call, kind, &METADATA.set(&[], &meta)?, &spec)
                .await;
        };
        let pinged = current.spec.pinged;
        if !is_due && pinged <= current.spec.renewed {
            return Ok(());
        }
        // An answer must not be older than the ping, even if this machine's clock is behind.
        self.update(kind, &current, pinged, now.max(pinged)).await
    }

    /// Lets the next election pass this process over, and not wait for its answer. The stock role
    /// may not delete a candidate, so it is dated back until the server takes it for abandoned.
    pub async fn withdraw(&self) {
        let Some(kind) = &self.kind else { return };
        let withdrawal = async {
            let Some(current) = self.fetch(kind).await? else {
                return Ok(());
            };
            let long_ago = Time::now() - 2 * LIFETIME;
            self.update(kind, &current, None, Some(long_ago)).await
        };
        if let Ok(Err(error)) = timeout(WITHDRAWAL_TIMEOUT, withdrawal).await {
            tracing::info!(err = %error, "Cannot withdraw the LeaseCandidate; it will expire");
        }
    }

    async fn update(
        &self,
        kind: &Kind,
        current: &Candidate,
        pinged: Option<Time>,
        renewed: Option<Time>,
    ) -> Result<()> {
        let spec = Spec {
            pinged,
            renewed,
            ..self.spec.clone()
        };
        let call = Call::write(Method::PUT, object_path(kind, &self.key, "")?);
        self.store(call, kind, &current.stored.to_vec()?, &spec)
            .await
    }

    async fn store(&self, call: Call, kind: &Kind, object: &[u8], spec: &Spec) -> Result<()> {
        let call = call.protobuf(kind, &SPEC.merge(object, spec)?);
        self.send(call).await.map(drop)
    }

    async fn fetch(&self, kind: &Kind) -> Result<Option<Ref<Candidate>>> {
        match self
            .send(Call::get(object_path(kind, &self.key, "")?))
            .await
        {
            Ok(candidate) => Ok(Some(candidate)),
            Err(error) if error.is_absence_of(&self.key) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn send(&self, mut call: Call) -> Result<Ref<Candidate>> {
        call.deadline = REQUEST_TIMEOUT;
        let reply = self.session.fetch(&call.accept(Format::Protobuf)).await?;
        Ok(Object::<Candidate>::decode(reply.object()?)?)
    }
}
