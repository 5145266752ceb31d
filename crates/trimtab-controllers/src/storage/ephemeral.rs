//! Makes the claim behind each ephemeral volume of a pod. The pod owns it, so it goes with the pod.

use std::sync::LazyLock;

use trimtab_api::{Key, NewMeta, Owner};
use trimtab_runtime::{
    Result,
    cache::Informer,
    handler,
    metrics::Counters,
    plan::{Create, Outcome, Plan, Planner},
    predicate,
    record::Notice,
    source::Event,
    view::{Object, Ref},
};

use super::{claims_of, keys, pods_by_claim};
use crate::{
    live,
    setup::{Names, Setup},
    views::{
        pod::Pod,
        pod_claims::{PodVolume, Source},
        volume_claim::VolumeClaim,
    },
};

const NAMES: Names = Names {
    queue: "ephemeral_volume",
    account: "ephemeral-volume-controller",
    component: "ephemeral_volume",
};

static CREATES: LazyLock<Counters<0>> = LazyLock::new(|| {
    Counters::new(
        "ephemeral_volume_controller_create_total",
        "Attempts to create a claim",
        [],
    )
});
static FAILURES: LazyLock<Counters<0>> = LazyLock::new(|| {
    Counters::new(
        "ephemeral_volume_controller_create_failures_total",
        "Those that failed",
        [],
    )
});

pub(crate) fn start(setup: &mut Setup<'_>) -> Result<()> {
    let pods = setup.informer::<Pod>();
    let claims = setup.informer::<VolumeClaim>();
    let users = pods_by_claim(&pods);
    let workers = setup.options.ephemeral_volume.workers;
    // A pod's volumes never change.
    let new = predicate::from_fn(|event: &Event<Pod>| {
        event.old().is_none() && needs_claims(event.object())
    });
    let gone_or_taken = predicate::on_update(|old: &Object<VolumeClaim>, new| {
        old.meta.owners() != new.meta.owners()
    });
    let its_pods = move |claim: &Object<VolumeClaim>| keys(users.get(&claim.meta.key()));
    setup
        .controller(NAMES)?
        .workers(workers)
        .for_(pods.when(new))
        .watches(claims.when(gone_or_taken), handler::map(its_pods))
        .plan(Ephemeral { pods, claims });
    Ok(())
}

fn needs_claims(pod: &Object<Pod>) -> bool {
    !pod.meta.is_deleting() && pod.volumes().iter().any(PodVolume::is_ephemeral)
}

struct Ephemeral {
    pods: Informer<Pod>,
    claims: Informer<VolumeClaim>,
}

impl Planner for Ephemeral {
    type Key = Key;
    /// A pod, and those of its claims that exist.
    type Snapshot = (Ref<Pod>, Vec<Ref<VolumeClaim>>);
    type Memory = ();

    fn observe(&self, key: &Key) -> Option<Self::Snapshot> {
        let pod = self.pods.get(key).filter(|pod| needs_claims(pod))?;
        let claims = claims_of(&pod)
            .iter()
            .filter_map(|key| self.claims.get(key))
            .collect();
        Some((pod, claims))
    }

    fn plan(&self, (pod, claims): &Self::Snapshot, (): &mut (), plan: &mut Plan) {
        for volume in pod.volumes() {
            let (Source::Ephemeral(template), Some(key)) =
                (&volume.source, volume.claim(&pod.meta))
            else {
                continue;
            };
            let failed = |why| {
                Notice::warning(
                    pod,
                    "FailedBinding",
                    format!("ephemeral volume {}: {why}", volume.name),
                )
            };
            match claims.iter().find(|claim| claim.meta.key() == key) {
                Some(claim) if claim.meta.is_controlled_by(&pod.meta) => {}
                Some(_) => {
                    plan.notice(failed(format!(
                        "PVC {key} was not created for pod {} (pod is not owner)",
                        pod.meta.key()
                    )));
                    let reason = format!(
                        "the claim {}, which is not the pod's own, to be deleted",
                        key.name
                    );
                    plan.wait(reason, [(VolumeClaim::KIND, key)]);
                }
                // The claim of a deleted pod is garbage collected, and its watch may show that
                // before the pods' watch shows the deletion.
                None if !pod.node.is_empty()
                    && !live::has_caught_up(Pod::KIND, pod.meta.key(), plan) => {}
                None => {
                    let meta = NewMeta {
                        name: key.name.clone(),
                        namespace: key.namespace,
                        labels: template.meta.labels.clone(),
                        annotations: template.meta.annotations.clone(),
                        owner_references: vec![Owner::controlling(&Pod::KIND, &pod.meta)],
                        ..NewMeta::default()
                    };
                    let create = Create::protobuf(VolumeClaim::KIND, meta, template.fields());
                    let write = create.because(format!(
                        "{} has the ephemeral volume {}",
                        pod.meta.name(),
                        volume.name
                    ));
                    plan.write(
                        write
                            .report(count)
                            .on_failure(failed(format!("create PVC {}: ", key.name))),
                    );
                }
            }
        }
    }
}

fn count(outcome: &Outcome) -> Option<Notice> {
    CREATES.add([], 1);
    FAILURES.add([], outcome.result.is_err().into());
    None
}
