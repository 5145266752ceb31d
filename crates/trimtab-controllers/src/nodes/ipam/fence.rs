//! Keeps a crashed leader's last writes from giving a pod range out twice.
//!
//! That leader may have offered any free range to any node that still waits, and its write may yet
//! land. The write has the node's resource version as a precondition, so any change of the node
//! makes it fail. A new leader therefore changes every waiting node before it gives a range to any
//! of them.

use serde_json::json;
use trimtab_api::{Str, collections::HashSet};
use trimtab_runtime::{
    internal::{PlanExt, ReadExt},
    plan::{Patch, Plan, Read},
    view::Ref,
};

use crate::{live, views::node::Node};

/// The annotation that changes a waiting node. It is removed when the node gets its range.
pub const ANNOTATION: &str = "trimtab.dev/range-fence";

#[derive(Default, PartialEq)]
pub struct Fences {
    /// The nodes that we have written to in this term.
    fenced: HashSet<Str>,
    /// Whether the earlier leader's writes can no longer land, and the cache shows all that did.
    is_over: bool,
}

impl Fences {
    /// Says whether ranges may be given out to `waiting`, the nodes that have none. If not, it
    /// plans the writes or reads that will make it safe.
    pub fn secure(&mut self, waiting: &[&Ref<Node>], plan: &mut Plan) -> bool {
        let Some(deadline) = plan.predecessor_deadline() else {
            return true;
        };
        if self.is_over {
            return true;
        }
        let written = plan
            .outcomes()
            .iter()
            .filter(|outcome| outcome.result.is_ok());
        self.fenced
            .extend(written.map(|outcome| outcome.key.name.clone()));
        let unfenced: Vec<_> = waiting
            .iter()
            .filter(|node| !self.fenced.contains(node.meta.name()))
            .collect();
        // With only one node there is no danger: one of the two writes wins, and a node's range can
        // never be changed.
        if waiting.len() < 2 || unfenced.is_empty() {
            return true;
        }
        if plan.now() >= deadline {
            let reads = unfenced
                .iter()
                .map(|node| Read::catch_up(Node::KIND, node.meta.key()));
            self.is_over = live::all_succeeded(reads, plan);
            return self.is_over;
        }
        for node in unfenced {
            let patch = json!({"metadata": {"annotations": {ANNOTATION: deadline.to_string()}}});
            plan.write(
                Patch::merge(Node::KIND, &node.meta, patch)
                    .because("an earlier leader may have offered it a range"),
            );
        }
        plan.wake_at(deadline);
        false
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use trimtab_runtime::{Error, view::Object};

    use super::*;
    use crate::testing::{NOW, TestObject};

    #[test]
    fn no_range_is_given_out_while_a_late_write_could_give_it_to_another_node() {
        let [a, b] =
            ["a", "b"].map(|name| Object::new(TestObject::new(name).meta(), Node::default()));
        let deadline = NOW + Duration::from_secs(34);
        let after_crash = |now| Plan::at(now).after_takeover(deadline);
        assert!(
            Fences::default().secure(&[&a, &b], &mut Plan::at(NOW)),
            "the Lease was released"
        );
        assert!(
            Fences::default().secure(&[&a], &mut after_crash(NOW)),
            "one node"
        );

        let mut fences = Fences::default();
        let mut first = after_crash(NOW);
        assert!(!fences.secure(&[&a, &b], &mut first));
        let [of_a, of_b] = first.writes()[..] else {
            panic!("{first:?}")
        };
        let one_refused = vec![
            of_a.outcome(Ok(())),
            of_b.outcome(Err(Error::Invalid("refused".into()))),
        ];
        assert!(!fences.secure(&[&a, &b], &mut after_crash(NOW).following(one_refused)));

        let mut late = after_crash(deadline);
        assert!(!fences.secure(&[&a, &b], &mut late));
        let read = Read::catch_up(Node::KIND, b.meta.key());
        assert_eq!(late.pending_reads(), std::slice::from_ref(&read));
        assert!(fences.secure(
            &[&a, &b],
            &mut after_crash(deadline).answering(read, Ok(Vec::new()).into())
        ));

        let both_made = vec![of_a.outcome(Ok(())), of_b.outcome(Ok(()))];
        assert!(Fences::default().secure(&[&a, &b], &mut after_crash(NOW).following(both_made)));
    }
}
