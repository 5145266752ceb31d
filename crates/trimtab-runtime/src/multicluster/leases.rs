//! The Leases by which replicas share clusters out: one for each cluster, and one by which each
//! replica shows that it is alive. All lie beside the manager's own.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use http::Method;
use parking_lot::Mutex;
use serde_json::json;
use tokio::{sync::Notify, time::sleep};
use tokio_util::sync::CancellationToken;
use trimtab_api::{Key, Map, Str, hash::fnv1a};

use crate::{
    Cluster, Error, Result,
    cache::{self, Cache, Informer, Selection, event::Subscription},
    client::RateLimit,
    clock::BootInstant,
    election::{
        Election, Elector,
        lease::{LEASES, Lease},
    },
    gate::Gate,
    observable::Observable,
    rate::jittered,
    rbac::{Rule, Verb},
    source::Event,
    transport::call::{Call, object_path},
    view::Ref,
};

/// The label that finds the Leases of one election.
const ELECTION: &str = "trimtab.dev/election";
/// The annotation of a replica's Lease with the digest of the clusters that it could run.
const DIGEST: &str = "trimtab.dev/clusters";
/// How long a Lease that nobody holds is kept. No write of its last holder can land after that.
const KEEP_UNUSED: Duration = Duration::from_secs(60);
const MAX_LABEL: usize = 63;

pub(super) struct Leases {
    management: Cluster,
    election: Election,
    cache: Cache,
    informer: Informer<Lease>,
    seen: Arc<Seen>,
    _watch: Subscription,
}

#[derive(Default)]
struct Seen {
    by_name: Mutex<BTreeMap<Str, Sighting>>,
    changed: Notify,
}

#[derive(Clone)]
struct Sighting {
    lease: Ref<Lease>,
    /// When its spec was first seen so. The Lease's own times are another machine's.
    since: BootInstant,
    /// A deleted Lease counts until it expires, since its holder may not know.
    is_deleted: bool,
}

impl Sighting {
    fn expiry(&self) -> BootInstant {
        let spec = &self.lease.spec;
        let seconds = spec.duration_seconds.filter(|_| !spec.holder().is_empty());
        self.since + Duration::from_secs(seconds.unwrap_or(0).try_into().unwrap_or(0))
    }

    fn holder(&self) -> Option<&Str> {
        let holder = self.lease.spec.holder.as_ref();
        holder.filter(|_| BootInstant::now() < self.expiry())
    }

    fn digest(&self) -> Option<&Str> {
        self.lease.meta.annotations().get(DIGEST)
    }
}

impl Seen {
    fn note(&self, event: &Event<Lease>) {
        let lease = event.object();
        let mut by_name = self.by_name.lock();
        let before = by_name.get(lease.meta.name());
        let unchanged = before.filter(|before| before.lease.spec == lease.spec);
        let sighting = Sighting {
            lease: lease.clone(),
            since: unchanged.map_or_else(BootInstant::now, |before| before.since),
            is_deleted: matches!(event, Event::Delete(_)),
        };
        let is_renewal = before.is_some_and(|before| {
            before.holder() == sighting.holder() && before.digest() == sighting.digest()
        });
        by_name.insert(lease.meta.name().clone(), sighting);
        if !is_renewal {
            self.changed.notify_one();
        }
    }
}

impl Leases {
    pub fn rbac(election: &Election) -> Rule {
        use Verb::{Create, Delete, Get, List, Update, Watch};

        let rule = Rule::on_kind(LEASES, [Get, List, Watch, Create, Update, Delete]);
        // Few tests last until a Lease is deleted.
        rule.in_namespace(&election.lease.namespace).allow_unused()
    }

    pub fn watch(management: Cluster, election: Election) -> Self {
        let session = management.cache().session().clone();
        let cache = Cache::new(session, cache::Options::default());
        let selection = Selection::all()
            .namespaces([&election.lease.namespace])
            .labels(Map::from_iter([label(&election)]).into());
        let informer = cache.informer_with::<Lease>(&LEASES, selection);
        let seen = Arc::new(Seen::default());
        let listener = seen.clone();
        let watch = informer.subscribe(move |event| listener.note(event));
        cache.start();
        Self {
            management,
            election,
            cache,
            informer,
            seen,
            _watch: watch,
        }
    }

    pub fn election(&self) -> &Election {
        &self.election
    }

    /// Returns when a Lease changes hands or expires, and several times in a retry period. It
    /// fails if the watch has died.
    pub async fn changed(&self) -> Result<(), Error> {
        let next_expiry = {
            let by_name = self.seen.by_name.lock();
            let remaining = by_name.values().map(|it| it.expiry().remaining());
            let remaining = remaining.filter(|remaining| !remaining.is_zero());
            remaining.fold(self.election.retry_period / 4, Duration::min)
        };
        tokio::select! {
            biased;
            error = self.cache.supervisor().failure() => Err(error),
            () = self.seen.changed.notified() => Ok(()),
            () = sleep(next_expiry) => Ok(()),
        }
    }

    /// The identity that holds a cluster's Lease.
    pub fn holder_of(&self, cluster: &str) -> Option<Str> {
        let name = self.name_of("cluster", cluster);
        self.seen.by_name.lock().get(&name)?.holder().cloned()
    }

    /// The digest of each live replica, by its identity. A dead one stops counting before its
    /// clusters' Leases expire, so that none is left to it.
    pub fn replicas(&self) -> BTreeMap<Str, Str> {
        let by_name = self.seen.by_name.lock();
        let is_live = |it: &&Sighting| BootInstant::now() < it.since + self.election.renew_deadline;
        let replica = |it: &Sighting| Some((it.holder()?.clone(), it.digest()?.clone()));
        let live = by_name.values().filter(is_live);
        live.filter_map(replica).collect()
    }

    /// Lists them again, unless that is under way, for a watch that shows nothing.
    pub fn relist(&self) {
        if self.informer.is_current() {
            self.cache.invalidate();
        }
    }

    /// The elector that opens `gate` while it holds a cluster's Lease.
    pub fn elector_of_cluster(&self, cluster: &str, gate: Arc<Gate>) -> Elector {
        let name = self.name_of("cluster", cluster);
        let sighting = self.seen.by_name.lock().get(&name).cloned();
        let mut elector = self.elector(name, gate);
        if let Some(Sighting { lease, since, .. }) = sighting {
            elector.observe(lease, since);
        }
        elector
    }

    /// Renews this replica's own Lease until the stop, and at once for each new `digest`.
    pub async fn show_presence(&self, digest: &Observable<String>, stop: CancellationToken) {
        let name = self.name_of("replica", &self.election.identity);
        let mut elector = self.elector(name, Arc::default());
        let renew = async {
            loop {
                let shown = digest.read().clone();
                elector.annotate(vec![(DIGEST.into(), shown.clone())]);
                elector.try_acquire().await;
                let changed = digest.wait_until(|digest| *digest != shown);
                let _ = tokio::time::timeout(self.election.retry_period, changed).await;
            }
        };
        stop.run_until_cancelled(renew).await;
        if let Err(error) = elector.release().await {
            tracing::warn!(err = %error, "Cannot release the replica's Lease; it will expire");
        }
    }

    /// Deletes the Leases of clusters and replicas that are gone. It never returns.
    pub async fn sweep(&self) {
        let is_unused = |it: &Sighting| it.expiry() + KEEP_UNUSED <= BootInstant::now();
        loop {
            sleep(jittered(KEEP_UNUSED / 2)).await;
            let unused: Vec<_> = {
                let mut by_name = self.seen.by_name.lock();
                by_name.retain(|_, it| !it.is_deleted || it.holder().is_some());
                let unused = by_name.values().filter(|it| is_unused(it));
                unused.map(|it| it.lease.clone()).collect()
            };
            for lease in unused {
                match self.delete(&lease).await {
                    // Another replica has deleted it, or taken it.
                    Err(error) if error.is_not_found() || error.is_conflict() => {}
                    Err(error) => {
                        tracing::warn!(err = %error, "Cannot delete an unused Lease");
                        break;
                    }
                    Ok(()) => {}
                }
            }
        }
    }

    async fn delete(&self, lease: &Ref<Lease>) -> Result<()> {
        let options = json!({"preconditions": {"resourceVersion": lease.meta.resource_version()}});
        let call = Call::write(Method::DELETE, object_path(&LEASES, &lease.meta.key(), "")?);
        let session = self.management.session("leader-election", RateLimit::None);
        session.fetch(&call.json(&options)).await.map(drop)
    }

    fn elector(&self, name: Str, gate: Arc<Gate>) -> Elector {
        let mut election = self.election.clone();
        election.lease = Key::new(&self.election.lease.namespace, name);
        election.coordinated = None;
        let management = self.management.with_gate(gate);
        Elector::in_group(election, management, Some(label(&self.election)))
    }

    fn name_of(&self, role: &str, name: &str) -> Str {
        let election = dns_label(&self.election.lease.name);
        format!("{election}.{role}.{}", dns_label(name)).into()
    }
}

fn label(election: &Election) -> (Str, Str) {
    (ELECTION.into(), dns_label(&election.lease.name).into())
}

/// `text` if it is a DNS label, and otherwise one that resembles it and ends in its hash. Replicas
/// of different versions must agree on it.
fn dns_label(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let lower_case = text.chars().map(|c| c.to_ascii_lowercase());
    let plain = lower_case.map(|c| if is_plain(c) { c } else { '-' });
    let plain: String = plain.take(MAX_LABEL).collect();
    let plain = plain.trim_matches('-');
    if plain == text && !text.is_empty() {
        return plain.into();
    }
    let hash = format!("-{:08x}", fnv1a(text.as_bytes()));
    let stem = &plain[..plain.len().min(MAX_LABEL - hash.len())];
    format!("{stem}{hash}").trim_start_matches('-').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_gives_a_dns_label_of_its_own() {
        let long = "a".repeat(64);
        let names = ["east-1", "East-1", "east.1", "east_1", "-", "", "é", &long];
        let mut labels = names.map(dns_label).to_vec();
        assert_eq!(labels[0], "east-1");
        assert_eq!(labels[5], "811c9dc5");
        for label in &labels {
            assert_eq!(dns_label(label), *label);
        }
        labels.sort();
        labels.dedup();
        assert_eq!(labels.len(), names.len());
    }
}
