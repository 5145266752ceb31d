//! Go's manager has every selected pod among `expectedPods`, even one that has ended. No eviction depends on that, and
//! a takeover should write nothing, so its figure stays until the status has a reason of its own to change.

use crate::views::disruption_budget::Status;

#[derive(Debug, Default, PartialEq)]
pub enum Takeover {
    #[default]
    Pending,
    /// Go's figure stands in for this one.
    Inherited(i32),
    Done,
}

impl Takeover {
    /// Whether `stored` may stay in place of `wanted`, in a budget that selects this many pods.
    pub fn keeps(&mut self, stored: &Status, wanted: &Status, selected: usize) -> bool {
        let is_unchanged = *self == Self::Pending || *self == Self::Inherited(wanted.expected_pods);
        let keeps = is_unchanged
            && usize::try_from(stored.expected_pods) == Ok(selected)
            && *stored
                == Status {
                    expected_pods: stored.expected_pods,
                    ..wanted.clone()
                };
        *self = if keeps {
            Self::Inherited(wanted.expected_pods)
        } else {
            Self::Done
        };
        keeps
    }
}

#[test]
fn gos_count_stays_only_until_ours_changes() {
    let expecting = |expected_pods| Status {
        expected_pods,
        ..Status::default()
    };
    let mut takeover = Takeover::default();
    assert_eq!(
        [2, 2, 1, 2].map(|ours| takeover.keeps(&expecting(3), &expecting(ours), 3)),
        [true, true, false, false]
    );
    assert!(!Takeover::default().keeps(&expecting(3), &expecting(2), 2));
    assert!(!Takeover::default().keeps(
        &expecting(3),
        &Status {
            current_healthy: 1,
            ..expecting(2)
        },
        3
    ));
}
