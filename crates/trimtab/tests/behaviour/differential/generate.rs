//! From a seed to a scenario.

use super::scenario::*;

/// SplitMix64. A library's generator may change, and with it the scenario that a seed names.
struct Dice(u64);

impl Dice {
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
    let dice = &mut Dice(seed);
    let workload = workload(dice);
    let mut steps = Vec::new();
    for _ in 0..dice.choose(&[1, 2, 2]) {
        episode(dice, &workload, &mut steps);
    }
    steps.extend([
        Step::Heal,
        Step::Delete(dice.choose(&["Background", "Background", "Foreground"])),
    ]);

    let spread =
        matches!(workload.kind, Kind::DaemonSet(_)) || steps.iter().any(|step| step.picks_a_node());
    Scenario {
        workload,
        nodes: if spread { 3 } else { 1 },
        steps,
    }
}

fn workload(dice: &mut Dice) -> Workload {
    let rolling = |surge, unavailable| Strategy::Rolling { surge, unavailable };
    let kind = match dice.below(20) {
        0..5 => Kind::Deployment(dice.choose(&[
            rolling(1, 0),
            rolling(0, 1),
            rolling(1, 1),
            Strategy::Recreate,
        ])),
        5 => Kind::ReplicaSet,
        6 => Kind::ReplicationController,
        7..13 => Kind::StatefulSet {
            parallel: dice.one_in(2),
            claims: (!dice.one_in(3)).then(|| retention(dice)),
        },
        13..17 => Kind::DaemonSet(dice.choose(&[
            rolling(1, 0),
            rolling(1, 0),
            rolling(0, 1),
            rolling(0, 2),
            Strategy::OnDelete,
        ])),
        17..19 => Kind::Job {
            indexed: dice.one_in(2),
        },
        _ => Kind::CronJob {
            concurrency: dice.choose(&["Allow", "Forbid", "Replace"]),
        },
    };
    let budget = dice.choose(&[
        Budget::MinAvailable(1),
        Budget::MinAvailable(2),
        Budget::MaxUnavailable(1),
        Budget::MaxUnavailable(2),
    ]);
    let (unreachable, not_ready) = dice.choose(&[(2, 2), (2, 2), (6000, 6000), (6000, 25)]);
    Workload {
        kind,
        replicas: if kind.is_batch() {
            2
        } else {
            dice.choose(&[2, 3, 3])
        },
        service: !kind.is_batch() && dice.one_in(3),
        budget: (kind.has_replicas() && dice.one_in(2)).then_some(budget),
        autoscaler: kind.has_replicas() && dice.one_in(6),
        tolerations: Tolerations {
            unreachable,
            not_ready,
        },
    }
}

fn retention(dice: &mut Dice) -> Retention {
    let policies = ["Delete", "Delete", "Retain"];
    Retention {
        when_scaled: dice.choose(&policies),
        when_deleted: dice.choose(&policies),
    }
}

/// Harm is done where things coincide, so an episode has damage beside an edit, and often a spell of refusals too.
fn episode(dice: &mut Dice, workload: &Workload, steps: &mut Vec<Step>) {
    let mut events = vec![damage(dice, workload), edit(dice, workload)];
    if dice.one_in(2) {
        events.push(if dice.one_in(2) {
            damage(dice, workload)
        } else {
            edit(dice, workload)
        });
    }
    if dice.one_in(3) {
        events.swap(0, 1);
    }
    if let Some(lost) = events
        .iter()
        .position(|step| matches!(step, Step::LoseNode(_)))
        && dice.one_in(2)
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
    if dice.one_in(2) {
        events.insert(
            dice.choose(&[0, 0, 0, 1]),
            Step::Refuse(refusal(dice, workload)),
        );
        if dice.one_in(25) {
            // Long enough for a backoff without a cap to outgrow one of a minute.
            events.push(Step::Wait(160));
        }
        events.push(Step::Allow);
    }
    steps.append(&mut events);
    if dice.one_in(3) {
        steps.push(Step::Heal);
    }
}

fn edit(dice: &mut Dice, workload: &Workload) -> Step {
    let scale = Step::Scale(dice.choose(&[1, 1, 2, 3, 4]));
    let image = Step::SetImage(dice.choose(&["app:1", "app:2", "app:2", "app:3", BROKEN_IMAGE]));
    let pause = Step::Pause(!dice.one_in(3));
    let recreate = Step::OrphanAndRecreate(dice.choose(&["app:1", "app:2"]));
    let partition = Step::SetPartition(dice.choose(&[0, 1, 2]));
    let retention = Step::SetRetention(retention(dice));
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
    dice.choose(choices)
}

fn damage(dice: &mut Dice, workload: &Workload) -> Step {
    let pick = dice.below(12);
    match dice.below(20) {
        0..5 if workload.kind.is_batch() => Step::CompletePod(pick),
        0..3 => Step::UnreadyPod(pick),
        3..5 => Step::UnreadyAllPods,
        5..8 if workload.budget.is_some() => dice.choose(&[Step::EvictTwo, Step::Drain(pick)]),
        5..12 => Step::DeletePod(pick),
        12..14 => Step::FailPod(pick),
        14..16 => Step::Taint(pick, dice.choose(&["NoExecute", "NoExecute", "NoSchedule"])),
        16 => Step::Drain(pick),
        17..19 => Step::LoseNode(pick),
        _ => Step::DeleteNode(pick),
    }
}

fn refusal(dice: &mut Dice, workload: &Workload) -> Refusal {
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
    dice.choose(&choices)
}
