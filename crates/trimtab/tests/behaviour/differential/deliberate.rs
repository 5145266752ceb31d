//! The differences that are meant. Each quotes its entry in docs/compatibility.md.

use super::harm::{Criterion, Difference, Observed};
use super::scenario::{Budget, Kind, Refusal, Retention, Step, Strategy, Workload, Writes};

struct Deliberate {
    documented_as: &'static str,
    covers: fn(&Case) -> bool,
}

/// A difference in the last step of `trace`.
struct Case<'a> {
    kind: Kind,
    budget: Option<Budget>,
    trace: &'a [Observed],
    criterion: &'a Criterion,
}

const LIST: &[Deliberate] = &[
    Deliberate {
        documented_as: "Recreate goes on as soon as the last old pod has ended",
        covers: |case| {
            let stuck = |observed: &Observed| {
                observed.fact("pods")[0]
                    .split(", ")
                    .all(|pod| pod.ends_with("Failed"))
            };
            // If the template changed again meanwhile, upstream never made that ReplicaSet.
            let skipped = match case.criterion {
                Criterion::Fact(key) if key.starts_with("replicasets ") => {
                    case.now().fact(key) == ["", "exists replicas=0 Deployment"]
                }
                _ => false,
            };
            case.kind == Kind::Deployment(Strategy::Recreate)
                && (stuck(case.now()) && case.is_about("")
                    || case.trace.iter().any(stuck) && skipped)
        },
    },
    Deliberate {
        documented_as: "A DaemonSet's counts follow a node's change at once",
        covers: |case| {
            case.is_about("daemonsets status.")
                && case.now().fact("nodes")[0].contains("NoSchedule")
        },
    },
    Deliberate {
        documented_as: "Each taint is tolerated for its own time, from when it appears",
        covers: |case| {
            let steps: Vec<_> = case.trace.iter().map(|observed| observed.step).collect();
            let evicted =
                case.now().counts[1].pods_deleted.len() > case.now().counts[0].pods_deleted.len();
            steps.ends_with(&[Step::ReturnNotReady, Step::Wait(25)]) && evicted
        },
    },
    Deliberate {
        documented_as: "An old pod counts against the surge until its deletion begins",
        covers: |case| {
            let held = case.now().is_refusing()
                && case.now().refusal == Some(Refusal::DeadWebhook(Writes::PodDeletes));
            let [upstream, trimtab] = case.now().fact("pods").map(|pods| pods.split(", ").count());
            matches!(case.kind, Kind::Deployment(Strategy::Rolling { .. }))
                && held
                && trimtab < upstream
                && case.is_about("")
        },
    },
    Deliberate {
        documented_as: "Pods that have ended or are being deleted are not among `expectedPods`",
        covers: |case| {
            let [_, pods] = case.now().fact("pods");
            let active = pods.split(", ").filter(|pod| {
                !pod.is_empty() && !pod.contains("Failed") && !pod.contains("terminating")
            });
            case.is_about(EXPECTED_PODS) && case.numbers(EXPECTED_PODS)[1] == active.count()
        },
    },
    Deliberate {
        documented_as: "A budget follows a change of its workloads' `replicas` at once",
        covers: |case| {
            let [upstream, trimtab] = case.numbers(EXPECTED_PODS);
            let scaled = case
                .trace
                .iter()
                .any(|observed| matches!(observed.step, Step::Scale(_)));
            let by_scale = matches!(case.budget, Some(Budget::MaxUnavailable(_)));
            case.is_about("poddisruptionbudgets status.")
                && scaled
                && by_scale
                && upstream != trimtab
                && case.replicas() == Some(trimtab)
        },
    },
    Deliberate {
        documented_as: "A workload counts with no more pods than its `replicas`",
        covers: |case| {
            let capped = |key| {
                let [upstream, trimtab] = case.numbers(key);
                !matches!(case.kind, Kind::StatefulSet { .. })
                    && upstream > trimtab
                    && case.replicas() == Some(trimtab)
            };
            case.is_about(EXPECTED_PODS) && capped(EXPECTED_PODS)
                || case.is_about("poddisruptionbudgets status.")
                    && capped("poddisruptionbudgets status.currentHealthy")
        },
    },
    Deliberate {
        documented_as: "ordinal of a `Parallel` StatefulSet, holds up no other",
        covers: |case| {
            // Each ordinal that is tried gets its claims first.
            let [upstream, trimtab] = case.now().fact("claims");
            let more = trimtab.starts_with(upstream)
                && case
                    .replicas()
                    .is_some_and(|replicas| trimtab.split(", ").count() <= replicas);
            let parallel = matches!(case.kind, Kind::StatefulSet { parallel: true, .. });
            parallel
                && case.now().is_refusing()
                && *case.criterion == Criterion::Fact("claims".into())
                && more
        },
    },
    Deliberate {
        documented_as: "A changed retention policy reaches every claim at once",
        covers: |case| {
            let Some(policy) = case.changed_retention() else {
                return false;
            };
            let [upstream, trimtab] = case.now().fact("claims' owners");
            let as_asked = match policy.when_deleted {
                "Retain" => !trimtab.contains("StatefulSet"),
                _ => case.now().fact("pods")[0].contains("Unready"),
            };
            case.is_about("claims' owners")
                && as_asked
                && trimtab.matches("Pod").count() <= upstream.matches("Pod").count()
        },
    },
    Deliberate {
        documented_as: "a change to `whenDeleted: Retain` saves all",
        covers: |case| {
            // A claim that only trimtab deleted is a criterion of its own, which this does not
            // cover.
            let retained = case
                .changed_retention()
                .is_some_and(|policy| policy.when_deleted == "Retain");
            retained && matches!(case.now().step, Step::Delete(_)) && case.is_about("claims")
        },
    },
    Deliberate {
        documented_as: "A DaemonSet that is made anew over orphaned pods replaces those of another template",
        covers: |case| {
            let Kind::DaemonSet(strategy) = case.kind else {
                return false;
            };
            let [upstream, trimtab] = case
                .now()
                .counts
                .each_ref()
                .map(|counts| counts.fewest_ready);
            let within_limit = match strategy {
                Strategy::Rolling { unavailable, .. } => {
                    trimtab + usize::from(unavailable) >= upstream
                }
                _ => case.is_about("daemonsets status."),
            };
            let [pods, _] = case.now().fact("pods");
            within_limit
                && case
                    .recreated_with()
                    .is_some_and(|image| pods.split(", ").any(|pod| !pod.contains(image)))
        },
    },
];

const EXPECTED_PODS: &str = "poddisruptionbudgets status.expectedPods";

impl Case<'_> {
    fn now(&self) -> &Observed {
        self.trace.last().expect("a step was taken")
    }

    fn numbers(&self, key: &str) -> [usize; 2] {
        self.now()
            .fact(key)
            .map(|number| number.parse().unwrap_or_default())
    }

    /// The image with which the workload was made anew, unless it has had another since.
    fn recreated_with(&self) -> Option<&'static str> {
        self.trace
            .iter()
            .fold(None, |image, observed| match observed.step {
                Step::OrphanAndRecreate(new) => Some(new),
                Step::SetImage(new) => image.filter(|image| *image == new),
                _ => image,
            })
    }

    fn changed_retention(&self) -> Option<Retention> {
        self.trace
            .iter()
            .rev()
            .find_map(|observed| match observed.step {
                Step::SetRetention(policy) => Some(policy),
                _ => None,
            })
    }

    /// The workload's `replicas` under trimtab.
    fn replicas(&self) -> Option<usize> {
        let kinds = [
            "deployments",
            "statefulsets",
            "replicationcontrollers",
            "replicasets",
        ];
        let fact = kinds
            .into_iter()
            .find_map(|kind| self.now().facts[1].get(kind))?;
        fact.split(' ')
            .find_map(|word| word.strip_prefix("replicas="))?
            .parse()
            .ok()
    }

    /// Whether the difference is in a fact whose key begins so.
    fn is_about(&self, prefix: &str) -> bool {
        matches!(self.criterion, Criterion::Fact(key) if key.starts_with(prefix))
    }
}

/// The entry that covers a difference in the last step of `trace`.
pub fn entry_for(
    workload: &Workload,
    trace: &[Observed],
    difference: &Difference,
) -> Option<&'static str> {
    let case = Case {
        kind: workload.kind,
        budget: workload.budget,
        trace,
        criterion: &difference.criterion,
    };
    LIST.iter()
        .find(|entry| (entry.covers)(&case))
        .map(|entry| entry.documented_as)
}

#[test]
fn each_deliberate_difference_is_documented() {
    let page = std::fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../../docs/compatibility.md"
    ))
    .unwrap();
    let page = page.split_whitespace().collect::<Vec<_>>().join(" ");
    for entry in LIST {
        assert!(
            page.contains(entry.documented_as),
            "docs/compatibility.md does not say: {}",
            entry.documented_as
        );
    }
}
