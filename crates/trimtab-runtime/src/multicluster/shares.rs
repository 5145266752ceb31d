//! Which clusters a replica should have. Each replica works this out for itself, and those that see
//! the same agree. Where they do not, the Leases still keep a cluster from running twice.

/// Who has a cluster.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Holder {
    Nobody,
    /// One of the replicas that know the same clusters, by its rank among them.
    Peer(usize),
    /// A replica that is leaving, is dead or knows other clusters.
    Other,
}

/// What one replica should change.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Changes {
    /// The indices of the clusters to take.
    pub take: Vec<usize>,
    /// How many of its own to let go of.
    pub give_up: usize,
}

/// Each free cluster goes to the peer with the fewest. Then those with the most give some up, until
/// no peer has two more than another. `me` is a rank below `peers`.
pub(super) fn changes(me: usize, peers: usize, holders: &[Holder]) -> Changes {
    let mut loads = vec![0_usize; peers];
    for holder in holders {
        if let Holder::Peer(peer) = holder {
            loads[*peer] += 1;
        }
    }
    let lightest = |loads: &[usize]| (0..peers).min_by_key(|peer| loads[*peer]).unwrap_or(me);
    let heaviest = |loads: &[usize]| (0..peers).max_by_key(|peer| loads[*peer]).unwrap_or(me);

    let mut changes = Changes::default();
    for (index, holder) in holders.iter().enumerate() {
        if *holder == Holder::Nobody {
            let taker = lightest(&loads);
            loads[taker] += 1;
            if taker == me {
                changes.take.push(index);
            }
        }
    }
    loop {
        let giver = heaviest(&loads);
        let taker = lightest(&loads);
        if loads[giver] < loads[taker] + 2 {
            return changes;
        }
        loads[giver] -= 1;
        loads[taker] += 1;
        changes.give_up += usize::from(giver == me);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn load_of(peer: usize, holders: &[Holder]) -> usize {
        let held = holders.iter().filter(|it| **it == Holder::Peer(peer));
        held.count()
    }

    proptest! {
        #[test]
        fn in_any_order_of_steps_the_shares_get_even_and_no_cluster_moves_needlessly(
            peers in 1..6_usize,
            owners in prop::collection::vec(0..8_usize, 0..60),
            seed: u64,
        ) {
            let holder = |owner| if owner < peers { Holder::Peer(owner) } else { Holder::Nobody };
            let mut holders: Vec<_> = owners.into_iter().map(holder).collect();
            let at_first: Vec<_> = (0..peers).map(|peer| load_of(peer, &holders)).collect();
            let mut given_up = vec![0; peers];
            let mut random = fastrand::Rng::with_seed(seed);

            while (0..peers).any(|peer| changes(peer, peers, &holders) != Changes::default()) {
                let me = random.usize(..peers);
                let Changes { take, give_up } = changes(me, peers, &holders);
                if let Some(index) = random.choice(take) {
                    holders[index] = Holder::Peer(me);
                } else if give_up > 0 {
                    let own = holders.iter_mut().find(|it| **it == Holder::Peer(me));
                    *own.unwrap() = Holder::Nobody;
                    given_up[me] += 1;
                    prop_assert!(given_up[me] <= at_first[me]);
                }
            }

            prop_assert!(!holders.contains(&Holder::Nobody));
            for peer in 0..peers {
                let load = load_of(peer, &holders);
                let fair = holders.len() / peers..=holders.len().div_ceil(peers);
                prop_assert!(fair.contains(&load));
                prop_assert_eq!(given_up[peer], at_first[peer].saturating_sub(load));
            }
        }
    }
}
