//! The pods to make and to delete, and which of these writes wait for which.

use trimtab_api::Str;
use trimtab_runtime::{
    plan::{Plan, Step},
    record::Subject,
    view::Ref,
};

use super::{BURST, State, placement::Blueprint};
use crate::{views::pod::Pod, workloads::pods};

/// A pod to delete, with the reason.
type Removal<'a> = (&'a Ref<Pod>, &'static str);

#[derive(Default)]
pub(super) struct Moves<'a> {
    /// The nodes that have no pod.
    pub vacancies: Vec<&'a Str>,
    /// The nodes that get a new pod beside their old one.
    pub surges: Vec<&'a Str>,
    /// The nodes whose old pod is unready, and has to go first because the surge is used up.
    pub swaps: Vec<(&'a Str, &'a Ref<Pod>)>,
    /// The pods that a rollout takes down before it has their replacements.
    pub outdated: Vec<Removal<'a>>,
    /// The pods that nothing is to replace, or that have been replaced.
    pub surplus: Vec<Removal<'a>>,
}

impl Moves<'_> {
    pub fn write(&self, plan: &mut Plan, state: &State<'_>) {
        let owner = Subject::from(state.set);
        let delete_all = |removals: &[Removal<'_>]| {
            Step::all(
                removals
                    .iter()
                    .take(BURST)
                    .map(|(pod, reason)| pods::delete(&owner, pod, reason)),
            )
        };
        let blueprint = Blueprint::of(state.set, &state.latest.hash);
        let burst = BURST.min(blueprint.most_pods());
        let create = |node: &Str, why: &str| {
            pods::create(&owner, blueprint.pod(node), &format!("node {node} {why}"))
        };

        // A rollout takes no further pod down while the set fails to make one.
        let fill = Step::slow_start(
            self.vacancies
                .iter()
                .take(burst)
                .map(|node| create(node, "has no pod")),
        );
        let roll = (self.vacancies.len() <= burst).then(|| delete_all(&self.outdated));
        plan.write(Step::sequence([fill].into_iter().chain(roll)));

        plan.write(Step::slow_start(
            self.surges
                .iter()
                .take(burst)
                .map(|node| create(node, "has an outdated pod")),
        ));
        // One node at a time, since a dry run reserves nothing of a quota.
        plan.write(Step::sequence(self.swaps.iter().take(burst).flat_map(
            |(node, old)| {
                [
                    pods::dry_run(
                        &owner,
                        blueprint.pod(node),
                        &format!("a dry run shows whether node {node} can get one"),
                    ),
                    pods::delete(&owner, old, "it is outdated, and unavailable anyway"),
                    create(node, "had an outdated pod"),
                ]
            },
        )));
        plan.write(delete_all(&self.surplus));
    }
}
