//! Runs a story in paused time, under a seed.

use tokio::time::Instant;
use trimtab_api::{Time, clock, collections};

/// 2030-01-01, at which a simulation begins.
const BEGINNING: Time = Time::from_unix(1_893_456_000);

/// Runs `story` on this thread. Whenever all its tasks wait, time jumps to the next timer.
///
/// The seed fixes all that is random in the server, the nodes and a manager, so the same seed
/// gives the same run. To replay a run in another process, call this before the process makes any
/// other use of trimtab: hashes get their seed at their first use.
///
/// # Panics
/// If it is called within a Tokio runtime.
pub fn simulate<T>(seed: u64, story: impl Future<Output = T>) -> T {
    simulate_from(BEGINNING, seed, story)
}

/// As [`simulate`], with a clock that begins at `beginning`, as a copy of a real cluster needs.
pub fn simulate_from<T>(beginning: Time, seed: u64, story: impl Future<Output = T>) -> T {
    collections::fix_process_seed();
    fastrand::seed(seed);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .expect("a runtime without I/O needs nothing from the system");
    runtime.block_on(async {
        let start = Instant::now();
        let _clock = clock::replace(move || beginning + start.elapsed());
        story.await
    })
}
