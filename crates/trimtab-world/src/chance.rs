//! The random choices that seeded stories share.

use std::time::Duration;

use fastrand::Rng;

use crate::{Fault, RequestInfo};

/// The variable that names the seeds to run, such as `7,301-400`.
pub const SEEDS_VARIABLE: &str = "TRIMTAB_TEST_SEEDS";

/// The seeds that [`SEEDS_VARIABLE`] names, if it is set.
///
/// # Panics
/// If it is no list of seeds.
pub fn chosen_seeds() -> Option<Vec<u64>> {
    let list = std::env::var(SEEDS_VARIABLE).ok();
    let list = list.filter(|list| !list.trim().is_empty())?;
    let seeds = parse_seeds(&list);
    Some(seeds.unwrap_or_else(|| {
        panic!(
            "{SEEDS_VARIABLE}={list:?} is not a list of at most a million seeds, such as 7,301-400"
        )
    }))
}

fn parse_seeds(list: &str) -> Option<Vec<u64>> {
    let number = |text: &str| text.trim().parse::<u64>().ok();
    let mut seeds = Vec::new();
    for part in list.split(',') {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        let (first, last) = (number(first)?, number(last)?);
        if last.checked_sub(first)? >= 1_000_000_u64.saturating_sub(seeds.len() as u64) {
            return None;
        }
        seeds.extend(first..=last);
    }
    Some(seeds)
}

/// One of the choices, of which there must be one.
pub fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

/// As often in milliseconds as in seconds, since races lie at both scales.
pub fn duration_up_to(rng: &mut Rng, longest: Duration) -> Duration {
    longest.mul_f64(rng.f64().powi(3))
}

/// A way in which requests fail. Each request that it strikes gets a [`Fault`] of its own.
#[derive(Debug, Clone, Copy)]
pub enum Mishap {
    /// [`Fault::Refuse`]. A 410 strikes only reads.
    Refuse(u16),
    /// [`Fault::LoseReply`].
    LoseReply,
    /// [`Fault::ReplaceReply`], with a 504.
    ReplaceReply,
    /// [`Fault::Delay`].
    Delay,
    /// [`Fault::LandLate`]. It strikes only writes.
    LandLate,
}

impl Mishap {
    /// The fault of one request, which reaches the server after `latest` at the latest.
    pub fn strike(self, request: &RequestInfo, latest: Duration, rng: &mut Rng) -> Option<Fault> {
        match self {
            Self::Refuse(410) if request.is_write() => None,
            Self::Refuse(code) => Some(Fault::Refuse(code)),
            Self::LoseReply => Some(Fault::LoseReply),
            Self::ReplaceReply => Some(Fault::ReplaceReply(504)),
            Self::Delay => Some(Fault::Delay(duration_up_to(rng, latest))),
            Self::LandLate => request
                .is_write()
                .then(|| Fault::LandLate(latest.mul_f64(rng.f64()))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_names_no_seed_or_too_many_is_refused() {
        assert_eq!(parse_seeds("7, 3-5"), Some(vec![7, 3, 4, 5]));
        for wrong in ["seven", "5-3", "1,", "-1", "0-18446744073709551615"] {
            assert_eq!(parse_seeds(wrong), None, "{wrong}");
        }
    }
}
