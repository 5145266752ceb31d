//! Which claims a volume's change has planned, and when.
//!
//! A user who creates or frees a volume often goes on to make the claim that is to get its data.
//! Upstream offers the volume to older claims only in its next sync, which leaves time for that.

use std::time::Duration;

use trimtab_api::{Key, Str, Time};
use trimtab_runtime::{
    cache::{Index, Informer},
    handler::{self, Handler},
    queue::Queue,
    source::Event,
};

use super::{claim_of, fit, keys, volume_of};
use crate::views::{
    volume::{Volume, class_of},
    volume_claim::VolumeClaim,
};

/// Enough for the rest of a script or a `kubectl apply`.
const SECOND_STEP: Duration = Duration::from_secs(5);

/// `searching` has the claims that name no volume yet, by the class that they want.
pub fn their_claims(
    claims: &Informer<VolumeClaim>,
    searching: Index<VolumeClaim, Str>,
) -> impl Handler<Volume> + use<> {
    let by_volume = claims.index(volume_of);
    handler::from_fn(move |event: &Event<Volume>, queue: &Queue<Key>| {
        let volume = event.object();
        let versions = event.old().into_iter().chain([volume]);
        let named = versions.filter_map(|version| claim_of(version));
        for claim in keys(by_volume.get(&volume.meta.key()))
            .into_iter()
            .chain(named)
        {
            queue.add(claim);
        }
        if !fit::is_free(volume) {
            return;
        }
        let of_its_class = searching.get(class_of(volume));
        for claim in of_its_class.iter().filter(|it| fit::fits(volume, it)) {
            let came_with_it = Time::now() < claim.meta.created() + SECOND_STEP;
            if came_with_it {
                queue.add(claim.meta.key());
            } else {
                queue.add_after(claim.meta.key(), SECOND_STEP);
            }
        }
    })
}
