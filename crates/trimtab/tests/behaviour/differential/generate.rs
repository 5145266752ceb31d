//! From a seed to a scenario.

use super::scenario::*;

/// SplitMix64. A library's generator may change, and with it the scenario that a seed names.
struct Rng(u64);

impl Rng {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % bound as u64) as usize
    }

    fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == 0
    }

    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

pub fn scenario(seed: u64) -> Scenario {
    let rng = &mut Rng(seed);
    let workload = workload(rng);
    let mut steps = Vec::new();
    for _ in 0..rng.choose(&[1, 2, 2]) {
        episode(rng, &workload, &mut steps);
    }
    steps.extend([
        Step::Heal,
        Step::Delete(rng.choose(&["Background", "Background", "Foreground"])),
    ]);

    let spread =
        matches!(workload.kind, Kind::DaemonSet(_)) || steps.iter().any(|step| step.picks_a_node());
    Scenario {
        workload,
        nodes: if spread { 3 } else { 1 },
        steps,
    }
}

fn workload(rng: &mut Rng) -> Workload {
    let rolling = |surge, unavailable| Strategy::Rolling { surge, unavailable };
    let kind = match rng.below(20) {
        0..5 => Kind::Deployment(rng.choose(&[
            rolling(1, 0),
            rolling(0, 1),
            rolling(1, 1),
            Strategy::Recreate,
        ])),
        5 => Kind::ReplicaSet,
        6 => Kind::ReplicationController,
        7..13 => Kind::StatefulSet {
            parallel: rng.one_in(2),
            claims: (!rng.one_in(3)).then(|| retention(rng)),
        },
        13..17 => Kind::DaemonSet(rng.choose(&[
            rolling(1, 0),
            rolling(1, 0),
            rolling(0, 1),
            rolling(0, 2),
            Strategy::OnDelete,
        ])),
        17..19 => Kind::Job {
            indexed: rng.one_in(2),
        },
        _ => Kind::CronJob {
            concurrency: rng.choose(&["Allow", "Forbid", "Replace"]),
        },
    };
    let budget = rng.choose(&[
        Budget::MinAvailable(1),
        Budget::MinAvailable(2),
        Budget::MaxUnavailable(1),
        Budget::MaxUnavailable(2),
    ]);
    let (unreachable, not_ready) = rng.choose(&[(2, 2), (2, 2), (6000, 6000), (6000, 25)]);
    Workload {
        kind,
        replicas: if kind.is_batch() {
            2
        } else {
            rng.choose(&[2, 3, 3])
        },
        service: !kind.is_batch() && rng.one_in(3),
        budget: (kind.has_replicas() && rng.one_in(2)).then_some(budget),
        autoscaler: kind.has_replicas() && rng.one_in(6),
        tolerations: Tolerations {
            unreachable,
            not_ready,
        },
    }
}

fn retention(rng: &mut Rng) -> Retention {
    let policies = ["Delete", "Delete", "Retain"];
    Retention {
        when_scaled: rng.choose(&policies),
        when_deleted: rng.choose(&policies),
    }
}

/// Harm is done where things coincide, so an episode has damage beside an edit, and often a period
/// of refusals too.
fn episode(rng: &mut Rng, workload: &Workload, steps: &mut Vec<Step>) {
    let mut events = vec![damage(rng, workload), edit(rng, workload)];
    if rng.one_in(2) {
        events.push(if rng.one_in(2) {
            damage(rng, workload)
        } else {
            edit(rng, workload)
        });
    }
    if rng.one_in(3) {
        events.swap(0, 1);
    }
    if let Some(lost) = events
        .iter()
        .position(|step| matches!(step, Step::LoseNode(_)))
        && rng.one_in(2)
    {
        // Each taint stays for as long as the shorter toleration lasts.
        let wait = (workload.tolerations.not_ready == 25).then_some(Step::Wait(25));
        events.splice(
            lost + 1..lost + 1,
            [wait, Some(Step::ReturnNotReady), wait]
                .into_iter()
                .flatten(),
        );
    }
    if rng.one_in(2) {
        events.insert(
            rng.choose(&[0, 0, 0, 1]),
            Step::Refuse(refusal(rng, workload)),
        );
        if rng.one_in(25) {
            // Long enough for a backoff without a cap to outgrow one of a minute.
            events.push(Step::Wait(160));
        }
        events.push(Step::Allow);
    }
    steps.append(&mut events);
    if rng.one_in(3) {
        steps.push(Step::Heal);
    }
}

fn edit(rng: &mut Rng, workload: &Workload) -> Step {
    let scale = Step::Scale(rng.choose(&[1, 1, 2, 3, 4]));
    let image = Step::SetImage(rng.choose(&["app:1", "app:2", "app:2", "app:3", BROKEN_IMAGE]));
    let pause = Step::Pause(!rng.one_in(3));
    let recreate = Step::OrphanAndRecreate(rng.choose(&["app:1", "app:2"]));
    let partition = Step::SetPartition(rng.choose(&[0, 1, 2]));
    let retention = Step::SetRetention(retention(rng));
    let choices: &[Step] = match workload.kind {
        Kind::Deployment(_) => &[
            scale, scale, scale, image, image, image, image, pause, recreate,
        ],
        Kind::ReplicaSet | Kind::ReplicationController => &[scale, scale, scale, recreate],
        Kind::StatefulSet { claims: None, .. } => {
            &[scale, scale, image, image, image, partition, recreate]
        }
        Kind::StatefulSet { .. } => &[
            scale, scale, scale, scale, image, image, image, retention, retention, recreate,
        ],
        Kind::DaemonSet(_) => &[image, image, image, image, image, recreate],
        Kind::Job { .. } => &[scale, scale, pause],
        Kind::CronJob { .. } => &[Step::NextRun],
    };
    rng.choose(choices)
}

fn damage(rng: &mut Rng, workload: &Workload) -> Step {
    let pick = rng.below(12);
    match rng.below(20) {
        0..5 if workload.kind.is_batch() => Step::CompletePod(pick),
        0..3 => Step::UnreadyPod(pick),
        3..5 => Step::UnreadyAllPods,
        5..8 if workload.budget.is_some() => rng.choose(&[Step::EvictTwo, Step::Drain(pick)]),
        5..12 => Step::DeletePod(pick),
        12..14 => Step::FailPod(pick),
        14..16 => Step::Taint(pick, rng.choose(&["NoExecute", "NoExecute", "NoSchedule"])),
        16 => Step::Drain(pick),
        17..19 => Step::LoseNode(pick),
        _ => Step::DeleteNode(pick),
    }
}

fn refusal(rng: &mut Rng, workload: &Workload) -> Refusal {
    let mut choices = [
        [Refusal::Quota("pods"); 3],
        [Refusal::DeadWebhook(Writes::PodCreates); 3],
    ]
    .concat();
    choices.push(Refusal::DeadWebhook(Writes::PodDeletes));
    match workload.kind {
        Kind::Deployment(_) => {
            choices.extend([Refusal::DeadWebhook(Writes::ChildCreates); 3]);
            choices.push(Refusal::Quota("count/replicasets.apps"));
        }
        Kind::StatefulSet { .. } | Kind::DaemonSet(_) | Kind::CronJob { .. } => {
            choices.push(Refusal::DeadWebhook(Writes::ChildCreates));
        }
        _ => {}
    }
    if workload.kind.has_claims() {
        choices.extend([
            Refusal::Quota("persistentvolumeclaims"),
            Refusal::DeadWebhook(Writes::ClaimCreates),
        ]);
    }
    if workload.service {
        choices.extend([Refusal::DeadWebhook(Writes::Endpoints); 2]);
    }
    rng.choose(&choices)
}
