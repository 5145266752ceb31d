//! When a pod's tolerations run out.
//!
//! Each taint has its own clock, so the time spent under a long toleration does not use up a short
//! one. But a node that swaps one taint for another, as between `not-ready` and `unreachable`, must
//! not keep its pods for ever: no pod stays longer, from the first taint on, than the longest
//! toleration that has applied since.

use trimtab_api::{Time, Uid};
use trimtab_runtime::view::Object;

use crate::views::{node::Taint, pod::Pod};

/// One pod's clocks. A restart of the manager resets them, which gives the pod its whole time
/// again.
#[derive(Default, PartialEq)]
pub struct Countdown {
    pod: Uid,
    /// The node's taints that the pod does not tolerate for ever, each with the time at which it
    /// was first seen.
    present: Vec<(Taint, Time)>,
    /// Since when there has been such a taint without a break.
    began: Option<Time>,
    /// The longest toleration, in seconds, of those that have gone since then.
    longest_past: i64,
}

pub struct Deadline<'a> {
    pub due: Time,
    pub taint: &'a Taint,
    /// For how long the taint is tolerated.
    pub seconds: i64,
}

/// For how long the pod tolerates the taint, where `None` means for ever. The first toleration that
/// fits counts.
fn tolerated_seconds(pod: &Pod, taint: &Taint) -> Option<i64> {
    match pod
        .shared_spec
        .tolerations
        .iter()
        .find(|it| it.tolerates(taint))
    {
        Some(toleration) => toleration.seconds.map(|seconds| seconds.max(0)),
        None => Some(0),
    }
}

fn is_same(a: &Taint, b: &Taint) -> bool {
    a.key == b.key && a.value == b.value
}

impl Countdown {
    pub fn is_running_for(&self, pod: &Object<Pod>) -> bool {
        self.began.is_some() && self.pod == *pod.meta.uid()
    }

    /// Updates the clocks from the node's NoExecute taints, and returns the first deadline, or
    /// `None` if the pod may stay for ever.
    pub fn advance<'a>(
        &mut self,
        pod: &Object<Pod>,
        taints: &'a [Taint],
        now: Time,
    ) -> Option<Deadline<'a>> {
        let mut earlier = std::mem::take(self);
        if !earlier.is_running_for(pod) {
            earlier = Self::default();
        }
        let limited: Vec<_> = taints
            .iter()
            .filter_map(|taint| Some((taint, tolerated_seconds(pod, taint)?)))
            .collect();
        if limited.is_empty() {
            return None;
        }
        let since = |taint| {
            earlier
                .present
                .iter()
                .find(|(it, _)| is_same(it, taint))
                .map_or(now, |(_, since)| *since)
        };
        let gone = earlier
            .present
            .iter()
            .filter(|(it, _)| !taints.iter().any(|taint| is_same(it, taint)));
        let longest_past = gone
            .filter_map(|(it, _)| tolerated_seconds(pod, it))
            .fold(earlier.longest_past, i64::max);
        let began = earlier.began.unwrap_or(now);
        let present = limited
            .iter()
            .map(|(taint, _)| ((*taint).clone(), since(taint)))
            .collect();
        *self = Self {
            pod: pod.meta.uid().clone(),
            present,
            began: Some(began),
            longest_past,
        };

        let longest = limited
            .iter()
            .map(|(_, seconds)| *seconds)
            .fold(longest_past, i64::max);
        let deadlines = limited.into_iter().map(|(taint, seconds)| Deadline {
            due: since(taint)
                .plus_seconds(seconds)
                .min(began.plus_seconds(longest)),
            taint,
            seconds,
        });
        deadlines.min_by_key(|deadline| deadline.due)
    }
}

#[cfg(test)]
mod tests {
    use trimtab_api::Shared;

    use super::*;
    use crate::{
        testing::{NOW, TestObject},
        views::{
            node::{NO_EXECUTE, Toleration},
            pod_spec::SharedSpec,
        },
    };

    /// The second at which the pod is due, after the node has had these taints from these seconds
    /// on.
    fn due(tolerations: &[(&str, Option<i64>)], history: &[(i64, &str)]) -> Option<i64> {
        let exists = |(key, seconds): &(&str, Option<i64>)| Toleration {
            key: (*key).into(),
            operator: "Exists".into(),
            seconds: *seconds,
            ..Toleration::default()
        };
        let shared_spec = SharedSpec {
            tolerations: tolerations.iter().map(exists).collect(),
            ..SharedSpec::default()
        };
        let pod = TestObject::new("web").pod(|pod| pod.shared_spec = Shared::new(shared_spec));
        let taint = |key: &str| Taint {
            key: key.into(),
            effect: NO_EXECUTE.into(),
            ..Taint::default()
        };
        let mut countdown = Countdown::default();
        let mut due = None;
        for (second, keys) in history {
            let taints: Vec<_> = keys.split_whitespace().map(taint).collect();
            due = countdown
                .advance(&pod, &taints, NOW.plus_seconds(*second))
                .map(|it| it.due.unix() - NOW.unix());
        }
        due
    }

    #[test]
    fn the_taint_that_is_tolerated_least_decides() {
        for (tolerations, expected) in [
            (vec![("", None)], None),
            (vec![("a", None)], Some(0)),
            (vec![("a", None), ("b", Some(30))], Some(30)),
            (vec![("a", Some(5)), ("", Some(30))], Some(5)),
            (vec![("", None), ("a", Some(5))], None),
            (vec![("", Some(-5))], Some(0)),
        ] {
            assert_eq!(
                due(&tolerations, &[(0, "a b")]),
                expected,
                "{tolerations:?}"
            );
        }
    }

    #[test]
    fn each_taint_has_its_own_clock() {
        let tolerations = [("unreachable", Some(6000)), ("not-ready", Some(20))];
        for (history, expected) in [
            (&[(0, "unreachable"), (30, "not-ready")][..], 50),
            (
                &[
                    (0, "unreachable"),
                    (30, "unreachable not-ready"),
                    (40, "not-ready"),
                ],
                50,
            ),
            (&[(0, "not-ready"), (10, "not-ready unreachable")], 20),
            (&[(0, "not-ready"), (10, "unreachable")], 6000),
            (
                &[(0, "not-ready"), (10, "unreachable"), (40, "not-ready")],
                60,
            ),
            (&[(0, "not-ready"), (10, ""), (15, "not-ready")], 35),
        ] {
            assert_eq!(due(&tolerations, history), Some(expected), "{history:?}");
        }
    }

    #[test]
    fn a_node_that_keeps_swapping_its_taints_does_not_keep_its_pods() {
        let history = [
            (0, "not-ready"),
            (100, "unreachable"),
            (200, "not-ready"),
            (290, "unreachable"),
        ];
        assert_eq!(due(&[("", Some(300))], &history), Some(300));
    }
}
