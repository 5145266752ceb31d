//! The differences that are meant. Each quotes its entry in docs/compatibility.md.

use super::harm::{Difference, Measure, Observed};
use super::scenario::{Kind, Step, Strategy, Workload};

struct Deliberate {
    documented_as: &'static str,
    covers: fn(&Case) -> bool,
}

/// A difference in the last step of `trace`.
struct Case<'a> {
    kind: Kind,
    trace: &'a [Observed],
    measure: &'a Measure,
}

const LIST: &[Deliberate] = &[
    Deliberate {
        documented_as: "Recreate goes on as soon as the last old pod has ended",
        covers: |case| {
            let [go, _] = case.now().fact("pods");
            let only_ended = !go.is_empty() && go.split(", ").all(|pod| pod.ends_with("Failed"));
            case.kind == Kind::Deployment(Strategy::Recreate) && only_ended && case.is_about("")
        },
    },
    Deliberate {
        documented_as: "A DaemonSet's counts follow a node's change at once",
        covers: |case| case.is_about("daemonsets status.") && case.now().fact("nodes")[0].contains("NoSchedule"),
    },
    Deliberate {
        documented_as: "A changed taint or toleration moves the pod's deadline",
        covers: |case| {
            let steps: Vec<_> = case.trace.iter().map(|observed| observed.step).collect();
            let evicted = case.now().tallies[1].pods_deleted.len() > case.now().tallies[0].pods_deleted.len();
            steps.ends_with(&[Step::ReturnNotReady, Step::Wait(25)]) && evicted
        },
    },
];

impl Case<'_> {
    fn now(&self) -> &Observed {
        self.trace.last().expect("a step was taken")
    }

    /// Whether the difference is in a fact whose key begins so.
    fn is_about(&self, prefix: &str) -> bool {
        matches!(self.measure, Measure::Fact(key) if key.starts_with(prefix))
    }
}

/// The entry that covers a difference in the last step of `trace`.
pub fn excuse(workload: &Workload, trace: &[Observed], difference: &Difference) -> Option<&'static str> {
    let case = Case { kind: workload.kind, trace, measure: &difference.measure };
    LIST.iter().find(|entry| (entry.covers)(&case)).map(|entry| entry.documented_as)
}

#[test]
fn each_deliberate_difference_is_documented() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/compatibility.md")).unwrap();
    let page = page.split_whitespace().collect::<Vec<_>>().join(" ");
    for entry in LIST {
        assert!(page.contains(entry.documented_as), "docs/compatibility.md does not say: {}", entry.documented_as);
    }
}
