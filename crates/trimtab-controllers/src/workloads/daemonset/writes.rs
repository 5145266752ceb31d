//! The pods to create and to delete, and which of these writes wait for which.

use trimtab_api::Str;
use trimtab_runtime::{
    plan::{Plan, Step},
    record::Subject,
    view::Ref,
};

use super::{BURST, State, pod_template::PodTemplate};
use crate::{views::pod::Pod, workloads::pods};

/// A pod to delete, with the reason.
type Removal<'a> = (&'a Ref<Pod>, &'static str);

/// What the nodes need, collected so that it can be sent in a safe order.
#[derive(Default)]
pub(super) struct PodWrites<'a> {
    /// The nodes that have no pod.
    pub missing: Vec<&'a Str>,
    /// The nodes that get a new pod beside their old one.
    pub surges: Vec<&'a Str>,
    /// The nodes whose old pod is unready, and has to go first because the surge is used up.
    pub swaps: Vec<(&'a Str, &'a Ref<Pod>)>,
    /// The pods that a rollout takes down before it has their replacements.
    pub outdated: Vec<Removal<'a>>,
    /// The pods that nothing is to replace, or that have been replaced.
    pub surplus: Vec<Removal<'a>>,
}

impl PodWrites<'_> {
    pub fn add_to(&self, plan: &mut Plan, state: &State<'_>) {
        let owner = Subject::from(state.set);
        let template = PodTemplate::of(state.set, &state.latest.hash);
        let burst = BURST.min(template.max_pods_per_plan());
        let create = |node: &Str, why: &str| {
            pods::create(&owner, template.pod(node), &format!("node {node} {why}"))
        };
        let create_all = |nodes: &[&Str], why: &str| {
            Step::slow_start(nodes.iter().take(burst).map(|node| create(node, why)))
        };
        let delete_all = |removals: &[Removal<'_>]| {
            let removals = removals.iter().take(BURST);
            Step::all(removals.map(|(pod, reason)| pods::delete(&owner, pod, reason)))
        };

        // A rollout takes no further pod down until every missing one has been created.
        let mut create_then_roll = vec![create_all(&self.missing, "has no pod")];
        if self.missing.len() <= burst {
            create_then_roll.push(delete_all(&self.outdated));
        }
        plan.write(Step::sequence(create_then_roll));

        plan.write(create_all(&self.surges, "has an outdated pod"));

        // One node at a time, since a dry run reserves nothing of a quota.
        let mut swaps = Vec::new();
        for (node, old) in self.swaps.iter().take(burst) {
            let reason = format!("a dry run shows whether node {node} can get one");
            swaps.push(pods::dry_run(&owner, template.pod(node), &reason));
            swaps.push(pods::delete(
                &owner,
                old,
                "it is outdated, and unavailable anyway",
            ));
            swaps.push(create(node, "had an outdated pod"));
        }
        plan.write(Step::sequence(swaps));

        plan.write(delete_all(&self.surplus));
    }
}
