//! Upstream counts every selected pod in `expectedPods`, even one that has ended. No eviction
//! depends on that, and taking over from upstream should write nothing, so its figure stays until
//! the status has another reason to change.

use crate::views::disruption_budget::Status;

#[derive(Debug, Default, PartialEq)]
pub enum Takeover {
    #[default]
    Pending,
    /// Upstream's figure is stored, while ours would be this.
    Inherited(i32),
    Done,
}

impl Takeover {
    /// Whether `stored` may stay in place of `wanted`, in a budget that selects this many pods.
    pub fn keeps(&mut self, stored: &Status, wanted: &Status, selected: usize) -> bool {
        let is_unchanged = *self == Self::Pending || *self == Self::Inherited(wanted.expected_pods);
        let with_stored_count = Status {
            expected_pods: stored.expected_pods,
            ..wanted.clone()
        };
        let keeps = is_unchanged
            && usize::try_from(stored.expected_pods) == Ok(selected)
            && *stored == with_stored_count;
        *self = if keeps {
            Self::Inherited(wanted.expected_pods)
        } else {
            Self::Done
        };
        keeps
    }
}

#[test]
fn upstreams_count_stays_only_until_ours_changes() {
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
