//! An episode in which etcd goes back to a settled cluster. The manager must then destroy nothing.

use std::time::Duration;

use tracing::info;
use trimtab_world::Fault;

use super::{
    action::Action,
    duration_up_to,
    faults::{BEFORE_TAKEOVER, RESOURCES},
    pick, some_of,
    story::Story,
};
use crate::invariants::Check;

impl Story {
    pub async fn restore_episode(&mut self) -> Check {
        info!("a snapshot is saved");
        let snapshot = self.cluster.server.snapshot();
        let workloads = self.workloads.clone();
        let mut invariants = self.record().invariants.clone();
        let pods = self.cluster.server.objects("pods");
        invariants.restored_pods = Some(pods.iter().map(|pod| pod.uid().into()).collect());
        for _ in 0..self.rng.u32(1..6) {
            let action = pick(&mut self.rng, Action::UNDONE_BY_RESTORE);
            self.act(action).await;
            let pause = duration_up_to(&mut self.rng, Duration::from_secs(60));
            self.pass(pause).await?;
        }

        self.cluster.server.set_down(true);
        let outage = BEFORE_TAKEOVER + duration_up_to(&mut self.rng, Duration::from_secs(20));
        self.pass(outage).await?;

        // The caches of these kinds stay in that history for longer than the others.
        let last = some_of(&mut self.rng, &RESOURCES[5..], 3);
        info!("the snapshot is restored, and {last:?} come back last");
        for index in 0..self.cluster.replicas.len() {
            let last = last.clone();
            let fault = pick(
                &mut self.rng,
                &[Fault::Refuse(500), Fault::Delay(Duration::from_secs(15))],
            );
            self.script(index, move |request| {
                let is_for_cache = matches!(request.verb.as_str(), "list" | "watch");
                (is_for_cache && last.contains(&request.resource.as_str())).then(|| fault.clone())
            });
        }
        self.cluster.server.restore(&snapshot);
        self.workloads = workloads;
        self.record().invariants = invariants;
        self.cluster.server.set_down(false);
        self.pass(Duration::from_secs(30)).await
    }
}
