//! Decides from the Leases which clusters this replica runs.
//!
//! Replicas may know different clusters, as when a mounted folder lags. A cluster that was given up
//! for a replica that lacks it would not run at all. So each replica shows a digest of what it
//! knows, and only *peers*, whose digests are the same, even their shares out.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::time::Instant;
use trimtab_api::{Str, hash::fnv1a};

use super::{
    leases::Leases,
    provider::Known,
    shares::{self, Holder},
};
use crate::observable::Observable;

/// The digest of a replica that cannot take a cluster for now.
const UNAVAILABLE: &str = "unavailable";

pub(super) struct Sharing {
    pub leases: Arc<Leases>,
    pub digest: Arc<Observable<String>>,
    /// Since when the watch has shown this replica's own renewals, and so is known to work.
    informed_since: Option<Instant>,
    relisted: Instant,
    /// Since when each cluster that this replica would take has been free.
    free_since: BTreeMap<Str, Instant>,
}

impl Sharing {
    pub fn new(leases: Leases) -> Self {
        let digest = Observable::default();
        digest.update(|digest| *digest = UNAVAILABLE.to_owned());
        Self {
            leases: Arc::new(leases),
            digest: Arc::new(digest),
            informed_since: None,
            relisted: Instant::now(),
            free_since: BTreeMap::new(),
        }
    }

    /// The clusters to run. `running` are those that it runs or is taking, and is not stopping.
    pub fn choose(&mut self, known: &Known, running: &BTreeSet<Str>) -> BTreeSet<Str> {
        // One whose latest configuration is bad runs only where an earlier one is remembered.
        let mut movable = Vec::new();
        let mut pinned = Vec::new();
        for (name, entry) in &known.entries {
            match (&entry.usable, &entry.error) {
                (Some(_), None) => movable.push(name),
                (Some(_), Some(_)) => pinned.push(name),
                (None, _) => {}
            }
        }
        let usable = movable.iter().chain(&pinned).copied();
        let mut chosen: BTreeSet<_> = usable.filter(|it| running.contains(*it)).cloned().collect();

        let replicas = self.leases.replicas();
        if !self.is_informed(&replicas) {
            self.show(UNAVAILABLE);
            self.free_since.clear();
            return chosen;
        }
        let digest = digest_of(&movable);
        self.show(&digest);

        let identity = Str::new(&self.leases.election().identity);
        let is_peer = |(replica, shown): &(&Str, &Str)| **replica == identity || **shown == *digest;
        let peers: Vec<_> = replicas.iter().filter(is_peer).map(|it| it.0).collect();
        let me = peers.partition_point(|peer| **peer < identity);
        let holder_of = |name: &&Str| match self.leases.holder_of(name) {
            _ if running.contains(*name) => Holder::Peer(me),
            Some(holder) => peers
                .binary_search(&&holder)
                .map_or(Holder::Other, Holder::Peer),
            None => Holder::Nobody,
        };
        let holders: Vec<_> = movable.iter().map(holder_of).collect();
        let changes = shares::changes(me, peers.len(), &holders);

        // Those that it has stopped already are the first to go.
        let own = movable.iter().zip(&holders);
        let own = own.filter(|(_, holder)| **holder == Holder::Peer(me));
        let mut own: Vec<&Str> = own.map(|(name, _)| *name).collect();
        own.sort_by_key(|name| running.contains(*name));
        let (given_up, kept) = own.split_at(changes.give_up.min(own.len()));
        for name in given_up {
            chosen.remove(*name);
        }
        chosen.extend(kept.iter().copied().cloned());

        pinned.retain(|name| holder_of(name) == Holder::Nobody);
        let free = changes.take.iter().map(|index| movable[*index]);
        let all_agree = peers.len() == replicas.len();
        chosen.extend(self.due(free.chain(pinned), all_agree));
        chosen
    }

    /// Whether the watch works, and has done so for long enough to show the replicas that started
    /// together with this one.
    fn is_informed(&mut self, replicas: &BTreeMap<Str, Str>) -> bool {
        let election = self.leases.election();
        if replicas.contains_key(election.identity.as_str()) {
            let since = self.informed_since.get_or_insert_with(Instant::now);
            return since.elapsed() >= election.retry_period;
        }
        self.informed_since = None;
        if self.relisted.elapsed() >= election.renew_deadline {
            self.relisted = Instant::now();
            self.leases.relist();
        }
        false
    }

    /// Those of the free clusters to take now. While the replicas disagree, the others get a moment
    /// to learn what this one knows.
    fn due<'a>(&mut self, free: impl Iterator<Item = &'a Str>, all_agree: bool) -> Vec<Str> {
        let now = Instant::now();
        let since = |name: &Str| (name.clone(), *self.free_since.get(name).unwrap_or(&now));
        self.free_since = free.map(since).collect();
        let patience = self.leases.election().retry_period;
        let free = self.free_since.iter();
        let due = free.filter(|(_, since)| all_agree || since.elapsed() >= patience);
        due.map(|(name, _)| name.clone()).collect()
    }

    fn show(&self, digest: &str) {
        if *self.digest.read() != digest {
            self.digest.update(|shown| *shown = digest.into());
        }
    }
}

fn digest_of(names: &[&Str]) -> String {
    let bytes = names
        .iter()
        .flat_map(|it| it.as_bytes().iter().chain(b"\n"));
    format!("{}-{:08x}", names.len(), fnv1a(bytes))
}
